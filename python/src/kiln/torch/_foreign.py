"""Parameters that tinycudann laid out in another way than their config does now."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._config import Config, config_of_its_parts
from ._description import describe, leaves_of

_OLD_ALIGNMENT = 8
_MOST_ROUNDING_STEPS = 4


def _rounded_up(count: int) -> int:
    return -(-count // _OLD_ALIGNMENT) * _OLD_ALIGNMENT


def repadded(config: Config, params: Tensor) -> Tensor | None:
    """The parameters of a network that was padded to 8 columns and rows, with zeros up to 16. None if they are not."""
    nodes = describe(config)["nodes"]
    layers, blocks = nodes[-1].get("layers"), list(config.blocks.values())
    if "nodes" in config.to_dict() or config.n_instances > 1 or not layers:
        return None
    if layers[0]["bias_offset"] is not None or any(layer["takes_features"] for layer in layers[1:]):
        return None
    shapes = [list(block.shape) for block in blocks[: len(layers)]]
    width = shapes[0][1]
    # The last part of an encoding takes its padding.
    last = list(leaves_of(nodes[-1]["encoding"]))[-1]
    spare = min(last["padding"], width - _rounded_up(nodes[-2]["width"]))
    gap = width - last["padding"] - last["degree"] ** 2 if last["pads_in_front"] else width - spare
    shapes[0][1] -= spare
    shapes[-1][0] = _rounded_up(layers[-1]["outputs"])
    sizes = [rows * cols for rows, cols in shapes]
    tables = config.n_params - sum(block.shape[0] * block.shape[1] for block in blocks[: len(layers)])
    if len(params) != sum(sizes) + tables or (spare and nodes[-1]["encoding"]["kind"] in ("Sum", "Product")):
        return None
    *flat, rest = params.split([*sizes, tables])  # type: ignore[no-untyped-call]
    matrices = [matrix.reshape(shape) for matrix, shape in zip(flat, shapes, strict=True)]
    first = matrices[0]
    matrices[0] = torch.cat([first[:, :gap], first.new_zeros(len(first), spare), first[:, gap:]], 1)
    matrices[-1] = torch.nn.functional.pad(matrices[-1], (0, 0, 0, blocks[len(layers) - 1].shape[0] - shapes[-1][0]))
    return torch.cat([*(matrix.flatten() for matrix in matrices), rest])


def _grids_in(keys: Any) -> Iterator[dict[str, Any]]:
    if isinstance(keys, dict) and "per_level_scale" in keys:
        yield keys
    for inner in keys.values() if isinstance(keys, dict) else keys if isinstance(keys, list) else ():
        yield from _grids_in(inner)


def _nearby_scales(scale: float) -> Iterator[float]:
    lower = upper = np.float32(scale)
    for _ in range(_MOST_ROUNDING_STEPS):
        lower, upper = np.nextafter(lower, np.float32(0)), np.nextafter(upper, np.float32(np.inf))
        yield from (float(lower), float(upper))


def length_problem(config: Config, params: Tensor) -> str:
    """Why stored parameters are not as many as the config has, and what to do about it."""
    lengths = f"the state_dict has {len(params)} parameters, but this config has {config.n_params}"
    resolved = copy.deepcopy(config.to_dict())
    for grid in _grids_in(resolved):
        scale = grid["per_level_scale"]
        for grid["per_level_scale"] in _nearby_scales(scale):
            other = config_of_its_parts(resolved)
            if other.n_params == len(params) or repadded(other, params) is not None:
                return (
                    f"{lengths}. A level's resolution was rounded the other way where they were trained; make the "
                    f'module with "per_level_scale": {grid["per_level_scale"]!r}, which rounds it that way'
                )
        grid["per_level_scale"] = scale
    return f"{lengths}. They come from another config; make the module with the one that they were trained with"
