"""What tests with and without PyTorch share."""

import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]

# Two dense levels and a hashed one. Few configs are used, as on a GPU each costs a compile.
GRID = {"otype": "HashGrid", "n_levels": 3, "base_resolution": 4, "log2_hashmap_size": 10}
MLP = {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 2, "activation": "Softplus"}


def error(got, want):
    """The relative L2 distance."""
    got, want = (np.asarray(a.detach().double().cpu() if hasattr(a, "detach") else a, float) for a in (got, want))
    assert got.shape == want.shape
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)
