"""Modules to and from the checkpoints that C++, the command and `kiln.Model` use."""

import torch
from torch.types import Device

from .._config import File
from .._model import Model
from ._module import Module


def save(module: Module, file: File) -> None:
    """Writes the config and the parameters of `module` to the checkpoint `file`, whole or not at all."""
    model = Model(module.native_tcnn_module.config, device="cpu")
    model.set_params(module.params.detach().to("cpu", torch.float32))
    model.save(file)


def load(file: File, *, device: Device = None) -> Module:
    """A module with the config and the parameters of the checkpoint `file`, on `device`: by default, the GPU."""
    model = Model.load(file, device="cpu")
    module = Module(model.config, device=device)
    state = module.state_dict()
    state["params"] = torch.from_numpy(model.params())
    module.load_state_dict(state)
    return module
