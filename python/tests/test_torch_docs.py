"""Runs the examples in the documentation, as they are written there."""

import os
import re
import sys

import numpy as np
import pytest
import torch

import kiln
from support import ROOT, error, run


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["python.md", "migrating.md"])
def test_python(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    request.addfinalizer(
        lambda: [sys.modules.pop(name, None) for name in [*sys.modules] if name.startswith("tinycudann")]
    )
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert names["model"].params.grad.abs().sum() > 0


def test_cpp(tmp_path):
    library = os.environ.get("KILN_TEST_LIBRARY")
    if not library:
        pytest.skip("set KILN_TEST_LIBRARY to what links libkiln.a")
    (tmp_path / "main.cpp").write_text("".join(blocks("migrating.md", "cpp")))
    flags = "-std=c++20", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{ROOT}/include"
    run(os.environ.get("CXX", "c++"), *flags, "main.cpp", *library.split(), cwd=tmp_path)
    printed = run(tmp_path / "a.out", "cuda" if torch.cuda.is_available() else "cpu", cwd=tmp_path).stdout
    y = kiln.Model.load(tmp_path / "model.safetensors", device="cpu")(np.array([[0.25, 0.5]]))
    assert error(y, [[float(printed)]]) < 5e-3
    assert error(y, [[0.75]]) < 0.05
