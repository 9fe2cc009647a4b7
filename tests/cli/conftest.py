import re
from pathlib import Path

import pytest

from harness import UNDER_WINE, Kiln
from windows import LEFT_OUT


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")


def pytest_runtest_setup(item: pytest.Item) -> None:
    for reason, patterns in LEFT_OUT.items():
        if UNDER_WINE and re.match("|".join(patterns), f"{item.path.name}::{item.name}"):
            pytest.skip(reason)


@pytest.fixture
def kiln(tmp_path: Path, request: pytest.FixtureRequest) -> Kiln:
    runner = Kiln(tmp_path)
    if request.node.get_closest_marker("gpu") and "problem" in runner.report("doctor")["gpu"]:
        pytest.skip("this machine has no GPU")
    return runner


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return str(request.param)
