"""A model on arrays of any library."""

import math
import operator
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array, Arrays, Exchange, host_array, rows_of, widths_of
from ._config import Config, ConfigLike, File, Overrides, as_config, as_names, edits
from ._engine import Device
from ._errors import Error, warn


class Model:
    """A graph of encodings and networks, with parameters, on `device`: "cuda" (GPU 0), "cuda:N" or "cpu".

    Arrays have one sample a row. `stream` is the integer value of a CUDA stream, and 0 is the default stream.
    Of a grid's L levels, those from `max_level * L + 0.001` on give zeros. `level_weights` has a factor for each
    level of each grid.

    A graph's inputs or outputs may be a dict with an array for each name. Results then come as dicts too. A call that
    names only some outputs needs and computes only what those depend on.
    """

    def __init__(
        self, config: ConfigLike, *, device: str = "cuda", seed: int = 1337, cache_dir: File | None = None
    ) -> None:
        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"seed must be from 0 to 2**64 - 1, got {seed}")
        self._device = Device(device, cache_dir)
        self._native = _core.Model.seeded(self._device.engine, as_config(config)._native, operator.index(seed))

    @classmethod
    def load(
        cls, file: File, *, device: str = "cuda", overrides: Overrides | None = None, cache_dir: File | None = None
    ) -> "Model":
        """From a checkpoint. If training averaged the weights, these are the averages."""
        place = Device(device, cache_dir)
        return cls._wrap(place, _core.Model.load(place.engine, file, edits(overrides), warn))

    @classmethod
    def _wrap(cls, device: Device, native: _core.Model) -> "Model":
        model = cls.__new__(cls)
        model._device, model._native = device, native
        return model

    @property
    def config(self) -> Config:
        return Config._wrap(self._native.config())

    @property
    def device(self) -> str:
        return self._device.name

    def infer(
        self,
        x: Arrays,
        *,
        outputs: str | Sequence[str] | None = None,
        out: Arrays | None = None,
        stream: int = 0,
        max_level: float = math.inf,
        level_weights: Array | None = None,
    ) -> Array:
        """Evaluates each row into `out`, which must not overlap `x`, or else into new float32 arrays like `x`."""
        if outputs is not None and out is not None:
            raise ValueError("give outputs or out, not both; out may be a dict that names the outputs")
        arrays = Exchange(self._device, stream, max_level, level_weights)
        rows = arrays.read(x)
        y = arrays.create(x, rows_of(rows), self._output_widths(x, outputs)) if out is None else arrays.write(out)
        self._native.infer(arrays.launch, rows, y)
        return arrays.finish()[0]

    __call__ = infer

    def infer_with_gradient(
        self,
        x: Arrays,
        *,
        outputs: str | Sequence[str] | None = None,
        output_column: int = 0,
        stream: int = 0,
        max_level: float = math.inf,
        level_weights: Array | None = None,
    ) -> tuple[Array, Array]:
        """The outputs and, for each row, the gradient of one of them by the inputs: a distance field's normals."""
        arrays = Exchange(self._device, stream, max_level, level_weights)
        rows = arrays.read(x)
        y = arrays.create(x, rows_of(rows), self._output_widths(x, outputs))
        dx = arrays.create(x, rows_of(rows), widths_of(rows))
        self._native.infer_with_gradient(arrays.launch, rows, y, dx, output_column)
        values, gradients = arrays.finish()
        return values, gradients

    def backward(
        self, x: Arrays, dy: Arrays, *, stream: int = 0, max_level: float = math.inf, level_weights: Array | None = None
    ) -> Array:
        """Returns the gradient of sum(dy * output) by `x`, and leaves the one by the parameters in `gradients`."""
        arrays = Exchange(self._device, stream, max_level, level_weights)
        rows = arrays.read(x)
        self._native.backward(arrays.launch, rows, arrays.read(dy), arrays.create(x, rows_of(rows), widths_of(rows)), 0)
        return arrays.finish()[0]

    def _output_widths(self, x: Arrays, outputs: str | Sequence[str] | None) -> int | dict[str, int]:
        if outputs is None:
            return self.config.outputs if isinstance(x, Mapping) else self.config.n_output_dims
        widths = self.config.outputs
        for name in as_names(outputs):
            if name not in widths:
                raise Error(f"the model has no output named {name!r}; it has {', '.join(widths)}", "argument")
        return {name: widths[name] for name in as_names(outputs)}

    def gradients(self, *, stream: int = 0) -> NDArray[np.float32]:
        """A copy of the latest parameter gradients, laid out like the parameters."""
        return self._native.gradients(stream)

    def params(self, *, averaged: bool = False, stream: int = 0) -> NDArray[np.float32]:
        """A copy of the flat parameter vector, or of the average that an optimizer keeps for `infer`."""
        return self._native.params(averaged, stream)

    def set_params(self, params: Array, *, stream: int = 0) -> None:
        """Replaces the flat parameter vector with one in host memory."""
        flat = np.asarray(host_array(params), np.float32, order="C")
        if flat.ndim != 1:
            raise ValueError(f"expected a flat vector of parameters, got shape {flat.shape}")
        self._native.set_params(flat, stream)

    def block(self, name: str, *, averaged: bool = False, stream: int = 0) -> NDArray[np.float32]:
        """A copy of one of `config.blocks`, in its shape. With several instances, a first axis counts those."""
        return self._native.block(name, averaged, stream).reshape(self._shape_of(name))

    def set_block(self, name: str, values: Array, *, stream: int = 0) -> None:
        """Replaces one of `config.blocks` with values in host memory, in its shape or flat."""
        given = np.asarray(host_array(values), np.float32, order="C")
        if name in self.config.blocks and given.ndim != 1 and given.shape != self._shape_of(name):
            raise ValueError(f"{name} has the shape {self._shape_of(name)}, got {given.shape}")
        self._native.set_block(name, given.reshape(-1), stream)

    def _shape_of(self, block: str) -> tuple[int, ...]:
        shape, n_instances = self.config.blocks[block].shape, self.config.n_instances
        return (n_instances, *shape) if n_instances > 1 else shape

    def save(self, file: File, *, stream: int = 0) -> None:
        """Writes a checkpoint of the weights that `infer` uses, whole or not at all."""
        self._native.save(file, stream)

    def synchronize(self, *, stream: int = 0) -> None:
        """Waits for the work queued on a stream."""
        self._device.engine.synchronize(stream)
