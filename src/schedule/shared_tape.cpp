#include "schedule/shared_tape.hpp"

#include "stages/sizes.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace kiln::detail {
namespace {

using device::kOnesColumns;

constexpr int kWarpgroupRows = 64;

int threads_of(const SubtilePlan& subtile) {
    return subtile.by_warpgroup ? kWarpgroup : kWarp;
}

int split_threads(const SubtilePlan& subtile) {
    return subtile.subtiles_down * subtile.subtiles_across * threads_of(subtile);
}

int sum_registers(const Layer& layer, const SubtilePlan& subtile) {
    const int biases = layer.bias && !subtile.by_warpgroup ? subtile.outputs / 8 : 0;
    return subtile.outputs * subtile.inputs / threads_of(subtile) + biases;
}

/// The subtile with the fewest sums, then the fewest loads, that lets a team cover a matrix.
SubtilePlan smallest_subtile(const Layer& layer, int team, bool by_warpgroup) {
    const int members = team / (by_warpgroup ? kWarpgroup : kWarp);
    const int inputs = by_warpgroup && layer.bias ? padded(layer.inputs) + kOnesColumns : layer.inputs;
    std::vector<SubtilePlan> subtiles;
    const auto add = [&](int down, int across, int output_multiple, int input_multiple, bool swapped) {
        subtiles.push_back({round_up(divide_up(layer.outputs, down), output_multiple),
                            round_up(divide_up(inputs, across), input_multiple), down, across, by_warpgroup, swapped});
    };
    for (int down = 1; down <= members; ++down) {
        for (int across = 1; down * across <= members; ++across) {
            if (members % (down * across) != 0) continue;
            add(down, across, by_warpgroup ? kWarpgroupRows : kStepDepth, by_warpgroup ? 8 : kStepDepth, false);
            if (by_warpgroup) add(down, across, 8, kWarpgroupRows, true);
        }
    }
    return std::ranges::min(subtiles, {}, [&](const SubtilePlan& subtile) {
        return std::tuple(sum_registers(layer, subtile), split_threads(subtile) * (subtile.outputs + subtile.inputs),
                          subtile.swapped);
    });
}

/// Lays out the inputs, and the slopes that they do not show. Returns the slots so far.
int place_inputs(SummedLayers& tape, std::span<const Layer> layers, bool outputs_show_relu) {
    int next = device::kFirstInputSlot;
    for (std::size_t i = 0; i < layers.size(); ++i) {
        TapedLayer& taped = tape.taped[i];
        taped.input_slot = next;
        next += slots(layers[i].inputs) + (tape.has_ones ? kOnesColumns / kColumnsPerSlot : 0);
        if (i + 1 == layers.size() || layers[i].activation.is<activations::None>()) continue;
        if (layers[i].activation.is<activations::ReLU>() && outputs_show_relu) {
            taped.slope_slot = next + slots(layers[i + 1].skip_inputs);
        } else {
            taped.slope_slot = taped.gradient_slot = next;  // A gradient replaces the slopes that it came through.
            // A last band may spill into the next input, which is stored afterwards.
            next += slots(layers[i].outputs);
        }
    }
    return next;
}

/// The MMAs of the layer two further on are over by the time a gradient is stored, so their places are free.
int place_gradients(SummedLayers& tape, std::span<const Layer> layers, int next) {
    for (std::size_t i = layers.size(); i-- > 0;) {
        int& slot = tape.taped[i].gradient_slot;
        const int size = slots(layers[i].outputs);
        if (slot != 0) continue;
        if (i + 2 < layers.size() && size <= slots(layers[i + 2].inputs)) {
            slot = tape.taped[i + 2].input_slot;
        } else {
            slot = std::exchange(next, next + size);
        }
    }
    return next;
}

}  // namespace

Summing lay_out_shared_tape(const PlanLayout& plan, std::span<const Layer> layers, BlockShape block) {
    const bool by_warpgroup = plan.instruction == Instruction::wgmma;
    Summing layout{{.shapes = {layers.begin(), layers.end()},
                    .taped = std::vector<TapedLayer>(layers.size()),
                    .team = block.team,
                    .tiles = block.tiles,
                    .has_ones = by_warpgroup && layers.front().bias},
                   block.threads};
    SummedLayers& tape = layout.layers;
    const bool outputs_show_relu = plan.element_bytes == 2 && plan.tile_stride() == 1;
    tape.record_slots = place_gradients(tape, layers, place_inputs(tape, layers, outputs_show_relu));

    int reach = tape.record_slots;  // A warpgroup reads whole subtiles, even past the end of the last record.
    for (std::size_t i = 0; i < layers.size(); ++i) {
        const Layer& layer = layers[i];
        TapedLayer& taped = tape.taped[i];
        const SubtilePlan subtile = taped.subtile = smallest_subtile(layer, block.team, by_warpgroup);
        layout.sum_registers += sum_registers(layer, subtile);
        const std::int64_t split_bytes =
            std::int64_t{device::pool_floats(layer.outputs, layer.inputs)} * int{sizeof(float)};
        layout.pool_bytes = std::max(layout.pool_bytes, block.threads / split_threads(subtile) * split_bytes);
        if (!by_warpgroup) continue;
        reach = std::max({reach, taped.gradient_slot + subtile.subtiles_down * subtile.outputs / kColumnsPerSlot,
                          taped.input_slot + subtile.subtiles_across * subtile.inputs / kColumnsPerSlot});
    }
    const int pairs = device::pairs_before_warp(block.threads / kWarp, block.tiles, tape.record_slots);
    layout.tape_bytes = (pairs + (reach - tape.record_slots) * kWarp) * 2 * plan.element_bytes;
    return layout;
}

}  // namespace kiln::detail
