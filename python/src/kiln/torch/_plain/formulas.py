"""Formulas and activations."""

import functools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .._description import Part


def _truth(holds: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: torch.where(a.isnan() | b.isnan(), math.nan, holds(a, b).to(a.dtype))


def _joined(*parts: Tensor) -> Tensor:
    return torch.cat(parts, 1)


_PIECEWISE: dict[str, Callable[..., Tensor]] = {
    "Join": _joined,
    "Sum": lambda a: a.sum(1, keepdim=True),
    "Largest": lambda a: a.max(1, keepdim=True).values,
    "Add": torch.add,
    "Subtract": torch.sub,
    "Negate": torch.neg,
    "Less": _truth(torch.lt),
    "LessOrEqual": _truth(torch.le),
    "Equal": _truth(torch.eq),
    "Unequal": _truth(torch.ne),
    "Abs": torch.abs,
    "NormRoot": lambda a: torch.where(a == 0, 0, torch.where(a == 0, 1, a).sqrt()),
    "Floor": torch.floor,
    "Min": lambda a, b: torch.where((a <= b) | a.isnan(), a, b),
    "Max": lambda a, b: torch.where((a >= b) | a.isnan(), a, b),
    "Select": lambda condition, a, b: torch.where(condition.isnan(), math.nan, torch.where(condition != 0, a, b)),
    "StopGradient": torch.detach,
}
_CURVED: dict[str, Callable[..., Tensor]] = {
    "Multiply": torch.mul,
    "Divide": torch.div,
    "Sqrt": torch.sqrt,
    "Exp": torch.exp,
    "Log": torch.log,
    "Sin": torch.sin,
    "Cos": torch.cos,
    "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid,
    "Pow": torch.pow,
}


def _guarded(name: str, *operands: Tensor) -> Tensor:
    """With no derivative where it is not finite, so that a branch which `select` does not take spoils none."""
    y = _CURVED[name](*(operand.detach() for operand in operands))
    is_fit = y.isfinite() & (y != 0) if name == "Sqrt" else y.isfinite()
    return torch.where(is_fit, _CURVED[name](*(torch.where(is_fit, operand, 1) for operand in operands)), y)


def evaluate_formula(formula: Part, x: Tensor) -> Tensor:
    operations = _PIECEWISE | _CURVED
    if any(step["op"] == "Select" for step in formula["steps"]):
        operations |= {name: functools.partial(_guarded, name) for name in _CURVED}
    values: list[Tensor] = []

    def columns(step: int, first: int, count: int) -> Tensor:
        return values[step][:, first : first + count]

    for step in formula["steps"]:
        if step["op"] == "Input":
            values.append(x[:, step["first_input"] : step["first_input"] + step["width"]])
        elif step["op"] == "Constant":
            values.append(torch.full_like(x[:, :1], step["constant"]))
        else:
            values.append(operations[step["op"]](*(columns(*operand) for operand in step["operands"])))
    return columns(*formula["result"])


def _truncated_exp(z: Tensor) -> Tensor:
    inside = z.clamp(-15, 15).exp()
    return torch.where(z.abs() <= 15, inside, z.detach().exp() + (z - z.detach()) * inside.detach())


_ACTIVATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "None": lambda z, _: z,
    "ReLU": lambda z, _: z.relu(),
    "LeakyReLU": F.leaky_relu,
    "Sigmoid": lambda z, _: z.sigmoid(),
    "SiLU": lambda z, _: F.silu(z),
    "Tanh": lambda z, _: z.tanh(),
    "Exponential": lambda z, _: z.exp(),
    "Sine": lambda z, frequency: (frequency * z).sin(),
    "Softplus": F.softplus,
    "Squareplus": lambda z, _: (z + (z * z + 0.04).sqrt()) / 2,
    "GELU": lambda z, _: F.gelu(z),
    "ELU": lambda z, _: F.elu(z),
    "TruncExp": lambda z, _: _truncated_exp(z),
}


def activate(activation: Part, z: Tensor) -> Tensor:
    if activation["kind"] == "Formula":
        return evaluate_formula(activation, z.reshape(-1, 1)).reshape(z.shape)
    return _ACTIVATIONS[activation["kind"]](z, activation["parameter"])
