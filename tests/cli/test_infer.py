import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from harness import EXAMPLE, MLP, MLP_PARAMS, ROOT, Kiln, random_array, relative_error


@pytest.mark.parametrize("params_type", ["<f4", ">f8", "<f2"])
def test_agrees_with_numpy(kiln: Kiln, device: str, params_type: str) -> None:
    x, params = random_array(1001, 16), random_array(MLP_PARAMS)
    kiln.save("x.npy", x)
    kiln.save("p.npy", params.astype(params_type))
    hidden, last = params[:512].reshape(32, 16), params[512:].reshape(16, 32)[:3]
    want = np.maximum(x.astype(np.float64) @ hidden.T, 0) @ last.T
    got = kiln.output_of(kiln.infer_command(MLP, "--params", "p.npy", device=device))
    assert relative_error(got, want) < (1e-6 if device == "cpu" else 5e-3)


def test_seed_picks_the_initial_parameters(kiln: Kiln) -> None:
    kiln.save("x.npy", random_array(4, 16))
    default, same, other = (
        kiln.output_of(kiln.infer_command(MLP, *seed)) for seed in [(), ("--seed", "1337"), ("--seed", "1")]
    )
    assert_array_equal(default, same)
    assert relative_error(other, default) > 0.1


def test_json_and_the_note_that_there_is_no_gpu(kiln: Kiln) -> None:
    kiln.hide_gpu()
    kiln.save("x.npy", random_array(4, 2))
    command = kiln.echo_command(device="auto")
    (note,) = kiln.run(*command).stderr.splitlines()
    assert "no GPU" in note
    report = kiln.report(*command)
    assert (report["output"], report["rows"], report["n_output_dims"]) == ("y.npy", 4, 2)
    kiln.refuse(*kiln.echo_command(device="cuda:0"), status=1)


def test_config_dims_are_not_replaced_by_the_shape(kiln: Kiln) -> None:
    kiln.save("x.npy", random_array(4, 3))
    assert "(4, 3), but the model has 16 inputs" in kiln.refuse(*kiln.infer_command(MLP))
    assert kiln.output_of(kiln.infer_command(MLP, "--in-dims", 3, "--out-dims", 5)).shape == (4, 5)


@pytest.mark.parametrize("shape", [(MLP_PARAMS - 1,), (32, 32), (0,)])
def test_params_of_another_shape(kiln: Kiln, shape: tuple[int, ...]) -> None:
    kiln.save("x.npy", random_array(4, 16))
    message = kiln.refuse(*kiln.infer_command(MLP, "--params", kiln.save("p.npy", np.zeros(shape))))
    assert str(shape) in message
    assert f"{MLP_PARAMS} parameters" in message


def test_fixed_point_grid_reads_uint32(kiln: Kiln, device: str) -> None:
    grid = {"otype": "DenseGrid", "n_levels": 1, "base_resolution": 17, "per_level_scale": 1}
    config = {"n_input_dims": 2, "encoding": grid, "precision": "fp32"}
    n_params = kiln.report("inspect", kiln.write("c.json", config), "--only", "encoding", "--device", "cpu")["n_params"]
    flags = ("--only", "encoding", "--params", kiln.save("p.npy", random_array(n_params)))
    fixed_point = kiln.infer_command(config, *flags, "--set", "encoding.fixed_point_pos=true", device=device)

    # Some of these positions have the bits of a NaN. The last half cell, where fixed point wraps, is left out.
    x = np.abs(random_array(5000, 2)).astype(np.float64) * 0.9
    kiln.save("x.npy", x)
    want = kiln.output_of(kiln.infer_command(config, *flags))
    assert "uint32" in kiln.refuse(*fixed_point)
    kiln.save("x.npy", (x * 2**32).astype(">u4"))
    assert relative_error(kiln.output_of(fixed_point), want) < 5e-5


def peak_memory_bytes(process: subprocess.Popen[str]) -> int:
    peak = 0
    while process.poll() is None:
        if found := re.search(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
            peak = max(peak, int(found[1]) * 1024)
        time.sleep(0.005)
    return peak


def test_every_pixel_of_a_large_image(kiln: Kiln, device: str) -> None:
    x = random_array(3250 * 4333, 2)
    kiln.save("x.npy", x)
    if "ASAN_OPTIONS" in kiln.env:  # AddressSanitizer would hold on to 256 MiB of freed memory.
        kiln.env["ASAN_OPTIONS"] += ":quarantine_size_mb=4"
    with kiln.start(*kiln.echo_command(device=device)) as process:
        peak = peak_memory_bytes(process)
    assert process.returncode == 0
    assert np.array_equal(np.load(kiln.folder / "y.npy"), x)
    if device == "cpu":  # Its device memory is the process's own.
        assert 0 < peak < x.nbytes


def assert_old_output_alone(kiln: Kiln) -> None:
    assert (kiln.folder / "y.npy").read_text() == "old"
    assert sorted(file.name for file in kiln.folder.iterdir()) == ["config.json", "x.npy", "y.npy"]


def test_a_failed_write_keeps_the_old_output(kiln: Kiln) -> None:
    kiln.save("x.npy", random_array(100_000, 2))
    kiln.write("y.npy", "old")
    small_files_only = ("sh", "-c", 'trap "" XFSZ; ulimit -f 64; exec "$@"', "sh")
    assert "cannot write y.npy" in kiln.run(*kiln.echo_command(), status=1, wrapper=small_files_only).stderr
    assert_old_output_alone(kiln)


def is_writing(folder: Path) -> bool:
    try:
        return any(file.stat().st_size > 0 for file in folder.glob("*.tmp"))
    except FileNotFoundError:  # The empty one that tests whether the folder can be written.
        return False


def test_an_interrupt_keeps_the_old_output(kiln: Kiln) -> None:
    kiln.save("x.npy", random_array(20_000_000))
    kiln.write("y.npy", "old")
    process = kiln.start(*kiln.infer_command(MLP, "--in-dims", 1))
    while process.poll() is None and not is_writing(kiln.folder):
        time.sleep(0.001)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1]
    assert process.returncode == 1
    assert_old_output_alone(kiln)


def test_where_the_output_goes(kiln: Kiln) -> None:
    x = random_array(4, 2)
    kiln.save("x.npy", x)
    output = kiln.folder / "y.npy"

    output.symlink_to("x.npy")
    assert "would overwrite x.npy" in kiln.refuse(*kiln.echo_command())
    output.unlink()

    output.symlink_to(kiln.write("elsewhere/real.npy", "old"))
    kiln.run(*kiln.echo_command())
    assert_array_equal(np.load(kiln.folder / "elsewhere/real.npy"), x)
    output.unlink()

    output.mkdir()
    assert "not a regular file" in kiln.refuse(*kiln.echo_command())


@pytest.mark.gpu
def test_a_second_process_never_loads_nvrtc(kiln: Kiln) -> None:
    kiln.save("x.npy", random_array(4, 2))
    command = kiln.infer_command(EXAMPLE, device="auto")
    assert kiln.loads_nvrtc(*command)
    assert not kiln.loads_nvrtc(*command)


@pytest.mark.gpu
def test_warming_by_name_serves_the_gpu(kiln: Kiln) -> None:
    kiln.save("x.npy", random_array(4, 2))
    kiln.run("warm", EXAMPLE, "--arch", kiln.report("doctor")["gpu"]["arch"])
    assert not kiln.loads_nvrtc(*kiln.infer_command(EXAMPLE, device="cuda:0"))


def test_the_example_program_agrees_with_the_command(kiln: Kiln) -> None:
    kiln.save("x.npy", np.repeat(np.arange(4)[:, None] / 4, 16, axis=1))
    want = kiln.output_of(kiln.infer_command(MLP))
    printed = subprocess.check_output([kiln.binary.with_name("example_infer"), kiln.folder / "config.json", "cpu"])
    assert_allclose(np.loadtxt(printed.decode().splitlines()), want, rtol=1e-5)


def test_the_example_files_fit_together(kiln: Kiln) -> None:
    (kiln.folder / "x.npy").symlink_to(ROOT / "examples" / "points.npy")
    assert kiln.output_of(kiln.infer_command(EXAMPLE)).shape == (256, 3)
