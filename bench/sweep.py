"""Looks for cliffs: shapes on which kiln falls far behind their neighbours, or behind a baseline."""

import argparse
import json
import random
import statistics
import sys
from pathlib import Path
from typing import Any

Config = dict[str, Any]

# For each pass: its time, its floor and its speed-up, as `kiln bench` names them.
PASSES = {
    "inference": ("infer_20_us", "floor_20_us", "speedup_20"),
    "training": ("train_18_us", "train_floor_18_us", "train_speedup_18"),
}
ACTIVATIONS = [
    "None",
    "ReLU",
    "LeakyReLU",
    "Sigmoid",
    "SiLU",
    "Tanh",
    "Exponential",
    "Sine",
    "Softplus",
    "Squareplus",
    "GELU",
    "ELU",
]


def model(encoding: Config, inputs: int, width: int = 64, layers: int = 2, activation: str = "ReLU") -> Config:
    # kiln ignores the otype. This is tiny-cuda-nn's fastest one for the shape.
    fused = width in (16, 32, 64, 128) and activation not in ("Sine", "SiLU")
    network = {"n_neurons": width, "n_hidden_layers": layers, "activation": activation}
    return {
        "n_input_dims": inputs,
        "n_output_dims": 3,
        "encoding": encoding,
        "network": {"otype": "FullyFusedMLP" if fused else "CutlassMLP", **network},
        "loss": {"otype": "L2"},
        "optimizer": {"otype": "Adam", "learning_rate": 0.001, "beta2": 0.99},
    }


def grid(features: int = 2, log2_entries: int = 19, **others: object) -> Config:
    shape = {"n_levels": 16, "n_features_per_level": features, "log2_hashmap_size": log2_entries}
    return {"otype": "HashGrid", **shape, "per_level_scale": 1.3819, **others}


def composite(*parts: Config, reduction: str = "Concatenation") -> Config:
    return {"otype": "Composite", "reduction": reduction, "nested": list(parts)}


def axes() -> dict[str, dict[Any, Config]]:
    """Each axis varies one thing around a centre. Along one with numbers for keys, time should not fall."""
    identity = {"otype": "Identity"}
    frequency = {"otype": "Frequency", "n_frequencies": 10}
    harmonics = {"otype": "SphericalHarmonics", "n_dims_to_encode": 3}
    planes = [grid(4, 17, n_levels=8, n_dims_to_encode=2, dims_to_encode_begin=begin) for begin in (0, 1)]
    widths = (16, 24, 32, 33, 48, 64, 72, 96, 100, 128, 160, 192, 255, 256, 384, 512)
    return {
        "width": {width: model(frequency, 3, width, 3) for width in widths},
        "layers-64": {layers: model(frequency, 3, 64, layers) for layers in (1, 2, 4, 6, 8)},
        "layers-128": {layers: model(frequency, 3, 128, layers) for layers in (1, 2, 4, 6, 8)},
        "inputs": {inputs: model(identity, inputs) for inputs in (3, 16, 33, 64, 128, 256)},
        "activation": {name: model(identity, 16, 64, 2, name) for name in ACTIVATIONS},
        "grid-dims": {dims: model(grid(2, 16), dims) for dims in (2, 3, 4)},
        "grid-features": {features: model(grid(features, 18), 3) for features in (1, 2, 4, 8)},
        "grid-entries": {log2_entries: model(grid(2, log2_entries), 3) for log2_entries in (14, 17, 19, 20, 22)},
        "grid-levels": {levels: model(grid(2, 19, n_levels=levels), 3) for levels in (4, 8, 12)},
        "grid-width": {width: model(grid(), 3, width) for width in (16, 32, 128, 256)},
        "smoothstep": {"3d": model(grid(interpolation="Smoothstep"), 3)},
        "grid-harmonics": {"6": model(composite(grid(n_dims_to_encode=3), harmonics), 6)},
        "frequency-harmonics": {"8": model(composite({**frequency, "n_dims_to_encode": 3}, harmonics, identity), 8)},
        "planes": {way: model(composite(*planes, reduction=way), 3) for way in ("Concatenation", "Sum", "Product")},
    }


def drawn_grid(draw: random.Random, **others: object) -> Config:
    levels, features = draw.choice((4, 8, 12, 16, 16)), draw.choice((1, 2, 2, 2, 4, 4, 8))
    growth = (draw.choice((256, 1024, 2048, 4096)) / 16) ** (1 / (levels - 1))
    log2_entries = draw.choice((14, 15, 16, 17, 18, 19, 19, 19, 20, 21, 22))
    interpolation = draw.choice(("Linear", "Linear", "Linear", "Smoothstep"))
    shape = {"n_levels": levels, "per_level_scale": round(growth, 4), "interpolation": interpolation}
    return grid(features, log2_entries, **shape, **others)


def drawn_workload(draw: random.Random) -> Config:
    """From the ranges of the sweep and of public programs' configs, where tiny-cuda-nn's JIT compiles in seconds."""
    dims = draw.choice((2, 3, 3, 3, 3, 4))
    harmonics = {"otype": "SphericalHarmonics", "n_dims_to_encode": 3, "degree": 4}
    frequency = {"otype": "Frequency", "n_frequencies": draw.choice((4, 6, 10, 12))}
    encodings = [
        (drawn_grid(draw), dims),
        (composite(drawn_grid(draw, n_dims_to_encode=3), harmonics), 6),
        (frequency, dims),
        (composite({**frequency, "n_dims_to_encode": 3}, harmonics), 6),
        ({"otype": "OneBlob", "n_bins": draw.choice((4, 16, 32))}, dims),
        ({"otype": "Identity"}, draw.choice((3, 8, 16, 33, 64, 128))),
    ]
    encoding, inputs = draw.choices(encodings, weights=(10, 2, 3, 1, 1, 3))[0]
    width = draw.choice((16, 32, 48, 64, 64, 64, 64, 96, 128, 128))
    layers = draw.choice((1, 1, 2, 2, 3, 4) if width > 64 else (1, 1, 2, 2, 3, 4, 6, 8))
    others = ["LeakyReLU", "Sigmoid", "SiLU", "Tanh", "Sine", "Softplus", "Squareplus"]
    config = model(encoding, inputs, width, layers, draw.choice(["ReLU"] * 14 + others))
    config["n_output_dims"] = draw.choice((1, 3, 4, 8, 16))
    return {"points": draw.choice(("uniform", "rays")), "config": config}


def neighbour_cliffs(results: Config, time: str, floor: str, factor: float) -> list[str]:
    found = []
    for axis, shapes in axes().items():
        timed = [name for value in shapes if time in results.get(name := f"{axis}={value}", {})]
        ordered = all(isinstance(value, int) for value in shapes)
        for place, name in enumerate(timed):
            own = results[name]
            if not ordered:
                behind = own[time] / statistics.median(results[other][time] for other in timed)
                if behind > factor:
                    found.append(f"{name} takes {behind:.2f}x the median of its axis")
                continue
            if place + 1 < len(timed) and own[time] > factor * results[timed[place + 1]][time]:
                behind = own[time] / results[timed[place + 1]][time]
                found.append(f"{name} takes {behind:.2f}x as long as the larger {timed[place + 1]}")
            if place > 0:
                smaller = results[timed[place - 1]]
                # The floor leaves out lookups in shared memory, which at most double from one shape to the next.
                growth = max(own.get(floor, 1) / smaller.get(floor, 1), 2 if axis.startswith("grid") else 1)
                behind = own[time] / smaller[time] / growth
                if behind > factor:
                    found.append(f"{name} takes {behind:.2f}x what {timed[place - 1]} would, scaled for the work")
    return found


def report(results: Config, factor: float) -> int:
    cliffs = [f"{name} gave a wrong result" for name, result in results.items() if not result["passed"]]
    for title, (time, floor, speedup) in PASSES.items():
        ratios = {name: result[speedup] for name, result in results.items() if speedup in result}
        print(f"{title}: {sum(time in result for result in results.values())} timed, {len(ratios)} with a baseline")
        if ratios:
            print(f"{title}: geometric mean of the speed-ups {statistics.geometric_mean(ratios.values()):.2f}x")
        found = neighbour_cliffs(results, time, floor, factor)
        found += [f"{name} runs at {ratio:.2f}x the baseline's speed" for name, ratio in ratios.items() if ratio < 1]
        cliffs += [f"{title}: {cliff}" for cliff in found]
    print("\n".join(cliffs) or "No cliffs.")
    return 1 if cliffs else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    write = commands.add_parser("write", help="print the workloads file")
    write.add_argument("--configs", type=Path, metavar="FOLDER", help="also write each config there, for `kiln warm`")
    drawn = commands.add_parser("draw", help="print a workloads file of random configs")
    drawn.add_argument("--seed", type=int, required=True)
    drawn.add_argument("--count", type=int, default=40)
    read = commands.add_parser("report", help="list the cliffs in the output of `kiln bench --json`")
    read.add_argument("results", type=Path)
    read.add_argument("--factor", type=float, default=1.5, help="how far behind a neighbour is a cliff (default: 1.5)")
    arguments = parser.parse_args()
    if arguments.command == "report":
        return report(json.loads(arguments.results.read_text()), arguments.factor)
    if arguments.command == "draw":
        draw = random.Random(arguments.seed)
        print(json.dumps([{"name": f"random-{number}", **drawn_workload(draw)} for number in range(arguments.count)]))
        return 0

    configs = {f"{axis}={value}": config for axis, shapes in axes().items() for value, config in shapes.items()}
    if arguments.configs:
        arguments.configs.mkdir(parents=True, exist_ok=True)
        for name, config in configs.items():
            (arguments.configs / f"{name}.json").write_text(json.dumps(config))
    print(json.dumps([{"name": name, "points": "uniform", "config": config} for name, config in configs.items()]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
