"""Grids, lattices and embeddings. Vertices count modulo 2^32, in 64-bit integers."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._description import Part

_WORD = 2**32
_PRIMES = 1958374283, 2654435761, 805459861, 3674653429, 2097192037, 1434869437, 2165219737, 2870177453


class Lookups(NamedTuple):
    """What one call reads beside its rows."""

    blocks: dict[int, Tensor]  # By offset.
    instance: Tensor | None
    max_level: float
    level_weights: Tensor | None

    def block(self, offset: int) -> Tensor:
        """With instances, each row has its own."""
        return self.blocks[offset] if self.instance is None else self.blocks[offset][self.instance]

    def entries(self, offset: int, index: Tensor) -> Tensor:
        table = self.blocks[offset]
        return table[index] if self.instance is None else table[self.instance[:, None], index]


def index_of(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The index that each value names, and what to add to its row: 0, or NaN if it names none."""
    is_index = (x >= 0) & (x < count) & (x == x.floor())
    return torch.where(is_index, x, 0).long(), torch.where(is_index, torch.zeros_like(x), math.nan)


def embed(part: Part, x: Tensor, lookups: Lookups) -> Tensor:
    (level,) = part["levels"]
    index, poison = index_of(x, level["size"])
    return lookups.entries(level["offset"], index)[:, 0] + poison


def multiply_add(a: Tensor, b: Tensor | float, c: Tensor | float) -> Tensor:
    """Rounded once, as kernels do. In a fine level, the last bit of a position is much of a cell."""
    return (a.double() * b + c).to(a.dtype)


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _shifted_down(words: Tensor, bits: int) -> Tensor:
    return (words >> bits) & ((1 << 64 - bits) - 1)


def _random_hash(axes: tuple[Tensor, ...]) -> Tensor:
    """The number that PCG32 draws at the place in its stream that the vertex names."""
    place = torch.zeros_like(axes[0])
    for axis, coordinate in enumerate(axes):
        place = place ^ (coordinate << axis * (64 // len(axes)))
    factor, addend = 0x5851F42D4C957F2D, 3
    state = torch.full_like(place, _signed((1337 + addend) * factor + addend))
    for bit in range(64):
        state = torch.where((place >> bit) & 1 == 1, state * _signed(factor) + _signed(addend), state)
        factor, addend = factor**2 % 2**64, addend * (factor + 1) % 2**64
    word, turn = _shifted_down(_shifted_down(state, 18) ^ state, 27) % _WORD, _shifted_down(state, 59)
    unit = word.new_tensor([1 << bits for bits in range(32)])[turn]  # ONNX's exporter cannot shift by a tensor.
    return word // unit + word % unit * (torch.full_like(unit, _WORD) // unit)


def _hash(kind: str, axes: tuple[Tensor, ...]) -> Tensor:
    if kind == "Rng":
        return _random_hash(axes)
    primes = {"CoherentPrime": (1, *_PRIMES[1:]), "ReversedPrime": (*_PRIMES[6::-1], _PRIMES[7])}.get(kind, _PRIMES)
    result = torch.zeros_like(axes[0])
    for coordinate, prime in zip(axes, primes[: len(axes)], strict=True):
        result = (result + coordinate) * 2531011 % _WORD if kind == "BaseConvert" else result ^ (coordinate * prime)
    return result


def _entry_of(part: Part, level: Part, vertices: Tensor) -> Tensor:
    axes = (vertices % _WORD).unbind(-1)
    index = torch.zeros_like(axes[0])
    if level["indexing"] == "hashed":
        index = _hash(part["hash"], axes)
    elif level["indexing"] == "strided":
        for coordinate, stride in zip(axes, (1, *level["strides"]), strict=True):
            index = index + coordinate * stride
    entry: Tensor = index % _WORD % level["size"]
    return entry


def _fixed_point_cell(x: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    spacing = int(np.float32(_WORD) / np.float32(scale))
    place = (x.detach().float().contiguous().view(torch.int32).long() + spacing // 2) % _WORD
    cell = place // spacing + (place < spacing // 2) * int(scale)
    finite = torch.where(x.isfinite(), x, 0)
    return cell, ((place - cell * spacing) % _WORD).to(x.dtype) * (scale / _WORD) + (finite - finite.detach()) * scale


def _cell(x: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    position = multiply_add(x, scale, 0.5)
    lowest = position.detach().floor()
    return torch.where(lowest.isnan(), 0, lowest).double().clamp(-(2**31), 2**31 - 1).long(), position - lowest


def _corners(interpolation: str, fraction: Tensor) -> tuple[Tensor, Tensor]:
    """The steps from a cell's lowest vertex to each one that a row reads, and the weights of those."""
    n_dims = fraction.shape[1]
    if interpolation == "Nearest":
        return torch.zeros_like(fraction[:, None]).long(), 1 + 0 * fraction.sum(1, keepdim=True)
    if interpolation == "Simplex":
        axes = torch.arange(n_dims, device=fraction.device)
        other, own = fraction[:, None, :], fraction[:, :, None]
        rank = ((other > own) | ((other == own) & (axes < axes[:, None]))).long().sum(2)
        falling = (own * (rank[:, :, None] == axes).to(own.dtype)).sum(1)
        ends = torch.ones_like(falling[:, :1])
        steps = rank[:, None, :] < torch.arange(n_dims + 1, device=fraction.device)[:, None]
        return steps.long(), torch.cat([ends, falling], 1) - torch.cat([falling, 0 * ends], 1)
    blend = fraction * fraction * (3 - 2 * fraction) if interpolation == "Smoothstep" else fraction
    steps = torch.tensor(
        [[corner >> axis & 1 for axis in range(n_dims)] for corner in range(1 << n_dims)], device=fraction.device
    )
    weights, *others = torch.where(steps == 1, blend[:, None], 1 - blend[:, None]).unbind(2)
    for along_axis in others:
        weights = weights * along_axis
    return steps, weights


def look_up(part: Part, x: Tensor, lookups: Lookups) -> Tensor:
    x = torch.stack([x[:, axis] for axis in part["axes"]], 1)
    if part["interpolation"] == "Simplex":
        n_dims = len(part["axes"])
        total, *others = x.unbind(1)
        for coordinate in others:
            total = total + coordinate
        x = multiply_add(total[:, None], float(np.float32((math.sqrt(n_dims + 1) - 1) / n_dims)), x.double())
    features = []
    for number, level in enumerate(part["levels"]):
        lowest, fraction = (_fixed_point_cell if part["fixed_point_pos"] else _cell)(x, level["scale"])
        steps, weights = _corners(part["interpolation"], fraction)
        entries = lookups.entries(level["offset"], _entry_of(part, level, lowest[:, None] + steps))
        values = (weights[:, :, None] * entries).sum(1)
        if lookups.level_weights is not None and part["first_weight"] >= 0:
            values = values * lookups.level_weights[part["first_weight"] + number]
        is_active = number < lookups.max_level * len(part["levels"]) + 0.001
        features.append(values if is_active else torch.zeros_like(values))
    return torch.cat(features, 1)
