import re

import pytest

from harness import MLP, ROOT, Kiln

COMMANDS = ["warm", "inspect", "source", "infer", "fit", "convert", "check", "bench", "doctor"]


def test_help_and_version(kiln: Kiln) -> None:
    overview = kiln.run("--help").stdout
    for command in COMMANDS:
        assert command in overview
        assert "--json" in kiln.run(command, "--help").stdout
    assert kiln.run("--version").stdout == f"kiln {kiln.report('doctor')['version']}\n"


@pytest.mark.parametrize("command", [*COMMANDS, "cache", "cache prune"])
def test_the_manual_has_every_command_and_flag(kiln: Kiln, command: str) -> None:
    manual = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    flags = set(re.findall(r"(?<!=)--[a-z-]+", kiln.run(*command.split(), "--help").stdout))
    assert f"kiln {command}" in manual
    assert flags <= set(re.findall(r"--[a-z-]+", manual))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "name a command"),
        ("train", "train"),
        ("inspect", "config"),
        ("inspect absent.json", "absent.json"),
        ("inspect bare.json", "--in-dims"),
        ("inspect bare.json --in-dims 2", "--out-dims"),
        ("inspect c.json --fast", "--fast"),
        ("inspect c.json --in-dims 0", "--in-dims"),
        ("inspect c.json --out-dims 99999999999", "--out-dims"),
        ("inspect c.json --only loss", "--only"),
        ("inspect c.json --network rgb_network", "no section"),
        ("inspect c.json --device tpu", "tpu"),
        ("inspect c.json --arch sm_1", "sm_1"),
        ("inspect c.json --set network.n_neurons", "KEY=VALUE"),
        ("inspect c.json --set network.n_neurons=16,", "empty"),
        ("inspect c.json --set network.activation=Relish", "Relish"),
        ("inspect c.json" + " --set a=1,2" * 14, "variants"),
        ("source c.json", "--arch"),
        ("source c.json --arch sm_80 --set network.n_neurons=16,32", "sweeps"),
        ("warm", "needs a config"),
        ("warm c.json", "--arch"),
        ("warm c.json --device cpu", "--arch"),
        ("warm c.json --passes third", "--passes"),
        ("warm c.json -j 0", "--jobs"),
        ("warm --kernel k.cu", "--entry"),
        ("warm --kernel k.cu --entry k --arch sm_80", "k.cu"),
        ("infer c.json --input x.npy", "--output"),
        ("fit c.json", "--image"),
        ("fit c.json --input x.npy", "--target"),
        ("fit c.json --image p.png --input x.npy --target y.npy", "excludes"),
        ("fit c.json --input x.npy --target y.npy --render r.png", "--image"),
        ("fit c.json --image absent.png", "absent.png"),
        ("fit c.json --image c.json", "PNG or JPEG"),
        ("fit c.json --image p.png --render r.jpg", "end in .png"),
        ("fit c.json --image p.png --steps -1", "--steps"),
        ("fit c.json --image p.png --batch 0", "--batch"),
        ("fit c.json --image p.png --plot p.png", "end in .svg"),
        ("fit c.json --image p.png --plot p.svg --steps 0", "nothing to show"),
        ("fit c.json --image p.png --holdout 20", "such as 0.1"),
        ("fit c.json --image p.png --holdout nan", "such as 0.1"),
        ("fit c.json --image p.png --split-seed 1", "--holdout"),
        ("fit c.json --image p.png --seed 1,-2", "--seed"),
        ("inspect absent.safetensors", "absent.safetensors"),
        ("convert absent.msgpack out.safetensors", "absent.msgpack"),
        ("convert c.json out.safetensors", "params_binary"),
        ("convert c.json c.json", "would overwrite"),
        ("bench c.json --passes backward", "--passes"),
        ("check c.json --seed -1", "--seed"),
        ("bench", "needs a config"),
        ("bench c.json --rows 0", "--rows"),
        ("bench c.json c.json", "two workloads"),
        ("bench c.json --baseline absent.json", "absent.json"),
        ("bench c.json --baseline c.json", "figures under its name"),
        ("bench --workloads c.json", "list of workloads"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(kiln: Kiln, line: str, cause: str) -> None:
    kiln.hide_gpu()
    kiln.write("c.json", MLP)
    kiln.write("bare.json", {})
    assert cause in kiln.refuse(*line.split())


def test_a_result_that_cannot_be_written_is_a_failure(kiln: Kiln) -> None:
    closed_output = ("sh", "-c", 'exec "$@" >&-', "sh")
    command = ("inspect", kiln.write("c.json", MLP), "--device", "cpu")
    assert "cannot write" in kiln.run(*command, status=1, wrapper=closed_output).stderr
