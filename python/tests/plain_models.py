"""The configs of examples/models in plain float64 PyTorch, written from their papers and from docs/config.md.

Each takes the inputs and a dict of the parameter blocks.
"""

import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F


def mlp(x, blocks, node, activation=F.relu, skip=None):
    x = first = F.pad(x, (0, -x.shape[1] % 16), value=1)
    for layer in itertools.count():
        x = torch.cat([first, x], 1) if layer == skip else x
        x = F.linear(x, blocks[f"{node}.weights{layer}"])
        if f"{node}.bias{layer}" in blocks:
            x = x + blocks[f"{node}.bias{layer}"].flatten()
        if f"{node}.weights{layer + 1}" not in blocks:
            return x
        x = activation(x)


def level(x, table, scale):
    resolution, position = math.ceil(scale) + 1, x * scale + 0.5
    cell, total = position.detach().floor(), 0
    for corner in itertools.product((0, 1), repeat=x.shape[1]):
        offset = torch.tensor(corner)
        vertex = (cell.long() + offset).unbind(1)
        if resolution ** x.shape[1] <= len(table):
            index = sum(along * resolution**axis for axis, along in enumerate(vertex))
        else:
            index = vertex[0] ^ (vertex[1] * 2654435761) ^ (vertex[2] * 805459861)
        weight = torch.where(offset == 1, position - cell, 1 - position + cell).prod(1, keepdim=True)
        total = total + weight * table[index % len(table)]
    return total


def harmonics(direction):
    """Real ones of degree 4, with the Condon-Shortley phase, from the derivatives of Legendre's polynomials."""
    x, y, z = direction.unbind(1)
    columns = []
    for band in range(4):
        for order in range(-band, band + 1):
            m = abs(order)
            coefficients = np.polynomial.legendre.leg2poly(np.polynomial.Legendre.basis(band).deriv(m).coef)
            legendre = sum(c * z**power for power, c in enumerate(coefficients))
            turn = math.prod([torch.complex(x, y)] * m, start=torch.complex(x * 0 + 1, y * 0))
            size = (2 * band + 1) / (4 * math.pi) * math.factorial(band - m) / math.factorial(band + m)
            columns.append(
                (-1) ** m * math.sqrt(size * (2 if m else 1)) * legendre * (turn.imag if order < 0 else turn.real)
            )
    return torch.stack(columns, 1)


def octaves(x, n):
    angles = math.pi * x[:, :, None] * 2 ** torch.arange(n)
    return torch.stack([angles.sin(), angles.cos()], 3).flatten(1)


def one_blob(x, n):
    def share_below(distance):
        u = (distance * n).clamp(-1, 1)
        return 15 / 16 * u * (1 - 2 / 3 * u**2 + u**4 / 5) + 0.5

    edges = torch.arange(n + 1) / n - x[:, :, None]
    return sum(share_below(edges + turn) for turn in (-1, 0, 1)).diff().flatten(1)


def shaded(features, direction, blocks, *codes):
    geometry = mlp(features, blocks, "geometry")
    color = mlp(torch.cat([harmonics(direction), *codes, geometry[:, 1:]], 1), blocks, "color")
    return torch.cat([color[:, :3].sigmoid(), geometry[:, :1].exp()], 1)


def nerfacto(x, blocks):
    position, direction, camera = x.split([3, 3, 1], 1)
    size = position.norm(math.inf, 1, keepdim=True)
    inside = (torch.where(size < 1, position, (2 - 1 / size) * position / size) + 2) / 4
    growth = np.float32(1.3819128274917603)
    scales = [float(np.exp2(np.float32(i) * np.log2(growth)) * 16 - 1) for i in range(16)]
    features = torch.cat([level(inside, blocks[f"features.level{i}"], scales[i]) for i in range(16)], 1)
    return shaded(features, direction, blocks, blocks["appearance.entries0"][camera[:, 0].long()])


def k_planes(x, blocks):
    def plane(number, axes):
        return torch.cat(
            [level(x[:, axes], blocks[f"planes.level{4 * number + i}"], (64 << i) - 1) for i in range(4)], 1
        )

    return shaded(plane(0, [0, 1]) * plane(1, [0, 2]) * plane(2, [1, 2]), x[:, 3:], blocks)


def nerf(x, blocks):
    trunk = mlp(octaves(x[:, :3], 10), blocks, "trunk", skip=5)
    color = mlp(torch.cat([trunk[:, 1:257], octaves(x[:, 3:], 4)], 1), blocks, "color")
    return torch.cat([color[:, :3].sigmoid(), trunk[:, :1].relu()], 1)


def neus(x, blocks):
    position, direction, normal = x.split(3, 1)
    trunk = mlp(torch.cat([position, octaves(position, 6)], 1), blocks, "trunk", lambda z: F.softplus(z, 100), skip=4)
    color = mlp(torch.cat([position, normal, direction, octaves(direction, 4), trunk[:, 1:257]], 1), blocks, "color")
    return torch.cat([color[:, :3].sigmoid(), trunk[:, :1] + position.norm(2, 1, keepdim=True) - 0.5], 1)


def wire(x, blocks):
    return mlp(2 * x - 1, blocks, "network", lambda z: (5 * z).sin() * (-((2.5 * z) ** 2)).exp())[:, :3]


def gaussian(x, blocks):
    return mlp(2 * x - 1, blocks, "network", lambda z: (-0.5 * (z / 0.25) ** 2).exp())[:, :3]


def radiance_cache(x, blocks):
    return mlp(torch.cat([octaves(x[:, :3], 6), one_blob(x[:, 3:8], 4), x[:, 8:]], 1), blocks, "network")[:, :3].exp()


def materials(x, blocks):
    values = F.pad(x[:, :8], (0, 8), value=1)
    for layer in range(3):
        values = torch.einsum("roi,ri->ro", blocks[f"network.weights{layer}"][x[:, 8].long()], values)
        values = values.relu() if layer < 2 else values
    return values[:, :3]
