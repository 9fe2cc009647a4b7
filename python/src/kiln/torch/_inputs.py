"""From a graph's tensors by name to the one matrix that kernels read."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor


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


def by_name(y: Tensor, widths: Mapping[str, int]) -> dict[str, Tensor]:
    # Unlike the results of `split`, these may be changed in place. That is safe, as nothing else holds `y`.
    values = torch.unsafe_split_with_sizes(y, list(widths.values()), -1) if len(widths) > 1 else [y]
    return dict(zip(widths, values, strict=True))
