"""The benchmark's models in plain PyTorch, with kiln's parameter layout. It covers the keys that the workloads use."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Config = dict[str, Any]

HASH_PRIMES = (1, 2654435761 - 2**32, 805459861, 3674653429 - 2**32)  # As signed 32-bit integers.


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def as_float32(value: float) -> float:
    return float(torch.tensor(value, dtype=torch.float32))


class Levels(nn.Module):
    """Grid levels that are indexed alike, so that one lookup serves all of them."""

    scales: Tensor
    factors: Tensor
    sizes: Tensor
    starts: Tensor

    def __init__(self, levels: list[tuple[float, int, int, int]], dims: int, hashed: bool) -> None:
        super().__init__()
        scales, resolutions, sizes, starts = zip(*levels, strict=True)
        factors = [HASH_PRIMES[:dims] if hashed else [side**axis for axis in range(dims)] for side in resolutions]
        self.hashed = hashed
        self.register_buffer("scales", torch.tensor(scales)[:, None])
        self.register_buffer("factors", torch.tensor(factors, dtype=torch.int32))
        self.register_buffer("sizes", torch.tensor(sizes, dtype=torch.int32)[:, None])
        self.register_buffer("starts", torch.tensor(starts, dtype=torch.int32)[:, None])

    def forward(self, x: Tensor, table: Tensor) -> Tensor:
        position = x[:, None, :] * self.scales + 0.5
        cell = position.detach().floor()
        fraction = position - cell
        lower = cell.int() * self.factors
        terms = torch.stack([lower, lower + self.factors], dim=-1)
        shares = torch.stack([1 - fraction, fraction], dim=-1)
        index, weight = terms[:, :, 0], shares[:, :, 0]
        for axis in range(1, x.shape[1]):  # Each axis doubles the corners.
            so_far, term = index[..., None], terms[:, :, axis, None]
            index = (so_far ^ term if self.hashed else so_far + term).flatten(2)
            weight = (weight[..., None] * shares[:, :, axis, None]).flatten(2)
        index = (index & (self.sizes - 1) if self.hashed else index % self.sizes) + self.starts
        # The gradient of index_select is atomic additions. That of table[index] sorts first, which is slower.
        entries = table.index_select(0, index.flatten()).view(*index.shape, -1)
        features: Tensor = (entries * weight[..., None]).sum(dim=2).flatten(1)
        return features


class HashGrid(nn.Module):
    def __init__(self, config: Config, dims: int) -> None:
        super().__init__()
        growth = as_float32(math.log2(as_float32(config["per_level_scale"])))
        groups: dict[bool, list[tuple[float, int, int, int]]] = {}
        start = 0
        for level in range(config["n_levels"]):
            scale = as_float32(as_float32(2 ** as_float32(level * growth)) * config["base_resolution"]) - 1
            resolution = math.ceil(scale) + 1
            size = min(round_up(resolution**dims, 8), 2 ** config["log2_hashmap_size"])
            groups.setdefault(size < resolution**dims, []).append((scale, resolution, size, start))
            start += size
        self.groups = nn.ModuleList(Levels(levels, dims, hashed) for hashed, levels in groups.items())
        self.table = nn.Parameter(torch.empty(start, config["n_features_per_level"]).uniform_(-1e-4, 1e-4))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([levels(x, self.table) for levels in self.groups], dim=1)


def frequency(x: Tensor, count: int) -> Tensor:
    angle = x[..., None] * (math.pi * 2.0 ** torch.arange(count, device=x.device))
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)


def triangle_wave(x: Tensor, count: int) -> Tensor:
    octave = torch.arange(count, device=x.device)
    turns = x[..., None] * 2.0 ** (octave - 1) + octave / 4
    wave: Tensor = 4 * (turns % 1 - 0.5).abs() - 1
    return wave.flatten(1)


def one_blob(x: Tensor, bins: int) -> Tensor:
    """For x in [0, 1], where only the nearest repeat of the blob can reach a bin's edge."""
    distance = torch.arange(bins + 1, device=x.device) / bins - x[..., None]
    repeat = distance.round()
    u = ((distance - repeat) * bins).clamp(-1, 1)
    square = u * u
    integral = repeat + u * (15 / 16 + square * (3 / 16 * square - 5 / 8))
    return integral.diff(dim=-1).flatten(1)


class FixedEncoding(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config

    def forward(self, x: Tensor) -> Tensor:
        otype = self.config["otype"]
        if otype == "Identity":
            return x
        if otype == "Frequency":
            return frequency(x, self.config["n_frequencies"])
        if otype == "OneBlob":
            return one_blob(x, self.config["n_bins"])
        if otype == "NRC":
            return torch.cat([triangle_wave(x[:, :3], 12), one_blob(x[:, 3:8], 4), x[:, 8:]], dim=1)
        raise ValueError(f"the PyTorch baseline has no {otype} encoding")


class Model(nn.Module):
    """Its parameters, in order, are the matrices, the biases and the table."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        network, n_inputs = config["network"], config["n_input_dims"]
        is_grid = config["encoding"]["otype"] == "HashGrid"
        encoding = HashGrid(config["encoding"], n_inputs) if is_grid else FixedEncoding(config["encoding"])
        n_features = encoding(torch.zeros(1, n_inputs)).shape[1]
        self.n_outputs = config["n_output_dims"]
        self.padding = round_up(n_features, 16) - n_features
        self.padding_value = 0.0 if is_grid else 1.0
        self.activation = {"ReLU": nn.ReLU(inplace=True), "Softplus": nn.Softplus(beta=10)}[network["activation"]]
        self.output_activation = {"None": nn.Identity(), "Sigmoid": nn.Sigmoid()}[
            network.get("output_activation", "None")
        ]
        hidden = [network["n_neurons"]] * network["n_hidden_layers"]
        shapes = list(zip([*hidden, round_up(self.n_outputs, 16)], [n_features + self.padding, *hidden], strict=True))
        self.matrices = nn.ParameterList(nn.init.xavier_uniform_(torch.empty(shape)) for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(rows) for rows, _ in shapes if network.get("bias"))
        self.encoding = encoding

    def forward(self, x: Tensor) -> Tensor:
        values: Tensor = self.encoding(x)
        if self.padding:
            values = functional.pad(values, (0, self.padding), value=self.padding_value)
        for index, matrix in enumerate(self.matrices):
            values = self.activation(values) if index > 0 else values
            values = functional.linear(values, matrix, self.biases[index] if len(self.biases) else None)
        outputs: Tensor = self.output_activation(values[:, : self.n_outputs].float())
        return outputs
