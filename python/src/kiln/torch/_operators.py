"""The passes as registered operators, for torch.compile, torch.export and tracing.

Each takes the resolved config as text, so a graph that holds one runs in any process that has imported `kiln.torch`.
An operator cannot return None, so a gradient that is not wanted comes back empty.
"""

import functools
from typing import Any, Sequence  # noqa: UP035 (PyTorch 2.4 makes no schema from the one in collections.abc.)

import torch
from torch import Tensor

from ._autograd import refuse_parameter_cotangent, refuse_third_derivative
from ._forward_mode import refuse_forward_mode
from ._native import NativeModule
from ._runner import Runner, dense_floats

_native = functools.cache(NativeModule)


def _prepare(config: str, params: Tensor, *matrices: Tensor) -> tuple[Runner, Tensor]:
    refuse_forward_mode()
    for matrix in matrices:
        if matrix.device != params.device:
            raise RuntimeError(f"a tensor is on {matrix.device}, but the parameters are on {params.device}")
    params = dense_floats(params)
    return _native(config).runner(params), params


def _filled(like: Tensor, gradients: Sequence[Tensor | None]) -> list[Tensor]:
    return [like.new_empty(0, dtype=torch.float32) if gradient is None else gradient for gradient in gradients]


def _kept(gradients: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
    return [gradient if keep else None for gradient, keep in zip(gradients, wanted, strict=True)]


def _shaped(inputs: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor]:
    return _filled(inputs[0], _kept([tensor.new_empty(tensor.shape) for tensor in inputs], wanted))


@torch.library.custom_op("kiln::copy", mutates_args=())
def _copy(params: Tensor) -> Tensor:
    """A compiler would take a plain `clone` out."""
    refuse_forward_mode()
    return params.clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("kiln::forward", mutates_args=())
def _forward(x: Tensor, params: Tensor, config: str, dtype: torch.dtype | None = None) -> Tensor:
    """Without a `dtype`, the output has the config's precision."""
    runner, params = _prepare(config, params, x)
    return runner.forward(x, params, dtype or _native(config).dtype)


@torch.library.custom_op("kiln::backward", mutates_args=())
def _backward(x: Tensor, params: Tensor, dy: Tensor, wanted: Sequence[bool], config: str) -> tuple[Tensor, Tensor]:
    runner, params = _prepare(config, params, x, dy)
    dx, dparams = _filled(x, runner.backward(x, params, dy, wanted))
    return dx, dparams


@torch.library.custom_op("kiln::backward_backward", mutates_args=())
def _backward_backward(
    x: Tensor, params: Tensor, dy: Tensor, direction: Tensor, wanted: Sequence[bool], config: str
) -> tuple[Tensor, Tensor, Tensor]:
    runner, params = _prepare(config, params, x, dy, direction)
    dx, dparams, tangent = _filled(x, runner.backward_backward(x, params, dy, direction, wanted))
    return dx, dparams, tangent


@_copy.register_fake
def _copy_shape(params: Tensor) -> Tensor:
    return params.new_empty(params.shape)


@_forward.register_fake
def _forward_shape(x: Tensor, params: Tensor, config: str, dtype: torch.dtype | None = None) -> Tensor:
    refuse_forward_mode()
    native = _native(config)
    return x.new_empty((x.shape[0], native.n_output_dims()), dtype=dtype or native.dtype)


@_backward.register_fake
def _backward_shapes(x: Tensor, params: Tensor, dy: Tensor, wanted: Sequence[bool], config: str) -> tuple[Tensor, ...]:
    return tuple(_shaped((x, params), wanted))


@_backward_backward.register_fake
def _backward_backward_shapes(
    x: Tensor, params: Tensor, dy: Tensor, direction: Tensor, wanted: Sequence[bool], config: str
) -> tuple[Tensor, ...]:
    return tuple(_shaped((x, params, dy), wanted))


def _save(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*(given for given in inputs if isinstance(given, Tensor)))
    ctx.config = next(given for given in inputs if isinstance(given, str))


def _differentiate_forward(ctx: Any, dy: Tensor | None) -> tuple[Tensor | None, ...]:
    if dy is None:
        return None, None, None, None
    wanted = ctx.needs_input_grad[:2]
    x, params = ctx.saved_tensors
    return *_kept(_backward(x, params, dy, wanted, ctx.config), wanted), None, None


def _differentiate_backward(ctx: Any, direction: Tensor | None, by_dparams: Tensor | None) -> tuple[Tensor | None, ...]:
    if by_dparams is not None:
        refuse_parameter_cotangent()
    if direction is None:
        return (None,) * 5
    wanted = ctx.needs_input_grad[:3]
    x, params, dy = ctx.saved_tensors
    return *_kept(_backward_backward(x, params, dy, direction, wanted, ctx.config), wanted), None, None


_copy.register_autograd(lambda ctx, gradient: gradient)
_forward.register_autograd(_differentiate_forward, setup_context=_save)
_backward.register_autograd(_differentiate_backward, setup_context=_save)
_backward_backward.register_autograd(refuse_third_derivative)

# PyTorch would resolve a lazy negation with a `clone` before the operator, and Inductor compiles that without the sign.
_library = torch.library.Library("kiln", "IMPL")  # type: ignore[no-untyped-call]
for _name in "copy", "forward", "backward", "backward_backward":
    _library.impl(_name, torch.library.fallthrough_kernel, "Negative")  # type: ignore[no-untyped-call]


def evaluate(x: Tensor, params: Tensor, dtype: torch.dtype, config: str) -> Tensor:
    refuse_forward_mode()
    params = params.float()
    # The backward pass needs these values. torch.jit.trace wants the same graph with and without gradients.
    is_tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    if is_tracing or (torch.is_grad_enabled() and (params.requires_grad or x.requires_grad)):
        params = _copy(params)
    y: Tensor = _forward(x, params, config, dtype)
    return y
