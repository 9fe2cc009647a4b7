// A multi-resolution grid as an encoding: all its levels for a row, with their weights.
#pragma once

#include "encodings/grid_lookup.cuh"
#include "encodings/ranges.cuh"
#include "tile.cuh"

namespace kiln::device {

/// Whether the other lanes of the warp may be elsewhere.
template <class Row>
constexpr bool kRowIsAlone = requires {
    requires Row::kIsAlone;
};

template <class Table>
struct Grid : GridLookup<Table> {
    using Lookup = GridLookup<Table>;
    using Lookup::kFeatures;
    using Lookup::kLevels;
    using Lookup::kShape;
    using typename Lookup::Element;
    using typename Lookup::Entry;
    template <class T>
    using Values = LevelFeatures<T, kFeatures>;
    template <class T>
    using Position = typename Lookup::template Position<T>;

    static constexpr int kWidth = kLevels * kFeatures;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        if constexpr (Row::kUnrolled && kSame<typename Row::Scalar, float> && requires { sink.put_pair(0, Pair{}); }) {
            encode_pairs(row, column, sink);
        } else {
            put_levels(row, column, sink);
        }
    }

    /// One level of what `encode` gives, for a grid that is not looked up ahead.
    template <class Row>
    static KILN_DEVICE auto encode_level(const Row& row, int index) {
        const PairedPositions<typename Row::Scalar> positions(position_in(row), !kRowIsAlone<Row>);
        const bool is_lone = kLoneLevels<Row> == kLevels || index < kLoneLevels<Row>;
        const auto sums = is_lone ? level_sums<true>(row, positions, index) : level_sums<false>(row, positions, index);
        return weighed(sums.widened(), row, index);
    }

    template <class Args>
    static KILN_DEVICE Entry* gathered_level(const Args& args, int level) {
        Element* first =
            static_cast<Element*>(args.gathered) + (kShape.first_gathered + level * kFeatures) * args.scratch_rows;
        return reinterpret_cast<Entry*>(first) + (kByInstance ? args.first_place : 0);
    }

    static KILN_DEVICE bool is_active(int index, float max_level) {
        constexpr int kWholeLevels = kLevels / kShape.groups;
        const int level = index / kShape.groups;
        return kShape.is_embedding || static_cast<float>(level) < __fmul_rn(max_level, kWholeLevels) + 0.001F;
    }
    static KILN_DEVICE float weight_of(int index, const float* level_weights) {
        if (kShape.first_weight < 0 || level_weights == nullptr) return 1;
        return level_weights[kShape.first_weight + index / kShape.groups];
    }

private:
    template <class T>
    using PairedPositions = typename Lookup::template PairedPositions<T>;
    using Pair = PairOf<Element>;

    /// Takes the features before the levels' weights.
    struct Unweighed : PairedSink<kWidth + kWidth % 2, Pair> {
        [[nodiscard]] KILN_DEVICE float at(int column) const {
            const FloatPair wide = widen(this->pairs[column / 2]);
            return column % 2 == 0 ? wide.low : wide.high;
        }
    };

    /// As many as fill about 32 registers with their entries.
    static constexpr int kLevelsAtOnce = 31 / ((kFeatures + 1) / 2 * Lookup::kEnds * Lookup::kEdges) + 1;

    /// A loop over the levels has one kind of code for all.
    template <class Row>
    static constexpr int kLoneLevels = kRowIsAlone<Row> || kShape.lone_levels == kLevels ? kLevels
                                       : Row::kUnrolled                                  ? kShape.lone_levels
                                                                                         : 0;

    template <class Row>
    static KILN_DEVICE auto position_in(const Row& row) {
        typename Row::Scalar raw[Lookup::kInputs];
#pragma unroll
        for (int i = 0; i < Lookup::kInputs; ++i) raw[i] = row.input(Lookup::kFirstInput + i);
        return Lookup::position_of(raw);
    }

    /// Whether most rows are within a cell of their neighbour, on the finest level. By `row_of_lane`, that is two lanes
    /// on.
    template <class T>
    static KILN_DEVICE bool are_near(const Position<T>& position) {
        float distance = 0;
#pragma unroll
        for (int d = 0; d < 2 && d < Lookup::kDims; ++d) {
            const float unit = value_of(position.at[d]);
            distance += fabsf(unit - from_lane(unit, lane_index() ^ 2));
        }
        return __popc(__ballot_sync(kAllLanes, distance * Table::level(kLevels - 1).scale < 1)) > kWarpSize / 2;
    }

    /// Few calls weigh their levels or leave some out, so that is one branch after all the lookups.
    template <class Row, class Sink>
    static KILN_DEVICE void encode_pairs(const Row& row, int column, Sink& sink) {
        Unweighed own;
        put_levels(row, 0, own);
        if constexpr (kWidth % 2 == 1) own.put(kWidth, 0);

        const bool has_weights = kShape.first_weight >= 0 && row.level_weights != nullptr;
        if (__any_sync(kAllLanes, has_weights || !is_active(kLevels - 1, row.max_level)) != 0) {
#pragma unroll
            for (int index = 0; index < kLevels; ++index) {
                Values<float> values;
#pragma unroll
                for (int f = 0; f < kFeatures; ++f) values.at[f] = own.at(index * kFeatures + f);
                values = weighed(values, row, index);
#pragma unroll
                for (int f = 0; f < kFeatures; ++f) own.put(index * kFeatures + f, values.at[f]);
            }
            if constexpr (kWidth % 2 == 1) own.put(kWidth, 0);
        }
#pragma unroll
        for (int i = 0; i < kWidth; i += 2) {
            if (column % 2 == 0 && i + 1 < kWidth) {
                sink.put_pair(column + i, own.pairs[i / 2]);
            } else {
                sink.put(column + i, own.at(i));
                if (i + 1 < kWidth) sink.put(column + i + 1, own.at(i + 1));
            }
        }
    }

    /// Times the level's weight, or zeros if the row leaves it out.
    template <class Row, class T>
    static KILN_DEVICE Values<T> weighed(Values<T> values, const Row& row, int index) {
        const bool active = is_active(index, row.max_level);
        // Many levels or wide ones leave no registers for a load at each, so one serves them all.
        constexpr bool kSharesLoad = (kLevels > 8 || kFeatures > 4) && kLevels <= kWarpSize && !kRowIsAlone<Row>;
        const auto of_lane = static_cast<int>(static_cast<u32>(lane_index()) % kLevels);
        const float weight = Row::kUnrolled && kSharesLoad && kShape.first_weight >= 0
                                 ? from_lane(weight_of(of_lane, row.level_weights), index)
                                 : weight_of(index, row.level_weights);
#pragma unroll
        for (T& value : values.at) value = active ? value * weight : T{};
        return values;
    }

    template <class Row, class Sink, class Level>
    static KILN_DEVICE void put_level(const Row& row, int column, Sink& sink, int index, const Level& sums) {
        column += index * kFeatures;
        if constexpr (kSame<Sink, Unweighed> && kSame<Level, PackedFeatures<Element, kFeatures>> &&
                      kFeatures % 2 == 0) {
#pragma unroll
            for (int i = 0; i < Level::kTerms; ++i) sink.put_pair(column + 2 * i, sums.at[i]);
        } else {
            auto values = sums.widened();
            if constexpr (!kSame<Sink, Unweighed>) values = weighed(values, row, index);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sink.put(column + f, values.at[f]);
        }
    }

    template <class Row, class Sink>
    static KILN_DEVICE void put_levels(const Row& row, int column, Sink& sink) {
        if constexpr (kShape.first_gathered >= 0 && kSame<typename Row::Scalar, float>) {
#pragma unroll(Row::kUnrolled ? kLevels : 1)
            for (int index = 0; index < kLevels; ++index) {
                const Entry entry = ptx::load_constant(gathered_level(*row.launch, index) + row.index());
                if constexpr (kIs16Bits<Element>) {
                    put_level(row, column, sink, index, PackedFeatures<Element, kFeatures>::of(entry));
                } else {
                    Values<float> values;
                    memcpy(values.at, entry.at, sizeof values.at);
                    put_level(row, column, sink, index, values);
                }
            }
        } else {
            const auto own = position_in(row);
            if constexpr (kShape.is_lone_if_near && Row::kUnrolled) {
                if (are_near(own)) return look_up_all<kLevels>(row, own, column, sink);
            }
            look_up_all<kLoneLevels<Row>>(row, own, column, sink);
        }
    }

    /// A loop for each kind of level compiles sooner than one that holds both.
    template <int LoneLevels, class Row, class T, class Sink>
    static KILN_DEVICE void look_up_all(const Row& row, const Position<T>& own, int column, Sink& sink) {
        const PairedPositions<T> positions(own, !kRowIsAlone<Row>);
        if constexpr (LoneLevels > 0) look_up_levels<true, 0, LoneLevels>(row, positions, column, sink);
        if constexpr (LoneLevels < kLevels) look_up_levels<false, LoneLevels, kLevels>(row, positions, column, sink);
    }

    template <bool Lone, int First, int End, class Row, class T, class Sink>
    static KILN_DEVICE void look_up_levels(const Row& row, const PairedPositions<T>& positions, int column,
                                           Sink& sink) {
#pragma unroll(Row::kUnrolled ? End - First : 1)
        for (int index = First; index < End; ++index) {
            // ptxas would start ever more loads at once, and spill.
            if (kShape.half_sums && !kRowIsAlone<Row> && index > 0 && index % kLevelsAtOnce == 0) __syncwarp();
            put_level(row, column, sink, index, level_sums<Lone>(row, positions, index));
        }
    }

    template <bool Lone, class Row, class T>
    static KILN_DEVICE auto level_sums(const Row& row, const PairedPositions<T>& positions, int index) {
        constexpr bool kAnyLevel = !Row::kUnrolled;
        const GridLevel level = Table::level(index);
        const Entry* entries = Lookup::entries_of(row.tables, level);
        if constexpr (Lone) {
            return Lookup::template weighted_sum<false, kAnyLevel, Lookup::kEnds>(level, entries, positions.own, 0);
        } else {
            return Lookup::template from_global<kAnyLevel>(level, entries, positions);
        }
    }
};

}  // namespace kiln::device
