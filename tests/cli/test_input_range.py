"""fit on data outside 0..1."""

from typing import Any

import numpy as np
import pytest

from harness import Argument, Array, Kiln

GRID = {"otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 10, "base_resolution": 4}
UNIT = np.random.default_rng(1).random((1024, 2))


def fit(kiln: Kiln, encoding: object, x: Array, y: Array, device: str = "cpu", **keys: object) -> list[Argument]:
    network = {"n_neurons": 16, "n_hidden_layers": 1}
    config = {"encoding": encoding, "network": network, "loss": {"otype": "L2"}, "optimizer": {"learning_rate": 0.01}}
    data = ("--input", kiln.save("x.npy", x), "--target", kiln.save("t.npy", y), "--save", "m.safetensors")
    return ["fit", kiln.write("c.json", {**config, **keys}), *data, "--batch", 256, "--device", device]


def stored_range(kiln: Kiln) -> Any:
    return kiln.report("inspect", "m.safetensors", "--device", "cpu")["config"].get("input_range")


@pytest.mark.parametrize("encoding", [GRID, {"otype": "OneBlob"}, {"otype": "Frequency", "n_frequencies": 3}])
def test_shifted_data_fits_as_well(kiln: Kiln, device: str, encoding: object) -> None:
    y = np.sin(5 * UNIT[:, :1]) * UNIT[:, 1:]
    unit = kiln.report(*fit(kiln, encoding, UNIT, y, device), "--steps", 400)["mse"]
    assert stored_range(kiln) is None
    shifted = kiln.report(*fit(kiln, encoding, UNIT * [30, 500] - [15, 2000], y, device), "--steps", 400)["mse"]
    assert shifted < 2 * unit
    learned = kiln.output_of(kiln.infer_command(kiln.folder / "m.safetensors", device=device))
    assert np.mean((learned - y) ** 2) == pytest.approx(shifted, rel=1e-2)


def test_only_the_columns_that_need_it_are_mapped(kiln: Kiln) -> None:
    columns: list[tuple[object, list[Any], list[Any]]] = [
        ({**GRID, "n_dims_to_encode": 3}, [(-3, 5), (0.25, 0.5), (7, 7)], [[-3, 5], [0, 1], [6.5, 7.5]]),
        ({"otype": "OneBlob", "n_bins": 8, "n_dims_to_encode": 1}, [(2, 8)], [[1, 9]]),
        ({"otype": "Identity", "n_dims_to_encode": 1}, [(-9, 9)], [[0, 1]]),
        ({"otype": "Frequency", "n_dims_to_encode": 2}, [(-1, 1), (0, 10)], [[0, 1], [0, 10]]),
        ({**GRID, "fixed_point_pos": True, "n_dims_to_encode": 2}, [(-3, 5)] * 2, [[0, 1]] * 2),
        ({"otype": "NRC"}, [(-1, 1)] * 8 + [(0, 9)], [[0, 1]] * 3 + [[-2, 2]] * 5 + [[0, 1]]),
    ]
    x = np.array([ends for _, extents, _ in columns for ends in extents], np.float32).T
    encoding = {"otype": "Composite", "nested": [part for part, _, _ in columns]}
    assert "input_range=[[-3,5],[0,1]," in kiln.run(*fit(kiln, encoding, x, x[:, :1]), "--steps", 0).stderr
    assert stored_range(kiln) == [ends for _, _, ranges in columns for ends in ranges]


def test_a_range_that_is_given_or_stored_stays(kiln: Kiln) -> None:
    x = np.array([[0, -2], [1, 3.0]])
    command = fit(kiln, GRID, x, x, input_range=[[0, 1], [0, 1]])
    assert "column 1 runs from -2 to 3" in kiln.run(*command, "--steps", 0).stderr
    assert stored_range(kiln) == [[0, 1], [0, 1]]

    _, _, *flags = command = fit(kiln, GRID, x, x)
    kiln.run(*command, "--steps", 1)
    resume = ("fit", "m.safetensors", *flags, "--steps", 1)
    kiln.run(*resume, "--strict")
    kiln.save("x.npy", x * [1, 2])
    assert "from -4 to 6, but the model's input_range for it is [-2, 3]" in kiln.refuse(*resume, "--strict")
    kiln.run(*resume)
    assert stored_range(kiln) == [[0, 1], [-2, 3]]


@pytest.mark.parametrize("instances", [{}, {"n_instances": 2}])
def test_a_formula_that_leaves_a_grids_range_is_named(kiln: Kiln, instances: dict[str, int]) -> None:
    def warnings(formula: str, **keys: object) -> str:
        graph = {
            "inputs": [{"name": "p", "n_dims": 2}, {"name": "other", "n_dims": 1}],
            "nodes": [
                {"name": "learned", "otype": "MLP", "input": "other", "n_output_dims": 1, "n_hidden_layers": 0},
                {"name": "q", "otype": "Formula", "formula": formula},
                {"name": "features", "input": ["other", "q[1]"], **GRID},
                {"name": "y", "otype": "MLP", "input": ["features", "learned"], "n_output_dims": 1, "n_neurons": 16},
            ],
            "outputs": "y",
        }
        x = np.hstack([100 * UNIT, UNIT[:, :1], np.zeros((len(UNIT), len(instances)))])
        data = ("--input", kiln.save("x.npy", x), "--target", kiln.save("t.npy", UNIT[:, :1]))
        config = kiln.write("c.json", {**graph, **instances, **keys})
        lines = kiln.run("fit", config, *data, "--steps", 0, "--device", "cpu").stderr.splitlines()
        return "".join(line for line in lines if "warning" in line)

    assert "column 1 of what the node features reads runs from 0." in warnings("[p[1], p[0]]")
    assert not warnings("p / 100")
    assert not warnings("[p[1], p[0]]", input_range=[[0, 100]] * 2 + [[0, 1]] * (1 + len(instances)))
    assert not warnings("p * learned")


@pytest.mark.parametrize("file", ["rows.npy", "columns.npy", "x.csv"])
def test_a_column_that_float32_flattens_is_named(kiln: Kiln, file: str) -> None:
    command = [*fit(kiln, GRID, UNIT, UNIT[:, :1]), "--steps", 0, "--strict"]
    command[command.index("x.npy")] = file
    # Timestamps, map coordinates, and a constant with the noise of its last bit.
    for start, span, is_lost in (1.7e9, 60, True), (5e6, 1000, False), (0.1, 1e-16, False):
        x = UNIT * [1, span] + [0, start]
        np.save(kiln.folder / "rows.npy", x)
        np.save(kiln.folder / "columns.npy", np.asfortranarray(x))
        np.savetxt(kiln.folder / "x.csv", x, delimiter=",")
        assert ("column 1 runs from 1700000000" in kiln.run(*command, status=2 * is_lost).stderr) == is_lost
