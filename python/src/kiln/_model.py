"""A model on arrays of any library."""

import math
import operator

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array, Exchange, host_array
from ._config import Config, ConfigLike, File, Overrides, as_config, edits
from ._engine import Device
from ._errors import warn


class Model:
    """An encoding, a network or both, with parameters, on `device`: "cuda" (GPU 0), "cuda:N" or "cpu".

    Arrays have one sample a row. `stream` is the integer value of a CUDA stream, and 0 is the default stream.
    Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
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

    def infer(self, x: Array, *, out: Array | None = None, stream: int = 0, max_level: float = math.inf) -> Array:
        """Evaluates each row into `out`, which must not overlap `x`, or else into a new float32 array like `x`."""
        arrays = Exchange(self._device, stream, max_level)
        rows = arrays.read(x)
        y = arrays.create(x, rows[2], self.config.n_output_dims) if out is None else arrays.write(out)
        self._native.infer(arrays.launch, rows, y)
        return arrays.finish()[0]

    __call__ = infer

    def infer_with_gradient(
        self, x: Array, *, output_column: int = 0, stream: int = 0, max_level: float = math.inf
    ) -> tuple[Array, Array]:
        """The outputs and, for each row, the gradient of one of them by the inputs: a distance field's normals."""
        arrays = Exchange(self._device, stream, max_level)
        rows = arrays.read(x)
        y, dx = arrays.create(x, rows[2], self.config.n_output_dims), arrays.create(x, *rows[2:4])
        self._native.infer_with_gradient(arrays.launch, rows, y, dx, output_column)
        outputs, gradients = arrays.finish()
        return outputs, gradients

    def backward(self, x: Array, dy: Array, *, stream: int = 0, max_level: float = math.inf) -> Array:
        """Returns the gradient of sum(dy * output) by `x`, and leaves the one by the parameters in `gradients`."""
        arrays = Exchange(self._device, stream, max_level)
        rows = arrays.read(x)
        self._native.backward(arrays.launch, rows, arrays.read(dy), arrays.create(x, *rows[2:4]), 0)
        return arrays.finish()[0]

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

    def save(self, file: File, *, stream: int = 0) -> None:
        """Writes a checkpoint of the weights that `infer` uses, whole or not at all."""
        self._native.save(file, stream)

    def synchronize(self, *, stream: int = 0) -> None:
        """Waits for the work queued on a stream."""
        self._device.engine.synchronize(stream)
