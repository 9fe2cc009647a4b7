"""PyTorch modules with the interface of tiny-cuda-nn's: `import kiln.torch as tcnn`."""

import gc
import sys

import torch

from . import modules
from ._checkpoints import load, save
from .modules import Encoding, Module, Network, NetworkWithInputEncoding

__all__ = [
    "Encoding",
    "Module",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "install_as_tinycudann",
    "load",
    "save",
    "supports_jit_fusion",
]


def supports_jit_fusion() -> bool:
    """Always true: every kernel is compiled for its config, whatever a module's `jit_fusion` says."""
    return True


def free_temporary_memory() -> None:
    """Returns unused memory to the driver. All of kiln's scratch is in PyTorch's cache between calls."""
    gc.collect()
    torch.cuda.empty_cache()


def install_as_tinycudann() -> None:
    """Makes `import tinycudann` give this package from now on, in this process.

    Encodings made after that compute what tinycudann's kernels do, so that its weights give the outputs that they gave.
    """
    package = sys.modules[__name__]
    if sys.modules.setdefault("tinycudann", package) is not package:
        raise RuntimeError("another tinycudann has already been imported; call install_as_tinycudann() before that")
    sys.modules["tinycudann.modules"] = modules
