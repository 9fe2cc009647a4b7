"""Refusing forward-mode derivatives, whose tangents PyTorch would drop at kiln's kernels without a word."""

from typing import NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _refuse() -> NoReturn:
    raise NotImplementedError(
        "kiln has no forward-mode derivatives; torch.autograd.functional.jvp gives the same tangent in reverse mode"
    )


def refuse_tangents(*tensors: Tensor) -> None:
    if forward_ad._current_level < 0:
        return
    for tensor in tensors:
        # A wrapper of torch.func's may hide the tangent of an outer transform.
        is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        if is_wrapped or forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
            _refuse()


def refuse_forward_mode() -> None:
    """For operators, whose tensors have lost their tangents by the time that they arrive."""
    if forward_ad._current_level >= 0:
        _refuse()
