"""Encodings, with their padding."""

import functools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .._description import Part
from .formulas import activate, evaluate_formula
from .grids import Lookups, embed, look_up, multiply_add

_WARP = 32


def _sines_and_cosines(turns: Tensor) -> Tensor:
    angle = 2 * math.pi * (turns - turns.detach().round())
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(1)


def _octaves(part: Part, x: Tensor) -> Tensor:
    """In turns."""
    return x[:, :, None] * x.new_tensor([2.0 ** (octave - 1) for octave in range(part["n_frequencies"])])


def _triangle_wave(part: Part, x: Tensor, _: Lookups) -> Tensor:
    turns = _octaves(part, x)
    turns = turns - turns.detach().round() + x.new_tensor([k % 4 / 4 for k in range(part["n_frequencies"])])
    return (4 * (turns - turns.detach().floor() - 0.5).abs() - 1).flatten(1)


def _one_blob(part: Part, x: Tensor, _: Lookups) -> Tensor:
    n_bins = part["n_bins"]
    offsets = x.new_tensor(range(n_bins + 1)) - n_bins * x[:, :, None]
    reach = torch.stack([offsets - n_bins, offsets, offsets + n_bins]).clamp(-1, 1)
    below = (0.5 + 15 / 16 * reach * (1 - 2 / 3 * reach**2 + reach**4 / 5)).sum(0)
    right = list(range(1, n_bins + 1))
    last = x.new_tensor([0] * (n_bins - 1) + [float(part["warp_wrapped"])])
    if part["warp_wrapped"]:
        run = min(n_bins, _WARP)
        right = [edge - run if edge % run == 0 else edge for edge in right]
    return (below[:, :, right] - below[:, :, :-1] + last + 0 * x[:, :, None]).flatten(1)


def _harmonics(part: Part, x: Tensor, _: Lookups) -> Tensor:
    degree = part["degree"]
    east, north, up = (2 * x - 1).unbind(1)
    real, imaginary = torch.ones_like(up), torch.zeros_like(up)
    features = {}
    for order in range(degree):
        legendre, previous = math.prod(range(1, 2 * order, 2)) * torch.ones_like(up), torch.zeros_like(up)
        for band in range(order, degree):
            squared = (2 * band + 1) / (4 * math.pi) * math.factorial(band - order) / math.factorial(band + order)
            polar = math.sqrt(2 * squared if order else squared) * legendre
            features[band * (band + 1) - order] = polar * imaginary
            features[band * (band + 1) + order] = polar * real
            following = ((2 * band + 1) * up * legendre - (band + order) * previous) / (band + 1 - order)
            legendre, previous = following, legendre
        real, imaginary = imaginary * north - real * east, -(real * north + imaginary * east)
    return torch.stack([features[column] for column in range(degree**2)], 1)


def _random_fourier(part: Part, x: Tensor, lookups: Lookups) -> Tensor:
    turns = torch.zeros_like(x[:, :1])
    for axis, frequencies in enumerate(lookups.block(part["offset"]).unbind(-1)):
        turns = multiply_add(x[:, axis : axis + 1], frequencies.double(), turns.double())
    return _sines_and_cosines(turns)


_PARTS: dict[str, Callable[[Part, Tensor, Lookups], Tensor]] = {
    "Activation": lambda part, x, _: activate(part["activation"], x),
    "Embedding": embed,
    "Empty": lambda part, x, _: x[:, :0],
    "Formula": lambda part, x, _: evaluate_formula(part, x),
    "Frequency": lambda part, x, _: _sines_and_cosines(_octaves(part, x)),
    "Grid": look_up,
    "Identity": lambda part, x, _: (
        x if (part["scale"], part["offset"]) == (1, 0) else part["scale"] * x + part["offset"]
    ),
    "OneBlob": _one_blob,
    "RandomFourier": _random_fourier,
    "SphericalHarmonics": _harmonics,
    "TriangleWave": _triangle_wave,
}


def encode(encoding: Part, x: Tensor, lookups: Lookups) -> Tensor:
    kind = encoding["kind"]
    if "parts" in encoding:
        parts = [encode(part, x, lookups) for part in encoding["parts"]]
        if kind == "Concatenation":
            return torch.cat(parts, 1)
        return functools.reduce(torch.add if kind == "Sum" else torch.mul, parts)
    first, padding = encoding["first_input"], encoding["padding"]
    features = _PARTS[kind](encoding, x[:, first : first + encoding["n_inputs"]], lookups)
    sides = (padding, 0) if encoding["pads_in_front"] else (0, padding)
    return F.pad(features, sides, value=encoding["padding_value"]) if padding else features
