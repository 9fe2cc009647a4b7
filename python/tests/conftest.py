import ctypes
import importlib.util

import pytest

import kiln

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_torch_*.py"]


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


@pytest.fixture(scope="session")
def gpu():
    if not has_gpu():
        pytest.skip("needs a GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def seeded():
    if not collect_ignore_glob:
        importlib.import_module("torch").manual_seed(0)


def pytest_report_header():
    return f"kiln {kiln.__version__} from {kiln.__path__[0]}"
