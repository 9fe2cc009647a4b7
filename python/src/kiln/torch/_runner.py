"""The three passes on tensors, with no autograd. Every call comes through here, so it does as little as it can."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .. import _core
from .._config import Config
from .._engine import Device
from ._memory import Empty, Memory, allocators_of

ELEMENT_TYPES = torch.float32, torch.float16, torch.bfloat16


def stored(tensor: Tensor) -> Tensor:
    """With its values in memory. PyTorch may only have marked it as negated, or as all zeros."""
    return tensor.clone() if tensor.is_neg() or tensor._is_zerotensor() else tensor


def dense_floats(params: Tensor) -> Tensor:
    """`params` as kiln reads them: float32, contiguous and aligned."""
    params = stored(params)
    if params.dtype is not torch.float32:
        return params.float().contiguous()
    if not params.is_contiguous() or params.data_ptr() % 16:
        return params.clone(memory_format=torch.contiguous_format)
    return params


class Tie:
    """Reserves a `TiedRunner` for one `Parameter`, for as long as any call holds it."""

    __slots__ = "__weakref__", "params"

    def __init__(self, params: Tensor) -> None:
        self.params = params  # A hook on saved tensors may hand a later pass only a copy.


class Call:
    """A forward pass and the passes that differentiate it, which must all see the same weights."""

    __slots__ = "max_level", "refresh", "tie"

    tie: Tie  # Only for a `TiedRunner`.

    def __init__(self, max_level: float = math.inf) -> None:
        self.max_level = max_level
        self.refresh = 0  # The number of the one that gave it its weights. 0 before its first pass.


class Runner:
    """A config on one device. It owns only the working copy that kernels read, which it refreshes from `params`.

    The passes of one call promise that their `params` hold the same values, and so may share a refresh. `weights` are
    those of the levels.
    """

    def __init__(self, config: Config, params: Tensor) -> None:
        device = params.device
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError(f"kiln runs on cpu and cuda tensors, not on {device}")
        self._gpu, self._has_params = device.index, config.n_params > 0
        self._general_empty, self._quick_empty = allocators_of(device)
        self._memory = Memory(device) if device.type == "cuda" else None
        engine = Device(device, allocator=self._memory.allocator() if self._memory else None).engine
        self.model = _core.Model.over(engine, config._native, params.data_ptr())
        self._passes = _core.TensorPasses(self.model)
        self._lock = threading.Lock()
        self._loaded: set[str] = set()  # The passes that have run.
        self._refreshes = 0
        self._address = 0  # That the latest one read.
        self._is_capturing = False
        # A graph's replay rewrites the working copy unseen, so from then on no pass can rely on an earlier one.
        self.is_in_graph = False

    def forward(self, call: Call, weights: Tensor | None, params: Tensor, x: Tensor, dtype: torch.dtype) -> Tensor:
        with self._lock:
            y = self._passes.forward(self._begin("infer", call, weights, params), x, dtype)
            self._loaded.add("infer")
        return y

    def backward(
        self, call: Call, wanted: Sequence[bool], weights: Tensor | None, params: Tensor, x: Tensor, dy: Tensor
    ) -> tuple[Tensor | None, Tensor | None]:
        """The wanted gradients of sum(dy * y), by `params` and by `x`."""
        if not any(wanted):
            return None, None
        with self._lock:
            results = self._passes.backward(self._begin("backward", call, weights, params), wanted[0], wanted[1], x, dy)
            self._loaded.add("backward")
        return results

    def backward_backward(
        self,
        call: Call,
        wanted: Sequence[bool],
        weights: Tensor | None,
        params: Tensor,
        x: Tensor,
        dy: Tensor,
        direction: Tensor,
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """The wanted gradients of sum(direction * dx), by `params`, by `x` and by `dy`."""
        if not any(wanted):
            return None, None, None
        with self._lock:
            setting = self._begin("second", call, weights, params)
            results = self._passes.backward_backward(setting, wanted[0], wanted[1], wanted[2], x, dy, direction)
            self._loaded.add("second")
        return results

    def _begin(
        self, name: str, call: Call, weights: Tensor | None, params: Tensor
    ) -> tuple[int, Empty, float, Tensor | None]:
        """Readies a pass. Returns its stream, its allocator, and the call's `max_level` and level weights."""
        stream, empty = 0, self._quick_empty
        if (memory := self._memory) is not None:
            # torch.cuda.current_stream takes as long as a launch. This is what PyTorch's own generated code calls.
            stream = torch._C._cuda_getCurrentRawStream(self._gpu)
            # The default stream cannot be captured.
            self._is_capturing = bool(stream) and torch.cuda.is_current_stream_capturing()
            if self._is_capturing:
                self._enter_graph(name)
            elif stream != memory.stream_address:
                memory.move_to_current_stream()
            if torch._C._cuda_getDevice() != self._gpu:
                empty = self._general_empty
        if self._has_params:
            self._provide(name, call, params, stream)
        return stream, empty, call.max_level, None if weights is None else dense_floats(weights)

    def _enter_graph(self, name: str) -> None:
        if name not in self._loaded:
            raise RuntimeError(
                f"kiln cannot load its {name} pass while a CUDA graph is being captured; run the step once before"
            )
        self.is_in_graph = True

    def _provide(self, name: str, call: Call, params: Tensor, stream: int) -> None:
        """Makes the working copy hold the call's weights."""
        address = params.data_ptr()
        if self.is_in_graph or call.refresh != self._refreshes or address != self._address or not call.refresh:
            self._refreshes += 1
            self.model.bind_params(address, stream)
            call.refresh, self._address = self._refreshes, address


class TiedRunner(Runner):
    """Serves one `Parameter` at a time. Its calls keep no copy of that: their later passes read the working copy.

    An edit through `.data` leaves no trace on the host. So a refresh compares as it writes, and notes on the device
    if it changed anything. A later pass waits for that note only if another refresh has come since its forward pass.
    """

    def __init__(self, config: Config, params: Tensor) -> None:
        self._seen = 0, 0  # The address and the version of `params` at the latest refresh.
        self._last_change = 0  # The number of the latest refresh that is known to have changed the weights.
        self._known = 0  # Up to which refresh that is known.
        self._note: Tensor | None = None
        with torch.inference_mode(False):
            self._values = params.detach().clone() if params.is_cpu else None  # The CPU has no working copy.
        self.is_retired = False
        self._tie: Callable[[], Tie | None] = lambda: None
        super().__init__(config, params if self._values is None else self._values)

    def takes(self, call: Call, params: Tensor) -> bool:
        """Not while calls with other parameters are alive."""
        with self._lock:
            tie = self._tie()
            if tie is None:
                tie = Tie(params)
                self._tie = weakref.ref(tie)
        if tie.params is params:
            call.tie = tie
        return tie.params is params

    def _provide(self, name: str, call: Call, params: Tensor, stream: int) -> None:
        if not call.refresh:
            self._refresh(params, stream)
            call.refresh = self._refreshes
            return
        # Loading a pass gives it a copy of its own, made from `params` as they are by then.
        if name not in self._loaded:
            self._refresh(call.tie.params, stream)
        if self._note is not None and self._refreshes > max(self._known, call.refresh) and not self._is_capturing:
            self._last_change, self._known = max(self._last_change, int(self._note)), self._refreshes
        if self._last_change > call.refresh or (self.is_in_graph and not self._is_capturing):
            raise RuntimeError(
                "the params of a kiln module were changed in place between a forward pass and its backward pass; "
                "change them after the backward pass, or pass a clone through torch.func.functional_call"
            )

    def _refresh(self, params: Tensor, stream: int) -> None:
        self._refreshes += 1
        seen = params.data_ptr(), params._version
        if self._values is not None:
            if not torch.equal(self._values.view(torch.int32), params.detach().view(torch.int32)):
                self._values.copy_(params.detach())
                self._last_change = self._refreshes
        elif seen == self._seen and self._note is not None:
            self.model.sync_params(stream, self._note.data_ptr(), self._refreshes)
        else:
            self._last_change = self._refreshes
            self.model.bind_params(seen[0], stream)
            self._seen = seen
            if self._note is None:  # A first call is never being captured.
                self._note = torch.zeros((), dtype=torch.int64, device=params.device)
