"""What an installation offers: the command, types, the compiler, and an image fitted."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import kiln
from kiln._engine import installed_nvrtc
from support import ROOT, python

TINY = {"n_input_dims": 2, "n_output_dims": 1, "encoding": {"otype": "Identity"}, "network": {"n_hidden_layers": 0}}


def test_importing_needs_neither_pytorch_nor_a_gpu():
    check = "import sys, kiln; assert 'torch' not in sys.modules and 'libcuda' not in open('/proc/self/maps').read()"
    assert python("-c", check).stderr == ""


def test_the_command_and_types_are_there():
    assert kiln.__version__ in python("-m", "kiln", "--version").stdout
    assert {"py.typed", "_core.pyi"} <= set(os.listdir(kiln.__path__[0]))


def test_python_and_the_command_warm_the_same_entries(tmp_path):
    cache = tmp_path / "cache"
    assert kiln.warm(TINY, arch="sm_80", cache_dir=cache) == (2, 0)
    assert kiln.warm(TINY, arch=["sm_80"], cache_dir=cache) == (0, 2)
    (tmp_path / "tiny.json").write_text(json.dumps(TINY))
    report = python("-m", "kiln", "warm", tmp_path / "tiny.json", "--arch=sm_80", "--cache-dir", cache, "--json")
    assert (json.loads(report.stdout)["compiled"], json.loads(report.stdout)["cached"]) == (0, 2)


def test_the_compiler_of_pytorchs_wheels_is_found(tmp_path, monkeypatch):
    monkeypatch.delenv("KILN_NVRTC", raising=False)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    for file, found in [
        ("cuda_nvrtc/lib/libnvrtc.so.11", False),
        ("cu13/lib/libnvrtc.so.13", True),
        ("cuda_nvrtc/lib/libnvrtc.so.12", True),
    ]:
        library = tmp_path / "nvidia" / file
        library.parent.mkdir(parents=True, exist_ok=True)
        library.touch()
        assert installed_nvrtc() == (library if found else None)
    with pytest.raises(kiln.Error, match=str(library)):
        kiln.warm(TINY, arch="sm_80", cache_dir=tmp_path / "cache")
    monkeypatch.setenv("KILN_NVRTC", "elsewhere")
    assert installed_nvrtc() is None


def test_the_compiler_is_found_on_windows(tmp_path, monkeypatch):
    monkeypatch.delenv("KILN_NVRTC", raising=False)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    for file, found in [
        ("nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll", True),
        ("nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll", True),
        ("torch/lib/nvrtc64_120_0.dll", True),
        ("Library/bin/nvrtc64_120_0.dll", True),
        ("torch/lib/nvrtc64_112_0.dll", False),
        ("torch/lib/nvrtc64_120_0.alt.dll", False),
        ("nvidia/cu13/lib/libnvrtc.so.13", False),
    ]:
        library = tmp_path / file
        library.parent.mkdir(parents=True, exist_ok=True)
        library.touch()
        assert installed_nvrtc() == (library if found else None)
        library.unlink()


def test_on_windows_the_command_is_waited_for_through_ctrl_c(tmp_path):
    command = tmp_path / "bin" / "kiln.exe"
    command.parent.mkdir()
    command.write_text('#!/bin/sh\nkill -INT $PPID\nsleep 0.1\necho "$1"\nexit 2\n')
    command.chmod(0o755)
    as_on_windows = f"""
import signal, sys, kiln.__main__ as launcher
launcher.__file__, sys.platform, signal.SIGBREAK = {str(tmp_path / "__main__.py")!r}, "win32", signal.SIGQUIT
del signal.SIGPIPE, signal.SIGXFSZ
launcher.main()
"""
    result = subprocess.run(
        [sys.executable, "-c", as_on_windows, "模型 1"], capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stdout, result.stderr) == (2, "模型 1\n", "")


def test_fitting_an_image(device, tmp_path):
    v, u = np.mgrid[:48, :64] / 8
    picture = (127 + 120 * np.stack([np.sin(u), np.cos(v), np.sin(u * v / 4)], -1)).astype(np.uint8)
    Image.fromarray(picture).save(tmp_path / "in.png")
    options = "--device", device, "--steps=100", "--batch=1024"
    python(ROOT / "python/examples/fit_image.py", "in.png", "out.png", *options, cwd=tmp_path)
    difference = np.asarray(Image.open(tmp_path / "out.png"), float) - picture
    assert 10 * np.log10(255**2 / np.mean(difference**2)) > 30
