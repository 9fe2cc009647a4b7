"""The rest of what programs reach for in `tinycudann.modules`. None of it changes what a module computes."""

import gc
import os
import types
from collections.abc import Callable

import torch
from torch import Tensor

from .._config import File
from .._core import architectures
from ._native import Precision

ALL_COMPUTE_CAPABILITIES = [int(name.removeprefix("sm_").removesuffix("a")) for name in architectures()]


def lowest_compute_capability() -> int:
    capabilities = map(torch.cuda.get_device_capability, range(torch.cuda.device_count()))
    return min((10 * major + minor for major, minor in capabilities), default=0)


def supports_jit_fusion() -> bool:
    """Always true: every kernel is compiled for its config, whatever a module's `jit_fusion` says."""
    return True


def free_temporary_memory() -> None:
    """Returns unused memory to the driver. All of kiln's scratch is in PyTorch's cache between calls."""
    gc.collect()
    torch.cuda.empty_cache()


def rtc_set_cache_dir(dir: File | None) -> None:
    """Modules that first run after this keep their kernels in the folder `dir`. Without one, in the default cache."""
    if not dir:
        os.environ.pop("KILN_CACHE_DIR", None)
    elif os.path.isdir(dir):
        os.environ["KILN_CACHE_DIR"] = os.path.abspath(dir)
    else:
        raise OSError(f"the cache folder {dir} does not exist")


def null_tensor_like(tensor: Tensor) -> Tensor:
    """A placeholder with no axes, of the type and on the device of `tensor`."""
    return tensor.new_empty(())


def null_tensor_to_none(tensor: Tensor) -> Tensor | None:
    """`tensor`, unless it is such a placeholder."""
    return tensor if tensor.dim() else None


def default_loss_scale(precision: Precision) -> float:
    return 128.0 if precision is Precision.Fp16 else 1.0


def _always(value: object) -> Callable[[], object]:
    return lambda: value


EXTENSION = types.SimpleNamespace(
    Precision=Precision,
    batch_size_granularity=_always(1),
    default_loss_scale=default_loss_scale,
    free_temporary_memory=free_temporary_memory,
    has_networks=_always(True),
    preferred_precision=_always(Precision.Fp16),
    rtc_set_cache_dir=rtc_set_cache_dir,
    supports_jit_fusion=supports_jit_fusion,
)
