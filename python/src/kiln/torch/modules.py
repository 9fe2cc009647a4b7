"""The modules, with the arguments and attributes of tiny-cuda-nn's."""

import json
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.types import Device

from .._config import Config
from .._errors import warn
from . import _autograd, _operators
from ._native import PRECISIONS, NativeModule, config_of_its_parts
from ._runner import ELEMENT_TYPES


def _is_traced() -> bool:
    """Whether something is recording operators, and would miss a call that went around the dispatcher."""
    return torch.compiler.is_compiling() or torch._C._is_tracing() or torch._C._len_torch_dispatch_stack() > 0


def _precision(dtype: torch.dtype | None) -> str:
    for name, known in PRECISIONS.items():
        if known is (torch.float16 if dtype is None else dtype):
            return name
    raise ValueError(f"dtype must be torch.float16, torch.bfloat16, torch.float32 or None, got {dtype}")


def _config(
    n_input_dims: int, n_output_dims: int | None, dtype: torch.dtype | None, deterministic: bool, **parts: object
) -> Config:
    source = {**parts, "precision": _precision(dtype), "deterministic": deterministic}
    return config_of_its_parts(source, n_input_dims, n_output_dims)


class Module(torch.nn.Module):
    """What the three classes share. `params` is the flat float32 vector, by default on the current GPU, if any.

    `precision` is that of the arithmetic on a GPU. `loss_scale` and `jit_fusion` have no effect.
    """

    _chosen_dtype: torch.dtype | None = None

    def __init__(self, config: Config, seed: int = 1337, *, device: Device = None) -> None:
        super().__init__()
        # On one line, as Inductor copies an operator's arguments into a comment.
        self._config_text = json.dumps(config.to_dict())
        self.native_tcnn_module = NativeModule(self._config_text)
        if self.config.n_output_dims != config.n_output_dims:
            raise ValueError("a module cannot hold an encoding that was padded with an alignment; use kiln.Model")
        self.n_input_dims = config.n_input_dims
        self.n_output_dims = config.n_output_dims
        self.seed = seed
        self.precision = _precision(self.native_tcnn_module.dtype)
        self.loss_scale = 128.0 if self.precision == "fp16" else 1.0
        self.jit_fusion = False
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        self.params = torch.nn.Parameter(self.native_tcnn_module.initial_params(seed).to(device))

    @property
    def config(self) -> Config:
        """The module's config, for `kiln.warm` or `kiln.Model`."""
        return self.native_tcnn_module.config

    @property
    def dtype(self) -> torch.dtype:
        """The type that a call made now would return. Setting it fixes that type, and leaves the arithmetic alone."""
        return self._output_dtype(self.params)

    @dtype.setter
    def dtype(self, dtype: torch.dtype | None) -> None:
        _precision(dtype)  # Refuses any other type.
        self._chosen_dtype = dtype

    def _output_dtype(self, params: Tensor) -> torch.dtype:
        """Autograd rounds the output's gradient to this type, so it is float16 only for a program that asked."""
        if self._chosen_dtype is not None:
            return self._chosen_dtype
        device = "cuda" if params.is_cuda else "cpu"
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) is torch.float16:
            return torch.float16
        return params.dtype if params.dtype in ELEMENT_TYPES else torch.float32

    def forward(self, x: Tensor) -> Tensor:
        """Maps shape [..., n_input_dims] to [..., n_output_dims]."""
        params, shape = self.params, x.shape
        if not shape or shape[-1] != self.n_input_dims:
            raise RuntimeError(f"expected an input of shape [..., {self.n_input_dims}], got {list(shape)}")
        if x.device != params.device:
            if not x.is_cpu:
                raise RuntimeError(f"the input is on {x.device}, but the module is on {params.device}")
            warn(f"the input was moved to {params.device}; to run on the CPU, move the module with .cpu()")
            x = x.to(params.device)
        if x.dtype not in ELEMENT_TYPES:
            x = x.float()
        if len(shape) != 2:
            x = x.reshape(math.prod(shape[:-1]), self.n_input_dims)
        dtype = self._output_dtype(params)
        if _is_traced():
            y = _operators.evaluate(x, params, dtype, self._config_text)
        else:
            y = _autograd.evaluate(x, params, dtype, self.native_tcnn_module)
        return y if len(shape) == 2 else y.view(*shape[:-1], self.n_output_dims)

    def extra_repr(self) -> str:
        return (
            f"n_input_dims={self.n_input_dims}, n_output_dims={self.n_output_dims}, seed={self.seed}, "
            f"dtype={self.dtype}, hyperparams={self.native_tcnn_module.hyperparams()}"
        )


class NetworkWithInputEncoding(Module):
    """An encoding and an MLP, fused."""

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
        config = _config(
            n_input_dims, n_output_dims, dtype, deterministic, encoding=encoding_config, network=network_config
        )
        super().__init__(config, seed, device=device)
        self.dtype = dtype
        self.encoding_config = encoding_config
        self.network_config = network_config


class Network(Module):
    """An MLP. Its input is padded with ones to a multiple of 16 columns."""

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
        config = _config(n_input_dims, n_output_dims, dtype, deterministic, network=network_config)
        super().__init__(config, seed, device=device)
        self.dtype = dtype
        self.network_config = network_config


class Encoding(Module):
    """An encoding alone, with no padding: `n_output_dims` is its width."""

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
        config = _config(n_input_dims, None, dtype, deterministic, encoding=encoding_config)
        super().__init__(config, seed, device=device)
        self.dtype = dtype
        self.encoding_config = encoding_config
