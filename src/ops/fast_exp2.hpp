#pragma once

namespace kiln::detail {

/// What a GPU's `ex2.approx` gives, bit for bit, for x from -126 to 127.
float fast_exp2(float x);

}  // namespace kiln::detail
