"""Times `kiln.torch` on a GPU: python python/benchmark.py [--rows N] [--workloads FILE]

The first table sets forward plus backward through PyTorch against the same two passes called with no framework, and
against PyTorch's own floor. The second is the same with autograd's threads turned off. The third sets an eikonal
training step with the whole model in kiln against kiln's grid before a PyTorch MLP. The last replays CUDA graphs.
Times are microseconds of wall clock a call, the median of 9 runs of 50 calls, so they include the host's work.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import kiln
import kiln.torch as tcnn
from kiln.torch._runner import view

RUNS, CALLS = 9, 50


def microseconds(calls: Sequence[Callable[[], object]], device: str) -> list[float]:
    """The calls' runs take turns, so that a slow spell of the host falls on all of them."""

    def run(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        torch.get_device_module(device).synchronize()
        return (time.perf_counter() - start) / CALLS * 1e6

    _warm_up, *rounds = ([run(call) for call in calls] for _ in range(1 + RUNS))
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def points(kind: str, rows: int, dims: int, device: str) -> Tensor:
    if kind == "uniform":
        return torch.rand(rows, dims, device=device)
    per_ray, step = 32, 0.0017
    rays = -(-rows // per_ray)
    origins = 0.1 + 0.8 * torch.rand(rays, 1, dims)
    directions = nn.functional.normalize(torch.rand(rays, 1, dims) - 0.5, dim=-1)
    return (origins + directions * step * torch.arange(per_ray).view(-1, 1)).view(-1, dims)[:rows].to(device)


def passes(workload: dict[str, Any], rows: int, device: str) -> list[Callable[[], None]]:
    """The library's two calls through the binding alone, the same through autograd, and one of PyTorch's operators."""
    config = kiln.Config(workload["config"])
    module = tcnn.Module(config, device=device)
    x = points(workload["points"], rows, config.n_input_dims, device)
    dy = torch.randn(rows, config.n_output_dims, device=device).to(module.dtype)
    y = torch.empty_like(dy)
    native = kiln.Model(config, device=device)._native
    launch, x_view, y_view, dy_view = (0, 0, 0, math.inf, 0, 0), view(x), view(y), view(dy)

    def direct(y: Tensor = y) -> None:  # A view does not keep its tensor alive.
        native.infer(launch, x_view, y_view)
        native.backward(launch, x_view, dy_view, None, 0)

    params = module.params
    one = torch.ones((), device=device)
    scalar = one.clone().requires_grad_()

    def through_autograd() -> None:
        params.grad = None
        module(x).backward(dy)

    def built_in() -> None:
        scalar.grad = None
        torch.mul(scalar, 2).backward(one)  # type: ignore[no-untyped-call]

    return [direct, through_autograd, built_in]


def captured(call: Callable[[], None]) -> Callable[[], None]:
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def print_passes(title: str, calls: dict[str, list[Callable[[], None]]], device: str) -> None:
    print(f"\n| {title} | Direct | Autograd | Limit: 1.25 x direct + 100 | Within | Doubling a scalar |")
    print("|---|--:|--:|--:|---|--:|")
    for name, three in calls.items():
        direct, autograd, built_in = microseconds(three, device)
        limit = 1.25 * direct + 100
        within = "yes" if autograd <= limit else "no"
        print(f"| {name} | {direct:.0f} | {autograd:.0f} | {limit:.0f} | {within} | {built_in:.0f} |", flush=True)


def eikonal_step(model: nn.Module, x: Tensor, autocast: bool = False) -> Callable[[], None]:
    """Distances, normals, a loss on both, its gradients and Adam."""
    parameters = list(model.parameters())
    optimizer = torch.optim.Adam(parameters, lr=1e-3, fused=True)
    target = (x - 0.5).norm(dim=1, keepdim=True) - 0.3
    x = x.clone().requires_grad_()

    def step() -> None:
        with torch.autocast(x.device.type, torch.float16, enabled=autocast):
            distance = model(x)
        (normals,) = torch.autograd.grad(distance, x, torch.ones_like(distance), create_graph=True)
        loss = (distance - target).square().mean() + 0.1 * (normals.norm(dim=1) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward(inputs=parameters)
        optimizer.step()

    return step


def eikonal(grid: dict[str, Any], rows: int, device: str) -> dict[str, float]:
    def split(dtype: torch.dtype) -> nn.Module:
        encoding = tcnn.Encoding(3, grid, dtype=dtype)
        hidden = nn.Linear(encoding.n_output_dims, 64), nn.Softplus(10), nn.Linear(64, 64), nn.Softplus(10)
        return nn.Sequential(encoding, *hidden, nn.Linear(64, 1)).to(device)

    network = {"n_neurons": 64, "n_hidden_layers": 2, "activation": "Softplus", "bias": True}
    x = points("uniform", rows, 3, device)
    steps = {
        "All in kiln": eikonal_step(tcnn.NetworkWithInputEncoding(3, 1, grid, network, device=device), x),
        "kiln's grid, then a PyTorch MLP in fp32": eikonal_step(split(torch.float32), x),
        "kiln's grid, then a PyTorch MLP under autocast": eikonal_step(split(torch.float16), x, autocast=True),
    }
    return dict(zip(steps, microseconds(list(steps.values()), device), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=2**18)
    parser.add_argument("--workloads", type=Path, default=Path(__file__).parents[1] / "bench" / "workloads.json")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    workloads = json.loads(options.workloads.read_text())
    name = "the CPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    print(f"{options.rows} rows on {name}, PyTorch {torch.__version__}")

    calls = {workload["name"]: passes(workload, options.rows, options.device) for workload in workloads}
    print_passes("Workload", calls, options.device)
    with torch.autograd.set_multithreading_enabled(False):
        print_passes("Without autograd's threads", calls, options.device)

    for workload in workloads:
        if workload["name"] == "sdf":
            times = eikonal(workload["config"]["encoding"], options.rows, options.device)
            print("\n| Eikonal step | Time | Ratio |\n|---|--:|--:|")
            for label, value in times.items():
                print(f"| {label} | {value:.0f} | {value / times['All in kiln']:.2f} |")

    if options.device != "cpu":
        print("\n| In a CUDA graph | Autograd |\n|---|--:|")
        for name, (_, through_autograd, _) in calls.items():
            print(f"| {name} | {microseconds([captured(through_autograd)], options.device)[0]:.0f} |")


if __name__ == "__main__":
    main()
