"""The passes as autograd functions, for eager mode, where a registered operator would cost more than a small model."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.autograd import forward_ad

from . import _derivatives
from ._batching import is_batched_the_old_way, is_transformed, over_batch, over_old_batch
from ._derivatives import Gradients, wanted_of
from ._native import NativeModule
from ._runner import Call, Runner, dense_floats


class _Job(NamedTuple):
    """What a pass takes beside its tensors, which are the level weights, the parameters, x and any others."""

    native: NativeModule
    runner: Runner | None  # None under a transform, where the parameters may be of any kind.
    call: Call
    dtype: torch.dtype
    wanted: Sequence[bool] = ()


@_disable_dynamo  # Where it gives up on a transform, it would still try the functions inside.
def _apply(job: _Job, *tensors: Tensor | None) -> Gradients:
    if any(map(is_batched_the_old_way, tensors)):
        return over_old_batch(functools.partial(_apply, job), tensors, any(job.wanted[:1]))
    # torch.func would take the job apart.
    results: Gradients = _Pass.apply(lambda: job, *tensors)  # type: ignore[no-untyped-call]
    return results


class _Passes(NamedTuple):
    job: _Job
    tensors: Gradients

    def first(self, wanted: Sequence[bool], dy: Tensor) -> Gradients:
        return _apply(self.job._replace(wanted=wanted), *self.tensors[:3], dy)

    def second(self, wanted: Sequence[bool], dy: Tensor, direction: Tensor) -> Gradients:
        return _apply(self.job._replace(wanted=wanted), *self.tensors[:3], dy, direction)


@contextmanager
def _open_to_outer_tangents(ctx: Any) -> Iterator[list[Any]]:
    """PyTorch turns forward mode off in a rule, which would drop the tangents of any transform further out."""
    with forward_ad._set_fwd_grad_enabled(True):
        yield [None if saved is None else forward_ad.unpack_dual(saved).primal for saved in ctx.saved_tensors]  # type: ignore[no-untyped-call]


class _Pass(torch.autograd.Function):
    """The forward pass, or with one or two more tensors that of first or second order, in any mode and transform."""

    @staticmethod
    def forward(get_job: Any, weights: Tensor | None, params: Tensor, x: Tensor, *rows: Tensor) -> Gradients:
        native, runner, call, dtype, wanted = get_job()
        if runner is None:
            params = dense_floats(params)
            runner, call = native.runner(params), Call(call.max_level)
        if not rows:
            return (runner.forward(call, weights, params, x, dtype),)
        run = runner.backward if len(rows) == 1 else runner.backward_backward
        results: Gradients = run(call, wanted, weights, params, x, *rows)
        return results

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        ctx.set_materialize_grads(False)
        ctx.job = inputs[0]()
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> Gradients:
        tensors = ctx.saved_tensors
        passes, rows = _Passes(ctx.job, tensors), tensors[3:]
        wanted = wanted_of(ctx, 2, len(tensors) - 1)
        if not rows:
            gradients = (None, None) if given[0] is None else passes.first(wanted, given[0])
        elif len(rows) == 1:
            gradients = _derivatives.gradients_of_first(passes, wanted, rows[0], given[0], given[1])
        else:
            gradients = _derivatives.gradients_of_second(passes, wanted, rows[0], rows[1], given)
        return None, None, *gradients

    @staticmethod
    def jvp(ctx: Any, _: None, of_weights: Tensor | None, *tangents: Tensor | None) -> Gradients:
        if of_weights is not None:
            _derivatives.refuse("cannot differentiate by the level weights")
        with _open_to_outer_tangents(ctx) as tensors:
            job, passes, x, rows = ctx.job, _Passes(ctx.job, tuple(tensors)), tensors[2], tensors[3:]
            if not rows:
                like_y = torch.ones((), dtype=job.dtype, device=x.device).expand(len(x), job.native.output_width)
                return (_derivatives.tangent(passes, like_y, *tangents),)
            if len(rows) == 1:
                return _derivatives.tangents_of_first(passes, job.wanted, rows[0], tangents)
            return _derivatives.tangents_of_second(passes, job.wanted, rows[0], rows[1], tangents)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], get_job: Any, *tensors: Tensor | None) -> tuple[Gradients, int]:
        job = get_job()
        return over_batch(functools.partial(_apply, job), info.batch_size, dims[1:], tensors, any(job.wanted[:1])), 0


class _Forward(torch.autograd.Function):
    """The forward pass and its first derivatives where nothing is transformed, in far less of the host's time."""

    @staticmethod
    def forward(ctx: Any, params: Tensor, x: Tensor, weights: Tensor | None, job: Any) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(weights, params, x)
        ctx.job = _, runner, call, dtype = job
        y: Tensor = runner.forward(call, weights, params, x, dtype)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Gradients:
        if dy is None:
            return None, None, None, None
        wanted = wanted_of(ctx, 0, 2)
        if torch.is_grad_enabled() or is_transformed() or is_batched_the_old_way(dy):
            return *_Passes(_Job(*ctx.job), ctx.saved_tensors).first(wanted, dy), None, None
        _, runner, call, _ = ctx.job
        return *runner.backward(call, wanted, *ctx.saved_tensors, dy), None, None


# What `_Forward.apply` ends in, after microseconds of Python that serve only the transforms of torch.func.
_record_forward = super(torch.autograd.Function, _Forward).apply


def _tied_runner(native: NativeModule, call: Call, params: Tensor, is_recorded: bool) -> Runner | None:
    if type(params) is not torch.nn.Parameter or params.is_inference() or not (is_recorded or params.is_cuda):
        return None
    runner = native.tied_runner(params)
    # A replay could come between this call's passes. Later captures follow, to find loaded what their warm-up used.
    if runner.is_in_graph and is_recorded and not torch.cuda.is_current_stream_capturing():
        runner.is_retired = True
    return runner if not runner.is_retired and runner.takes(call, params) else None


def evaluate(
    native: NativeModule, max_level: float, weights: Tensor | None, params: Tensor, x: Tensor, dtype: torch.dtype
) -> Tensor:
    call = Call(max_level)
    y: Tensor | None
    if is_transformed():
        (y,) = _apply(_Job(native, None, call, dtype), weights, params.clone(), x)
        assert y is not None
        return y
    params = dense_floats(params)
    is_recorded = torch.is_grad_enabled() and (params.requires_grad or x.requires_grad)
    runner = _tied_runner(native, call, params, is_recorded)
    if runner is None:
        # Edits through `.data` leave no trace, so only a copy keeps the values for the backward pass.
        params = params.clone() if is_recorded else params
        runner = native.runner(params)
    if not is_recorded:
        return runner.forward(call, weights, params, x, dtype)
    y = _record_forward(params, x, weights, (native, runner, call, dtype))  # type: ignore[no-untyped-call]
    assert y is not None
    return y
