// What the host passes to the kernels of a model with instances. The host includes this file too.
#pragma once

#include "arguments.cuh"

namespace kiln::device {

/// Says where each instance's rows are, for one chunk of a batch. It lies in scratch.
///
/// After the instances come two more buckets: the rows whose index is not valid, and those of weight 0.
struct InstanceDirectory {
    int* words = nullptr;
    int n_instances = 0;

    [[nodiscard]] KILN_LAYOUT int invalid_bucket() const { return n_instances; }
    [[nodiscard]] KILN_LAYOUT int ignored_bucket() const { return n_instances + 1; }
    [[nodiscard]] KILN_LAYOUT int n_buckets() const { return n_instances + 2; }

    /// These come first, and must start at 0.
    [[nodiscard]] KILN_LAYOUT int n_counters() const { return 3 + n_buckets(); }
    [[nodiscard]] KILN_LAYOUT int& finished_blocks() const { return words[0]; }
    [[nodiscard]] KILN_LAYOUT int& n_runs() const { return words[1]; }
    /// Not 0 if each bucket is one run of the caller's rows. Otherwise they are listed by bucket.
    [[nodiscard]] KILN_LAYOUT int& is_grouped() const { return words[2]; }
    [[nodiscard]] KILN_LAYOUT int* counts() const { return words + 3; }

    /// Among the caller's rows, or in that list.
    [[nodiscard]] KILN_LAYOUT int* starts() const { return counts() + n_buckets(); }
    /// The same if each bucket is padded to whole granules, as in scratch. One more has the end.
    [[nodiscard]] KILN_LAYOUT int* places() const { return starts() + n_buckets(); }
    [[nodiscard]] KILN_LAYOUT int n_words() const { return n_counters() + 2 * n_buckets() + 1; }
};

constexpr int kGroupThreads = 512;
constexpr int kGroupRows = 8 * kGroupThreads;
/// A block counts so many buckets in shared memory. More go straight to global memory.
constexpr int kMostLocalBuckets = 4096 + 2;
constexpr int kGroupSharedBytes = 4 * (kMostLocalBuckets + 3 * kWarpSize + 2);

struct GroupArgs {
    InstanceDirectory directory;
    MatrixView indices;
    const float* row_weights = nullptr;
    RowCount count;
    int rows = 0;
    int granule = 0;
    int* ranks = nullptr;          ///< Of each row, in its bucket.
    int* order = nullptr;          ///< The list of rows.
    unsigned* has_rows = nullptr;  ///< Null, or set for each instance that has some.
};

/// The most rows that a block of local.cuh sorts at once.
constexpr int kLocalBatchRows = 8192;

/// Offsets in the shared memory of such a block. It starts with room for a row of each thread.
struct LocalLayout {
    int threads;
    int n_instances;
    int inputs;
    int outputs;

    /// Odd, so that each lane's row starts in another bank.
    [[nodiscard]] KILN_LAYOUT int pitch() const { return (inputs > outputs ? inputs : outputs) | 1; }
    [[nodiscard]] KILN_LAYOUT int most_places() const { return kLocalBatchRows + (n_instances + 1) * kWarpSize; }

    [[nodiscard]] KILN_LAYOUT int counts() const { return 4 * threads * pitch(); }
    [[nodiscard]] KILN_LAYOUT int list() const { return counts() + 4 * (n_instances + 2); }
    [[nodiscard]] KILN_LAYOUT int buckets() const { return list() + 2 * most_places(); }
    [[nodiscard]] KILN_LAYOUT int bytes() const { return buckets() + 2 * most_places() / kWarpSize; }
};

/// The second argument of a plan's kernels.
struct InstanceArgs {
    InstanceDirectory directory;
    const int* order = nullptr;
    MatrixView indices;
    int first_place = 0;  ///< Those that this launch takes.
    int n_places = 0;
    long long weight_bytes = 0;  ///< These three are from one instance to the next.
    long long table_bytes = 0;
    long long params = 0;
};

}  // namespace kiln::device
