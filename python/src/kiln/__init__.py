"""Small neural networks on NVIDIA GPUs, compiled at run time. The PyTorch modules are in `kiln.torch`."""

from . import _core
from ._config import Config, ParamBlock
from ._core import architectures
from ._engine import WarmResult, warm
from ._errors import Error, KilnWarning
from ._model import Model
from ._trainer import Trainer, TrainerStatus
from ._tune import tune

__version__ = _core.version()

__all__ = [
    "Config",
    "Error",
    "KilnWarning",
    "Model",
    "ParamBlock",
    "Trainer",
    "TrainerStatus",
    "WarmResult",
    "architectures",
    "tune",
    "warm",
]
