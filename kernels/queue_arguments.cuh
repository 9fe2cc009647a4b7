// The rows that users' kernels leave for a trainer. The host includes this file too.
#pragma once

#include "step_record.cuh"

namespace kiln::device {

/// What comes with a row's inputs. A queue has a list for each.
enum Signal { output_gradients, targets, n_signals };

struct QueueCounts {
    /// Those that did not fit count too. The low half serves as a call's `row_count`.
    unsigned long long rows[n_signals];
    unsigned long long refused;  ///< Rows from the function of another config, or of other outputs.
    unsigned long long dropped;  ///< Of both kinds, since the queue was made.
    StepRecord record;           ///< Of the pass over the targets.
};

struct QueueMatrix {
    float* data = nullptr;
    int row_stride = 0;
    int col_stride = 0;
};

struct RowList {
    QueueMatrix inputs;
    QueueMatrix signals;
    long long capacity = 0;
};

/// What a user's kernel receives after the `EmbeddedArgs`.
struct QueueArgs {
    QueueCounts* counts = nullptr;
    RowList lists[n_signals];
    long long takes_rows = 1;  ///< 0 for the function of other outputs than the queue's.
};

struct EmptyQueueArgs {
    QueueArgs queue;
    StepRecord* record = nullptr;  ///< The trainer's.
    bool follows_step = false;     ///< That record is of the same optimizer step.
    unsigned* skips_step = nullptr;
    unsigned long long* outputs = nullptr;  ///< These two are as in `ClearArgs`, and count only if there were rows.
    unsigned long long added_outputs = 0;
};

}  // namespace kiln::device
