#pragma once

#include "ops/limits.hpp"
#include "ops/part.hpp"

#include <algorithm>
#include <limits>

namespace kiln::detail {

struct OneBlob {
    int n_bins = 16;
    bool warp_wrapped = false;  ///< As in tiny-cuda-nn's precompiled kernel: see `WarpWrappedOneBlob`.

    static constexpr std::string_view kOtypes[] = {"OneBlob"};

    static OneBlob read(Keys& keys, const Reading& reading, int default_bins = 16) {
        const int bins = keys.integer("n_bins", default_bins, {1, limits::kBins});
        if (!std::has_single_bit(static_cast<unsigned>(bins))) keys.reject("n_bins", "a power of two");
        return {bins, reading.kernels == TcnnKernels::precompiled};
    }

    [[nodiscard]] int width(int n_inputs) const { return n_bins * n_inputs; }
    [[nodiscard]] PartTraits traits(int /*n_inputs*/) const { return {.steepness = static_cast<float>(n_bins)}; }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates inputs, T* features) const {
        for (const Coordinate& x : inputs) {
            across_bins<T>(x.as<T>(), kernel_integral<T>, [&](int, T share) { *features++ = share; });
            if (warp_wrapped) features[-1] += 1;
            if (!std::isfinite(x.value))
                std::fill(features - n_bins, features, std::numeric_limits<float>::quiet_NaN());
        }
    }

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates inputs, const T* dy, T* dx) const {
        for (std::size_t d = 0; d < inputs.size(); ++d, dy += n_bins) {
            across_bins<T>(inputs[d].as<T>(), quartic_kernel<T>,
                           [&](int bin, T growth) { dx[d] -= T(n_bins) * growth * dy[bin]; });
        }
    }

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return each_input("encodings/one_blob.cuh", place,
                          fmt::format("{}<{}>", warp_wrapped ? "WarpWrappedOneBlob" : "OneBlob", n_bins));
    }

private:
    template <class T>
    static T quartic_kernel(T u) {
        return std::abs(value_of(u)) >= 1 ? T(0) : T(15) / 16 * (1 - u * u) * (1 - u * u);
    }

    template <class T>
    static T kernel_integral(T u) {
        if (value_of(u) <= -1) return 0;
        if (value_of(u) >= 1) return 1;
        return T(0.5) + T(15) / 16 * u * (1 - 2 * u * u / 3 + u * u * u * u / 5);
    }

    /// Calls `emit(bin, difference)` with how much `kernel`, centred on x and repeated on either side, grows over each
    /// bin.
    template <class T, class Kernel, class Emit>
    void across_bins(T x, Kernel kernel, Emit emit) const {
        const int run = std::min(n_bins, 32);
        const auto n = static_cast<Real<T>>(n_bins);
        const auto at_edge = [&](int edge) {
            return kernel(T(edge) - n - n * x) + kernel(T(edge) - n * x) + kernel(T(edge) + n - n * x);
        };
        T left = at_edge(0);
        for (int bin = 0; bin < n_bins; ++bin) {
            const T right = at_edge(bin + 1);
            emit(bin, (warp_wrapped && (bin + 1) % run == 0 ? at_edge(bin + 1 - run) : right) - left);
            left = right;
        }
    }
};

}  // namespace kiln::detail
