"""inspect, source, check and doctor."""

import re

import pytest

from harness import EXAMPLE, MLP, MLP_PARAMS, Kiln, local_path


def test_inspect_without_a_gpu_shows_config_and_layout(kiln: Kiln) -> None:
    kiln.hide_gpu()
    config = kiln.write("mlp.json", MLP)
    report = kiln.report("inspect", config)
    assert report["n_params"] == MLP_PARAMS
    assert report["config"]["network"]["n_neurons"] == 32
    assert [(block["offset"], block["shape"]) for block in report["layout"]] == [(0, [32, 16]), (512, [16, 32])]
    assert "plan" not in report
    text = kiln.run("inspect", config)
    assert f"{MLP_PARAMS} parameters" in text.stdout
    assert "--arch" in text.stderr


def test_inspect_with_arch_shows_plan_and_kernels(kiln: Kiln) -> None:
    command = ("inspect", kiln.write("mlp.json", MLP), "--arch", "sm_86")
    report, text = kiln.report(*command), kiln.run(*command).stdout
    assert (report["arch"], report["plan"]["kind"]) == ("sm_86", "resident")
    assert "sm_86: resident plan" in text
    kernel = report["kernels"][0]
    assert kernel["registers"] > 0
    columns = ["name", "threads", "registers", "shared_bytes", "stack_bytes", "spill_bytes"]
    assert [str(kernel[column]) for column in columns] in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(("passes", "key"), [("train", "training"), ("infer,second", "second_order")])
def test_inspect_shows_the_kernels_of_other_passes(kiln: Kiln, passes: str, key: str) -> None:
    command = ("inspect", kiln.write("mlp.json", MLP), "--arch", "sm_75", "--passes", passes)
    report, run = kiln.report(*command), kiln.run(*command)
    assert "--arch" not in run.stderr
    kernels = [
        [kernel["name"], str(kernel["threads"])] for kernel in report.get("kernels", []) + report[f"{key}_kernels"]
    ]
    names = {name for name, _ in kernels}
    assert [row[:2] for row in map(str.split, run.stdout.splitlines()) if row and row[0] in names] == kernels != []


def test_sets_combine_and_keep_commas_inside_values(kiln: Kiln) -> None:
    encodings = 'encoding={"otype":"Identity","scale":2},{"otype":"OneBlob","n_bins":4}'
    sets = ("--set", encodings, "--set", "network.n_neurons=16,64", "--set", "network.n_hidden_layers=2")
    quoted = ("--set", 'loss.otype="a\\",b"')
    reports = kiln.report("inspect", *sets, *quoted, kiln.write("mlp.json", MLP), "--device", "cpu")
    sizes = [features * width + width * width + width * 16 for features in (16, 64) for width in (16, 64)]
    assert [report["n_params"] for report in reports] == sizes
    assert reports[1]["name"].endswith(" network.n_neurons=64")


def test_a_key_is_set_in_the_variants_that_have_it(kiln: Kiln) -> None:
    command = ("inspect", kiln.write("mlp.json", MLP), "--device", "cpu", "--set")
    reports = kiln.report(*command, "optimizer.otype=SGD,Adam", "--set", "optimizer.beta1=0.5,0.25")
    assert [(report["name"], report["config"]["optimizer"].get("beta1")) for report in reports] == [
        ("mlp.json optimizer.otype=SGD", None),
        ("mlp.json optimizer.otype=Adam optimizer.beta1=0.5", 0.5),
        ("mlp.json optimizer.otype=Adam optimizer.beta1=0.25", 0.25),
    ]
    assert "nothing reads optimizer.decay;" in kiln.refuse(
        *command, "optimizer.otype=SGD,Adam", "--set", "optimizer.decay=0"
    )
    misplaced = kiln.refuse(*command, "optimizer.otype=Adam,EMA", "--set", "optimizer.learning_rate=1")
    assert "did you mean optimizer.nested.learning_rate?" in misplaced
    assert "undoes the sweep" in kiln.refuse(*command, "optimizer.beta1=0,0.5", "--set", "optimizer={}")


def test_one_part_alone(kiln: Kiln) -> None:
    command = ("inspect", EXAMPLE, "--device", "cpu", "--only")
    assert kiln.report(*command, "encoding")["n_output_dims"] == 48
    assert kiln.report(*command, "encoding", "--alignment", 32)["n_output_dims"] == 64
    assert kiln.report(*command, "network")["n_params"] == 16 * 64 + 64 * 64 + 64 * 16


def test_a_warning_goes_once_to_standard_error(kiln: Kiln) -> None:
    config = kiln.write("mlp.json", {**MLP, "network": {"n_nuerons": 1}})
    result = kiln.run("inspect", config, "--device", "cpu", "--set", "network.n_hidden_layers=1,2")
    assert result.stderr.count("kiln: warning: ") == 1
    assert "n_nuerons" in result.stderr
    assert "n_nuerons" not in result.stdout


def test_source(kiln: Kiln) -> None:
    command = ("source", EXAMPLE, "--arch", "sm_90")
    text = kiln.run(*command).stdout
    assert "__global__" in text
    assert kiln.report(*command) == {"source": text}
    assert kiln.run(*command, "--set", "network.n_neurons=32").stdout != text
    assert not kiln.loads_nvrtc(*command)


def test_check(kiln: Kiln, device: str) -> None:
    command = ("check", EXAMPLE, kiln.write("mlp.json", MLP), "--device", device, "--rows", 777)
    report = kiln.report(*command)
    assert report["passed"]
    assert [result["name"] for result in report["results"]] == [str(EXAMPLE), "mlp.json"]
    for result in report["results"]:
        assert result["rows"] == 777
        assert 0 < result["error"] <= result["tolerance"]
        assert result["gradients"]
        assert all(gradient["error"] <= gradient["tolerance"] for gradient in result["gradients"])
    assert kiln.report(*command, "--seed", 2)["results"][0]["error"] != report["results"][0]["error"]
    assert f" {report['results'][0]['gradients'][0]['name']}: error " in kiln.run(*command).stdout
    assert [line.split()[0] for line in kiln.run(*command, "--passes", "infer").stdout.splitlines()] == ["ok", "ok"]


@pytest.mark.parametrize("one_pass", ["train", "backward", "second"])
def test_check_without_inference_prints_only_gradients(kiln: Kiln, one_pass: str) -> None:
    text = kiln.run("check", kiln.write("mlp.json", MLP), "--device", "cpu", "--rows", 64, "--passes", one_pass).stdout
    verdict, *gradients = text.splitlines()
    assert verdict == "ok     mlp.json: 64 rows on cpu (reference)"
    assert any("matrices: error " in line for line in gradients)


def test_check_fails_where_the_numbers_overflow(kiln: Kiln) -> None:
    config = {"n_input_dims": 2, "encoding": {"otype": "Identity", "scale": 3e38, "offset": 3e38}}
    command = ("check", kiln.write("huge.json", config), "--only", "encoding", "--device", "cpu")
    assert not kiln.report(*command, status=1)["passed"]
    assert kiln.run(*command, status=1).stdout.startswith("FAILED huge.json: error not finite")


def test_check_fails_where_it_can_compare_nothing(kiln: Kiln) -> None:
    config = kiln.write("c.json", {**MLP, "n_output_dims": 24, "loss": {"otype": "CrossEntropy"}})
    command = ("check", config, "--passes", "train", "--device", "cpu")
    assert "output_activation" in kiln.run(*command, status=1).stdout
    assert "(at layer " in kiln.run(*command, "--set", "network.output_activation=Sigmoid").stdout


def test_doctor(kiln: Kiln) -> None:
    kiln.hide_gpu()
    report = kiln.report("doctor")
    assert local_path(report["cache"]["path"]).is_relative_to(kiln.folder / "cache")
    # The set-up scripts read these lines.
    text = kiln.run("doctor").stdout
    assert f"\nGPU    problem  {report['gpu']['problem']}" in text
    assert f"\nNVRTC  ok       {report['nvrtc']['version']}" in text

    kiln.env["KILN_NVRTC"] = str(kiln.folder / "absent.so")
    assert "absent.so" in kiln.report("doctor")["nvrtc"]["problem"]


def test_inspect_gives_each_kernel_the_threads_that_it_is_compiled_for(kiln: Kiln) -> None:
    target = (EXAMPLE, "--in-dims", "2", "--out-dims", "3", "--arch", "sm_80")
    source = kiln.report("source", *target)["source"]
    kernels = kiln.report("inspect", *target)["kernels"]
    assert len({kernel["threads"] for kernel in kernels}) > 1
    for kernel in kernels:
        assert re.search(rf"__launch_bounds__\({kernel['threads']}, \d+\) {kernel['name']}\(", source)
