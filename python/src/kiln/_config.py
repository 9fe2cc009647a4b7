"""Configs, from files and from the dicts that programs build."""

import enum
import json
import math
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _core
from ._errors import warn

File: TypeAlias = str | os.PathLike[str]
Overrides: TypeAlias = Mapping[str, Any]


def _plain(value: Any) -> Any:
    """The value as JSON can hold it. Anything else becomes text, which is an error only under a key that kiln reads."""
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    # NumPy's and PyTorch's scalars and arrays. Their classes have the method too, and a long double stays itself.
    if hasattr(type(value), "tolist") and type(converted := value.tolist()) is not type(value):
        return _plain(converted)
    return str(value)


def edits(overrides: Overrides | None) -> list[str]:
    return [f"{path}={json.dumps(_plain(value))}" for path, value in (overrides or {}).items()]


def _dims(name: str, value: int | None) -> int:
    if value is None:
        return 0
    if not 0 < operator.index(value) < 2**31:
        raise ValueError(f"{name} must be a positive 32-bit integer, got {value}")
    return operator.index(value)


def as_names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class ParamBlock(NamedTuple):
    """A matrix, a layer's biases or a table: a row-major run of the flat parameter vector."""

    offset: int
    shape: tuple[int, int]


class Config:
    """A validated graph, or a description in tiny-cuda-nn's format, from a dict or from the path of a JSON file.

    Args:
        source: The dict, or the path.
        n_input_dims: The width of an input row. The default is the top-level key.
        n_output_dims: The same for an output row.
        only: Takes the "encoding" or the "network" alone.
        overrides: Edits, as in `{"network.n_neurons": 64}`.
        encoding_section: The top-level key to read in place of "encoding".
        network_section: The same for "network".
        strict: Makes an error of what would be a warning.
        outputs: The names of those to keep, of a graph's.
    """

    def __init__(
        self,
        source: Mapping[str, Any] | File,
        n_input_dims: int | None = None,
        n_output_dims: int | None = None,
        *,
        only: Literal["encoding", "network"] | None = None,
        overrides: Overrides | None = None,
        encoding_section: str | None = None,
        network_section: str | None = None,
        strict: bool = False,
        outputs: str | Sequence[str] | None = None,
    ) -> None:
        if only not in (None, "encoding", "network"):
            raise ValueError(f'only must be "encoding", "network" or None, got {only!r}')
        dims = _dims("n_input_dims", n_input_dims), _dims("n_output_dims", n_output_dims)
        sections = encoding_section or "", network_section or ""
        options = *dims, _core.Parts[only or "both"], edits(overrides), warn, *sections, bool(strict), as_names(outputs)
        alignment = 1
        if isinstance(source, Mapping):
            self._native = _core.Config.parse(json.dumps(_plain(source)), *options, alignment)
        else:
            self._native = _core.Config.load(os.fspath(source), *options, alignment)

    @classmethod
    def _wrap(cls, native: _core.Config) -> "Config":
        config = cls.__new__(cls)
        config._native = native
        return config

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.to_dict(), self._kept_outputs(), self.n_output_dims)

    def _kept_outputs(self) -> list[str]:
        """Empty if it has all that its keys name."""
        resolved = self.to_dict()
        is_whole = "nodes" not in resolved or list(Config(resolved).outputs) == list(self.outputs)
        return [] if is_whole else list(self.outputs)

    @property
    def n_input_dims(self) -> int:
        return self._native.n_input_dims

    @property
    def n_output_dims(self) -> int:
        return self._native.n_output_dims

    @property
    def n_params(self) -> int:
        """The length of the flat parameter vector."""
        return self._native.n_params

    @property
    def n_instances(self) -> int:
        """How many copies of the parameters the flat vector holds, one after the other."""
        return self._native.n_instances

    @property
    def n_level_weights(self) -> int:
        """How many `level_weights` a call takes: one for each level of each grid."""
        return self._native.n_level_weights

    @property
    def inputs(self) -> dict[str, int]:
        """The width of each input by its name, in the order of their columns."""
        return dict(self._native.inputs())

    @property
    def outputs(self) -> dict[str, int]:
        """The same for the outputs."""
        return dict(self._native.outputs())

    @property
    def blocks(self) -> dict[str, ParamBlock]:
        """The parts of the flat parameter vector, in order, by names such as "color.weights0"."""
        return {name: ParamBlock(offset, (rows, cols)) for name, offset, rows, cols in self._native.blocks()}

    def to_dict(self) -> dict[str, Any]:
        """The keys that kiln understood, with every default filled in."""
        resolved: dict[str, Any] = json.loads(self._native.json())
        return resolved


def config_of_its_parts(
    source: Mapping[str, Any],
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    outputs: Sequence[str] | None = None,
) -> Config:
    """A missing encoding or network is left out of the model, where `Config` would give it a default."""
    only: Literal["encoding", "network"] | None = None
    if "nodes" not in source:
        only = "encoding" if "network" not in source else "network" if "encoding" not in source else None
    return Config(source, n_input_dims, n_output_dims, only=only, outputs=outputs)


def _restored(resolved: dict[str, Any], outputs: list[str], n_output_dims: int) -> Config:
    config = config_of_its_parts(resolved, outputs=outputs)
    if config.n_output_dims == n_output_dims:
        return config
    # A checkpoint may hold an encoding that was padded, and its own width is an alignment that pads it as much.
    options = 0, 0, _core.Parts.encoding, (), warn, "", "", False, (), n_output_dims
    return Config._wrap(_core.Config.parse(json.dumps(resolved), *options))


ConfigLike: TypeAlias = Config | Mapping[str, Any] | File


def as_config(config: ConfigLike) -> Config:
    return config if isinstance(config, Config) else Config(config)
