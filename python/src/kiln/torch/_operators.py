"""The passes as registered operators, for torch.compile, torch.export and tracing.

Each takes the resolved config as text, so a graph that holds one runs in any process that has imported `kiln.torch`.
An operator cannot return None, so a gradient that is not wanted comes back empty. Stored programs name the operators,
so their first arguments and their results keep their order: x comes before the parameters.
"""

import functools
import math
from typing import Any, NamedTuple, Sequence  # noqa: UP035 (PyTorch 2.4 makes no schema from the other Sequence.)

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _derivatives
from ._derivatives import Gradients
from ._native import NativeModule
from ._runner import Call, Runner, dense_floats

_native = functools.cache(NativeModule)


def _refuse_forward_mode() -> None:
    """An operator's tensors have lost their tangents by the time that they arrive."""
    if forward_ad._current_level >= 0:
        raise NotImplementedError(
            "kiln has no forward-mode derivatives in a recorded graph; call the module eagerly, "
            "or record the plain PyTorch that kiln.torch.to_module gives"
        )


def _is_under_func_derivative() -> bool:
    stack = torch._C._functorch.get_interpreter_stack() or ()
    return any(level.key() == torch._C._functorch.TransformType.Grad for level in stack)


# What torch.compiler.assume_constant_result does, after an import that takes a second.
_is_under_func_derivative._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _prepare(
    config: str, outputs: str | None, max_level: float | None, params: Tensor, *others: Tensor | None
) -> tuple[Runner, Call, Tensor]:
    _refuse_forward_mode()
    for other in others:
        if other is not None and other.device != params.device:
            raise RuntimeError(f"a tensor is on {other.device}, but the parameters are on {params.device}")
    params = dense_floats(params)
    return _native(config, outputs or "").runner(params), Call(math.inf if max_level is None else max_level), params


def _swapped(items: Sequence[Any]) -> tuple[Any, ...]:
    """From the operators' order to the runner's, or back."""
    return items[1], items[0], *items[2:]


def _filled(like: Tensor, gradients: Sequence[Tensor | None]) -> list[Tensor]:
    return [like.new_empty(0, dtype=torch.float32) if gradient is None else gradient for gradient in gradients]


def _kept(gradients: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
    return [gradient if keep else None for gradient, keep in zip(gradients, wanted, strict=True)]


def _shaped(inputs: Sequence[Tensor], wanted: Sequence[bool]) -> tuple[Tensor, ...]:
    return tuple(_filled(inputs[0], _kept([tensor.new_empty(tensor.shape) for tensor in inputs], wanted)))


@torch.library.custom_op("kiln::copy", mutates_args=())
def _copy(params: Tensor) -> Tensor:
    """A compiler would take a plain `clone` out."""
    _refuse_forward_mode()
    return params.clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("kiln::forward", mutates_args=())
def _forward(
    x: Tensor,
    params: Tensor,
    config: str,
    dtype: torch.dtype | None = None,
    outputs: str | None = None,
    max_level: float | None = None,
    weights: Tensor | None = None,
) -> Tensor:
    """Without a `dtype`, the output has the config's precision."""
    runner, call, params = _prepare(config, outputs, max_level, params, x, weights)
    return runner.forward(call, weights, params, x, dtype or _native(config, outputs or "").dtype)


@torch.library.custom_op("kiln::backward", mutates_args=())
def _backward(
    x: Tensor,
    params: Tensor,
    dy: Tensor,
    wanted: Sequence[bool],
    config: str,
    outputs: str | None = None,
    max_level: float | None = None,
    weights: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    runner, call, params = _prepare(config, outputs, max_level, params, x, dy, weights)
    dparams, dx = _filled(x, runner.backward(call, _swapped(wanted), weights, params, x, dy))
    return dx, dparams


@torch.library.custom_op("kiln::backward_backward", mutates_args=())
def _backward_backward(
    x: Tensor,
    params: Tensor,
    dy: Tensor,
    direction: Tensor,
    wanted: Sequence[bool],
    config: str,
    outputs: str | None = None,
    max_level: float | None = None,
    weights: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    runner, call, params = _prepare(config, outputs, max_level, params, x, dy, direction, weights)
    results = runner.backward_backward(call, _swapped(wanted), weights, params, x, dy, direction)
    dparams, dx, tangent = _filled(x, results)
    return dx, dparams, tangent


@_copy.register_fake
def _copy_shape(params: Tensor) -> Tensor:
    return params.new_empty(params.shape)


@_forward.register_fake
def _forward_shape(
    x: Tensor, params: Tensor, config: str, dtype: torch.dtype | None = None, outputs: str | None = None, *_: object
) -> Tensor:
    _refuse_forward_mode()
    native = _native(config, outputs or "")
    return x.new_empty((x.shape[0], native.output_width), dtype=dtype or native.dtype)


@_backward.register_fake
def _backward_shapes(x: Tensor, params: Tensor, dy: Tensor, wanted: Sequence[bool], *_: object) -> tuple[Tensor, ...]:
    return _shaped((x, params), wanted)


@_backward_backward.register_fake
def _backward_backward_shapes(
    x: Tensor, params: Tensor, dy: Tensor, direction: Tensor, wanted: Sequence[bool], *_: object
) -> tuple[Tensor, ...]:
    return _shaped((x, params, dy), wanted)


class _Passes(NamedTuple):
    x: Tensor
    params: Tensor
    options: tuple[str, str | None, float | None, Tensor | None]

    def first(self, wanted: Sequence[bool], dy: Tensor) -> Gradients:
        own = _swapped(wanted)
        return _swapped(_kept(_backward(self.x, self.params, dy, own, *self.options), own))

    def second(self, wanted: Sequence[bool], dy: Tensor, direction: Tensor) -> Gradients:
        own = _swapped(wanted)
        return _swapped(_kept(_backward_backward(self.x, self.params, dy, direction, own, *self.options), own))


def _save(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    ctx.set_materialize_grads(False)
    *leading, outputs, max_level, weights = inputs
    ctx.save_for_backward(weights, *(given for given in leading if isinstance(given, Tensor)))
    ctx.options = next(given for given in leading if isinstance(given, str)), outputs, max_level


def _differentiate(ctx: Any, *given: Tensor | None) -> Gradients:
    weights, x, params, *rows = ctx.saved_tensors
    passes = _Passes(x, params, (*ctx.options, weights))
    wanted = _swapped(_derivatives.wanted_of(ctx, 0, 2 + len(rows)))
    if not rows:
        gradients = (None, None) if given[0] is None else passes.first(wanted, given[0])
    elif len(rows) == 1:
        gradients = _derivatives.gradients_of_first(passes, wanted, rows[0], given[1], given[0])
    else:
        gradients = _derivatives.gradients_of_second(passes, wanted, rows[0], rows[1], _swapped(given))
    return *_swapped(gradients), *(None,) * (len(ctx.needs_input_grad) - len(gradients))


_copy.register_autograd(lambda ctx, gradient: gradient)
for _operator in _forward, _backward, _backward_backward:
    _operator.register_autograd(_differentiate, setup_context=_save)

# PyTorch would resolve a lazy negation with a `clone` before the operator, and Inductor compiles that without the sign.
_library = torch.library.Library("kiln", "IMPL")  # type: ignore[no-untyped-call]
for _name in "copy", "forward", "backward", "backward_backward":
    _library.impl(_name, torch.library.fallthrough_kernel, "Negative")  # type: ignore[no-untyped-call]


def evaluate(
    config: str, outputs: str, max_level: float, weights: Tensor | None, params: Tensor, x: Tensor, dtype: torch.dtype
) -> Tensor:
    _refuse_forward_mode()
    if _is_under_func_derivative():  # It cannot differentiate an operator. torch.compile then calls the module eagerly.
        _derivatives.refuse("cannot record the derivatives of torch.func")
    params = params.float()
    # The backward pass needs these values. torch.jit.trace wants the same graph with and without gradients.
    is_tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    if is_tracing or (torch.is_grad_enabled() and (params.requires_grad or x.requires_grad)):
        params = _copy(params)
    y: Tensor = _forward(
        x, params, config, dtype, outputs or None, None if max_level == math.inf else max_level, weights
    )
    return y
