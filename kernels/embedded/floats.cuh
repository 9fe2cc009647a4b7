#pragma once

namespace kiln::device {

/// An array that is indexed at run time, and so lies in local memory.
///
/// CUDA 13.0 merges a plain array with another whose uses do not overlap, keeps only that one's lifetime, and may then
/// give the place to a third while it is in use. It leaves structs alone.
template <int Count>
struct Floats {
    float at[Count];
};

}  // namespace kiln::device
