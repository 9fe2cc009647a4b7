"""Times the workloads in plain PyTorch, eager and compiled, as `kiln bench` times kiln. Prints a baseline for it."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pytorch_model import Config, Model

INPUT_SETS = 4
CALLS_A_RUN = 20
RUNS = 7
EIKONAL_WEIGHT = 0.1


def median_microseconds(call: Callable[[int], object], device: str) -> float:
    def run() -> None:
        for index in range(CALLS_A_RUN):
            call(index % INPUT_SETS)

    def seconds() -> float:
        if device == "cpu":
            started = time.perf_counter()
            run()
            return time.perf_counter() - started
        start, end = (torch.Event(device, enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3

    run()
    return statistics.median(seconds() for _ in range(RUNS)) / CALLS_A_RUN * 1e6


def make_points(workload: Config, rows: int, device: str) -> Tensor:
    dims = workload["config"]["n_input_dims"]
    if workload.get("points") != "rays":
        return torch.rand(rows, dims, device=device)
    rays = -(-rows // 32)
    origin = 0.1 + 0.8 * torch.rand(rays, 1, dims, device=device)
    direction = functional.normalize(torch.rand(rays, 1, dims, device=device) - 0.5, dim=-1)
    return (origin + direction * 0.0017 * torch.arange(32, device=device)[:, None]).flatten(0, 1)[:rows]


def make_targets(x: Tensor, n_outputs: int) -> Tensor:
    j = torch.arange(n_outputs, device=x.device)
    wave = torch.sin(20 * x[:, j % x.shape[1]] + 13 * x[:, (j + 1) % x.shape[1]] + j)
    return 0.5 + 0.4 * wave + 0.2 * (torch.rand_like(wave) - 0.5)


def l2_loss(model: Model, x: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(model(x), target)


def eikonal_loss(model: Model, x: Tensor, target: Tensor) -> Tensor:
    # torch.compile cannot differentiate through autograd.grad, but it can through vjp.
    distance, pull_back, *_ = torch.func.vjp(model, x)
    (normal,) = pull_back(torch.ones_like(distance))
    slope_error: Tensor = (normal.norm(dim=1) - 1).square().mean()
    return functional.mse_loss(distance, target) + EIKONAL_WEIGHT * slope_error


def mixed_precision(device: str) -> torch.autocast:
    return torch.autocast(device, torch.float16, enabled=device == "cuda")


def time_inference(workload: Config, rows: int, device: str, compiled: bool) -> float:
    model = Model(workload["config"]).to(device)
    infer = torch.compile(model, dynamic=False) if compiled else model
    inputs = [make_points(workload, rows, device) for _ in range(INPUT_SETS)]
    with torch.no_grad(), mixed_precision(device):
        return median_microseconds(lambda index: infer(inputs[index]), device)


def time_training(workload: Config, rows: int, device: str, compiled: bool) -> float:
    config = workload["config"]
    model = Model(config).to(device)
    adam = config["optimizer"]
    decayed = {"params": list(model.matrices), "weight_decay": adam["l2_reg"]}
    others = {"params": [*model.biases, *model.encoding.parameters()]}
    optimizer = torch.optim.Adam(
        [decayed, others], adam["learning_rate"], (adam["beta1"], adam["beta2"]), adam["epsilon"], fused=True
    )
    # With a fused optimizer, the scaler's guard against non-finite gradients does not wait for the GPU.
    scaler = torch.GradScaler(device, init_scale=128, enabled=device == "cuda")
    loss_of = eikonal_loss if workload.get("eikonal") else l2_loss
    if compiled:
        loss_of = torch.compile(loss_of, dynamic=False)
    inputs = [make_points(workload, rows, device) for _ in range(INPUT_SETS)]
    targets = [make_targets(x, config["n_output_dims"]) for x in inputs]

    def step(index: int) -> Tensor:
        optimizer.zero_grad()
        with mixed_precision(device):
            loss = loss_of(model, inputs[index], targets[index])
        torch.autograd.backward(scaler.scale(loss))
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    first_loss = float(step(0))
    microseconds = median_microseconds(step, device)
    last_loss = float(step(0))
    if not last_loss < first_loss:
        raise RuntimeError(f"it did not train: the loss went from {first_loss:.3g} to {last_loss:.3g}")
    return microseconds


def read_workloads(file: Path) -> dict[str, Config]:
    """Those of the file and, if it has `sdf`, `eikonal`: that grid under a Softplus network with biases."""
    workloads = {workload["name"]: workload for workload in json.loads(file.read_text())}
    if "sdf" in workloads:
        config = workloads["sdf"]["config"]
        network = {**config["network"], "activation": "Softplus", "bias": True}
        workloads["eikonal"] = {"eikonal": True, "config": {**config, "network": network}}
    return workloads


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, default=Path(__file__).with_name("workloads.json"))
    parser.add_argument("--only", nargs="+", metavar="NAME", help="workloads to time (default: all, and eikonal)")
    parser.add_argument("--modes", nargs="+", choices=["eager", "compiled"], default=["eager", "compiled"])
    parser.add_argument("--log2-rows", nargs=2, type=int, default=[20, 18], metavar=("INFER", "TRAIN"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    workloads = read_workloads(arguments.workloads)
    if unknown := set(arguments.only or []) - set(workloads):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")

    device = arguments.device
    passes = list(zip(["infer", "train"], [time_inference, time_training], arguments.log2_rows, strict=True))
    results: dict[str, Any] = {}
    status = 0
    for name in arguments.only or workloads:
        workload = workloads[name]
        results[name] = {"device": torch.cuda.get_device_name() if device == "cuda" else "cpu"}
        for mode in arguments.modes:
            figures = results[name][mode] = {}
            for kind, measure, log2_rows in passes[1:] if workload.get("eikonal") else passes:
                torch.manual_seed(1337)
                torch.compiler.reset()  # Past a few recompilations, PyTorch would fall back to eager.
                key = f"{kind}_{log2_rows}_us"
                try:
                    figures[key] = measure(workload, 2**log2_rows, device, mode == "compiled")
                    print(f"{name} {mode} {key}: {figures[key]:.1f}", file=sys.stderr)
                except RuntimeError as error:
                    print(f"{name} {mode} {key} failed: {error}", file=sys.stderr)
                    status = 1
    print(json.dumps(results, indent=2))
    return status


if __name__ == "__main__":
    sys.exit(main())
