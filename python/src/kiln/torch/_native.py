"""What a module or an operator knows of its model, apart from the parameters."""

import enum
import json
from typing import Any

import torch
from torch import Tensor

from .._config import config_of_its_parts
from .._engine import Device
from .._model import Model
from ._description import Blocks, describe, inputs_needed
from ._runner import Runner, TiedRunner

PRECISIONS = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


class Precision(enum.Enum):
    """tinycudann's names for the type of the arithmetic, and one more."""

    Fp32 = torch.float32
    Fp16 = torch.float16
    Bf16 = torch.bfloat16


class NativeModule:
    """A resolved config, as JSON text, and its runners. Its queries are named as tiny-cuda-nn's.

    `outputs` lists those to keep, with commas between them. Empty, it keeps all.
    """

    def __init__(self, text: str, outputs: str = "") -> None:
        resolved = json.loads(text)
        self.text, self.kept_outputs = text, outputs
        self.config = config_of_its_parts(resolved, outputs=outputs.split(",") if outputs else None)
        self.dtype = PRECISIONS[resolved["precision"]]
        self.inputs, self.outputs = self.config.inputs, self.config.outputs
        self.input_width, self.output_width = self.config.n_input_dims, self.config.n_output_dims
        self.n_level_weights = self.config.n_level_weights
        self.needs = dict(zip(self.outputs, map(sorted, inputs_needed(describe(self.config))), strict=True))
        self.summary = str(self.hyperparams())  # vmap takes a module's repr in every call, even a compiled one.
        self._params_shape = (self.config.n_params,)
        self._runners: dict[torch.device, Runner] = {}
        self._tied: dict[torch.device, TiedRunner] = {}
        self._subsets: dict[str, NativeModule] = {outputs: self} if outputs else {}
        self._blocks: Blocks | None = None

    def __reduce__(self) -> tuple[type["NativeModule"], tuple[str, str]]:
        return NativeModule, (self.text, self.kept_outputs)

    def n_input_dims(self) -> int:
        return self.input_width

    def n_output_dims(self) -> int:
        return self.output_width

    def n_params(self) -> int:
        return self.config.n_params

    def param_precision(self) -> Precision:
        return Precision(self.dtype)

    output_precision = param_precision

    def name(self) -> str:
        return str(self.hyperparams().get("otype", "NetworkWithInputEncoding"))

    def hyperparams(self) -> dict[str, Any]:
        resolved = self.config.to_dict()
        if "nodes" in resolved:
            return {"otype": "Graph"} | {key: resolved[key] for key in ("inputs", "nodes", "outputs")}
        parts: dict[str, Any] = {part: resolved[part] for part in ("encoding", "network") if part in resolved}
        return parts if len(parts) == 2 else dict(*parts.values())

    def problem(self, name: str) -> str | None:
        """The `new_model_problem` or the `foreign_weights_problem` that `kiln inspect` reports, if there is one."""
        report: dict[str, str] = json.loads(Device("cpu").engine.inspect(self.config._native))
        return report.get(name)

    def initial_params(self, seed: int) -> Tensor:
        """On the CPU."""
        return torch.from_numpy(Model(self.config, device="cpu", seed=seed).params())

    def blocks(self) -> Blocks:
        self._blocks = self._blocks or Blocks(self.config)
        return self._blocks

    def keeping(self, outputs: str) -> "NativeModule":
        if outputs == self.kept_outputs:
            return self
        return self._subsets.get(outputs) or self._subsets.setdefault(outputs, NativeModule(self.text, outputs))

    def runner(self, params: Tensor) -> Runner:
        """One that serves any `params` from `dense_floats`."""
        self._check(params)
        device = params.device
        return self._runners.get(device) or self._runners.setdefault(device, Runner(self.config, params))

    def tied_runner(self, params: Tensor) -> TiedRunner:
        self._check(params)
        device = params.device
        return self._tied.get(device) or self._tied.setdefault(device, TiedRunner(self.config, params))

    def _check(self, params: Tensor) -> None:
        if params.shape != self._params_shape:
            raise RuntimeError(f"params has shape {tuple(params.shape)}, but the config needs {self._params_shape}")
