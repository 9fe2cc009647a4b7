"""Times a training step of nerfacto's field and its two proposal fields, on 4096 rays with fixed samples.

    python3 bench/nerfstudio_fields.py                   # nerfstudio's classes on tinycudann
    python3 -m kiln.torch bench/nerfstudio_fields.py     # the same on kiln, and then as graphs

It prints microseconds of wall clock, and needs `nerfstudio` and a GPU.
"""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tinycudann as tcnn  # type: ignore[import-not-found]
import torch
from nerfstudio.cameras.rays import RayBundle  # type: ignore[import-not-found]
from nerfstudio.field_components.spatial_distortions import SceneContraction  # type: ignore[import-not-found]
from nerfstudio.fields.density_fields import HashMLPDensityField  # type: ignore[import-not-found]
from nerfstudio.fields.nerfacto_field import NerfactoField  # type: ignore[import-not-found]
from torch import Tensor, nn

RAYS, CAMERAS = 4096, 300
SAMPLES = 256, 96, 48
PROPOSAL_RESOLUTIONS = 128, 256

Evaluate = Callable[[], list[Tensor]]


def samples() -> list[Any]:
    """For each field. Each round is closer around where the ray meets a surface."""
    origins = nn.functional.normalize(torch.randn(RAYS, 3), dim=1)
    directions = nn.functional.normalize(0.3 * torch.randn(RAYS, 3) - origins, dim=1)
    rays = RayBundle(origins, directions, torch.ones(RAYS, 1), camera_indices=torch.randint(CAMERAS, (RAYS, 1)))
    surface, rounds = 0.7 + 0.6 * torch.rand(RAYS, 1, 1), []
    for count, reach in zip(SAMPLES, (2.5, 0.7, 0.2), strict=True):
        edges = surface * torch.linspace(-reach, reach, count + 1).exp()[:, None]
        rounds.append(rays.to("cuda").get_ray_samples(edges[:, :-1].cuda(), edges[:, 1:].cuda()))
    return rounds


def unedited(rounds: list[Any]) -> tuple[nn.Module, Evaluate]:
    shared = {"aabb": torch.tensor([[-1.0] * 3, [1.0] * 3]), "spatial_distortion": SceneContraction(float("inf"))}
    sizes = {"hidden_dim": 16, "log2_hashmap_size": 17, "num_levels": 5}
    proposals = [HashMLPDensityField(**shared, **sizes, max_res=resolution) for resolution in PROPOSAL_RESOLUTIONS]
    field = NerfactoField(**shared, num_images=CAMERAS)

    def evaluate() -> list[Tensor]:
        densities = [proposal.get_density(own)[0] for proposal, own in zip(proposals, rounds, strict=False)]
        return [*densities, *field(rounds[-1]).values()]

    return nn.ModuleList([*proposals, field]).cuda(), evaluate


def as_graphs(rounds: list[Any]) -> tuple[nn.Module, Evaluate]:
    field = tcnn.Module(Path(__file__).parents[1] / "examples" / "models" / "nerfacto.json")
    keys = field.config.to_dict()
    contraction = keys["nodes"][:2]
    grid = {"name": "features", "otype": "HashGrid", "input": "inside", "n_levels": 5, "log2_hashmap_size": 17}
    mlp = {"name": "density", "otype": "MLP", "input": "features", "n_output_dims": 1, "n_neurons": 16}
    mlp |= {"n_hidden_layers": 1, "output_activation": "TruncExp"}
    ends = {"inputs": keys["inputs"][:1], "outputs": "density"}
    proposals = [
        tcnn.Module(ends | {"nodes": [*contraction, grid | {"max_resolution": resolution}, mlp]})
        for resolution in PROPOSAL_RESOLUTIONS
    ]

    def evaluate() -> list[Tensor]:
        densities = [proposal(own.frustums.get_positions()) for proposal, own in zip(proposals, rounds, strict=False)]
        frustums, camera = rounds[-1].frustums, rounds[-1].camera_indices
        shaded = field(position=frustums.get_positions(), direction=frustums.directions, camera=camera)
        return [*densities, *shaded.values()]

    return nn.ModuleList([*proposals, field]), evaluate


def microseconds(evaluate: Evaluate, optimizer: torch.optim.Optimizer) -> int:
    """The median of 7 runs of 20 steps, after one more. Fixed gradients stand in for the renderer and the loss."""
    gradients = [1e-3 * torch.randn_like(output) for output in evaluate()]
    times = []
    for _ in range(8):
        start = time.perf_counter()
        for _ in range(20):
            optimizer.zero_grad()
            torch.autograd.backward(evaluate(), gradients)
            optimizer.step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / 20 * 1e6)
    return round(statistics.median(times[1:]))


def main() -> None:
    rounds, figures = samples(), {}
    is_kiln = tcnn.__name__ == "kiln.torch"
    for jit in (False,) if is_kiln else (False, True):
        fields, evaluate = unedited(rounds)
        for module in fields.modules():
            if isinstance(module, tcnn.modules.Module):
                module.jit_fusion = jit
        optimizer = torch.optim.Adam(fields.parameters(), lr=1e-4, eps=1e-15, fused=True)
        figures["unedited, JIT" if jit else "unedited"] = microseconds(evaluate, optimizer)
    for name, make in {"unedited, with kiln's Adam": unedited, "graphs": as_graphs}.items() if is_kiln else ():
        fields, evaluate = make(rounds)
        figures[name] = microseconds(evaluate, tcnn.optim.Adam(fields.parameters(), lr=1e-4, eps=1e-15))
    print(json.dumps({tcnn.__name__: figures}))


if __name__ == "__main__":
    main()
