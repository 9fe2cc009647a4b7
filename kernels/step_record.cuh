// What the passes of a training step leave in device memory. The host includes this file too.
#pragma once

namespace kiln::device {

struct StepRecord {
    double loss;          ///< Wide enough that the order of the additions hardly ever shows in a float.
    unsigned non_finite;  ///< Not 0 if the loss, or anything added to the gradients, was not finite.
};

}  // namespace kiln::device
