// A formula, as a list of steps over one row's values. Each step has `forward`, and `backward`, which hands the
// gradient of its columns on. Run on dual numbers, the two give second derivatives.
#pragma once

#include "formula_ops.cuh"

namespace kiln::device {
namespace formula {

/// Among the values of all the steps. One column stretches to any number.
struct Columns {
    int first;
    int count;
};

/// A longer step stays a loop, and the values then wait in local memory.
constexpr int kMostUnrolledColumns = 64;

#define KILN_FORWARD                  \
    template <class Element, class T> \
    static KILN_DEVICE void forward([[maybe_unused]] const T* inputs, T* values)
#define KILN_BACKWARD                                                                                 \
    template <class Element, class T>                                                                 \
    static KILN_DEVICE void backward([[maybe_unused]] const T* values, [[maybe_unused]] T* gradients, \
                                     [[maybe_unused]] T* of_inputs)

template <int To, int From, int Count>
struct Read {
    KILN_FORWARD {
#pragma unroll(Count <= kMostUnrolledColumns ? Count : 1)
        for (int i = 0; i < Count; ++i) values[To + i] = inputs[From + i];
    }
    KILN_BACKWARD {
#pragma unroll(Count <= kMostUnrolledColumns ? Count : 1)
        for (int i = 0; i < Count; ++i) of_inputs[From + i] = of_inputs[From + i] + gradients[To + i];
    }
};

template <int To, u32 Bits>
struct Constant {
    KILN_FORWARD { values[To] = T{__uint_as_float(Bits)}; }
    KILN_BACKWARD {}
};

template <int To, Columns First, Columns... Later>
struct Join {
    static constexpr int kFrom = First.first;
    static constexpr int kCount = First.count;

    KILN_FORWARD {
        Read<To, kFrom, kCount>::template forward<Element>(values, values);
        if constexpr (sizeof...(Later) > 0) Join<To + kCount, Later...>::template forward<Element>(inputs, values);
    }
    KILN_BACKWARD {
        Read<To, kFrom, kCount>::template backward<Element>(values, gradients, gradients);
        if constexpr (sizeof...(Later) > 0)
            Join<To + kCount, Later...>::template backward<Element>(values, gradients, of_inputs);
    }
};

/// By `Add` or by `Max`. Of equal columns, the first is the largest.
template <class Op, int To, Columns Of>
struct Reduce {
    static constexpr int kFrom = Of.first;
    static constexpr int kCount = Of.count;

    KILN_FORWARD {
        values[To] = values[kFrom];
#pragma unroll(kCount <= kMostUnrolledColumns ? kCount : 1)
        for (int i = 1; i < kCount; ++i) values[To] = call<Op, Element>(values[To], values[kFrom + i]);
    }
    KILN_BACKWARD {
        bool is_found = false;
#pragma unroll(kCount <= kMostUnrolledColumns ? kCount : 1)
        for (int i = kFrom; i < kFrom + kCount; ++i) {
            const bool takes = kSame<Op, Add> || (!is_found && !(value_of(values[i]) < value_of(values[To])));
            gradients[i] = gradients[i] + (takes ? T(gradients[To]) : T{});
            is_found = is_found || takes;
        }
    }
};

template <class Op, Columns To, Columns... Operands>
struct Map {
    static constexpr int kTo = To.first;
    static constexpr int kCount = To.count;

    KILN_FORWARD {
#pragma unroll(kCount <= kMostUnrolledColumns ? kCount : 1)
        for (int i = 0; i < kCount; ++i) values[kTo + i] = call<Op, Element>(values[place<Operands>(i)]...);
    }
    KILN_BACKWARD {
#pragma unroll(kCount <= kMostUnrolledColumns ? kCount : 1)
        for (int i = 0; i < kCount; ++i) {
            const T x[] = {values[place<Operands>(i)]...};
            T slopes[sizeof...(Operands)] = {};
            Op::template slopes<Element>(x, values[kTo + i], slopes);
            const auto add = [&](int operand, T slope) {
                gradients[operand] = gradients[operand] + guarded_product(gradients[kTo + i], slope);
            };
            int number = 0;
            (add(place<Operands>(i), slopes[number++]), ...);
        }
    }

private:
    template <Columns Operand>
    static KILN_DEVICE int place(int column) {
        return Operand.first + (Operand.count == 1 ? 0 : column);
    }
};

#undef KILN_FORWARD
#undef KILN_BACKWARD

template <int Inputs, int Values, Columns Result, class... Steps>
struct Program {
    static constexpr int kInputs = Inputs;
    static constexpr int kWidth = Result.count;

    template <class Element = float, class T>
    static KILN_DEVICE void evaluate(const T* inputs, T* results) {
        T values[Values];
        (Steps::template forward<Element>(inputs, values), ...);
        Results::template forward<Element>(values, results);
    }

    /// Adds to `of_inputs`.
    template <class T>
    static KILN_DEVICE void differentiate(const T* inputs, T* of_results, T* of_inputs) {
        T values[Values];
        T gradients[Values] = {};
        (Steps::template forward<float>(inputs, values), ...);
        Results::template backward<float>(values, of_results, gradients);
        go_back(values, gradients, of_inputs);
    }

private:
    using Results = Read<0, Result.first, kWidth>;

    /// An assignment works out its right side first, so a fold over them goes from the last step to the first.
    template <class T>
    static KILN_DEVICE void go_back(const T* values, T* gradients, T* of_inputs) {
        int done = 0;
        ((Steps::template backward<float>(values, gradients, of_inputs), done) = ... = 0);
    }
};

}  // namespace formula

namespace activations {

template <class Program>
struct Formula {
    template <class Element, class T>
    static KILN_DEVICE T of(T z) {
        T y;
        Program::template evaluate<Element>(&z, &y);
        return y;
    }
};

}  // namespace activations
}  // namespace kiln::device
