"""What a config computes, as the library spells it out, and its parameters by name."""

import json
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._config import Config

Part: TypeAlias = dict[str, Any]
"""A node, an encoding, a layer, an activation or a formula, as src/config/operations.cpp writes it."""


def describe(config: Config) -> Part:
    operations: Part = json.loads(config._native.operations())
    return operations


def leaves_of(encoding: Part) -> Iterator[Part]:
    if "parts" not in encoding:
        yield encoding
    for part in encoding.get("parts", ()):
        yield from leaves_of(part)


def inputs_needed(operations: Part) -> list[set[str]]:
    """For each output, the names of the inputs that it depends on."""
    everywhere = {"instance"} if operations["has_instances"] else set()
    needs: list[set[str]] = []
    for node in operations["nodes"]:
        read = [needs[source] for source, _, _ in node.get("inputs", ())]
        needs.append(everywhere.union(*read) if read else everywhere | {node["name"]})
    return [needs[node] for node, _, _ in operations["outputs"]]


class Blocks:
    """Where each block lies in the flat vector, and which part of it is no padding."""

    def __init__(self, config: Config) -> None:
        operations = describe(config)
        self._stored = config.blocks
        self._instances = (config.n_instances,) if operations["has_instances"] else ()
        self._crops: dict[int, tuple[int | slice, slice]] = {}  # These two are by offset.
        self._lattices: dict[int, tuple[int, ...]] = {}
        columns = {offset: shape[1] for offset, shape in self._stored.values()}
        for node in operations["nodes"]:
            for layer in node.get("layers", ()):
                self._add_layer(layer, columns[layer["offset"]])
            for leaf in leaves_of(node["encoding"]) if "encoding" in node else ():
                for level in leaf.get("levels", ()):
                    self._add_level(level, len(leaf["axes"]))

    def _add_layer(self, layer: Part, columns: int) -> None:
        real = sorted(set(range(columns)).difference(layer["padding_columns"]))
        self._crops[layer["offset"]] = slice(layer["outputs"]), slice(real[0], real[-1] + 1) if real else slice(0)
        if layer["bias_offset"] is not None:
            self._crops[layer["bias_offset"]] = 0, slice(layer["outputs"])

    def _add_level(self, level: Part, n_dims: int) -> None:
        side = level["resolution"]
        is_whole = side**n_dims <= level["size"] and level["strides"] == [side**axis for axis in range(1, n_dims)]
        if level["indexing"] == "strided" and is_whole:
            self._lattices[level["offset"]] = (side,) * n_dims

    def views(self, params: Tensor, padded: bool) -> dict[str, Tensor]:
        by_instance = torch.unflatten(params, 0, (*self._instances, -1)) if self._instances else params
        views = {}
        for name, (offset, shape) in self._stored.items():
            view = torch.unflatten(by_instance[..., offset : offset + math.prod(shape)], -1, shape)
            if not padded and offset in self._crops:
                view = view[(..., *self._crops[offset])]
            elif not padded and (lattice := self._lattices.get(offset)):
                view = torch.unflatten(view[..., : math.prod(lattice), :], -2, lattice)
            views[name] = view
        return views
