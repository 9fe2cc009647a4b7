"""Fused training, with the loss and the optimizer of the config."""

import math
from typing import NamedTuple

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
    """Trains `model` with its config's loss and optimizer. One call at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._native = _core.Trainer(model._native)

    @classmethod
    def load(
        cls, file: File, *, device: str = "cuda", overrides: Overrides | None = None, cache_dir: File | None = None
    ) -> "Trainer":
        """Resumes from a checkpoint, with its optimizer state if it has any."""
        place = Device(device, cache_dir)
        trainer = cls.__new__(cls)
        trainer._native = _core.Trainer.load(place.engine, file, edits(overrides), warn)
        trainer.model = Model._wrap(place, trainer._native.model())
        return trainer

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

        `pdf` divides each element's loss, and `row_weights` multiplies each row's. A row of weight 0 is ignored.
        """
        arrays = Exchange(self.model._device, stream, max_level, level_weights)
        rows = arrays.read(x)
        weights, n_weights = arrays.read_weights("row_weights", row_weights)
        if row_weights is not None and n_weights != rows_of(rows):
            raise ValueError(f"x has {rows_of(rows)} rows, but there are {n_weights} row_weights")
        self._native.step(arrays.launch, rows, arrays.read(target), None if pdf is None else arrays.read(pdf), weights)
        arrays.finish()

    def status(self, *, stream: int = 0) -> TrainerStatus:
        """Waits for the stream."""
        return TrainerStatus(*self._native.status(stream))

    def loss(self, *, stream: int = 0) -> float:
        """The latest step's loss. Waits for the stream."""
        return self.status(stream=stream).loss

    def set_hyperparameters(self, overrides: Overrides, *, stream: int = 0) -> None:
        """Applies edits such as `{"optimizer.learning_rate": 1e-3}` from the next step on. Nothing is recompiled."""
        self._native.set_hyperparameters(edits(overrides), stream)

    def save(self, file: File, *, optimizer_state: bool = True, stream: int = 0) -> None:
        """Writes a checkpoint, whole or not at all."""
        self._native.save(file, optimizer_state, stream)
