"""Times `kiln.torch` against `tinycudann` in one process, and prints the tables of docs/performance.md.

Both libraries run the same loop: `zero_grad`, forward, backward and a step. kiln steps with its own Adam, and
tinycudann with PyTorch's fused one, in whichever of its two modes is quicker. It needs `tinycudann` and a GPU.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tinycudann  # type: ignore[import-not-found]
import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

import kiln.torch

RUNS, CALLS = 7, 20
WORKLOADS = "image", "nerf-rays", "sdf", "nrc", "tiny", "proposal", "head", "smooth"

Call = Callable[[], object]


class Times(NamedTuple):
    """Microseconds a call."""

    wall: float
    busy: float


def wall_time(call: Call) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS * 1e6


def busy_time(call: Call) -> float:
    """How long any kernel was running. They may overlap."""
    with profile(activities=[ProfilerActivity.CUDA]) as recorded:
        wall_time(call)
    kernels = [event.time_range for event in recorded.events() or () if event.device_type.name == "CUDA"]
    total = covered = 0.0
    for kernel in sorted(kernels, key=lambda span: span.start):
        total += max(kernel.end - max(kernel.start, covered), 0)
        covered = max(covered, kernel.end)
    return total / CALLS


def wall_times(calls: Sequence[Call]) -> list[float]:
    """The calls' runs take turns, so that a slow spell of the host falls on all of them."""
    _warm_up, *rounds = ([wall_time(call) for call in calls] for _ in range(1 + RUNS))
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def points(kind: str, rows: int, dims: int) -> Tensor:
    if kind == "uniform":
        return torch.rand(rows, dims, device="cuda")
    per_ray, step = 32, 0.0017
    origins = 0.1 + 0.8 * torch.rand(rows // per_ray, 1, dims)
    directions = nn.functional.normalize(torch.rand_like(origins) - 0.5, dim=-1)
    return (origins + directions * step * torch.arange(per_ray).view(-1, 1)).view(rows, dims).cuda()


def contenders(make: Callable[[Any], Any]) -> list[tuple[nn.Module, torch.optim.Optimizer]]:
    """kiln's module, and then tinycudann's in each mode."""
    own, precompiled, compiled = make(kiln.torch), make(tinycudann), make(tinycudann)
    precompiled.jit_fusion, compiled.jit_fusion = False, True
    peers = [(peer, torch.optim.Adam(peer.parameters(), eps=1e-15, fused=True)) for peer in (precompiled, compiled)]
    return [(own, kiln.torch.optim.Adam(own.parameters(), eps=1e-15)), *peers]


def training_step(module: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor) -> Call:
    dy = 1e-3 * torch.randn_like(module(x))

    def step() -> None:
        optimizer.zero_grad()
        module(x).backward(dy)
        optimizer.step()

    return step


def inference(module: nn.Module, x: Tensor) -> Call:
    def infer() -> None:
        with torch.no_grad():
            module(x)

    return infer


def print_table(title: str, calls: dict[str, list[Call]], walls: dict[str, list[float]]) -> None:
    print(f"\n| {title} | Wall clock | tinycudann | Speed-up | GPU busy | tinycudann | Speed-up |\n|---|{'--:|' * 6}")
    ratios = []
    for name, three in calls.items():
        wall, busy = walls[name], [busy_time(call) for call in three]
        own, peer = Times(wall[0], busy[0]), Times(min(wall[1:]), min(busy[1:]))
        ratios.append(Times(peer.wall / own.wall, peer.busy / own.busy))
        cells = (f"{ours:.0f} | {theirs:.0f} | {theirs / ours:.2f}" for ours, theirs in zip(own, peer, strict=True))
        print(f"| {name} | {' | '.join(cells)} |")
    means = (f"| | {statistics.geometric_mean(column):.2f} |" for column in zip(*ratios, strict=True))
    print(f"| Geometric mean | {' '.join(means)}", flush=True)


def add_workload(tables: dict[str, dict[str, list[Call]]], workload: dict[str, Any]) -> None:
    config, name = workload["config"], workload["name"]
    dims = config["n_input_dims"], config["n_output_dims"]

    def add(label: str, all_three: list[tuple[nn.Module, torch.optim.Optimizer]], power: int) -> None:
        x = points(workload["points"], 1 << power, dims[0])
        steps = [training_step(module, optimizer, x) for module, optimizer in all_three]
        tables.setdefault(f"A step{label}, 2^{power} rows", {})[name] = steps
        tables.setdefault(f"Inference{label}, 2^{power} rows", {})[name] = [inference(one, x) for one, _ in all_three]

    models = contenders(lambda library: library.NetworkWithInputEncoding(*dims, config["encoding"], config["network"]))
    add("", models, 18)
    add("", models, 14)
    if "Grid" in config["encoding"]["otype"]:
        add(" of the grid alone", contenders(lambda library: library.Encoding(dims[0], config["encoding"])), 18)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=WORKLOADS)
    parser.add_argument("--workloads", type=Path, default=Path(__file__).parents[1] / "bench" / "workloads.json")
    options = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Times are microseconds a call.")
    tables: dict[str, dict[str, list[Call]]] = {}
    for workload in json.loads(options.workloads.read_text()):
        if workload["name"] in options.names:
            add_workload(tables, workload)
    # The profiler may leave every later launch slower, so the wall clock comes first.
    walls = {title: {name: wall_times(three) for name, three in calls.items()} for title, calls in tables.items()}
    for title, calls in tables.items():
        print_table(title, calls, walls[title])


if __name__ == "__main__":
    main()
