"""Memory from PyTorch's allocator: a call's tensors, and the blocks that a model keeps on a GPU between calls."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import torch

from .. import _core

Empty: TypeAlias = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], torch.Tensor]
"""From a shape, strides and a type to a tensor with no values."""


def allocators_of(device: torch.device) -> tuple[Empty, Empty]:
    """One for any time, and one for while the device is the current one.

    That goes around the dispatcher as Inductor's generated code does, which saves microseconds a tensor.
    """

    def general(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    try:
        return general, getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}")
    except AttributeError:  # It is private, so a later PyTorch may drop it.
        return general, general


class Memory:
    """One model's blocks, and the stream that used them last."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._blocks: dict[int, torch.Tensor] = {}
        self._stream = torch.cuda.default_stream(device)
        self.stream_address: int | None = None

    def allocator(self) -> _core.Allocator:
        return _core.Allocator(self._allocate, self._blocks.pop)

    def move_to_current_stream(self) -> None:
        """Every call rewrites the blocks, so it must follow what another stream is still doing with them."""
        stream = torch.cuda.current_stream(self._device)
        if self.stream_address is not None:
            stream.wait_stream(self._stream)
        for block in list(self._blocks.values()):
            block.record_stream(stream)
        self._stream, self.stream_address = stream, stream.cuda_stream

    def _allocate(self, size: int) -> int:
        # torch.compile warms up for CUDA graphs with the calling thread in a private pool, where nothing may remain.
        with ThreadPoolExecutor(1) as other_thread:
            block = other_thread.submit(self._idle_block, size).result()
        block.record_stream(self._stream)
        self._blocks[block.data_ptr()] = block
        return block.data_ptr()

    def _idle_block(self, size: int) -> torch.Tensor:
        block = torch.empty(size, dtype=torch.uint8, device=self._device)
        # Work on this stream may still be using the block for its last owner.
        torch.cuda.current_stream(self._device).synchronize()
        return block
