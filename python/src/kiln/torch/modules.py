"""The modules, with the arguments and attributes of tiny-cuda-nn's."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.types import Device

from .._config import Config
from .._errors import Error, warn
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


def _is_aliased() -> bool:
    return sys.modules.get("tinycudann") is sys.modules["kiln.torch"]


class Module(torch.nn.Module):
    """What the three classes share. `params` is the flat float32 vector, by default on the current GPU, if any.

    `precision` is that of the arithmetic on a GPU. `loss_scale` has no effect.
    """

    _version = 2  # PyTorch notes it in a state_dict, where tinycudann's have 1.
    _chosen_dtype: torch.dtype | None = None
    _jit_fusion = False
    _aliased_config: dict[str, Any] | None = None  # Under the alias, the config before its kernels are chosen.
    _new_model_problem: str | None = None

    def __init__(self, config: Config, seed: int = 1337, *, device: Device = None) -> None:
        super().__init__()
        self._use_config(config.to_dict())
        if self.config.n_output_dims != config.n_output_dims:
            raise ValueError("a module cannot hold an encoding that was padded with an alignment; use kiln.Model")
        self.n_input_dims = config.n_input_dims
        self.n_output_dims = config.n_output_dims
        self.seed = seed
        self.precision = _precision(self.native_tcnn_module.dtype)
        self.loss_scale = 128.0 if self.precision == "fp16" else 1.0
        self._new_model_problem = self.native_tcnn_module.problem("new_model_problem")
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        self.params = torch.nn.Parameter(self.native_tcnn_module.initial_params(seed).to(device))

    def _use_config(self, resolved: Mapping[str, Any]) -> None:
        # On one line, as Inductor copies an operator's arguments into a comment.
        self._config_text = json.dumps(resolved)
        self.native_tcnn_module = NativeModule(self._config_text)

    def _keep_encoding_config(self, encoding_config: Mapping[str, Any]) -> None:
        self.encoding_config = encoding_config
        given = self.config.to_dict()
        if _is_aliased() and "tcnn_kernels" not in given["encoding"]:
            self._aliased_config = given
            self.jit_fusion = False

    @property
    def jit_fusion(self) -> bool:
        """Under the `tinycudann` alias, which of tiny-cuda-nn's kernels the encoding follows. Else it has no effect."""
        return self._jit_fusion

    @jit_fusion.setter
    def jit_fusion(self, is_on: bool) -> None:
        self._jit_fusion = is_on
        if self._aliased_config is not None:
            encoding = {**self._aliased_config["encoding"], "tcnn_kernels": "JIT" if is_on else "Precompiled"}
            self._use_config({**self._aliased_config, "encoding": encoding})

    def _load_from_state_dict(
        self, state_dict: Mapping[str, Any], prefix: str, local_metadata: Mapping[str, Any], *others: Any
    ) -> None:
        load: Callable[..., None] = super()._load_from_state_dict
        load(state_dict, prefix, local_metadata, *others)
        if f"{prefix}params" not in state_dict:
            return
        self._new_model_problem = None
        if local_metadata.get("version", 1) < 2 and (
            problem := self.native_tcnn_module.problem("foreign_weights_problem")
        ):
            warn(f"{prefix}params may give other outputs than where it was trained: {problem}")

    def _refuse_to_train_if_new(self) -> None:
        if torch.equal(self.params.detach().cpu().float(), self.native_tcnn_module.initial_params(self.seed)):
            raise Error(f"cannot train a new model of this config: {self._new_model_problem}", "config")
        self._new_model_problem = None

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
        if self._new_model_problem and params.requires_grad and torch.is_grad_enabled():
            self._refuse_to_train_if_new()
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
        self._keep_encoding_config(encoding_config)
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
        self._keep_encoding_config(encoding_config)
