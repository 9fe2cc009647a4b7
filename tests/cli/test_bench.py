"""The shape and arithmetic of what bench reports. How long anything takes is never asserted."""

import json
import math
from typing import Any

import pytest

from harness import EXAMPLE, MLP, MLP_PARAMS, ROOT, Kiln

WORKLOADS = [{"name": "a", "config": MLP}, {"name": "b", "points": "rays", "config": MLP}]


def test_figures_stand_under_each_name(kiln: Kiln, device: str) -> None:
    results = kiln.report("bench", EXAMPLE, "--set", "network.n_neurons=16,32", "--rows", "64,33", "--device", device)
    assert list(results) == [f"{EXAMPLE} network.n_neurons={width}" for width in (16, 32)]
    for result in results.values():
        assert result["passed"]
        assert result["infer_6_us"] > 0
        assert result["infer_33_rows_us"] > 0
        assert result["error_6"] <= result["tolerance"]
        assert result["train_6_us"] > 0
        assert result["last_loss_6"] < result["first_loss_6"]
        assert result["skipped_steps_6"] == 0


def test_start_up_is_timed_in_a_cache_of_its_own_unless_rows_are_named(kiln: Kiln, device: str) -> None:
    (kiln.folder / "tmp").mkdir()
    kiln.env["TMPDIR"] = str(kiln.folder / "tmp")
    baseline = kiln.write("b.json", {"mlp.json": {"cold_start_ms": {"inference": 1234.5}}})
    command = ("bench", kiln.write("mlp.json", MLP), "--baseline", baseline, "--device", device)
    run = kiln.run(*command, "--json")
    result = json.loads(run.stdout)["mlp.json"]
    assert list(result["cold_start_ms"]) == list(result["warm_start_ms"]) == ["inference", "training"]
    assert "1234.5" in run.stderr
    assert result["scratch_mib"] == 0 <= result["train_scratch_mib"]
    assert 0 < result["worst_gradient"]["error"] <= result["worst_gradient"]["tolerance"]
    assert not list((kiln.folder / "tmp").glob("kiln-bench-*"))
    assert "cold_start_ms" not in kiln.report(*command, "--rows", 8)["mlp.json"]


def test_compares_with_the_faster_mode_and_not_the_target(kiln: Kiln) -> None:
    baseline = {
        "a": {"offline": {"infer_6_us": 9000}, "jit": {"infer_6_us": 7000}, "target": {"infer_6_us": 1}},
        "b": {"offline": {"infer_6_us": 3000}, "jit": {"infer_6_us": 5000}, "n_params": MLP_PARAMS},
    }
    files = ("--workloads", kiln.write("w.json", WORKLOADS), "--baseline", kiln.write("b.json", baseline))
    run = kiln.run("bench", *files, "--rows", 64, "--device", "cpu", "--json")
    a, b = json.loads(run.stdout).values()
    assert (a["baseline_6_us"], b["baseline_6_us"]) == (7000, 3000)
    assert a["speedup_6"] == pytest.approx(7000 / a["infer_6_us"])
    assert f"Geometric mean of 2 speed-ups: {math.sqrt(a['speedup_6'] * b['speedup_6']):.2f}x" in run.stderr


def test_training_has_its_own_ratios(kiln: Kiln) -> None:
    baseline = {"a": {"jit": {"train_6_us": 800, "infer_6_us": 1}}, "b": {"offline": {"train_6_us": 200}}}
    files = ("--workloads", kiln.write("w.json", WORKLOADS), "--baseline", kiln.write("b.json", baseline))
    run = kiln.run("bench", *files, "--passes", "train", "--rows", 64, "--device", "cpu", "--json")
    a, b = json.loads(run.stdout).values()
    assert "infer_6_us" not in a
    assert a["train_speedup_6"] == pytest.approx(800 / a["train_6_us"])
    assert f"2 speed-ups: {math.sqrt(a['train_speedup_6'] * b['train_speedup_6']):.2f}x" in run.stderr


@pytest.mark.parametrize(("edit", "skips"), [("optimizer.learning_rate=0", False), ("loss.otype=CrossEntropy", True)])
def test_steps_that_do_not_train_fail(kiln: Kiln, edit: str, skips: bool) -> None:
    command = ("bench", kiln.write("mlp.json", MLP), "--set", edit, "--rows", 64, "--device", "cpu")
    result = kiln.report(*command, status=1)["mlp.json"]
    assert not result["passed"]
    assert (result["skipped_steps_6"] > 0) == skips


def test_its_own_output_is_a_baseline_for_the_same_model(kiln: Kiln) -> None:
    command = ("bench", kiln.write("mlp.json", MLP), "--rows", 8, "--device", "cpu")
    before = kiln.report(*command)
    baseline = ("--baseline", kiln.write("before.json", before))
    assert kiln.report(*command, *baseline)["mlp.json"]["baseline_3_us"] == before["mlp.json"]["infer_3_us"]
    other_model = kiln.run(*command, *baseline, "--set", "network.n_neurons=16")
    assert "not compared" in other_model.stderr
    assert "mlp.json" in other_model.stdout
    assert "Geometric mean" not in other_model.stdout


def test_a_result_that_is_not_finite_fails(kiln: Kiln) -> None:
    overflow = ("--only", "encoding", "--set", "encoding.scale=3e38", "--set", "encoding.offset=3e38")
    results = kiln.report("bench", kiln.write("mlp.json", MLP), *overflow, "--device", "cpu", status=1)
    assert not results["mlp.json"]["passed"]


def test_a_bad_workload_is_named(kiln: Kiln) -> None:
    file = kiln.write("w.json", [{"name": "odd", "points": "spiral", "config": MLP}])
    assert 'workload odd: "points" is "spiral"' in kiln.refuse("bench", "--workloads", file)
    assert "is not JSON" in kiln.refuse("bench", "--workloads", kiln.write("w.json", "[{"))


@pytest.mark.gpu
def test_default_row_counts_and_the_floor(kiln: Kiln) -> None:
    result = kiln.report("bench", kiln.write("mlp.json", MLP))["mlp.json"]
    assert result["device"] == kiln.report("doctor")["gpu"]["name"]
    assert 0 < result["error_20"] <= result["tolerance"]
    assert min(result["infer_14_us"], result["train_18_us"], result["train_14_us"]) > 0
    moving_the_rows_us = 2**20 * (16 + 3) * 4 / 3e6
    known_card = result["device"] == "NVIDIA H100 80GB HBM3"
    assert result.get("floor_20_us") == (pytest.approx(moving_the_rows_us) if known_card else None)
    step_us = (2**18 * (16 + 3) * 4 + MLP_PARAMS * 34) / 3e6
    assert result.get("train_floor_18_us") == (pytest.approx(step_us) if known_card else None)


def test_the_floor_lets_rows_share_the_sectors_that_they_load(kiln: Kiln) -> None:
    level = {"otype": "DenseGrid", "n_levels": 1, "base_resolution": 50}
    config = kiln.write("dense.json", {**MLP, "n_input_dims": 3, "encoding": level})
    result = kiln.report("bench", config, "--passes", "infer", "--rows", 4096, "--device", "cpu").popitem()[1]
    # As they come, the rows load about 18,000 sectors. The level has 15,625, and a third of those go untouched.
    assert result["floor_12_work"]["table_loads"] == pytest.approx(10_800, rel=0.03)


def test_the_floor_counts_table_sectors_and_the_optimizer(kiln: Kiln) -> None:
    level = {"otype": "HashGrid", "n_levels": 1, "base_resolution": 256, "log2_hashmap_size": 19}
    config = {**MLP, "n_input_dims": 3, "encoding": level, "optimizer": {"otype": "Adam"}}
    small = {**config, "encoding": {**level, "log2_hashmap_size": 14}}
    workloads = [
        {"name": "uniform", "config": config},
        {"name": "rays", "points": "rays", "config": config},
        {"name": "small", "config": small},
        {"name": "sgd", "config": {**small, "optimizer": {"otype": "SGD"}}},
    ]
    rows = 256
    results = kiln.report("bench", "--workloads", kiln.write("w.json", workloads), "--rows", rows, "--device", "cpu")
    infer = {name: result["floor_8_work"] for name, result in results.items()}
    step = {name: result["train_floor_8_work"] for name, result in results.items()}
    row_bytes = rows * (3 + 3) * 4

    # A cell has four edges along x. One in eight crosses a sector of fp16 pairs, and one in four a sector of fp32 ones.
    assert infer["uniform"]["table_loads"] == pytest.approx(rows * 4 * (1 + 1 / 8), rel=0.02)
    assert step["uniform"]["table_atomics"] == pytest.approx(rows * 4 * (1 + 1 / 4), rel=0.02)
    assert (infer["uniform"]["table_atomics"], infer["uniform"]["bytes"]) == (0, row_bytes)
    assert infer["uniform"]["flops"] == rows * 2 * (16 * 32 + 32 * 3)
    # A ray crosses about twenty cells of this level in its 32 points.
    assert 0.1 < infer["rays"]["table_loads"] / infer["uniform"]["table_loads"] < 0.4
    assert step["small"]["table_loads"] == step["small"]["table_atomics"] == 0

    # So few rows seldom meet, so each sector that they touch has its own eight parameters to update.
    updated = MLP_PARAMS + 8 * step["uniform"]["table_atomics"]
    assert step["uniform"]["bytes"] - row_bytes == pytest.approx(34 * updated, rel=0.02)
    assert (step["sgd"]["bytes"] - row_bytes) / 18 == pytest.approx((step["small"]["bytes"] - row_bytes) / 34)


def test_the_workloads_are_the_models_that_the_peer_timed(kiln: Kiln) -> None:
    peer = json.loads((ROOT / "bench" / "peer-h100.json").read_text())
    results: dict[str, Any] = {}
    for file in ("workloads.json", "nerf-workloads.json"):
        for workload in json.loads((ROOT / "bench" / file).read_text()):
            results[workload["name"]] = kiln.report(
                "inspect", kiln.write("config.json", workload["config"]), "--device", "cpu"
            )
    assert {name: results[name]["n_params"] for name in results} == {name: peer[name]["n_params"] for name in peer}
