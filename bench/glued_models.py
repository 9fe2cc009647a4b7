"""Times two of examples/models as tiny-cuda-nn's modules with PyTorch between them.

It prints a baseline for `kiln bench --workloads bench/operator-workloads.json`, and needs `tinycudann` and a GPU.
"""

import itertools
import json
import statistics
from collections.abc import Callable
from typing import Any

import tinycudann as tcnn  # type: ignore[import-not-found]
import torch
import torch.nn.functional as F
from torch import Tensor, nn

RESOLUTIONS = (64, 128, 256, 512)
AXES = ([0, 1], [0, 2], [1, 2])


def mlp(hidden_layers: int, output_activation: str = "None") -> dict[str, Any]:
    keys = {"n_neurons": 64, "n_hidden_layers": hidden_layers, "output_activation": output_activation}
    return {"otype": "FullyFusedMLP", "activation": "ReLU", **keys}


class Field(nn.Module):
    """What both models do with their 16 values of geometry."""

    def __init__(self, code_width: int) -> None:
        super().__init__()
        self.view = tcnn.Encoding(3, {"otype": "SphericalHarmonics", "degree": 4})
        self.color = tcnn.Network(31 + code_width, 3, mlp(2, "Sigmoid"))

    def shade(self, geometry: Tensor, direction: Tensor, *codes: Tensor) -> tuple[Tensor, Tensor]:
        joined = torch.cat([self.view(direction / 2 + 0.5), *codes, geometry[:, 1:]], 1)
        return self.color(joined), geometry[:, :1].float().exp()


class Nerfacto(Field):
    def __init__(self) -> None:
        super().__init__(32)
        grid = {"otype": "HashGrid", "n_levels": 16, "per_level_scale": 128 ** (1 / 15)}
        self.geometry = tcnn.NetworkWithInputEncoding(3, 16, grid, mlp(1))
        self.appearance = nn.Embedding(300, 32)

    def forward(self, unit_position: Tensor, direction: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
        position = 4 * unit_position - 2
        reach = position.abs().amax(1, keepdim=True).clamp(min=1)
        inside = position * ((2 - 1 / reach) / reach) / 4 + 0.5
        return self.shade(self.geometry(inside), direction, self.appearance(camera).half())


class SampledPlanes(Field):
    """With grid_sample, as the authors of K-Planes wrote it."""

    def __init__(self) -> None:
        super().__init__(0)
        self.planes = nn.ParameterList(torch.empty(3, 32, n, n).uniform_(0.1, 0.5) for n in RESOLUTIONS)
        self.geometry = tcnn.Network(128, 16, mlp(1))

    def forward(self, position: Tensor, direction: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        points = torch.stack([position[:, axes] for axes in AXES])[:, None] * 2 - 1
        levels = [F.grid_sample(level, points, align_corners=True)[:, :, 0].unbind() for level in self.planes]
        return self.shade(self.geometry(torch.cat([a * b * c for a, b, c in levels]).T), direction)


class GridPlanes(Field):
    """A plane is four of tiny-cuda-nn's grids, which hold at most 8 features an entry."""

    def __init__(self) -> None:
        super().__init__(0)
        grid = {"otype": "DenseGrid", "n_levels": 4, "n_features_per_level": 8}
        grid |= {"base_resolution": 64, "per_level_scale": 2}
        self.grids = nn.ModuleList(tcnn.Encoding(2, grid) for _ in range(4 * len(AXES)))
        for table in self.grids.parameters():
            nn.init.uniform_(table, 0.1, 0.5)
        self.geometry = tcnn.Network(128, 16, mlp(1))

    def forward(self, position: Tensor, direction: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        pairs = itertools.cycle([position[:, axes] for axes in AXES])
        parts = [grid(pair) for grid, pair in zip(self.grids, pairs, strict=False)]
        products = [parts[i] * parts[i + 1] * parts[i + 2] for i in range(0, len(parts), 3)]
        return self.shade(self.geometry(torch.cat(products, 1)), direction)


def rays(rows: int) -> list[Tensor]:
    """As `kiln bench` makes them: 32 points a ray, with its direction and its camera."""
    origin = 0.1 + 0.8 * torch.rand(rows // 32, 1, 3, device="cuda")
    direction = F.normalize(torch.rand_like(origin) - 0.5, dim=-1)
    position = origin + direction * 0.0017 * torch.arange(32, device="cuda")[:, None]
    camera = torch.randint(300, (rows // 32,), device="cuda").repeat_interleave(32)
    return [position.reshape(rows, 3), direction.expand_as(position).reshape(rows, 3), camera]


def microseconds(call: Callable[[list[Tensor]], object], rows: int) -> float:
    """The median of 7 runs of 20 calls, after one more."""
    inputs = [rays(rows) for _ in range(4)]
    times = []
    for _ in range(8):
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        start.record()
        for x in inputs * 5:
            call(x)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 50)
    return statistics.median(times[1:])


def figures(model: nn.Module) -> dict[str, float]:
    optimizer = torch.optim.Adam(model.cuda().parameters(), lr=0.01, eps=1e-15, fused=True)
    target = torch.rand(1 << 18, 4, device="cuda")

    def step(x: list[Tensor]) -> None:
        optimizer.zero_grad()
        # A fixed scale keeps the gradients within fp16, and spares the time of a GradScaler.
        torch.autograd.backward(1024 * F.mse_loss(torch.cat(model(*x), 1), target))
        optimizer.step()

    with torch.no_grad():
        inference = microseconds(lambda x: model(*x), 1 << 20)
    return {"infer_20_us": inference, "train_18_us": microseconds(step, 1 << 18)}


def main() -> None:
    baseline: dict[str, dict[str, dict[str, float]]] = {}
    models = [("nerfacto", Nerfacto), ("k-planes", SampledPlanes), ("k-planes", GridPlanes)]
    for (name, kind), jit in itertools.product(models, (False, True)):
        model = kind()
        for module in model.modules():
            if isinstance(module, tcnn.modules.Module):
                module.jit_fusion = jit
        baseline.setdefault(name, {})[kind.__name__ + ("-jit" if jit else "")] = figures(model)
    print(json.dumps(baseline, indent=1))


if __name__ == "__main__":
    main()
