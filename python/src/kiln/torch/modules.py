"""The modules, with the arguments and attributes of tiny-cuda-nn's."""

import pickle
from collections.abc import Mapping
from typing import Any

import torch
from torch.types import Device

from .._config import config_of_its_parts
from . import _bindings
from ._alias import is_aliased
from ._bindings import (
    ALL_COMPUTE_CAPABILITIES,
    free_temporary_memory,
    null_tensor_like,
    null_tensor_to_none,
    rtc_set_cache_dir,
    supports_jit_fusion,
)
from ._module import Module, precision_of
from ._native import Precision

__all__ = [
    "ALL_COMPUTE_CAPABILITIES",
    "Encoding",
    "Module",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "null_tensor_like",
    "null_tensor_to_none",
    "rtc_set_cache_dir",
    "supports_jit_fusion",
]

_C = _bindings.EXTENSION


def _torch_precision(precision: Precision) -> torch.dtype:
    return precision.value


def __getattr__(name: str) -> int:
    # Asking for it starts CUDA, which an import must not.
    if name == "system_compute_capability":
        return _bindings.lowest_compute_capability()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class _Sections(Module):
    """A module of an encoding, a network or both."""

    def _start(
        self,
        dims: tuple[int, int | None],
        seed: int,
        dtype: torch.dtype | None,
        device: Device,
        deterministic: bool,
        **sections: Mapping[str, Any],
    ) -> None:
        source = {**sections, "precision": precision_of(dtype), "deterministic": deterministic}
        Module.__init__(self, config_of_its_parts(source, *dims), seed, device=device)
        self.dtype = dtype
        vars(self).update({f"{name}_config": section for name, section in sections.items()})
        self._choose_kernels(is_aliased())

    def _choose_kernels(self, as_tinycudann: bool) -> None:
        given = self.native_tcnn_module.config.to_dict()
        if "encoding" in given and "tcnn_kernels" not in given["encoding"]:
            self._open_config, self._is_aliased = given, as_tinycudann
            self.jit_fusion = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "native_tcnn_module" in state:
            return
        # tinycudann pickled it, and left out what the constructor's arguments give again.
        sections = {name: state[f"{name}_config"] for name in ("encoding", "network") if f"{name}_config" in state}
        precision = "fp32" if vars(self).pop("dtype", None) is torch.float32 else "fp16"
        n_outputs = state["n_output_dims"] if "network" in sections else None
        config = config_of_its_parts({**sections, "precision": precision}, state["n_input_dims"], n_outputs)
        self._use_config(config.to_dict())
        self._choose_kernels(as_tinycudann=True)
        stored = self.params.data
        self.params.data = stored.new_empty(config.n_params)
        errors: list[str] = []
        self._load_from_state_dict({"params": stored}, "", {}, False, [], [], errors)
        if errors:
            raise pickle.UnpicklingError(f"kiln cannot take over this module of tinycudann's; {errors[0]}")


class NetworkWithInputEncoding(_Sections):
    """An encoding and an MLP, fused.

    Args:
        n_input_dims: The width of an input row.
        n_output_dims: The width of an output row.
        encoding_config: The keys of the encoding, as in docs/config.md.
        network_config: The keys of the MLP.
        seed: Of the initial parameters.
        dtype: Of the output and the arithmetic. None computes in float16, and returns float32 outside autocast.
        device: Where `params` is made. The default is the current GPU, or else the CPU.
        deterministic: Makes the gradients the same in every run, bit for bit.
    """

    encoding_config: Mapping[str, Any]
    network_config: Mapping[str, Any]

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Mapping[str, Any],
        network_config: Mapping[str, Any],
        seed: int = 1337,
        *,
        dtype: torch.dtype | None = None,
        device: Device = None,
        deterministic: bool = False,
    ) -> None:
        dims = n_input_dims, n_output_dims
        self._start(dims, seed, dtype, device, deterministic, encoding=encoding_config, network=network_config)


class Network(_Sections):
    """An MLP. Its input is padded with ones to a multiple of 16 columns.

    Args:
        n_input_dims: The width of an input row.
        n_output_dims: The width of an output row.
        network_config: The keys of the MLP, as in docs/config.md.
        seed: Of the initial parameters.
        dtype: Of the output and the arithmetic. None computes in float16, and returns float32 outside autocast.
        device: Where `params` is made. The default is the current GPU, or else the CPU.
        deterministic: Makes the gradients the same in every run, bit for bit.
    """

    network_config: Mapping[str, Any]

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Mapping[str, Any],
        seed: int = 1337,
        *,
        dtype: torch.dtype | None = None,
        device: Device = None,
        deterministic: bool = False,
    ) -> None:
        self._start((n_input_dims, n_output_dims), seed, dtype, device, deterministic, network=network_config)


class Encoding(_Sections):
    """An encoding alone, with no padding: `n_output_dims` is its width.

    Args:
        n_input_dims: The width of an input row.
        encoding_config: The keys of the encoding, as in docs/config.md.
        seed: Of the initial parameters.
        dtype: Of the output and the tables. None reads tables of float16, and returns float32 outside autocast.
        device: Where `params` is made. The default is the current GPU, or else the CPU.
        deterministic: Makes the gradients the same in every run, bit for bit.
    """

    encoding_config: Mapping[str, Any]

    def __init__(
        self,
        n_input_dims: int,
        encoding_config: Mapping[str, Any],
        seed: int = 1337,
        dtype: torch.dtype | None = None,
        *,
        device: Device = None,
        deterministic: bool = False,
    ) -> None:
        self._start((n_input_dims, None), seed, dtype, device, deterministic, encoding=encoding_config)
