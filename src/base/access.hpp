#pragma once

#include <utility>

namespace kiln::detail {

/// The one friend of the public handles: how the library's insides, and its tests, reach behind them.
struct Access {
    template <class Handle>
    static const auto& state(const Handle& handle) {
        return handle.state_;
    }

    template <class Handle, class State>
    static Handle wrap(State state) {
        return Handle(std::move(state));
    }

    /// For a caller that learns a kernel's arguments only at run time.
    template <class Handle, class Options, class Arguments>
    static void launch(const Handle& kernel, const Options& options, const Arguments& arguments) {
        kernel.launch_packed(options, arguments);
    }
};

}  // namespace kiln::detail
