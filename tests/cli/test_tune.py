"""warm --tune. Which plan wins is never asserted here, as that is a matter of time."""

from pathlib import Path

import numpy as np
import pytest

from harness import MLP, Kiln, random_array

QUICKLY = ("--tune", "--rows", "64,256", "--budget", "1e-6")


@pytest.fixture
def mock_gpu(kiln: Kiln) -> Kiln:
    """With the stand-in for the driver, whose kernels do nothing."""
    kiln.env["LD_PRELOAD"] = str(Path(kiln.binary).with_name("libmock_driver.so"))
    kiln.env["ASAN_OPTIONS"] = kiln.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return kiln


def test_it_shows_progress_and_a_table_and_keeps_an_entry(mock_gpu: Kiln) -> None:
    config = mock_gpu.write("mlp.json", MLP)
    run = mock_gpu.run("warm", config, *QUICKLY, "--sample", mock_gpu.save("x.npy", random_array(10, 16)))
    assert "tuning inference: candidate 1," in run.stderr
    assert [line.split()[:3] for line in run.stdout.splitlines() if "1.00x" in line] == [
        ["inference", "default", "64"],
        ["inference", "default", "256"],
    ]
    assert "raise --budget" in run.stdout
    assert "inference tuned for mock" in mock_gpu.run("cache", "list").stdout
    assert "inference tuned for mock" in mock_gpu.run("inspect", config).stderr
    assert "tuned for" not in mock_gpu.run("inspect", config, "--untuned").stderr
    mock_gpu.env["KILN_UNTUNED"] = "1"
    assert "tuned for" not in mock_gpu.run("inspect", config).stderr
    (tuned,) = mock_gpu.report("warm", config, *QUICKLY)["tuned"]
    assert (tuned["name"], tuned["device"], tuned["passes"][0]["finished"]) == (config, "mock", False)


def test_a_sample_that_does_not_suit_is_named(mock_gpu: Kiln) -> None:
    command = ("warm", mock_gpu.write("mlp.json", MLP), *QUICKLY, "--sample")
    for sample, cause in ((random_array(10, 3), "expected (rows, 16)"), (np.zeros((0, 16)), "at least one row")):
        assert cause in mock_gpu.run(*command, mock_gpu.save("x.npy", sample), status=2).stderr
    table = mock_gpu.write("x.csv", "a,b,c\n0.5,1,2\n")
    assert "x.csv:c,a has shape (1, 2)" in mock_gpu.run(*command, f"{table}:c,a", status=2).stderr


def test_it_needs_a_gpu_and_a_config(kiln: Kiln) -> None:
    kiln.hide_gpu()
    config = kiln.write("mlp.json", MLP)
    assert "--tune needs the GPU" in kiln.refuse("warm", config, "--tune")
    assert "--tune needs a config" in kiln.refuse("warm", "--kernel", config, "--entry", "k", "--tune")
    assert "excludes" in kiln.refuse("warm", config, "--tune", "--arch", "sm_90")
    assert "requires --tune" in kiln.refuse("warm", config, "--budget", 5)


@pytest.mark.gpu
def test_tuned_plans_pass_the_check_and_need_no_compiler(kiln: Kiln) -> None:
    config = kiln.write("mlp.json", MLP)
    (tuned,) = kiln.report("warm", config, "--tune", "--passes", "infer,train", "--budget", 30)["tuned"]
    assert [len(one["candidates"]) > 1 for one in tuned["passes"]] == [True, True]
    kiln.run("check", config, "--passes", "infer,train", "--cache-only")
