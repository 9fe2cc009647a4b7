from pathlib import Path

import pytest

from harness import Kiln


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")


@pytest.fixture
def kiln(tmp_path: Path, request: pytest.FixtureRequest) -> Kiln:
    runner = Kiln(tmp_path)
    if request.node.get_closest_marker("gpu") and "problem" in runner.report("doctor")["gpu"]:
        pytest.skip("this machine has no GPU")
    return runner


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return str(request.param)
