"""Models with indices among their inputs, through the command."""

from collections.abc import Callable

import numpy as np
import pytest

from harness import Kiln

CODES = {
    "n_instances": 3,
    "inputs": [{"name": "x", "n_dims": 3}, {"name": "camera", "n_dims": 1}],
    "nodes": [
        {"name": "planes", "otype": "Planes", "input": "x", "n_levels": 1, "base_resolution": 4},
        {"name": "code", "otype": "Embedding", "input": "camera", "n_entries": 5, "n_output_dims": 4},
        {"name": "y", "otype": "MLP", "input": ["planes", "code"], "n_output_dims": 1, "n_neurons": 16,
         "n_hidden_layers": 1},
    ],
    "outputs": "y",
    "loss": {"otype": "L2"},
    "optimizer": {"learning_rate": 0.02},
}  # fmt: skip
FIT = ("fit", "codes.json", "--input", "x.npy", "--target", "t.npy", "--batch", "256", "--steps", "200")


def rows(kiln: Kiln) -> tuple[np.ndarray, np.ndarray]:
    kiln.write("codes.json", CODES)
    random = np.random.default_rng(1)
    x = np.column_stack([random.uniform(-4, 4, (600, 3)), random.integers(5, size=600), random.integers(3, size=600)])
    target = (x[:, :1] / 4 + (x[:, 3:4] % 2)) * (x[:, 4:] - 1)
    kiln.save("x.npy", x)
    kiln.save("t.npy", target)
    return x, target


def test_fit_scales_positions_and_leaves_indices_alone(kiln: Kiln, device: str) -> None:
    _, target = rows(kiln)
    kiln.run(*FIT, "--save", "m.kiln", "--device", device)
    kiln.run("infer", "m.kiln", "--input", "x.npy", "--output", "y.npy", "--device", device)
    assert np.mean((np.load(kiln.folder / "y.npy") - target) ** 2) < target.var() / 20


@pytest.mark.parametrize(("change", "cause"), [(lambda i: i + 1, "from 1 to 5"), (lambda i: i / 4, "fractions")])
def test_indices_that_name_nothing_are_refused(
    kiln: Kiln, change: Callable[[np.ndarray], np.ndarray], cause: str
) -> None:
    x, _ = rows(kiln)
    x[:, 3] = change(x[:, 3])
    kiln.save("x.npy", x)
    message = kiln.refuse(*FIT, "--device", "cpu")
    assert "input 3 is an index, a whole number from 0 to 4" in message
    assert cause in message
    infer = ("infer", "codes.json", "--input", "x.npy", "--output", "y.npy", "--device", "cpu")
    assert "input 3 is an index, a whole number from 0 to 4, but row" in kiln.refuse(*infer)


def test_the_last_column_of_the_data_is_the_instance(kiln: Kiln) -> None:
    kiln.save("x.npy", np.array([[0.5, 0.25, 1]]))
    config = {"n_instances": 2, "encoding": {"otype": "Identity"}}
    assert kiln.output_of(kiln.infer_command(config, "--only", "encoding")).tolist() == [[0.5, 0.25]]


def test_bench_makes_valid_indices(kiln: Kiln, device: str) -> None:
    workloads = [{"name": "a", "config": CODES}, {"name": "b", "config": CODES, "points": "rays", "indices": "sorted"}]
    kiln.write("w.json", workloads)
    results = kiln.report("bench", "--workloads", "w.json", "--rows", "512", "--device", device)
    assert [result["passed"] for result in results.values()] == [True, True]


def test_calls_with_a_count_have_kernels_of_their_own(kiln: Kiln) -> None:
    kiln.write("c.json", {"n_input_dims": 1, "encoding": {"otype": "Identity"}})
    warm = ("warm", "c.json", "--only", "encoding", "--arch", "sm_80")
    kiln.run(*warm)
    assert kiln.report(*warm, "--passes", "counted")["compiled"] == 1
