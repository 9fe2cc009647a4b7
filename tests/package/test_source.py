"""Builds that start from kiln's source."""

import os
import re
import shutil
from pathlib import Path

import pytest

from outside import (
    CONSUMER,
    CUDA_CONSUMER,
    NVCC,
    OTHER,
    ROOT,
    SYSTEM,
    check_consumer,
    check_no_cuda_header_was_read,
    check_plugin,
    configure,
    needs_nvcc,
    run,
    versions_in,
)


def test_the_other_libraries_are_other_versions() -> None:
    if OTHER == SYSTEM:
        pytest.skip("micromamba is missing, so the outside project has the same versions as kiln")
    assert not versions_in(OTHER).items() & versions_in(SYSTEM).items()


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_configuring_looks_for_nothing_of_cuda(compiler: str, tmp_path: Path) -> None:
    configure(ROOT, tmp_path, CMAKE_CXX_COMPILER=compiler, KILN_BUILD_TESTS="OFF")
    cache = (tmp_path / "CMakeCache.txt").read_text()
    assert not re.findall(r"^\w*(?:CUDA|NVCC|NVRTC).*", cache, re.MULTILINE)


@needs_nvcc
def test_a_cu_file_gets_cxx20_from_a_subdirectory(tmp_path: Path) -> None:
    """Only that file is compiled, and not the library."""
    configure(CUDA_CONSUMER, tmp_path, KILN_SOURCE=ROOT, CMAKE_CUDA_COMPILER=NVCC)
    assert "-std=c++20" in run("ninja", "-C", tmp_path, "--verbose", "app/CMakeFiles/app.dir/main.cu.o")


@pytest.mark.skipif(os.environ.get("KILN_TEST_FULL") != "1", reason="it builds the library again, so it takes --full")
def test_fetch_content_with_gcc(tmp_path: Path) -> None:
    """Here kiln has the newer libraries, and the outside project the older."""
    repository = tmp_path / "repository"
    for folder in ("cmake", "include", "kernels", "src"):
        shutil.copytree(ROOT / folder, repository / folder)
    shutil.copy(ROOT / "CMakeLists.txt", repository)
    git = ("git", "-C", repository, "-c", "user.name=kiln", "-c", "user.email=kiln@example.org")
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=The working tree")

    build = tmp_path / "build"
    configure(
        CONSUMER,
        build,
        CMAKE_CXX_COMPILER="g++",
        KILN_URL=repository.as_uri(),
        KILN_WERROR="ON",
        KILN_FMT_INCLUDE_DIR=OTHER / "include",
        KILN_JSON_INCLUDE_DIR=OTHER / "include",
    )
    run("cmake", "--build", build, CCACHE_BASEDIR=str(tmp_path))
    check_consumer(build / "with_kiln", SYSTEM)
    check_plugin(build)
    check_no_cuda_header_was_read(build)

    # Nothing of kiln's leaks into the project's own flags or install.
    command = run("ninja", "-C", build, "-t", "commands", "CMakeFiles/main.dir/main.cpp.o").splitlines()[-1]
    assert not re.findall(r"-W|-O|kiln_fmt|FMT_HEADER_ONLY", command.replace(str(CONSUMER), ""))
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()
