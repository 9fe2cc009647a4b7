"""The passes as autograd functions, for eager mode, where a registered operator would cost more than a small model."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ._forward_mode import refuse_tangents
from ._native import NativeModule
from ._runner import Runner, dense_floats


def refuse_parameter_cotangent() -> NoReturn:
    raise NotImplementedError(
        "kiln cannot differentiate a parameter gradient; only the gradient by the input can be differentiated again"
    )


def refuse_third_derivative(*_: object) -> NoReturn:
    raise NotImplementedError("kiln has first and second derivatives, but no third")


def _is_used(node: torch.autograd.graph.Node) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It refuses to answer for a leaf that autograd.grad was asked for.
        return True


def _wanted(ctx: Any, count: int) -> Sequence[bool]:
    """Which of the first `count` inputs this backward pass needs gradients for.

    `needs_input_grad` says only which could, and `autograd.grad(y, x)` should not pay for the parameters'.
    """
    could: tuple[bool, ...] = ctx.needs_input_grad[:count]
    if could.count(True) < 2:
        return could
    wanted = list(could)
    for index in reversed(range(count)):
        if wanted[index] and sum(wanted) > 1:
            wanted[index] = _is_used(ctx.next_functions[index][0])
    return wanted


class _Forward(torch.autograd.Function):
    """`params` only ties the results to the graph. The passes read `values`, its copy from the forward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, params: Tensor, dtype: torch.dtype, runner: Runner) -> Tensor:
        ctx.set_materialize_grads(False)
        # Edits through `params.data` leave no trace, so only a copy will do. Made here, it costs no node.
        values = params.clone()
        ctx.save_for_backward(x, values)
        ticket = object()
        ctx.rest = params, ticket, runner
        return runner.forward(x, values, dtype, ticket)

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> tuple[Tensor | None, ...]:
        if dy is None:
            return None, None, None, None
        refuse_tangents(dy)
        x, values = ctx.saved_tensors
        params, ticket, runner = ctx.rest
        if torch.is_grad_enabled():
            return *_Backward.apply(x, params, dy, values, _wanted(ctx, 2), ticket, runner), None, None  # type: ignore[no-untyped-call]
        return *runner.backward(x, values, dy, _wanted(ctx, 2), ticket), None, None


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        params: Tensor,
        dy: Tensor,
        values: Tensor,
        wanted: Sequence[bool],
        ticket: object,
        runner: Runner,
    ) -> tuple[Tensor | None, ...]:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, values, dy)
        ctx.rest = params, ticket, runner
        return runner.backward(x, values, dy, wanted, ticket)

    @staticmethod
    def backward(ctx: Any, direction: Tensor | None, by_dparams: Tensor | None) -> tuple[Tensor | None, ...]:
        if by_dparams is not None:
            refuse_parameter_cotangent()
        if direction is None:
            return (None,) * 7
        refuse_tangents(direction)
        params, ticket, runner = ctx.rest
        arguments = *ctx.saved_tensors, direction, _wanted(ctx, 3), ticket
        return *_BackwardBackward.apply(runner, params, *arguments), *(None,) * 4  # type: ignore[no-untyped-call]


class _BackwardBackward(torch.autograd.Function):
    """A function only so that its results stay in the graph, where differentiating them fails instead of giving 0."""

    @staticmethod
    def forward(ctx: Any, runner: Runner, params: Tensor, *arguments: Any) -> tuple[Tensor | None, ...]:
        return runner.backward_backward(*arguments)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        refuse_third_derivative()


# What `_Forward.apply` ends in, after microseconds of Python that serve only the transforms of torch.func.
_record_forward = super(torch.autograd.Function, _Forward).apply


def evaluate(x: Tensor, params: Tensor, dtype: torch.dtype, native: NativeModule) -> Tensor:
    refuse_tangents(x, params)
    params = dense_floats(params)
    runner = native.runner(params)
    if not (torch.is_grad_enabled() and (params.requires_grad or x.requires_grad)):
        return runner.forward(x, params, dtype)
    apply = _Forward.apply if torch._C._are_functorch_transforms_active() else _record_forward
    y: Tensor = apply(x, params, dtype, runner)  # type: ignore[no-untyped-call]
    return y
