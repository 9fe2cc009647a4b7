"""A model on arrays of any library."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array, Arrays, Exchange, host_array, rows_of, widths_of
from ._config import Config, ConfigLike, File, Overrides, as_config, as_names, edits
from ._engine import Device
from ._errors import Error, warn


class Model:
    """A graph of encodings and networks, with parameters.

    A graph's inputs or outputs may be a dict with an array for each name. Results then come as dicts too. A call that
    names only some outputs needs and computes only what those depend on.

    Args:
        config: A `Config`, or a dict or the path of a file that states its own sizes.
        device: "cuda" (GPU 0), "cuda:N" or "cpu".
        seed: Of the initial parameters.
        cache_dir: The cache's folder, in place of the default.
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
        """From a checkpoint. If training averaged the weights, these are the averages.

        Args:
            file: The path of the checkpoint.
            device: "cuda" (GPU 0), "cuda:N" or "cpu".
            overrides: Edits, as in `{"optimizer.learning_rate": 1e-3}`.
            cache_dir: The cache's folder, in place of the default.
        """
        place = Device(device, cache_dir)
        return cls._wrap(place, _core.Model.load(place.engine, file, edits(overrides), warn))

    @classmethod
    def _wrap(cls, device: Device, native: _core.Model) -> "Model":
        model = cls.__new__(cls)
        model._device, model._native = device, native
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.config, self.params(averaged=True), self.device, self._device.cache_dir)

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
        """Evaluates each row.

        Args:
            x: The inputs: one array with a sample a row, or a dict with an array for each name.
            outputs: The names of those to compute. The default is all.
            out: Where the outputs go, which must not overlap `x`. The default is new float32 arrays like `x`.
            stream: The integer value of a CUDA stream. 0 is the default stream.
            max_level: Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
            level_weights: A factor for each level of each grid.
        """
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
        """The outputs and, for each row, the gradient of one of them by the inputs: a distance field's normals.

        Args:
            x: The inputs: one array with a sample a row, or a dict with an array for each name.
            outputs: The names of those to compute. The default is all.
            output_column: The output to differentiate, among the columns of those that are computed.
            stream: The integer value of a CUDA stream. 0 is the default stream.
            max_level: Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
            level_weights: A factor for each level of each grid.
        """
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
        """Returns the gradient of sum(dy * output) by `x`, and leaves the one by the parameters in `gradients`.

        Args:
            x: The inputs: one array with a sample a row, or a dict with an array for each name.
            dy: The gradient by the outputs, shaped like them.
            stream: The integer value of a CUDA stream. 0 is the default stream.
            max_level: Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
            level_weights: A factor for each level of each grid.
        """
        arrays = Exchange(self._device, stream, max_level, level_weights)
        rows = arrays.read(x)
        self._native.backward(arrays.launch, rows, arrays.read(dy), arrays.create(x, rows_of(rows), widths_of(rows)))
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
        """A copy of the latest parameter gradients, laid out like the parameters.

        Args:
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        return self._native.gradients(stream)

    def params(self, *, averaged: bool = False, stream: int = 0) -> NDArray[np.float32]:
        """A copy of the flat parameter vector.

        Args:
            averaged: Gives the average that an optimizer keeps for `infer`.
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        return self._native.params(averaged, stream)

    def set_params(self, params: Array, *, stream: int = 0) -> None:
        """Replaces the flat parameter vector with one in host memory.

        Args:
            params: The new vector.
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        flat = np.asarray(host_array(params), np.float32, order="C")
        if flat.ndim != 1:
            raise ValueError(f"expected a flat vector of parameters, got shape {flat.shape}")
        self._native.set_params(flat, stream)

    def block(self, name: str, *, averaged: bool = False, stream: int = 0) -> NDArray[np.float32]:
        """A copy of a block, in its shape. With several instances, a first axis counts those.

        Args:
            name: One of `config.blocks`.
            averaged: Gives the average that an optimizer keeps for `infer`.
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        return self._native.block(name, averaged, stream).reshape(self._shape_of(name))

    def set_block(self, name: str, values: Array, *, stream: int = 0) -> None:
        """Replaces a block with values in host memory.

        Args:
            name: One of `config.blocks`.
            values: In its shape, or flat.
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        given = np.asarray(host_array(values), np.float32, order="C")
        if name in self.config.blocks and given.ndim != 1 and given.shape != self._shape_of(name):
            raise ValueError(f"{name} has the shape {self._shape_of(name)}, got {given.shape}")
        self._native.set_block(name, given.reshape(-1), stream)

    def _shape_of(self, block: str) -> tuple[int, ...]:
        shape, n_instances = self.config.blocks[block].shape, self.config.n_instances
        return (n_instances, *shape) if n_instances > 1 else shape

    def save(self, file: File, *, stream: int = 0) -> None:
        """Writes a checkpoint of the weights that `infer` uses, whole or not at all.

        Args:
            file: The path of the checkpoint.
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        self._native.save(file, stream)

    def synchronize(self, *, stream: int = 0) -> None:
        """Waits for the work queued on a stream.

        Args:
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        self._device.engine.synchronize(stream)


def _restored(config: Config, params: NDArray[np.float32], device: str, cache_dir: File | None) -> Model:
    model = Model(config, device=device, cache_dir=cache_dir)
    model.set_params(params)
    return model
