// What a user's kernel sees of kiln, beside the functions of its models.
// A header from `kiln header` has a copy of this file, which only a guard can recognise.
#ifndef KILN_EMBEDDED_TYPES
#define KILN_EMBEDDED_TYPES

namespace kiln {

template <int Length>
struct vec {  // NOLINT(readability-identifier-naming): named like CUDA's own vectors.
    float values[Length > 0 ? Length : 1];

    vec() = default;
    vec(bool) = delete;  // It would be a call's `active`, after an argument that was left out.

    /// An aggregate would fill a list that is too short with zeros.
    template <class... Numbers, class = decltype((static_cast<float>(*static_cast<Numbers*>(nullptr)), ...))>
    __device__ __forceinline__ constexpr vec(Numbers... numbers) : values{static_cast<float>(numbers)...} {
        static_assert(sizeof...(Numbers) == Length, "a kiln::vec<N> takes N values, or none for zeros");
    }

    __device__ __forceinline__ float& operator[](int index) { return values[index]; }
    __device__ __forceinline__ const float& operator[](int index) const { return values[index]; }
};

/// From `Model::device_params`.
struct Params {
    unsigned long long opaque[5];
};

/// From `Trainer::device_params`.
struct TrainerParams : Params {
    unsigned long long queue[12];
};

}  // namespace kiln

#endif
