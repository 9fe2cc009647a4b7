"""fit, judged by Pillow, NumPy and the safetensors package."""

import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file

from harness import ROOT, UNDER_WINE, Argument, Array, Kiln, random_array

SMALL = {
    "encoding": {"otype": "HashGrid", "n_levels": 4, "n_features_per_level": 4, "base_resolution": 4},
    "network": {"n_neurons": 16, "n_hidden_layers": 1},
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 0.02},
}

# It gives 0 whatever its input, and learns nothing, so its loss is the mean square of the targets that were drawn.
BLIND = {
    "encoding": {"otype": "Grid", "n_levels": 1},
    "network": {"n_hidden_layers": 0, "output_activation": "ReLU"},
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "SGD", "learning_rate": 0},
}

COSTS = ["us/step", "us/infer", "KiB"]


def waves(width: int = 40, height: int = 24) -> Array:
    y, x = np.mgrid[:height, :width]
    channels = [np.sin(x / 5), np.cos(y / 4), np.sin((x + 2 * y) / 9)]
    pixels: Array = (128 + 100 * np.stack(channels, axis=-1)).astype(np.uint8)
    return pixels


def fit_command(kiln: Kiln, *flags: Argument, device: str = "cpu", config: object = SMALL) -> list[Argument]:
    """On picture.png, which is `waves` unless the test has written its own."""
    if not (kiln.folder / "picture.png").exists():
        Image.fromarray(waves()).save(kiln.folder / "picture.png")
    file = config if isinstance(config, str) else kiln.write("config.json", config)
    return ["fit", file, "--image", "picture.png", "--device", device, *flags]


def pairs_command(kiln: Kiln, x: Array, y: Array, device: str = "cpu", config: object = SMALL) -> list[Argument]:
    files = ("--input", kiln.save("x.npy", x), "--target", kiln.save("t.npy", y))
    return ["fit", kiln.write("config.json", config), *files, "--device", device, "--batch", 256]


def test_psnr_render_and_checkpoint_agree(kiln: Kiln, device: str) -> None:
    outputs = ("--render", "out.png", "--save", "out.safetensors")
    result = kiln.report(*fit_command(kiln, "--steps", 200, "--batch", 512, *outputs, device=device))
    assert (result["steps"], result["skipped_steps"]) == (200, 0)
    assert result["psnr"] > 32
    assert 0 < result["loss"] < 1e-3

    y, x = np.mgrid[:24, :40]
    kiln.save("x.npy", np.stack([(x + 0.5) / 40, (y + 0.5) / 24], axis=-1).reshape(-1, 2))
    learned = kiln.output_of(kiln.infer_command(kiln.folder / "out.safetensors", device=device)).reshape(24, 40, 3)
    assert result["psnr"] == pytest.approx(-10 * np.log10(np.mean((learned - waves() / 255) ** 2)), abs=0.01)
    assert_allclose(np.asarray(Image.open(kiln.folder / "out.png")), learned.clip(0, 1) * 255, atol=0.6)
    assert kiln.report("inspect", "out.safetensors", "--device", "cpu")["n_params"] == result["n_params"]


def test_targets_are_bilinear_between_pixel_centres(kiln: Kiln, device: str) -> None:
    Image.fromarray(np.array([[0, 0], [0, 255]], np.uint8)).save(kiln.folder / "picture.png")
    result = kiln.report(*fit_command(kiln, "--steps", 1, "--batch", 200_001, device=device, config=BLIND))
    # Along each axis the value is 0 for a quarter, rises for a half, and is 1 for a quarter.
    assert result["loss"] == pytest.approx((1 / 6 + 1 / 4) ** 2, rel=0.02)
    assert result["mse"] == pytest.approx(1 / 4, rel=1e-3)


@pytest.mark.gpu
def test_the_gpu_draws_what_the_cpu_draws(kiln: Kiln) -> None:
    x, y = random_array(1000, 2), random_array(1000, 5)

    def losses(device: str) -> list[float]:
        picture = kiln.report(*fit_command(kiln, "--batch", 77, "--steps", 3, device=device, config=BLIND))
        pairs = kiln.report(*pairs_command(kiln, x, y, device, BLIND), "--steps", 3)
        return [picture["loss"], pairs["loss"]]

    assert losses("cuda:0") == pytest.approx(losses("cpu"), rel=1e-4)


@pytest.mark.parametrize("entry", ["draw_from_image", "draw_from_pairs"])
def test_the_sampling_kernels_compile(kiln: Kiln, entry: str) -> None:
    kernel = ("--kernel", ROOT / "tools" / "cli" / "sampling.cuh", "--entry", entry)
    assert kiln.report("warm", *kernel, "--arch", "sm_75,sm_90")["compiled"] == 2


@pytest.mark.parametrize("kind", ["L.png", "LA.png", "P.png", "RGBA.png", "RGB.jpg", "L.jpg", "CMYK.jpg"])
def test_pictures_as_people_save_them(kiln: Kiln, kind: str) -> None:
    Image.fromarray(waves()).convert(kind.split(".")[0]).save(kiln.folder / kind, progressive=True)
    want = np.mean((np.asarray(Image.open(kiln.folder / kind).convert("RGB")) / 255) ** 2)
    result = kiln.report("fit", kiln.write("c.json", BLIND), "--image", kind, "--steps", 0, "--device", "cpu")
    assert result["mse"] == pytest.approx(want, rel=0.01)
    assert result["loss"] is None


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg"])
def test_a_truncated_picture_is_refused(kiln: Kiln, name: str) -> None:
    file = kiln.folder / name
    Image.fromarray(waves(400, 240)).save(file)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert f"{name} is truncated" in kiln.refuse("fit", kiln.write("c.json", SMALL), "--image", name)


def test_max_side_averages_pixels(kiln: Kiln) -> None:
    result = kiln.report(*fit_command(kiln, "--steps", 0, "--max-side", 15, "--render", "r.png", config=BLIND))
    want = np.asarray(Image.fromarray(waves()).reduce(3))
    assert np.asarray(Image.open(kiln.folder / "r.png")).shape == want.shape
    assert result["mse"] == pytest.approx(np.mean((want / 255) ** 2), rel=0.005)


def test_pairs(kiln: Kiln, device: str) -> None:
    x = np.abs(random_array(3000, 3))
    y = np.stack([x[:, 0] * x[:, 1], np.sin(3 * x[:, 2])], axis=1)
    result = kiln.report(*pairs_command(kiln, x, y, device), "--steps", 200, "--save", "m.safetensors")
    learned = kiln.output_of(kiln.infer_command(kiln.folder / "m.safetensors", device=device))
    assert result["mse"] == pytest.approx(np.mean((learned - y) ** 2), rel=1e-3)
    assert result["mse"] < 0.02 * y.var(axis=0).mean()
    assert "psnr" not in result


def test_pairs_that_do_not_fit(kiln: Kiln) -> None:
    x, y = random_array(10, 2), random_array(10, 1)
    assert "(10, 2) and t.npy has shape (9, 1)" in kiln.refuse(*pairs_command(kiln, x, y[:9]))
    assert "3 outputs" in kiln.refuse(*pairs_command(kiln, x, y), "--out-dims", 3)
    y[7] = np.nan
    assert "t.npy: row 7 holds nan" in kiln.refuse(*pairs_command(kiln, x, y))


def test_targets_beyond_the_range_of_fp16(kiln: Kiln, device: str) -> None:
    x = np.abs(random_array(1000, 2))
    y = 1e7 * (1 + x[:, :1])
    line = {"encoding": {"otype": "Identity"}, "network": {"n_hidden_layers": 0}}
    config = {**SMALL, **line, "optimizer": {"otype": "Adam", "learning_rate": 1e5}}
    command = (*pairs_command(kiln, x, y, device, config), "--steps", 400, "--save", "m.safetensors")
    assert kiln.report(*command, "--set", "precision=fp32")["mse"] < 0.1 * y.var()
    infer = kiln.infer_command(kiln.folder / "m.safetensors", device=device)
    assert np.isfinite(kiln.output_of(infer)).all()

    before = (kiln.folder / "y.npy").read_bytes()
    assert "beyond 65504" in kiln.refuse(*infer, "--set", "precision=fp16", status=1)
    assert (kiln.folder / "y.npy").read_bytes() == before
    assert "beyond 65504" in kiln.refuse(*command, status=1)


def test_skipped_steps_are_reported(kiln: Kiln, device: str) -> None:
    x, y = np.abs(random_array(1000, 2)), random_array(1000, 1)
    y[5] = 3e38  # Its square is not finite.
    run = kiln.run(*pairs_command(kiln, x, y, device), "--steps", 40)
    skipped = int(run.stdout.splitlines()[1].split()[3])
    assert 0 < skipped < 40
    assert f"{skipped} of 40 steps were skipped" in run.stderr

    y[:] = 3e38
    old = kiln.write("old.safetensors", "old")
    assert "3 of 3 steps" in kiln.refuse(*pairs_command(kiln, x, y, device), "--steps", 3, "--save", old, status=1)
    assert (kiln.folder / old).read_text() == "old"


@pytest.mark.parametrize("rate", [1e30, 1e6, 30])
def test_a_run_that_diverges_keeps_the_checkpoint(kiln: Kiln, device: str, rate: float) -> None:
    kiln.run(*fit_command(kiln, "--batch", 256, "--steps", 200, "--save", "m.safetensors", device=device))
    before = (kiln.folder / "m.safetensors").read_bytes()
    flags = (
        "--set",
        f'optimizer={{"otype":"SGD","learning_rate":{rate}}}',
        "--save",
        "m.safetensors",
        "--render",
        "r.png",
    )
    resume = fit_command(kiln, "--batch", 256, "--steps", 20, *flags, device=device, config="m.safetensors")
    assert "training diverged" in kiln.refuse(*resume, status=1)
    assert (kiln.folder / "m.safetensors").read_bytes() == before
    assert not (kiln.folder / "r.png").exists()


@pytest.mark.parametrize(
    ("start", "steps", "rate", "noise"),
    [("c.json", 40, 2, 0), ("m.safetensors", 150, 0.15, 0), ("m.safetensors", 150, 0.5, 0.4)],
)
def test_a_run_that_ends_far_worse_keeps_the_checkpoint(
    kiln: Kiln, start: str, steps: int, rate: float, noise: float
) -> None:
    grid = {"otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 10, "base_resolution": 4}
    config = {
        "encoding": grid,
        "network": {"n_neurons": 16, "n_hidden_layers": 1},
        "loss": {"otype": "L2"},
        "optimizer": {"otype": "Adam", "learning_rate": 0.01, "epsilon": 1e-15},
    }
    (kiln.folder / "c.json").write_text(json.dumps(config))
    x = np.random.default_rng(1).random((1024, 2))
    kiln.save("x.npy", x)
    kiln.save("y.npy", np.sin(5 * x[:, :1]) * x[:, 1:] + noise * np.random.default_rng(2).normal(size=(1024, 1)))
    flags = ("--input", "x.npy", "--target", "y.npy", "--batch", 256, "--device", "cpu", "--save", "m.safetensors")
    kiln.run("fit", "c.json", *flags, "--steps", 300)
    before = (kiln.folder / "m.safetensors").read_bytes()
    again = ("fit", start, *flags, "--steps", steps, "--set", f"optimizer.learning_rate={rate}")
    assert "training diverged" in kiln.refuse(*again, status=1)
    assert (kiln.folder / "m.safetensors").read_bytes() == before


def test_a_spike_in_the_last_step_is_not_what_is_saved(kiln: Kiln, device: str) -> None:
    # The schedule multiplies the last step's rate by 30.
    spike = {"otype": "ExponentialDecay", "decay_start": 299, "decay_base": 30, "nested": SMALL["optimizer"]}
    flags = ("--batch", 512, "--steps", 300, "--save", "m.safetensors")
    calm = kiln.report(*fit_command(kiln, *flags, device=device))["psnr"]
    saved = kiln.report(*fit_command(kiln, *flags, device=device, config={**SMALL, "optimizer": spike}))["psnr"]
    assert saved > calm - 1.5

    y, x = np.mgrid[:24, :40]
    kiln.save("x.npy", np.stack([(x + 0.5) / 40, (y + 0.5) / 24], axis=-1).reshape(-1, 2))

    def psnr(*params: str) -> float:
        learned = kiln.output_of(kiln.infer_command(kiln.folder / "m.safetensors", *params, device=device))
        return float(-10 * np.log10(np.mean((learned.reshape(24, 40, 3) - waves() / 255) ** 2)))

    assert psnr() == pytest.approx(saved, abs=0.01)
    assert psnr("--params", kiln.save("last.npy", load_file(kiln.folder / "m.safetensors")["params"])) < saved - 5
    resumed = fit_command(kiln, "--batch", 512, device=device, config="m.safetensors")
    assert kiln.report(*resumed, "--steps", 0)["psnr"] == pytest.approx(saved, abs=0.01)
    stored, given = (
        kiln.report("inspect", file, "--in-dims", 2, "--out-dims", 3, "--device", "cpu")
        for file in ("m.safetensors", "config.json")
    )
    assert stored["config"] == given["config"]


@pytest.mark.parametrize(("first", "second"), [(5, 7), (150, 70)])
@pytest.mark.parametrize("optimizer", [SMALL["optimizer"], {"otype": "EMA", "nested": SMALL["optimizer"]}])
def test_resuming_equals_not_stopping(kiln: Kiln, first: int, second: int, optimizer: object) -> None:
    start = fit_command(kiln, "--batch", 64, config={**SMALL, "optimizer": optimizer})
    kiln.run(*start, "--steps", first + second, "--save", "whole.safetensors")
    kiln.run(*start, "--steps", first, "--save", "parts.safetensors")
    resume = fit_command(kiln, "--batch", 64, "--save", "parts.safetensors", config="parts.safetensors")
    assert kiln.report(*resume, "--steps", second)["total_steps"] == first + second
    whole, parts = (load_file(kiln.folder / name) for name in ("whole.safetensors", "parts.safetensors"))
    assert whole.keys() == parts.keys()
    for name in whole:
        assert_array_equal(parts[name], whole[name])


def test_a_sweep_ends_in_one_table(kiln: Kiln) -> None:
    command = fit_command(kiln, "--steps", 2, "--set", "network.n_neurons=16,32", "--render", "r.png")
    results = kiln.report(*command)
    assert [result["render"] for result in results] == ["r-1.png", "r-2.png"]
    assert results[1]["n_params"] - results[0]["n_params"] == 2 * 16 * 16
    heading, *rows = (line.split() for line in kiln.run(*command).stdout.splitlines())
    assert heading == ["config", "parameters", "steps", "skipped", "seconds", "loss", *COSTS, "PSNR", "file"]
    assert [(row[1], row[2], row[-3], row[-1]) for row in rows] == [
        (f"network.n_neurons={width}", str(result["n_params"]), f"{result['psnr']:.2f}", result["render"])
        for width, result in zip((16, 32), results, strict=True)
    ]


def test_bad_outputs_are_refused_before_training(kiln: Kiln) -> None:
    endless = fit_command(kiln, "--steps", 10**9)
    assert "cannot write absent/m.safetensors" in kiln.refuse(*endless, "--save", "absent/m.safetensors", status=1)
    assert "cannot write absent/r.png" in kiln.refuse(*endless, "--render", "absent/r.png", status=1)
    assert "would overwrite picture.png" in kiln.refuse(*endless, "--render", "picture.png")
    assert "would overwrite config.json" in kiln.refuse(*endless, "--save", "config.json")
    assert "needs 2 and 3" in kiln.refuse(*endless, "--out-dims", 1)


@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_saves_first(kiln: Kiln, device: str, cause: int) -> None:
    process = kiln.start(*fit_command(kiln, "--steps", 10**9, "--save", "m.safetensors", device=device))
    assert process.stderr is not None
    assert any("steps/s" in line for line in iter(process.stderr.readline, ""))
    process.send_signal(cause)
    out, err = process.communicate()
    assert (process.returncode, "interrupted" in err) == (1, True)
    steps = int(out.splitlines()[1].split()[2])
    assert load_file(kiln.folder / "m.safetensors")["optimizer.current_step"] == steps > 0


def test_a_closed_pipe_saves_first(kiln: Kiln) -> None:
    process = kiln.start(*fit_command(kiln, "--steps", 10**9, "--save", "m.safetensors", "--render", "r.png"))
    assert process.stdout is not None
    assert process.stderr is not None
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 1
    assert load_file(kiln.folder / "m.safetensors")["optimizer.current_step"] > 0
    assert Image.open(kiln.folder / "r.png").size == (40, 24)


def test_nohup_keeps_training(kiln: Kiln) -> None:
    process = kiln.start(*fit_command(kiln, "--steps", 10**9), wrapper=("nohup",))
    assert process.stderr is not None
    assert any("steps/s" in line for line in iter(process.stderr.readline, ""))
    process.send_signal(signal.SIGHUP)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2)
    process.kill()
    process.communicate()


def test_a_terminal_gets_a_bar(kiln: Kiln) -> None:
    ours, theirs = pty.openpty()
    command = [str(word) for word in (*kiln.launcher, *fit_command(kiln, "--steps", 3))]
    subprocess.run(command, cwd=kiln.folder, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = os.read(ours, 4096)
    # Wine's console moves the cursor in its own way.
    assert (b"" if UNDER_WINE else b"\r") + b"[################] 3/3, " in shown
    assert b"left\x1b[K" in shown
    os.close(ours)
    os.close(theirs)


def test_the_example_program_learns(kiln: Kiln, device: str) -> None:
    program = kiln.binary.with_name("example_train")
    printed = subprocess.check_output([program, kiln.folder / "m.safetensors", device], env=kiln.env, text=True)
    *_, learned, _, wanted = printed.split()
    assert float(learned) == pytest.approx(float(wanted), abs=0.03)


@pytest.mark.parametrize("value", [0.0, 1e-5, 0.3])
def test_constant_targets_are_no_divergence(kiln: Kiln, value: float) -> None:
    """A new model is already right about zeros, and its first steps can only take it a little way off."""
    data = (
        "--input",
        kiln.save("x.npy", abs(random_array(64, 2))),
        "--target",
        kiln.save("y.npy", np.full((64, 3), value)),
    )
    fit = ("fit", kiln.write("c.json", SMALL), *data, "--device", "cpu", "--batch", 64)
    for steps in (1, 5):
        assert kiln.report(*fit, "--steps", steps)["mse"] < 0.2
    assert "diverged" in kiln.refuse(*fit, "--steps", 5, "--set", "optimizer.learning_rate=10", status=1)
