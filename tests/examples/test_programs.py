"""Runs the example programs, which lie beside the command that KILN_CLI names."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
CONFIG = EXAMPLES / "hash_grid.json"


def run(name: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    program = Path(os.environ["KILN_CLI"]).with_name(name)
    if name in ("example_own_stream", "example_graph") and not program.exists():
        pytest.skip("the build found no CUDA runtime")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def output(name: str, *arguments: str | Path) -> str:
    result = run(name, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def figures(name: str, *arguments: str | Path) -> dict[str, float]:
    """Each line of output is a label, a colon, and at its end a number."""
    return {line.split(":")[0]: float(line.split()[-1]) for line in output(name, *arguments).splitlines()}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_eikonal_term_brings_gradients_to_length_one(device: str) -> None:
    fitted = figures("example_eikonal", device)
    without = figures("example_eikonal", device, "0")
    length = "mean error of the gradient's length"
    assert fitted["skipped steps"] == 0
    assert fitted["mean error of the distance"] < 0.02
    assert fitted[length] < 0.85 * without[length]


def test_the_eikonal_loss_compiles() -> None:
    kernel = ("--kernel", EXAMPLES / "eikonal" / "loss.cuh", "--entry", "differentiate_loss")
    assert json.loads(output("kiln", "warm", *kernel, "--arch", "sm_90", "--json"))["compiled"] == 1


@pytest.mark.parametrize(
    "name", ["example_own_stream", "example_graph", "example_sphere_tracer", "example_radiance_cache"]
)
def test_without_a_gpu_they_say_so(name: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run(name, tmp_path / "out.png" if name.endswith(("tracer", "cache")) else CONFIG)
    assert result.returncode == 1
    assert any(word in result.stderr for word in ("driver", "device", "GPU"))


@pytest.mark.gpu
def test_inference_on_an_applications_stream_agrees_with_the_cpu() -> None:
    assert figures("example_own_stream", CONFIG)["relative difference from the CPU"] < 0.01


@pytest.mark.gpu
def test_each_replay_of_a_graph_is_a_step() -> None:
    losses = figures("example_graph", CONFIG)
    assert losses["step 201"] < losses["step 1"] / 100


@pytest.mark.gpu
def test_the_sphere_tracer_draws_the_picture_in_the_manual(tmp_path: Path) -> None:
    output("example_sphere_tracer", tmp_path / "out.png")
    drawn = np.asarray(Image.open(tmp_path / "out.png"), dtype=float)
    shown = np.asarray(Image.open(EXAMPLES.parent / "docs" / "sphere_tracer.png").convert("RGB"), dtype=float)
    assert np.abs(drawn - shown).mean() < 2


def test_the_nerf_names_what_is_wrong_and_overwrites_nothing(tmp_path: Path) -> None:
    (tmp_path / "transforms.json").write_text('{"fl_x": 1, "frames": [{"file_path": "gone.png"}]}')
    assert "1 of its 1 are missing" in run("example_nerf", tmp_path, "--output", tmp_path / "new").stderr
    assert "is not empty" in run("example_nerf", "--output", tmp_path).stderr


@pytest.mark.gpu
def test_the_nerf_learns_its_own_scene_and_saves_it(tmp_path: Path) -> None:
    found = figures("example_nerf", "--steps", "2000", "--views", "2", "--output", tmp_path / "out")
    assert found["held-out PSNR after 2000 steps"] > 28
    assert found["skipped steps"] == 0
    assert Image.open(tmp_path / "out" / "turntable-1.png").size == (400, 400)
    assert "geometry" in output("kiln", "inspect", tmp_path / "out" / "model.safetensors")


@pytest.mark.gpu
def test_the_radiance_cache_draws_the_converged_picture(tmp_path: Path) -> None:
    found = figures("example_radiance_cache", tmp_path / "out.png")
    assert found["relative error with it"] < 0.02
    assert found["skipped steps"] == 0
