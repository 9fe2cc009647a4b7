"""PyTorch modules with the interface of tiny-cuda-nn's: `import kiln.torch as tcnn`."""

from . import modules, optim
from ._alias import install_as_tinycudann
from ._checkpoints import load, save
from ._from_module import from_module
from ._plain import to_module
from .modules import Encoding, Module, Network, NetworkWithInputEncoding, free_temporary_memory, supports_jit_fusion

__all__ = [
    "Encoding",
    "Module",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "from_module",
    "install_as_tinycudann",
    "load",
    "modules",
    "optim",
    "save",
    "supports_jit_fusion",
    "to_module",
]
