"""The scripts in bench/. How long anything takes is never asserted."""

import importlib
import json
import subprocess
import sys
from types import ModuleType
from xml.etree import ElementTree

import numpy as np
import pytest

from harness import ROOT, Kiln

WORKLOADS = ROOT / "bench" / "workloads.json"


def script(name: str, *arguments: object, status: int = 0) -> str:
    command = [sys.executable, "-B", str(ROOT / "bench" / name), *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == status, run.stderr
    return run.stdout


@pytest.fixture
def baseline(monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "bench")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return importlib.import_module("pytorch_baseline")


def test_the_sweep_is_valid_and_its_report_finds_planted_cliffs(kiln: Kiln) -> None:
    workloads = json.loads(script("sweep.py", "write", "--configs", kiln.folder / "sweep"))
    for workload in workloads:
        assert "warning" not in kiln.run("inspect", f"sweep/{workload['name']}.json", "--device", "cpu").stderr

    results = {workload["name"]: {"passed": True, "infer_20_us": 100, "speedup_20": 2.0} for workload in workloads}
    assert "No cliffs" in script("sweep.py", "report", kiln.folder / kiln.write("results.json", results))
    results["width=33"]["infer_20_us"] = results["activation=Tanh"]["infer_20_us"] = 200
    results["inputs=3"]["speedup_20"] = 0.9
    report = script("sweep.py", "report", kiln.folder / kiln.write("results.json", results), status=1)
    assert {line.split()[1] for line in report.splitlines() if "=" in line} == {
        "width=33",
        "activation=Tanh",
        "inputs=3",
    }


def test_drawn_workloads_are_valid_and_follow_the_seed(kiln: Kiln) -> None:
    drawn = script("sweep.py", "draw", "--seed", 1, "--count", 12)
    assert (
        drawn
        == script("sweep.py", "draw", "--seed", 1, "--count", 12)
        != script("sweep.py", "draw", "--seed", 2, "--count", 12)
    )
    for workload in json.loads(drawn):
        config = kiln.write("config.json", workload["config"])
        assert "warning" not in kiln.run("inspect", config, "--device", "cpu").stderr


def test_the_chart_is_to_scale(kiln: Kiln) -> None:
    results = {
        "a<b": {"device": "H", "speedup_20": 1, "train_speedup_18": 0.5},
        "c": {"device": "H", "speedup_20": 4, "train_speedup_18": 2},
    }
    svg = ElementTree.fromstring(script("chart.py", kiln.folder / kiln.write("results.json", results)))
    bars = [float(rect.attrib["width"]) for rect in svg.findall("{*}rect")[1:]]
    assert [bar / bars[0] for bar in bars] == [1, 4, 2, 0.5, 2, 1]
    script("chart.py", kiln.folder / kiln.write("results.json", {"a": {"speedup_20": 1}}), status=2)


@pytest.mark.parametrize("name", ["image", "nerf", "oneblob", "nrc", "tiny", "wide", "head", "eikonal"])
def test_pytorch_computes_what_kiln_does(kiln: Kiln, baseline: ModuleType, name: str) -> None:
    torch = baseline.torch
    torch.manual_seed(0)
    config = baseline.read_workloads(WORKLOADS)[name]["config"]
    model = baseline.Model(config).requires_grad_(False)
    for values in [*model.biases, *model.encoding.parameters()]:
        values.uniform_(-1, 1)
    x = torch.rand(200, config["n_input_dims"])
    np.save(kiln.folder / "x.npy", x.numpy())
    np.save(kiln.folder / "p.npy", torch.nn.utils.parameters_to_vector(model.parameters()).numpy())
    kiln.run(
        "infer",
        kiln.write("c.json", config),
        "--input",
        "x.npy",
        "--output",
        "y.npy",
        "--params",
        "p.npy",
        "--device",
        "cpu",
    )
    want = np.load(kiln.folder / "y.npy")
    assert np.linalg.norm(model(x).numpy() - want) <= 1e-3 * np.linalg.norm(want)


def test_the_pytorch_baseline_trains_and_is_one_for_bench(kiln: Kiln, baseline: ModuleType) -> None:
    workloads = baseline.read_workloads(WORKLOADS)
    workloads["sdf"]["config"]["encoding"]["log2_hashmap_size"] = 8
    file = kiln.folder / kiln.write("w.json", [workloads["sdf"]])
    options = ("--workloads", file, "--device", "cpu")
    times = json.loads(script("pytorch_baseline.py", *options, "--modes", "eager", "--log2-rows", 5, 5))
    assert list(times["eikonal"]["eager"]) == ["train_5_us"]
    result = kiln.report("bench", *options, "--rows", 32, "--baseline", kiln.write("b.json", times))["sdf"]
    assert result["train_baseline_5_us"] == times["sdf"]["eager"]["train_5_us"]
