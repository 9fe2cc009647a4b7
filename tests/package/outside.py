"""Builds and runs the outside projects in consumer/ and cuda_consumer/."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

CONSUMER = Path(__file__).resolve().parent / "consumer"
CUDA_CONSUMER = CONSUMER.with_name("cuda_consumer")
ROOT = CONSUMER.parents[2]

BUILD = Path(os.environ["KILN_PACKAGE_BUILD"])  # A Ninja build that has a private fmt.
SYSTEM = Path("/usr")
OTHER = Path(os.environ["KILN_OTHER_LIBRARIES"])  # A prefix with other versions of fmt and nlohmann_json.

NVCC = shutil.which("nvcc")  # Found on import, before conftest.py takes it off the path.
needs_nvcc = pytest.mark.skipif(NVCC is None, reason="nvcc is not on the PATH, so no .cu file was built against kiln")


def run(*command: str | Path, cwd: Path | None = None, **environment: str) -> str:
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def configure(source: Path, build: Path, **options: object) -> None:
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", *(f"-D{name}={value}" for name, value in options.items()))


def versions_in(prefix: Path) -> dict[str, int]:
    def macro(folder: str, name: str) -> int:
        text = "".join(header.read_text() for header in (prefix / "include" / folder).rglob("*.h*"))
        return int(re.findall(rf"#define {name} (\d+)", text)[0])

    return {"fmt": macro("fmt", "FMT_VERSION"), "json": macro("nlohmann", "NLOHMANN_JSON_VERSION_MINOR")}


def check_consumer(program: Path, libraries: Path) -> Any:
    seen = json.loads(run(program, cwd=Path("/")))
    # Every weight is a half. Each of 16 neurons sums the inputs 1 and 2, and 14 ones of padding.
    assert seen["output"] == 16 * (1 + 2 + 14) / 2 / 2
    assert seen["has_kernels"]
    assert seen["caught"]
    assert versions_in(libraries).items() <= seen.items()
    return seen


def check_plugin(build: Path) -> None:
    """It exports only what its own source defines."""
    names = "nm", "--demangle", "--defined-only", "--format=just-symbols"
    exported = set(run(*names, "--dynamic", build / "libplugin.so").splitlines())
    own = set(run(*names, *build.rglob("plugin.cpp.o")).splitlines())
    assert "count_params" in exported
    assert exported <= own, sorted(exported - own)
    assert "libkiln" not in run("readelf", "--dynamic", build / "libplugin.so")
    assert run(build / "host").split() == [str(2 * 16 * 16), "caught"]


def check_command(program: Path) -> None:
    report = run(program, "inspect", ROOT / "examples" / "hash_grid.json", "--device", "cpu", "--json", cwd=Path("/"))
    assert json.loads(report)["n_output_dims"] == 3


def check_no_cuda_header_was_read(build: Path) -> None:
    """Ninja has recorded every file that went into each of the library's objects."""
    records = run("ninja", "-C", build, "-t", "deps").split("\n\n")
    library = "\n".join(record for record in records if re.match(r"(\S*kiln-build/)?CMakeFiles/kiln_", record))
    assert "src/cuda/driver.hpp" in library
    assert not re.findall(r"/(?:cuda\w*|nvrtc)\.h$", library, re.MULTILINE)
