"""These tests reconfigure and install a build, so `tools/test.sh package` runs them, and CTest does not."""

import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True, scope="session")
def cuda_out_of_reach() -> None:
    folders = os.environ["PATH"].split(os.pathsep)
    kept = [folder for folder in folders if not shutil.which("nvcc", path=folder) or Path(folder, "sh").exists()]
    os.environ["PATH"] = os.pathsep.join(kept)
    for name in list(os.environ):
        if "CUDA" in name or name in ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"):
            del os.environ[name]
