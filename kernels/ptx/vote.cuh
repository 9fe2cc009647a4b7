#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

/// True if `holds` is, and perhaps if it is for another of four lanes, of which this one is number `place`. Lanes need
/// not call it together, so it serves only choices that do not change a result.
KILN_DEVICE bool holds_nearby(bool holds, int place) {
    return (u64{__ballot_sync(__activemask(), holds)} << place >> lane_index() & 15) != 0;
}

}  // namespace kiln::device::ptx
