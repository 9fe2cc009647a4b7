// Encodings made of others, and the padding between them.
#pragma once

#include "scalar.cuh"

namespace kiln::device {

template <int Columns, int Value>
struct Padding {
    static constexpr int kWidth = Columns;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& /*row*/, int column, Sink& sink) {
#pragma unroll(Row::kUnrolled&& Columns > 0 ? Columns : 1)
        for (int i = 0; i < Columns; ++i) sink.put(column + i, typename Row::Scalar{Value});
    }
};

template <class... Parts>
struct Concatenation {
    static constexpr int kWidth = (Parts::kWidth + ... + 0);

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        ((Parts::encode(row, column, sink), column += Parts::kWidth), ...);
    }
};

template <class A, class B>
constexpr bool kAreLikeGrids = requires {
    requires A::kLevels == B::kLevels&& A::kFeatures == B::kFeatures;
};

template <bool Multiply, class First, class... Others>
struct Reduction {
    static constexpr int kWidth = First::kWidth;
    /// Grids that are alike go level by level, so that only one level's features wait.
    static constexpr bool kIsByLevel = (kAreLikeGrids<First, First> && ... && kAreLikeGrids<First, Others>);

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        if constexpr (kIsByLevel) {
#pragma unroll(Row::kUnrolled ? First::kLevels : 1)
            for (int level = 0; level < First::kLevels; ++level) {
                auto totals = First::encode_level(row, level);
                (join_in(totals.at, Others::encode_level(row, level).at), ...);
#pragma unroll
                for (int f = 0; f < First::kFeatures; ++f)
                    sink.put(column + level * First::kFeatures + f, totals.at[f]);
            }
        } else {
            Totals<typename Row::Scalar> totals;
            First::encode(row, 0, totals);
            totals.started = true;
            (Others::encode(row, 0, totals), ...);
#pragma unroll(Row::kUnrolled ? kWidth : 1)
            for (int i = 0; i < kWidth; ++i) sink.put(column + i, totals.values[i]);
        }
    }

private:
    template <class T, int Count>
    static KILN_DEVICE void join_in(T (&totals)[Count], const T (&terms)[Count]) {
#pragma unroll
        for (int i = 0; i < Count; ++i) totals[i] = Multiply ? totals[i] * terms[i] : totals[i] + terms[i];
    }

    template <class T>
    struct Totals {
        T values[kWidth];
        bool started = false;

        KILN_DEVICE void put(int column, T value) {
            values[column] = !started ? value : Multiply ? values[column] * value : values[column] + value;
        }
    };
};

template <class... Parts>
using Sum = Reduction<false, Parts...>;

template <class... Parts>
using Product = Reduction<true, Parts...>;

}  // namespace kiln::device
