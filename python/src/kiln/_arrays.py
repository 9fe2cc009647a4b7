"""Other libraries' arrays as views in a device's memory."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._engine import Device

Array: TypeAlias = Any
"""A NumPy array, anything that NumPy converts to one, or an array with `__dlpack__`."""

View: TypeAlias = tuple[int, int, int, int, int, int]
"""Address, element type, rows, columns, and two strides counted in elements."""

Arrays: TypeAlias = Array | Mapping[str, Array]
"""One array with a graph's inputs or outputs side by side, or an array for each name."""

Views: TypeAlias = View | list[tuple[str, View]]

FP32, FP16, BF16 = range(3)

# DLPack's device types.
_HOST = (1, 3)
_CUDA = (2, 13)
_LEGACY_DEFAULT_STREAM = 1


def _is_foreign(array: Array) -> bool:
    return hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)


def _is_lazy(array: Array) -> bool:
    """PyTorch may only mark a tensor as negated, or as all zeros. DLPack hands over its memory without the mark."""
    return hasattr(array, "is_neg") and (array.is_neg() or array._is_zerotensor())


def host_array(array: Array) -> NDArray[Any]:
    if _is_lazy(array):
        array = array.clone()
    return np.from_dlpack(array) if _is_foreign(array) else np.asarray(array)


def _floats(array: NDArray[Any]) -> NDArray[Any]:
    # Integers are refused, as converting them would spoil the bits that fixed_point_pos reads.
    if array.dtype.kind != "f":
        raise TypeError(f"expected an array of floats, got {array.dtype}")
    return np.require(array, np.float16 if array.itemsize == 2 else np.float32, "A")


def _like(example: Array, array: Array) -> Array:
    """`array` as a type of the library that `example` comes from, if that can take it."""
    if not _is_foreign(example):
        return array
    if hasattr(example, "__array_namespace__"):
        library = example.__array_namespace__()
    else:
        library = sys.modules[type(example).__module__.partition(".")[0]]
    return library.from_dlpack(array) if hasattr(library, "from_dlpack") else array


def _each(arrays: Arrays, make_view: Callable[[Array], View]) -> Views:
    if not isinstance(arrays, Mapping):
        return make_view(arrays)
    if not arrays:
        raise ValueError("expected an array for at least one name, got an empty mapping")
    return [(name, make_view(array)) for name, array in arrays.items()]


def first_of(arrays: Arrays) -> Array:
    return next(iter(arrays.values())) if isinstance(arrays, Mapping) else arrays


def rows_of(views: Views) -> int:
    return views[0][1][2] if isinstance(views, list) else views[2]


def widths_of(views: Views) -> int | dict[str, int]:
    return {name: view[3] for name, view in views} if isinstance(views, list) else views[3]


class Exchange:
    """The arrays of one call. Those on the model's device are used in place; host arrays are copied to a GPU."""

    def __init__(self, device: Device, stream: int, max_level: float, level_weights: Array | None) -> None:
        self._device = device
        self._stream = stream
        self._held: list[object] = []
        self._must_wait = False
        self._results: list[Callable[[], Array]] = []
        self.launch = (stream, max_level, *self.read_weights("level_weights", level_weights))

    def read(self, arrays: Arrays) -> Views:
        return _each(arrays, self._read)

    def read_weights(self, name: str, weights: Array | None) -> tuple[int, int]:
        """The address and the length of a vector, or zeros for none."""
        if weights is None:
            return 0, 0
        if not self._is_on_gpu(weights):
            weights = np.asarray(host_array(weights), np.float32, order="C")
        if len(weights.shape) != 1:
            raise ValueError(f"{name} must be a vector, got shape {tuple(weights.shape)}")
        address, element, _, length, _, stride = self._read(weights[None])
        if element != FP32 or (stride != 1 and length > 1):
            raise TypeError(f"{name} on a GPU must be contiguous float32")
        return address, length

    def write(self, arrays: Arrays) -> Views:
        """Makes the caller's arrays the next result."""
        return self._as_one_result(_each(arrays, self._write))

    def create(self, example: Arrays, rows: int, widths: int | Mapping[str, int]) -> Views:
        """Makes new float32 arrays, of `example`'s library and in its memory, the next result."""
        return self._as_one_result(_each(widths, lambda cols: self._create(first_of(example), rows, cols)))

    def finish(self) -> list[Arrays]:
        """The results. It waits for the stream only if the call needed memory of kiln's own."""
        if self._must_wait:
            self._device.engine.synchronize(self._stream)
        results, self._results = self._results, []
        return [result() for result in results]

    def _as_one_result(self, views: Views) -> Views:
        if isinstance(views, list):
            parts = {name: self._results.pop(i - len(views)) for i, (name, _) in enumerate(views)}
            self._results.append(lambda: {name: part() for name, part in parts.items()})
        return views

    def _read(self, array: Array) -> View:
        if _is_lazy(array):
            array = self._stand_in(array)
        if self._is_on_gpu(array):
            return self._hold(_core.Imported.readable(self._capsule(array)))
        if self._device.gpu is None:
            return self._hold(_core.Imported.readable(array if _is_foreign(array) else _floats(np.asarray(array))))
        dense = np.asarray(_floats(host_array(array)), order="C")
        buffer, view = self._stage(dense)
        buffer.upload(dense.ctypes.data, dense.nbytes, self._stream)
        return view

    def _write(self, array: Array) -> View:
        if _is_lazy(array):
            return self._write_lazy(array)
        if self._is_on_gpu(array):
            self._results.append(lambda: array)
            return self._hold(_core.Imported.writable(self._capsule(array)))
        if not _is_foreign(array) and not (isinstance(array, np.ndarray) and array.flags.writeable):
            raise TypeError("out must be a writable array")
        return self._write_host(array, lambda: array)

    def _create(self, example: Array, rows: int, cols: int) -> View:
        gpu = self._device.gpu
        if gpu is None or not self._is_on_gpu(example):
            array = np.empty((rows, cols), np.float32)
            return self._write_host(array, lambda: _like(example, array))
        buffer = self._allocate(4 * rows * cols)
        self._results.append(lambda: _like(example, buffer.export_floats(rows, cols, gpu)))
        return buffer.address, FP32, rows, cols, cols, 1

    def _stand_in(self, lazy: Array) -> Array:
        """A copy with the values in memory, which lasts only as long as the call."""
        self._must_wait = True
        return lazy.clone()

    def _write_lazy(self, lazy: Array) -> View:
        if lazy._is_zerotensor():
            raise TypeError("out must be a writable array")
        view = self._write(self._stand_in(lazy))
        written = self._results.pop()
        self._results.append(lambda: lazy.copy_(written()))
        return view

    def _write_host(self, array: Array, result: Callable[[], Array]) -> View:
        in_place = self._hold(_core.Imported.writable(array))
        if self._device.gpu is None:
            self._results.append(result)
            return in_place
        destination = host_array(array)
        dense = np.asarray(destination, order="C")
        buffer, view = self._stage(dense)
        stream = self._stream

        def download() -> Array:
            buffer.download(dense.ctypes.data, dense.nbytes, stream)
            if dense is not destination:
                destination[...] = dense
            return result()

        self._results.append(download)
        return view

    def _is_on_gpu(self, array: Array) -> bool:
        if not _is_foreign(array):
            return False
        kind, number = array.__dlpack_device__()
        if kind in _HOST:
            return False
        if kind not in _CUDA or number != self._device.gpu:
            place = f"cuda:{number}" if kind in _CUDA else f"a DLPack device of type {int(kind)}"
            raise ValueError(f"the array is on {place}, but the model is on {self._device.name}")
        return True

    def _capsule(self, array: Array) -> object:
        """Told our stream, the array's library makes it wait for whatever is still writing the array."""
        return array.__dlpack__(stream=self._stream or _LEGACY_DEFAULT_STREAM)

    def _hold(self, imported: _core.Imported) -> View:
        self._held.append(imported)
        return imported.view

    def _allocate(self, size: int) -> _core.Buffer:
        # Even an array with no rows gets an address, which its library may ask the driver about.
        buffer = _core.Buffer(self._device.engine, max(size, 1))
        self._held.append(buffer)
        self._must_wait = True
        return buffer

    def _stage(self, dense: NDArray[Any]) -> tuple[_core.Buffer, View]:
        _, element, rows, cols, _, _ = _core.Imported.readable(dense).view
        buffer = self._allocate(dense.nbytes)
        return buffer, (buffer.address, element, rows, cols, cols, 1)
