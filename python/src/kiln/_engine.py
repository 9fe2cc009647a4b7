"""Devices, the compiler and the cache."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from . import _core
from ._config import ConfigLike, File, as_config
from ._errors import warn

_PASSES = ("infer", "train", "backward", "second")

# The name of NVRTC 12 or later, its folders among the packages, and its folder in a conda environment.
_NVRTC_ON_LINUX = "libnvrtc.so.1[2-9]", ["nvidia/*/lib"], "lib"
# PyTorch for Windows holds its own copy. CUDA 13 moved its DLLs one folder down.
_NVRTC_ON_WINDOWS = "nvrtc64_1[2-9]0_0.dll", ["nvidia/*/bin/**", "torch/lib"], "Library/bin/**"


def installed_nvrtc() -> Path | None:
    """The NVRTC of this Python environment, such as PyTorch's. None leaves the choice to the library."""
    # Naming a compiler would also make the cache refuse what any other one built.
    if os.environ.get("KILN_NVRTC") or os.environ.get("KILN_CACHE_ONLY") == "1":
        return None
    name, in_packages, in_prefix = _NVRTC_ON_WINDOWS if sys.platform == "win32" else _NVRTC_ON_LINUX
    places = [(folder, place) for folder in sys.path for place in in_packages] + [(sys.prefix, in_prefix)]
    found = [file.absolute() for folder, place in places for file in Path(folder).glob(f"{place}/{name}")]
    # A driver loads what an older major version built, but not what a newer one did. The names differ only in that.
    return min(found, key=lambda file: file.name, default=None)


class Device:
    """An engine, and the number of its GPU, which arrays are checked against."""

    def __init__(self, name: object, cache_dir: File | None = None, allocator: _core.Allocator | None = None) -> None:
        self.name = "cuda:0" if str(name) == "cuda" else str(name)
        self.cache_dir = cache_dir
        self.engine = _core.Engine(self.name, cache_dir, installed_nvrtc(), warn, allocator)
        self.gpu = None if self.name == "cpu" else int(self.name.removeprefix("cuda:"))


class WarmResult(NamedTuple):
    compiled: int
    cached: int


def warm(
    config: ConfigLike,
    *,
    arch: str | Iterable[str] | None = None,
    passes: str | Iterable[str] = "infer",
    device: str = "cuda",
    cache_dir: File | None = None,
) -> WarmResult:
    """Compiles a config into the cache, and counts the units that were compiled and those that were there.

    Args:
        config: A `Config`, or a dict or the path of a file that states its own sizes.
        arch: One or several of `architectures()` and "compute_80", which is PTX, or "all". With it, no GPU is needed.
        passes: One or several of "infer", "train", "backward" and "second", or "all".
        device: The GPU to compile for, if there is no `arch`.
        cache_dir: The cache's folder, in place of the default.
    """
    wanted = passes_named(passes)
    engine, native = Device(device, cache_dir).engine, as_config(config)._native
    targets = [""] if arch is None else _listed(arch, _core.all_targets(native))
    counts = [WarmResult(*engine.warm(native, target, wanted)) for target in targets]
    return WarmResult(sum(count.compiled for count in counts), sum(count.cached for count in counts))


def passes_named(passes: str | Iterable[str]) -> _core.Passes:
    names = _listed(passes, _PASSES)
    if not names or not set(names) <= set(_PASSES):
        raise ValueError(f"passes must be some of {', '.join(_PASSES)}, or all; got {names}")
    return _core.Passes(**dict.fromkeys(names, True))


def _listed(names: str | Iterable[str], everything: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        return list(everything) if names == "all" else [names]
    return list(names)
