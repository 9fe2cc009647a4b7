"""The three passes on tensors, with no autograd. Every call comes through here, so it does as little as it can."""

import math
import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .. import _core
from .._arrays import BF16, FP16, FP32, View
from .._config import Config
from .._engine import Device
from ._memory import Memory, allocator_of

ELEMENT_TYPES = {torch.float32: FP32, torch.float16: FP16, torch.bfloat16: BF16}


def view(matrix: Tensor) -> View:
    rows, cols = matrix.shape
    row_stride, col_stride = matrix.stride()
    return matrix.data_ptr(), ELEMENT_TYPES[matrix.dtype], rows, cols, row_stride, col_stride


def _stored(tensor: Tensor) -> Tensor:
    """With its values in memory. PyTorch may only have marked it as negated, or as all zeros."""
    return tensor.clone() if tensor.is_neg() or tensor._is_zerotensor() else tensor


def _address_if(vector: Tensor | None) -> int | None:
    return None if vector is None else vector.data_ptr() or None


class Runner:
    """A config on one device. It owns only the working copy that kernels read, which calls refresh from `params`.

    Calls with the same `ticket` promise that `params` has not changed between them, and may share one refresh.
    """

    def __init__(self, config: Config, params: Tensor) -> None:
        device = params.device
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError(f"kiln runs on cpu and cuda tensors, not on {device}")
        self._gpu, self._n_outputs = device.index, config.n_output_dims
        self._params_shape = (config.n_params,)
        self._empty = allocator_of(device)
        self._memory = Memory(device) if device.type == "cuda" else None
        engine = Device(device, allocator=self._memory.allocator() if self._memory else None).engine
        self._model = _core.Model.over(engine, config._native, params.data_ptr())
        self._lock = threading.Lock()
        self._workspace_bytes: dict[str, dict[int, int]] = {}  # By pass, and by the bits of the row count.
        self._refreshed: tuple[object, int] | None = None
        self._is_in_graph = False

    def forward(self, x: Tensor, params: Tensor, dtype: torch.dtype, ticket: object = None) -> Tensor:
        x = _stored(x)
        given = view(x)
        y, y_view = self._new_matrix(given[2], self._n_outputs, dtype)
        self._run("infer", self._model.infer, params, ticket, given, y_view)
        return y

    def backward(
        self, x: Tensor, params: Tensor, dy: Tensor, wanted: Sequence[bool], ticket: object = None
    ) -> tuple[Tensor | None, Tensor | None]:
        """The wanted gradients of sum(dy * y), by `x` and by `params`."""
        x, dy = _stored(x), _stored(dy)
        dx, dx_view = self._new_like(x) if wanted[0] else (None, None)
        dparams = self._empty(self._params_shape, (1,), torch.float32) if wanted[1] else None
        address = _address_if(dparams)
        if dx_view or address:
            self._run("backward", self._model.backward, params, ticket, view(x), view(dy), dx_view, address)
        return dx, dparams

    def backward_backward(
        self, x: Tensor, params: Tensor, dy: Tensor, direction: Tensor, wanted: Sequence[bool], ticket: object = None
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """The wanted gradients of sum(direction * dx), by `x`, by `params` and by `dy`."""
        x, dy, direction = _stored(x), _stored(dy), _stored(direction)
        dx, dx_view = self._new_like(x) if wanted[0] else (None, None)
        dparams = self._empty(self._params_shape, (1,), torch.float32) if wanted[1] else None
        tangent, tangent_view = self._new_like(dy) if wanted[2] else (None, None)
        results = dx_view, _address_if(dparams), tangent_view
        if any(results):
            given = view(x), view(dy), view(direction)
            self._run("second", self._model.backward_backward, params, ticket, *given, *results)
        return dx, dparams, tangent

    def _new_matrix(self, rows: int, cols: int, dtype: torch.dtype) -> tuple[Tensor, View]:
        matrix = self._empty((rows, cols), (cols or 1, 1), dtype)
        return matrix, (matrix.data_ptr(), ELEMENT_TYPES[dtype], rows, cols, cols, 1)

    def _new_like(self, matrix: Tensor) -> tuple[Tensor, View]:
        rows, cols = matrix.shape
        return self._new_matrix(rows, cols, matrix.dtype)

    def _run(
        self, name: str, call: Callable[..., None], params: Tensor, ticket: object, x: View, *arguments: object
    ) -> None:
        with self._lock:
            stream = 0 if self._memory is None else self._current_stream(self._memory, name)
            address = params.data_ptr()
            # A graph's replay rewrites the working copy unseen, so from then on no call can rely on an earlier one.
            if address and (ticket is None or self._is_in_graph or self._refreshed != (ticket, address)):
                self._refreshed = None
                self._model.bind_params(address, stream)
                self._refreshed = ticket, address
            size = self._workspace_size(name, x[2])
            workspace = self._empty((size,), (1,), torch.uint8) if size else None
            call((stream, 0 if workspace is None else workspace.data_ptr(), size, math.inf, 0, 0), x, *arguments)

    def _workspace_size(self, name: str, rows: int) -> int:
        sizes, bits = self._workspace_bytes.setdefault(name, {}), (rows - 1).bit_length()
        if bits not in sizes:
            sizes[bits] = self._model.workspace_bytes(_core.Passes(**{name: True}), 1 << bits)
        return sizes[bits]

    def _current_stream(self, memory: Memory, name: str) -> int:
        # torch.cuda.current_stream takes as long as a launch. This is what PyTorch's own generated code calls.
        stream: int = torch._C._cuda_getCurrentRawStream(self._gpu)
        # The default stream cannot be captured.
        if stream and torch.cuda.is_current_stream_capturing():
            if name not in self._workspace_bytes:
                raise RuntimeError(
                    f"kiln cannot load its {name} pass while a CUDA graph is being captured; run the step once before"
                )
            self._is_in_graph = True
        elif stream != memory.stream_address:
            memory.move_to_current_stream()
        return stream


def dense_floats(params: Tensor) -> Tensor:
    """`params` as kiln reads them: float32, contiguous and aligned."""
    params = _stored(params)
    if params.dtype is not torch.float32:
        return params.float().contiguous()
    if not params.is_contiguous() or params.data_ptr() % 16:
        return params.clone(memory_format=torch.contiguous_format)
    return params
