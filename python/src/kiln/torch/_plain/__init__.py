"""Any model in PyTorch's own operators, for export and for derivatives that kiln's kernels lack."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._description import Part, describe
from .._inputs import by_name, check_level_weights, exportable, output_names, side_by_side, sorted_out
from .._module import Module
from .encodings import encode
from .formulas import activate
from .grids import Lookups, index_of

_Slices: TypeAlias = list[list[int]]  # Each is a node, its first column and their number.


class PlainModule(nn.Module):
    """Called as a `kiln.torch.Module` is. `blocks` holds its parameters as they are stored, with "_" for "."."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        native = module.native_tcnn_module
        self._operations = describe(native.config)
        self._inputs, self._outputs, self._needs = native.inputs, native.outputs, native.needs
        self._n_level_weights = native.n_level_weights
        self._n_instances = native.config.n_instances
        self._names = {offset: name.replace(".", "_") for name, (offset, _) in native.config.blocks.items()}
        frozen = {node["name"] for node in self._operations["nodes"] if node.get("is_frozen")}
        self.blocks = nn.ParameterDict()
        for name, values in native.blocks().views(module.params.detach().float(), padded=True).items():
            node, kind = name.split(".")
            trains = module.params.requires_grad and node not in frozen and not kind.startswith("projection")
            self.blocks[f"{node}_{kind}"] = nn.Parameter(values.clone(), trains)

    @exportable
    def forward(
        self,
        x: Tensor | Mapping[str, Tensor] | None = None,
        /,
        outputs: str | Sequence[str] | None = None,
        max_level: float = math.inf,
        level_weights: Tensor | None = None,
        **inputs: Tensor,
    ) -> Any:
        names = list(self._outputs) if outputs is None else output_names(outputs, self._outputs)
        rest, named = sorted_out(x, inputs, self._inputs)
        needed = [name for output in names for name in self._needs[output]]
        joined = rest if rest is not None and not named else side_by_side(rest, named, self._inputs, needed)
        if joined.shape[-1] != sum(self._inputs.values()):
            raise RuntimeError(f"expected an input of shape [..., {sum(self._inputs.values())}], got {joined.shape}")
        if level_weights is not None:
            check_level_weights(level_weights, self._n_level_weights)
        if math.isnan(max_level):
            raise ValueError("max_level is NaN; expected a fraction of the levels")
        slices = [own for name, own in zip(self._outputs, self._operations["outputs"], strict=True) if name in names]
        y = self._evaluate(joined.reshape(-1, joined.shape[-1]), slices, max_level, level_weights)
        y = y.reshape(*joined.shape[:-1], y.shape[1])
        return y if rest is not None and outputs is None else by_name(y, {name: self._outputs[name] for name in names})

    def _evaluate(self, x: Tensor, slices: _Slices, max_level: float, level_weights: Tensor | None) -> Tensor:
        # 16 bits would round an index to another one.
        x = x.to(torch.promote_types((self.blocks[self._names[0]] if self._names else x).dtype, torch.float32))
        if ranges := self._operations["input_ranges"]:
            x = (x - x.new_tensor([low for low, _ in ranges])) * x.new_tensor([scale for _, scale in ranges])
        instance, poison = index_of(x[:, -1:], self._n_instances) if self._operations["has_instances"] else (None, None)
        blocks = {offset: self.blocks[name].to(x.dtype) for offset, name in self._names.items()}
        lookups = Lookups(blocks, None if instance is None else instance[:, 0], max_level, level_weights)
        values = dict(enumerate(x.split(list(self._inputs.values()), 1)))  # type: ignore[no-untyped-call]

        def gather(some: _Slices) -> Tensor:
            for number, _, _ in some:
                if number not in values:
                    node = self._operations["nodes"][number]
                    values[number] = _through_layers(
                        node, encode(node["encoding"], gather(node["inputs"]), lookups), lookups
                    )
            return torch.cat([values[number][:, first : first + count] for number, first, count in some], 1)

        return gather(slices) if poison is None else gather(slices) + poison


def _through_layers(node: Part, features: Tensor, lookups: Lookups) -> Tensor:
    values = features
    for depth, layer in enumerate(node["layers"]):
        if depth > 0 and layer["takes_features"]:
            values = torch.cat([features, values], 1)
        weights = lookups.block(layer["offset"])[..., : layer["outputs"], :]
        values = F.linear(values, weights) if weights.dim() == 2 else (weights @ values[:, :, None])[:, :, 0]
        if layer["bias_offset"] is not None:
            values = values + lookups.block(layer["bias_offset"])[..., 0, : layer["outputs"]]
        values = activate(layer["activation"], values)
    return values


def to_module(module: Module) -> PlainModule:
    """The same model in plain PyTorch, with a copy of the parameters of `module`. It computes in float32 or wider."""
    return PlainModule(module)
