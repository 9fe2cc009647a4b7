import json
import os
import subprocess
from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")


@pytest.fixture(autouse=True)
def own_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def skip_without_gpu(request: pytest.FixtureRequest, own_cache: None) -> None:
    if request.node.get_closest_marker("gpu"):
        doctor = json.loads(subprocess.check_output([os.environ["KILN_CLI"], "doctor", "--json"]))
        if "problem" in doctor["gpu"]:
            pytest.skip("this machine has no GPU")
