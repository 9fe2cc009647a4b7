"""Passes under vmap. A batch of inputs is just more rows, and a batch of parameters is a loop."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._derivatives import Gradients

_DEEPEST_OLD_LEVEL = 64


def is_transformed() -> bool:
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def over_batch(
    run: Callable[..., Gradients], size: int, dims: Sequence[int | None], tensors: Gradients, by_params: bool
) -> Gradients:
    """The results of `run(*tensors)`, with the batch as their first axis. `dims` has that axis of each tensor, if any.

    The first two tensors are the level weights and the parameters, and the rest have rows.
    """
    first = [
        tensor if tensor is None or dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]
    # A gradient by the parameters sums over the rows, and each member of the batch has its own.
    if by_params or dims[0] is not None or dims[1] is not None:
        members = [
            run(*(one if one is None or dim is None else one[member] for one, dim in zip(first, dims, strict=True)))
            for member in range(size)
        ]
        return tuple(_stacked(results) for results in zip(*members, strict=True))
    batches = [rows.expand(size, *rows.shape[-2:]) for rows in first[2:] if rows is not None]
    results = run(*first[:2], *(batch.flatten(0, 1) for batch in batches))
    return tuple(result if result is None else torch.unflatten(result, 0, batches[0].shape[:2]) for result in results)


def _stacked(results: Gradients) -> Tensor | None:
    present = [result for result in results if result is not None]
    return torch.stack(present) if present else None


def is_batched_the_old_way(tensor: Tensor | None) -> bool:
    """`is_grads_batched` and `vectorize` use a vmap that is older than torch.func's, and that asks for no rule."""
    return tensor is not None and torch._C._functorch.is_legacy_batchedtensor(tensor)


def over_old_batch(run: Callable[..., Gradients], tensors: Gradients, by_params: bool) -> Gradients:
    # Nothing tells a tensor's level, but asking for another one gives it an axis of the size asked for.
    batched = next(tensor for tensor in tensors if tensor is not None and is_batched_the_old_way(tensor))
    level = next(n for n in range(1, _DEEPEST_OLD_LEVEL) if torch._remove_batch_dim(batched, n, 0, 0).shape[0])
    size = torch._remove_batch_dim(batched, level, 0, 0).shape[0]
    dims = [0 if is_batched_the_old_way(tensor) else None for tensor in tensors]
    plain = tuple(
        tensor if tensor is None or dim is None else torch._remove_batch_dim(tensor, level, size, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    )
    results = over_batch(run, size, dims, plain, by_params)
    return tuple(result if result is None else torch._add_batch_dim(result, 0, level) for result in results)
