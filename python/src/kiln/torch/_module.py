"""A model of any config as a PyTorch module."""

import json
import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.types import Device

from .._config import Config, ConfigLike, as_config
from .._errors import Error, warn
from . import _autograd, _operators
from ._bindings import default_loss_scale
from ._derivatives import refuse
from ._foreign import length_problem, repadded
from ._inputs import by_name, check_level_weights, exportable, output_names, side_by_side, sorted_out
from ._native import PRECISIONS, NativeModule
from ._offered import Offered, OfferedMethod, YieldingModule
from ._runner import ELEMENT_TYPES

_living: weakref.WeakValueDictionary[int, "Module"] = weakref.WeakValueDictionary()


def owner_of(params: Tensor) -> "Module | None":
    return next((module for module in list(_living.values()) if module._parameters.get("params") is params), None)


def precision_of(dtype: torch.dtype | None) -> str:
    for name, known in PRECISIONS.items():
        if known is (torch.float16 if dtype is None else dtype):
            return name
    raise ValueError(f"dtype must be torch.float16, torch.bfloat16, torch.float32 or None, got {dtype}")


def _is_traced() -> bool:
    """Whether something is recording operators, and would miss a call that went around the dispatcher."""
    return torch.compiler.is_compiling() or torch._C._is_tracing() or torch._C._len_torch_dispatch_stack() > 0


def _checked_weights(weights: Tensor | Sequence[float], count: int, params: Tensor) -> Tensor:
    if not isinstance(weights, Tensor):
        weights = torch.tensor(weights, dtype=torch.float32)
    check_level_weights(weights, count)
    if weights.requires_grad and torch.is_grad_enabled():
        refuse("cannot differentiate by the level weights")
    return weights.to(params.device, torch.float32, copy=True)  # A schedule may go on before the backward pass.


class Module(YieldingModule):
    """A model of any config, a graph included. Its only parameter is `params`, the flat float32 vector.

    Args:
        config: A `kiln.Config`, or a dict or the path of a file that states its own sizes.
        seed: Of the initial parameters.
        device: Where `params` is made. The default is the current GPU, or else the CPU.
    """

    _version = 2  # PyTorch notes it in a state_dict, where tinycudann's have 1.
    _chosen_dtype: torch.dtype | None = None
    _jit_fusion = False
    _open_config: dict[str, Any] | None = None  # The config as given, if its encoding leaves the kernels unsaid.
    _is_aliased = False
    _tcnn_kernels = "None"  # Those that such an encoding follows.
    _new_model_problem: str | None = None

    def __init__(self, config: ConfigLike, seed: int = 1337, *, device: Device = None) -> None:
        super().__init__()
        config = as_config(config)
        self._use_config(config.to_dict(), ",".join(config._kept_outputs()))
        native = self.native_tcnn_module
        if native.output_width != config.n_output_dims:
            raise ValueError("a module cannot hold an encoding that was padded with an alignment; use kiln.Model")
        self.n_input_dims = config.n_input_dims
        self.n_output_dims = config.n_output_dims
        self.seed = seed
        self.loss_scale = default_loss_scale(native.param_precision())
        self._new_model_problem = native.problem("new_model_problem")
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        self.params = torch.nn.Parameter(native.initial_params(seed).to(device))
        _living[id(self)] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        _living[id(self)] = self

    def _use_config(self, resolved: Mapping[str, Any], outputs: str = "") -> None:
        # On one line, as Inductor copies an operator's arguments into a comment.
        self.native_tcnn_module = NativeModule(json.dumps(resolved), outputs)

    @Offered
    def config(self) -> Config:
        """The module's config, for `kiln.warm` or `kiln.Model`."""
        return self.native_tcnn_module.config

    @Offered
    def precision(self) -> str:
        """That of the arithmetic on a GPU: "fp16", "bf16" or "fp32"."""
        return precision_of(self.native_tcnn_module.dtype)

    @OfferedMethod
    def blocks(self, *, padded: bool = False) -> dict[str, Tensor]:
        """Views of `params` by name, such as "color.weights0". With instances, a first axis counts those.

        A matrix is (outputs, inputs), and a level that has an entry for each vertex is (..., y, x, features).

        Args:
            padded: Gives each block as it is stored, in two axes and with its padding.
        """
        return self.native_tcnn_module.blocks().views(self.params, padded)

    @property
    def jit_fusion(self) -> bool:
        """Under the `tinycudann` alias, which of tiny-cuda-nn's kernels the encoding follows. Else it has no effect."""
        return self._jit_fusion

    @jit_fusion.setter
    def jit_fusion(self, is_on: bool) -> None:
        self._jit_fusion = is_on
        if self._is_aliased:
            self._follow_tcnn_kernels("JIT" if is_on else "Precompiled")

    def _follow_tcnn_kernels(self, kernels: str) -> None:
        if (given := self._open_config) is not None:
            self._use_config({**given, "encoding": {**given["encoding"], "tcnn_kernels": kernels}})
            self._tcnn_kernels = kernels

    @property
    def dtype(self) -> torch.dtype:
        """The type that a call made now would return. Setting it fixes that type, and leaves the arithmetic alone."""
        return self._output_dtype(self.params)

    @dtype.setter
    def dtype(self, dtype: torch.dtype | None) -> None:
        precision_of(dtype)  # Refuses any other type.
        self._chosen_dtype = dtype

    def _output_dtype(self, params: Tensor) -> torch.dtype:
        """Autograd rounds the output's gradient to this type, so it is float16 only for a program that asked."""
        if self._chosen_dtype is not None:
            return self._chosen_dtype
        device = "cuda" if params.is_cuda else "cpu"
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) is torch.float16:
            return torch.float16
        return params.dtype if params.dtype in ELEMENT_TYPES else torch.float32

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if (metadata := getattr(destination, "_metadata", {}).get(prefix[:-1])) is not None:
            metadata["n_params"] = self.native_tcnn_module.n_params()
            if self._open_config is not None:
                metadata["tcnn_kernels"] = self._tcnn_kernels

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: Mapping[str, Any], *others: Any
    ) -> None:
        key, native = f"{prefix}params", self.native_tcnn_module
        stored = state_dict.get(key)
        if isinstance(stored, Tensor) and stored.dim() == 1 and len(stored) != native.n_params():
            # kiln never padded to 8. But a program may have put other weights into a state_dict of kiln's.
            is_kilns = local_metadata.get("n_params") == len(stored)
            if is_kilns or (padded := repadded(native.config, stored)) is None:
                others[-1].append(f"{key}: {length_problem(native.config, stored)}")
            else:
                state_dict[key] = padded  # PyTorch hands over a copy of the caller's dict.
        load: Callable[..., None] = super()._load_from_state_dict
        load(state_dict, prefix, local_metadata, *others)
        if stored is None:
            return
        self._new_model_problem = None
        # Weights that cross between the alias and kiln's own name keep their outputs.
        kernels = local_metadata.get("tcnn_kernels", self._tcnn_kernels)
        if kernels != self._tcnn_kernels and self._open_config is not None:
            unsaid = NativeModule(json.dumps(self._open_config)).problem("foreign_weights_problem")
            if "tcnn_kernels" in (unsaid or ""):
                self._follow_tcnn_kernels(kernels)
        if local_metadata.get("version", 1) < 2 and (problem := native.problem("foreign_weights_problem")):
            warn(f"{key} may give other outputs than where it was trained: {problem}")

    def _refuse_to_train_if_new(self) -> None:
        if torch.equal(self.params.detach().cpu().float(), self.native_tcnn_module.initial_params(self.seed)):
            raise Error(f"cannot train a new model of this config: {self._new_model_problem}", "config")
        self._new_model_problem = None

    @exportable
    def forward(
        self,
        x: Tensor | Mapping[str, Tensor] | None = None,
        /,
        *,
        outputs: str | Sequence[str] | None = None,
        max_level: float = math.inf,
        level_weights: Tensor | Sequence[float] | None = None,
        **inputs: Tensor,
    ) -> Any:
        """Maps shape [..., n_input_dims] to [..., n_output_dims], or tensors by name to a dict of them.

        Args:
            x: The inputs side by side, but for those that keywords give. Or a dict with a tensor for each name.
            outputs: The names of those to compute. The result is then a dict, and needs only their inputs.
            max_level: Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
            level_weights: A factor for each level of each grid.
            inputs: Tensors by name, such as `instance`. Leading axes broadcast, and integers may lack the last one.
        """
        if isinstance(x, Tensor) and outputs is None and not inputs:
            return self._evaluate(x, None, max_level, level_weights)
        native = self.native_tcnn_module
        names = list(native.outputs) if outputs is None else output_names(outputs, native.outputs)
        needed = [name for output in names for name in native.needs[output]]
        rest, named = sorted_out(x, inputs, native.inputs)
        kept = None if len(names) == len(native.outputs) else ",".join(names)
        y = self._evaluate(side_by_side(rest, named, native.inputs, needed), kept, max_level, level_weights)
        return y if rest is not None and outputs is None else by_name(y, {name: native.outputs[name] for name in names})

    def _evaluate(
        self, x: Tensor, outputs: str | None, max_level: float, weights: Tensor | Sequence[float] | None
    ) -> Tensor:
        native, params, shape = self.native_tcnn_module, self.params, x.shape
        if not shape or shape[-1] != native.input_width:
            raise RuntimeError(f"expected an input of shape [..., {native.input_width}], got {list(shape)}")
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
            x = x.reshape(math.prod(shape[:-1]), native.input_width)
        levels = None if weights is None else _checked_weights(weights, native.n_level_weights, params)
        dtype, max_level = self._output_dtype(params), float(max_level)
        if _is_traced():
            y = _operators.evaluate(native.text, outputs or native.kept_outputs, max_level, levels, params, x, dtype)
        else:
            y = _autograd.evaluate(native.keeping(outputs) if outputs else native, max_level, levels, params, x, dtype)
        return y if len(shape) == 2 else y.view(*shape[:-1], y.shape[1])

    def extra_repr(self) -> str:
        return (
            f"n_input_dims={self.n_input_dims}, n_output_dims={self.n_output_dims}, seed={self.seed}, "
            f"dtype={self.dtype}, hyperparams={self.native_tcnn_module.summary}"
        )
