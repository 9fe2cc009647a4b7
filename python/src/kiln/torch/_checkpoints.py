"""Modules to and from the checkpoints that C++, the command and `kiln.Model` use."""

import torch
from torch.types import Device

from .._config import File
from .._model import Model
from .modules import Module


def save(module: Module, file: File) -> None:
    """Writes a checkpoint of the module's config and parameters, whole or not at all."""
    model = Model(module.config, device="cpu")
    model.set_params(module.params.detach().to("cpu", torch.float32))
    model.save(file)


def load(file: File, *, device: Device = None) -> Module:
    """A module with the config and the parameters of a checkpoint."""
    model = Model.load(file, device="cpu")
    module = Module(model.config, device=device)
    state = module.state_dict()
    state["params"] = torch.from_numpy(model.params())
    module.load_state_dict(state)
    return module
