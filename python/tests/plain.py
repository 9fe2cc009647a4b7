"""The test model, and the same in plain float64 PyTorch, written from docs/config.md."""

import itertools

import torch
import torch.nn.functional as F

import kiln.torch as tcnn
from support import GRID, MLP

# Of the relative L2 error of a result that passed through a few layers in each type.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 8e-2}


def randomized(module):
    """A grid starts near 0, where a wrong table would not show."""
    with torch.no_grad():
        module.params.uniform_(-0.5, 0.5)
    return module


def model(device, dtype=torch.float32):
    return randomized(tcnn.NetworkWithInputEncoding(3, 2, GRID, MLP, dtype=dtype, device=device))


def points(device, rows=300):
    """Away from the faces of the grid's cells, where its gradient jumps."""
    x = torch.rand(4 * rows, 3)
    within = torch.stack([(x * scale + 0.5) % 1 for scale in (3, 7, 15)])
    return x[((within - 0.5).abs() < 0.48).all(0).all(1)][:rows].to(device)


def grid(x, params):
    features = []
    for resolution in (4, 8, 16):
        size = min(resolution**3, 1024)
        table, params = params[: 2 * size].view(size, 2), params[2 * size :]
        position = x * (resolution - 1) + 0.5
        cell = position.detach().floor()
        total = 0
        for corner in itertools.product((0, 1), repeat=3):
            offset = torch.tensor(corner, device=x.device)
            a, b, c = (cell.long() + offset).unbind(1)
            hashed = a ^ (b * 2654435761) ^ (c * 805459861)
            index = a + resolution * (b + resolution * c) if size == resolution**3 else hashed
            weight = torch.where(offset == 1, position - cell, 1 - position + cell).prod(1, keepdim=True)
            total = total + weight * table[index % size]
        features.append(total)
    return torch.cat(features, 1)


def mlp(padded, params, outputs=2):
    first, second, last = params.view(3, 16, 16)
    return F.softplus(F.softplus(padded @ first.T, 10) @ second.T, 10) @ last[:outputs].T


def evaluate(x, params):
    x, params = x.double(), params.double()
    return mlp(F.pad(grid(x, params[768:]), (0, 10)), params[:768])


def gradients(function, x, params, dy):
    """The output, and the gradients of sum(dy * output) by the input and the parameters."""
    x = x.detach().requires_grad_()
    y = function(x)
    return y.detach(), *torch.autograd.grad(y, (x, params), dy.to(y.dtype))


def twin(module):
    return lambda x: evaluate(x, module.params)
