"""Fused training, with the loss and the optimizer of the config."""

import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from . import _core
from ._arrays import Array, Arrays, Exchange, rows_of
from ._config import File, Overrides, edits
from ._engine import Device
from ._errors import warn
from ._model import Model


class TrainerStatus(NamedTuple):
    loss: float
    """Of the latest step."""
    steps: int
    """Optimizer steps that were applied."""
    skipped_steps: int
    """Those dropped for a loss or a gradient that was not finite."""


class Trainer:
    """Trains a model with its config's loss and optimizer. One call at a time.

    Args:
        model: The one to train.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._native = _core.Trainer(model._native)

    @classmethod
    def load(
        cls, file: File, *, device: str = "cuda", overrides: Overrides | None = None, cache_dir: File | None = None
    ) -> "Trainer":
        """Resumes from a checkpoint, with its optimizer state if it has any.

        Args:
            file: The path of the checkpoint.
            device: "cuda" (GPU 0), "cuda:N" or "cpu".
            overrides: Edits, as in `{"optimizer.learning_rate": 1e-3}`.
            cache_dir: The cache's folder, in place of the default.
        """
        place = Device(device, cache_dir)
        trainer = cls.__new__(cls)
        trainer._native = _core.Trainer.load(place.engine, file, edits(overrides), warn)
        trainer.model = Model._wrap(place, trainer._native.model())
        return trainer

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(file := Path(folder, "trainer.safetensors"))
            return _restored, (file.read_bytes(), self.model.device, self.model._device.cache_dir)

    def step(
        self,
        x: Arrays,
        target: Arrays,
        *,
        pdf: Arrays | None = None,
        row_weights: Array | None = None,
        stream: int = 0,
        max_level: float = math.inf,
        level_weights: Array | None = None,
    ) -> None:
        """Queues forward, loss, backward and an optimizer step.

        Args:
            x: The inputs: one array with a sample a row, or a dict with an array for each name.
            target: What the outputs should be, shaped like them.
            pdf: Divides each element's loss.
            row_weights: Multiplies each row's loss. A row of weight 0 is ignored.
            stream: The integer value of a CUDA stream. 0 is the default stream.
            max_level: Of a grid's L levels, those from `max_level * L + 0.001` on give zeros.
            level_weights: A factor for each level of each grid.
        """
        arrays = Exchange(self.model._device, stream, max_level, level_weights)
        rows = arrays.read(x)
        weights, n_weights = arrays.read_weights("row_weights", row_weights)
        if row_weights is not None and n_weights != rows_of(rows):
            raise ValueError(f"x has {rows_of(rows)} rows, but there are {n_weights} row_weights")
        self._native.step(arrays.launch, rows, arrays.read(target), None if pdf is None else arrays.read(pdf), weights)
        arrays.finish()

    def status(self, *, stream: int = 0) -> TrainerStatus:
        """Waits for the stream.

        Args:
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        return TrainerStatus(*self._native.status(stream))

    def loss(self, *, stream: int = 0) -> float:
        """The latest step's loss. Waits for the stream.

        Args:
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        return self.status(stream=stream).loss

    def set_hyperparameters(self, overrides: Overrides, *, stream: int = 0) -> None:
        """Applies edits from the next step on. Nothing is recompiled.

        Args:
            overrides: Edits, as in `{"optimizer.learning_rate": 1e-3}`.
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        self._native.set_hyperparameters(edits(overrides), stream)

    def save(self, file: File, *, optimizer_state: bool = True, stream: int = 0) -> None:
        """Writes a checkpoint, whole or not at all.

        Args:
            file: The path of the checkpoint.
            optimizer_state: Whether to save it, so that training can resume exactly.
            stream: The integer value of a CUDA stream. 0 is the default stream.
        """
        self._native.save(file, optimizer_state, stream)


def _restored(checkpoint: bytes, device: str, cache_dir: File | None) -> Trainer:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "trainer.safetensors")).write_bytes(checkpoint)
        return Trainer.load(file, device=device, cache_dir=cache_dir)
