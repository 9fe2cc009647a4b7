// Adding up the weighted entries of a cell's vertices.
#pragma once

#include "scalar.cuh"

namespace kiln::device {

/// Those of one level, summed in fp32 or in dual numbers.
template <class T, int Count>
struct LevelFeatures {
    static constexpr int kTerms = Count;

    T at[kTerms];

    /// An entry times the weight of that vertex.
    template <class Element, int Vertices>
    KILN_DEVICE void add(const Vector<Element, Count>& entry, const T (&weights)[Vertices], int vertex) {
#pragma unroll
        for (int f = 0; f < Count; ++f) at[f] = add_product(at[f], weights[vertex], widen(entry.at[f]));
    }

    static KILN_DEVICE T sum_of(T a, T b) {
        return a + b;
    }

    [[nodiscard]] KILN_DEVICE LevelFeatures widened() const {
        return *this;
    }

    template <class Element>
    [[nodiscard]] KILN_DEVICE Vector<Element, Count> stored() const {
        Vector<Element, Count> entry;
#pragma unroll
        for (int f = 0; f < Count; ++f) entry.at[f] = to_stored<Element>(at[f]);
        return entry;
    }
};

/// The same in pairs of 16 bits. That takes a quarter of the instructions, as no entry is widened.
template <class Element, int Count>
struct PackedFeatures {
    using Pair = Packed<Element>;
    static constexpr int kTerms = (Count + 1) / 2;

    Pair at[kTerms];

    static KILN_DEVICE PackedFeatures of(const Vector<Element, Count>& entry) {
        PackedFeatures pairs = {};
        memcpy(pairs.at, &entry, sizeof entry);
        return pairs;
    }

    /// One instruction rounds the weights of two vertices.
    template <int Vertices>
    KILN_DEVICE void add(const Vector<Element, Count>& entry, const float (&weights)[Vertices], int vertex) {
        const Pair both = to_stored<Element>(FloatPair{weights[vertex & ~1], weights[vertex | 1]});
        const Pair weight = twice(both, vertex % 2 == 1);
#pragma unroll
        for (int i = 0; i < kTerms; ++i) at[i] = ptx::multiply_add(of(entry).at[i], weight, at[i]);
    }

    static KILN_DEVICE Pair sum_of(Pair a, Pair b) {
        return plus(a, b);
    }

    [[nodiscard]] KILN_DEVICE LevelFeatures<float, Count> widened() const {
        LevelFeatures<float, Count> wide;
#pragma unroll
        for (int f = 0; f < Count; ++f) wide.at[f] = f % 2 == 0 ? widen(at[f / 2]).low : widen(at[f / 2]).high;
        return wide;
    }

    template <class>
    [[nodiscard]] KILN_DEVICE Vector<Element, Count> stored() const {
        Vector<Element, Count> entry;
        memcpy(&entry, at, sizeof entry);
        return entry;
    }
};

}  // namespace kiln::device
