"""From a graph's tensors by name to the one matrix that kernels read."""

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from ._batching import is_transformed

Forward = TypeVar("Forward", bound=Callable[..., Any])


def exportable(forward: Forward) -> Forward:
    """Its `x` is positional only, so that an input may have that name. PyTorch 2.4 cannot export such a signature."""
    signature = inspect.signature(forward)
    parameters = [
        one.replace(kind=one.POSITIONAL_OR_KEYWORD) if one.kind is one.POSITIONAL_ONLY else one
        for one in signature.parameters.values()
    ]
    vars(forward)["__signature__"] = signature.replace(parameters=parameters)
    return forward


def output_names(asked: str | Sequence[str], known: Mapping[str, int]) -> list[str]:
    """In the graph's order."""
    names = [asked] if isinstance(asked, str) else list(asked)
    if not names or not all(name in known for name in names):
        raise ValueError(f"outputs must be some of {', '.join(known)}; got {names}")
    return [name for name in known if name in names]


def sorted_out(
    x: Tensor | Mapping[str, Any] | None, keywords: Mapping[str, Any], widths: Mapping[str, int]
) -> tuple[Tensor | None, dict[str, Any]]:
    """The tensor that holds the inputs with no name, if there is one, and those with names."""
    named = {**({} if x is None or isinstance(x, Tensor) else x), **keywords}
    rest = x if isinstance(x, Tensor) else None if "x" in widths else named.pop("x", None)
    return rest, {name: value for name, value in named.items() if value is not None}


def _columns(name: str, tensor: Tensor, width: int, rank: int) -> Tensor:
    is_index = width == 1 and not tensor.is_floating_point()
    if is_index and (tensor.dim() < rank or tensor.shape[-1] != 1):
        return tensor.unsqueeze(-1)
    if tensor.dim() == 0 or tensor.shape[-1] != width:
        raise RuntimeError(f"expected {name} of shape [..., {width}], got {list(tensor.shape)}")
    return tensor


def side_by_side(
    rest: Tensor | None, named: Mapping[str, Tensor], widths: Mapping[str, int], needed: Sequence[str]
) -> Tensor:
    """`rest` holds the inputs that are not named. Without it, those that are not needed may be left out."""
    for name, value in named.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"expected a tensor as {name}, got {type(value).__name__}")
        if name not in widths:
            raise ValueError(f"the model has no input named {name}; it has {', '.join(widths)}")
    rank = max([1] + [tensor.dim() for tensor in named.values()] + ([] if rest is None else [rest.dim()]))
    parts = {name: _columns(name, tensor, widths[name], rank) for name, tensor in named.items()}
    others = [name for name in widths if name not in named]
    if rest is not None:
        sizes = [widths[name] for name in others]
        parts.update(zip(others, _columns("x", rest, sum(sizes), rank).split(sizes, -1), strict=True))  # type: ignore[no-untyped-call]
    for name in needed:
        if name not in parts:
            raise ValueError(f"the input {name} is missing")
    given = list(parts.values())
    like, leading = given[0], given[0].shape[:-1]
    if any(part.shape[:-1] != leading for part in given):
        leading = torch.broadcast_shapes(*[part.shape[:-1] for part in given])  # type: ignore[no-untyped-call]
    # Joined with 16-bit floats, an index would be rounded.
    if any(part.dtype is not like.dtype for part in given) or not like.is_floating_point():
        parts, like = {name: part.float() for name, part in parts.items()}, like.float()
    columns = [parts[name] if name in parts else like.new_zeros(width) for name, width in widths.items()]
    if len(columns) == 1:
        return columns[0]
    return torch.cat([one if one.shape[:-1] == leading else one.expand(*leading, -1) for one in columns], -1)


def check_level_weights(weights: Tensor | Sequence[float], count: int) -> None:
    shape = list(weights.shape) if isinstance(weights, Tensor) else [len(weights)]
    if shape != [count]:
        raise ValueError(f"the model's grids have {count} levels, but level_weights has shape {shape}")


def by_name(y: Tensor, widths: Mapping[str, int]) -> dict[str, Tensor]:
    sizes = list(widths.values())
    values: tuple[Tensor, ...]
    if len(sizes) == 1:
        values = (y,)
    elif torch.compiler.is_compiling() or is_transformed():  # vmap has no rule for the next.
        values = y.tensor_split(list(itertools.accumulate(sizes[:-1])), -1)
    else:
        # Unlike the results of `split`, these may be changed in place. That is safe, as nothing else holds `y`.
        values = torch.unsafe_split_with_sizes(y, sizes, -1)
    return dict(zip(widths, values, strict=True))
