"""What a module or an operator knows of its model, apart from the parameters."""

import json
from typing import Any

import torch
from torch import Tensor

from .._config import Config
from .._engine import Device
from .._model import Model
from ._runner import Runner

PRECISIONS = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


def config_of_its_parts(
    source: dict[str, Any], n_input_dims: int | None = None, n_output_dims: int | None = None
) -> Config:
    """A missing encoding or network is left out of the model, where `Config` would give it a default."""
    if "network" not in source:
        return Config(source, n_input_dims, n_output_dims, only="encoding")
    return Config(source, n_input_dims, n_output_dims, only=None if "encoding" in source else "network")


class NativeModule:
    """A resolved config, as JSON text, and its runner on each device. Its queries are named as tiny-cuda-nn's."""

    def __init__(self, text: str) -> None:
        resolved = json.loads(text)
        self._text = text
        self.config = config_of_its_parts(resolved)
        self.dtype = PRECISIONS[resolved["precision"]]
        self._params_shape = (self.config.n_params,)
        self._runners: dict[torch.device, Runner] = {}

    def __reduce__(self) -> tuple[type["NativeModule"], tuple[str]]:
        return NativeModule, (self._text,)

    def n_input_dims(self) -> int:
        return self.config.n_input_dims

    def n_output_dims(self) -> int:
        return self.config.n_output_dims

    def n_params(self) -> int:
        return self.config.n_params

    def hyperparams(self) -> dict[str, Any]:
        resolved = self.config.to_dict()
        parts: dict[str, Any] = {part: resolved[part] for part in ("encoding", "network") if part in resolved}
        return parts if len(parts) == 2 else dict(*parts.values())

    def problem(self, name: str) -> str | None:
        """The `new_model_problem` or the `foreign_weights_problem` that `kiln inspect` reports, if there is one."""
        report: dict[str, str] = json.loads(Device("cpu").engine.inspect(self.config._native))
        return report.get(name)

    def initial_params(self, seed: int) -> Tensor:
        """On the CPU."""
        return torch.from_numpy(Model(self.config, device="cpu", seed=seed).params())

    def runner(self, params: Tensor) -> Runner:
        """The runner for `params`, which must come from `dense_floats`."""
        if params.shape != self._params_shape:
            raise RuntimeError(f"params has shape {tuple(params.shape)}, but the config needs {self._params_shape}")
        device = params.device
        return self._runners.get(device) or self._runners.setdefault(device, Runner(self.config, params))
