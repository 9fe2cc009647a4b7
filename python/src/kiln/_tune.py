"""Finding the fastest plans for a GPU."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ._arrays import Array, host_array
from ._config import ConfigLike, File, as_config
from ._engine import Device, passes_named


def tune(
    config: ConfigLike,
    *,
    passes: str | Iterable[str] = "infer",
    seconds: float = 60,
    rows: int | Iterable[int] = (),
    sample: Array | None = None,
    progress: Callable[[str, int, float], object] | None = None,
    device: str = "cuda",
    cache_dir: File | None = None,
) -> dict[str, Any]:
    """Times other plans for a config on a GPU, and keeps the fastest in the cache. Models made later use them.

    The result lists the winners and each candidate's times.

    Args:
        config: A `Config`, or a dict or the path of a file that states its own sizes.
        passes: As for `warm`.
        seconds: The budget for all of them.
        rows: Up to four sizes of batch.
        sample: A host array of real input rows, in their real order.
        progress: Called after each candidate with the pass, the candidates tried for it, and the seconds so far.
        device: The GPU.
        cache_dir: The cache's folder, in place of the default.
    """
    wanted, model = passes_named(passes), as_config(config)
    values = np.empty(0, np.float32) if sample is None else _flat_rows(sample, model.n_input_dims)
    sizes = [rows] if isinstance(rows, int) else list(rows)
    # Calling back into Python also lets Ctrl-C through.
    step = progress or (lambda *_: None)
    report: dict[str, Any] = json.loads(
        Device(device, cache_dir).engine.tune(model._native, wanted, seconds, sizes, values, step)
    )
    return report


def _flat_rows(sample: Array, n_inputs: int) -> Array:
    array = host_array(sample)
    if array.dtype.kind != "f":
        raise TypeError(f"expected a sample of floats, got {array.dtype}")
    if array.ndim != 2 or array.shape[0] == 0 or array.shape[1] != n_inputs:
        raise ValueError(f"the sample has shape {array.shape}; expected (rows, {n_inputs})")
    return np.ascontiguousarray(array, np.float32).reshape(-1)
