"""The derivatives of the three passes, as passes again. Eager calls and operators both follow these rules.

With J the Jacobian of a row by its input, the first-order pass gives dx = dy J. The second-order pass takes a direction
v, and gives the gradients of dy J v by the parameters, by x and by dy. The last of those is the tangent, J v.
"""

from collections.abc import Sequence
from typing import Any, NoReturn, Protocol, TypeAlias

import torch
from torch import Tensor

Gradients: TypeAlias = tuple[Tensor | None, ...]

_BY_X = False, True
_CURVATURE = False, True, False
_TANGENT = False, False, True


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"kiln {what}; kiln.torch.to_module gives the same model in plain PyTorch, which can")


def refuse_third_derivative() -> NoReturn:
    refuse("has first and second derivatives, but can take no third")


def refuse_parameter_direction(direction: Tensor | None) -> None:
    if direction is not None:
        refuse("cannot differentiate a parameter gradient, or along a tangent of the parameters")


class Passes(Protocol):
    """Those of one call, at its parameters and its input. Their results can be differentiated."""

    def first(self, wanted: Sequence[bool], dy: Tensor, /) -> Gradients:
        """By the parameters and by x."""

    def second(self, wanted: Sequence[bool], dy: Tensor, direction: Tensor, /) -> Gradients:
        """By the parameters, by x and by dy."""


def _is_used(node: torch.autograd.graph.Node) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It refuses to answer for a leaf that autograd.grad was asked for.
        return True


def wanted_of(ctx: Any, first: int, count: int) -> list[bool]:
    """Which of `count` tensors this backward pass needs gradients for. They are the arguments from `first` on.

    `needs_input_grad` says only which could, and `autograd.grad(y, x)` should not pay for the parameters'.
    """
    wanted = list(ctx.needs_input_grad[first : first + count])
    if wanted.count(True) > 1:
        nodes = [node for node, _ in ctx.next_functions if node is not None]
        for index in reversed(range(count)):
            if wanted[index]:
                node = nodes.pop()
                wanted[index] = wanted.count(True) == 1 or _is_used(node)
    return wanted


def _sum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return second if first is None else first if second is None else first + second


def _bend(passes: Passes, dy: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Each output's second derivative along two directions. It takes a pass for each output."""
    columns = []
    for unit in torch.eye(dy.shape[1], dtype=dy.dtype, device=dy.device):
        curvature = passes.second(_CURVATURE, unit.expand(dy.shape), first)[1]
        assert curvature is not None
        columns.append((curvature * second).sum(1))
    return torch.stack(columns, 1).to(dy.dtype)


def tangent(passes: Passes, like_y: Tensor, of_params: Tensor | None, of_x: Tensor | None) -> Tensor | None:
    refuse_parameter_direction(of_params)
    return None if of_x is None else passes.second(_TANGENT, like_y, of_x)[2]


def gradients_of_first(
    passes: Passes, wanted: Sequence[bool], dy: Tensor, by_dparams: Tensor | None, by_dx: Tensor | None
) -> Gradients:
    """By the parameters, x and dy."""
    refuse_parameter_direction(by_dparams)
    return (None, None, None) if by_dx is None else passes.second(wanted, dy, by_dx)


def tangents_of_first(passes: Passes, wanted: Sequence[bool], dy: Tensor, tangents: Gradients) -> Gradients:
    of_params, of_x, of_dy = tangents
    refuse_parameter_direction(of_params)
    along_x = (None, None) if of_x is None else passes.second((*wanted, False), dy, of_x)[:2]
    along_dy = (None, None) if of_dy is None else passes.first(wanted, of_dy)
    return tuple(map(_sum, along_x, along_dy))


def gradients_of_second(
    passes: Passes, wanted: Sequence[bool], dy: Tensor, direction: Tensor, by_results: Gradients
) -> Gradients:
    """By the parameters, x, dy and the direction."""
    by_dparams, by_curvature, by_tangent = by_results
    refuse_parameter_direction(by_dparams)
    dparams = dx = d_dy = d_direction = None
    if by_tangent is not None:
        if wanted[0] or wanted[1]:
            dparams, dx, _ = passes.second((wanted[0], wanted[1], False), by_tangent, direction)
        if wanted[3]:
            d_direction = passes.first(_BY_X, by_tangent)[1]
    if by_curvature is not None:
        if wanted[0] or wanted[1]:
            refuse_third_derivative()
        if wanted[2]:
            d_dy = _bend(passes, dy, direction, by_curvature)
        if wanted[3]:
            d_direction = _sum(d_direction, passes.second(_CURVATURE, dy, by_curvature)[1])
    return dparams, dx, d_dy, d_direction


def tangents_of_second(
    passes: Passes, wanted: Sequence[bool], dy: Tensor, direction: Tensor, tangents: Gradients
) -> Gradients:
    of_params, of_x, of_dy, of_direction = tangents
    refuse_parameter_direction(of_params)
    results: Gradients = (None, None, None)
    if of_x is not None:
        if wanted[0] or wanted[1]:
            refuse_third_derivative()
        results = None, None, _bend(passes, dy, direction, of_x)
    if of_dy is not None and (wanted[0] or wanted[1]):
        results = tuple(map(_sum, results, passes.second((wanted[0], wanted[1], False), of_dy, direction)))
    if of_direction is not None:
        results = tuple(map(_sum, results, passes.second(wanted, dy, of_direction)))
    return results
