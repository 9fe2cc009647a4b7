"""Graphs through the command, and instant-ngp's NeRF snapshots against the same model in NumPy."""

import gzip
from typing import Any

import msgpack  # type: ignore[import-untyped]
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file

from harness import Argument, Array, Kiln, random_array, relative_error

GRID = {"otype": "HashGrid", "n_levels": 4, "n_features_per_level": 4, "log2_hashmap_size": 10, "base_resolution": 4}
NGP: dict[str, Any] = {
    "encoding": GRID,
    "network": {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1},
    "dir_encoding": {"otype": "SphericalHarmonics", "degree": 4},
    "rgb_network": {"otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 1},
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 0.01},
}
SHAPES = [(16, 16), (16, 16), (32, 32), (16, 32)]
N_WEIGHTS = sum(rows * cols for rows, cols in SHAPES)
PARAMS = (random_array(N_WEIGHTS + 4 * (64 + 3 * 1024)) / 2).astype(np.float16)
CPU = ("--device", "cpu")


def snapshot(kiln: Kiln, name: str = "scene.ingp", **dataset: object) -> str:
    nerf = {"aabb_scale": 4, "dataset": dataset}
    state = {"params_type": "__half", "params_binary": PARAMS.tobytes(), "density_grid_binary": bytes(99), "nerf": nerf}
    packed = msgpack.packb({**NGP, "parent": "base.json", "distortion_map": {}, "snapshot": state})
    (kiln.folder / name).write_bytes(gzip.compress(packed) if name.endswith(".ingp") else packed)
    return name


def outputs_of(kiln: Kiln, config: object, x: Array, *flags: Argument, device: str = "cpu") -> Array:
    kiln.save("x.npy", x)
    return kiln.output_of(kiln.infer_command(config, *flags, device=device))


def raw_outputs(kiln: Kiln, x: Array) -> tuple[Array, Array]:
    """The colour and the density before their activations. The encodings alone are checked elsewhere."""
    grid = {"encoding": {**GRID, "max_resolution": 2048 * 4, "tcnn_kernels": "Precompiled"}}
    tables = kiln.save("tables.npy", PARAMS[N_WEIGHTS:])
    features = outputs_of(kiln, grid, x[:, :3], "--only", "encoding", "--params", tables)
    view = outputs_of(kiln, {"encoding": NGP["dir_encoding"]}, x[:, 3:], "--only", "encoding")
    flat = np.split(PARAMS.astype(np.float64), np.cumsum([rows * cols for rows, cols in SHAPES]))
    a, b, c, d = (matrix.reshape(shape).T for matrix, shape in zip(flat[:-1], SHAPES, strict=True))
    geometry = np.maximum(features @ a, 0) @ b
    return (np.maximum(np.hstack([geometry, view]) @ c, 0) @ d)[:, :3], geometry[:, :1]


@pytest.mark.parametrize(("name", "is_hdr"), [("scene.ingp", False), ("scene.msgpack", True)])
def test_a_nerf_snapshot_converts_with_no_flags(kiln: Kiln, device: str, name: str, is_hdr: bool) -> None:
    assert "warning" not in kiln.run("convert", snapshot(kiln, name, is_hdr=is_hdr), "m.safetensors").stderr
    x = abs(random_array(50, 6))
    color, density = raw_outputs(kiln, x)
    got = outputs_of(kiln, kiln.folder / "m.safetensors", x, device=device)
    assert relative_error(got[:, :3], np.exp(color) if is_hdr else 1 / (1 + np.exp(-color))) < 3e-3
    assert relative_error(got[:, 3:], np.exp(density)) < 3e-3
    for given in (x, x[:, :3]):
        alone = outputs_of(kiln, kiln.folder / "m.safetensors", given, "--outputs", "density", device=device)
        assert relative_error(alone, np.exp(density)) < 3e-3
    assert "expected (rows, 6)" in kiln.refuse(*kiln.infer_command(kiln.folder / "m.safetensors"))


def test_one_model_alone_from_a_nerf_snapshot(kiln: Kiln) -> None:
    convert = ("convert", snapshot(kiln), "m.safetensors")
    assert "warning" not in kiln.run(*convert, "--in-dims", 3, "--out-dims", 1).stderr
    x = abs(random_array(50, 6))
    assert relative_error(outputs_of(kiln, kiln.folder / "m.safetensors", x[:, :3]), raw_outputs(kiln, x)[1]) < 3e-3
    color = (*convert, "--only", "network", "--network", "rgb_network", "--out-dims", 3)
    kiln.run(*color, "--in-dims", 32)
    assert_array_equal(load_file(kiln.folder / "m.safetensors")["params"], PARAMS[512:N_WEIGHTS])
    assert "its first block is 32 x 32" in kiln.refuse(*color, "--in-dims", 16)


def test_a_given_config_must_have_the_grid_of_the_scene(kiln: Kiln) -> None:
    convert = ("convert", snapshot(kiln), "m.safetensors", "--config", kiln.write("c.json", NGP))
    assert "aabb_scale" in kiln.refuse(*convert)
    kiln.run(*convert, "--set", "aabb_scale=4")


def test_what_convert_cannot_honour_is_refused(kiln: Kiln) -> None:
    convert = ("convert", snapshot(kiln), "m.safetensors")
    assert "other resolutions" in kiln.refuse(*convert, "--set", "aabb_scale=1")
    assert "leave out --outputs" in kiln.refuse(*convert, "--outputs", "density")
    assert "kiln convert" in kiln.refuse("inspect", "scene.ingp")
    assert "learned code" in kiln.refuse("convert", snapshot(kiln, n_extra_learnable_dims=16), "m.safetensors")


def test_a_scene_may_have_thousands_of_pictures(kiln: Kiln) -> None:
    cameras = [{"start": [[0] * 4] * 3, "end": [[0] * 4] * 3}] * 8000
    kiln.run("convert", snapshot(kiln, xforms=cameras, is_hdr=True), "m.safetensors")
    nodes = kiln.report("inspect", "m.safetensors", *CPU)["config"]["nodes"]
    assert nodes[3]["output_activation"] == "Exponential"


def test_damaged_gzip_is_named(kiln: Kiln) -> None:
    file = kiln.folder / snapshot(kiln)
    whole = file.read_bytes()
    for damaged in (whole[:-100], whole[:-8] + bytes(8)):
        file.write_bytes(damaged)
        assert "damaged or cut short" in kiln.refuse("convert", file, "m.safetensors")


def test_inspect_draws_the_graph(kiln: Kiln) -> None:
    inspect = ("inspect", kiln.write("c.json", NGP), *CPU)
    text = kiln.run(*inspect, "--arch", "sm_90").stdout
    lines = text[text.index("\ngraph ") :].splitlines()[2:10]
    assert [" ".join(line.split()) for line in lines] == [
        "o position input 3",
        "| o direction input 3",
        "o | features HashGrid position 16 12544 1",
        "o | geometry FullyFusedMLP features 16 512 1",
        "| o view SphericalHarmonics direction 16 0 1",
        "+-o color FullyFusedMLP geometry, view 3 1536 1",
        "o | density TruncExp geometry[0] 1 0 1",
        "o-+ (outputs) color, density 4 14592",
    ]
    dot = kiln.run(*inspect, "--dot", "--outputs", "density").stdout
    assert dot.startswith("digraph")
    assert '"geometry" -> "density" [label="[0]"];' in dot
    assert "not needed" in dot


def test_fit_trains_a_graph_and_takes_its_input_range(kiln: Kiln, device: str) -> None:
    x = random_array(500, 6) * 5
    x[:, 3:] = abs(x[:, 3:]) / 5
    y = 0.5 + x[:, [0, 3, 4, 1]] / 12
    data = ("--input", kiln.save("a.npy", x), "--target", kiln.save("b.npy", y), "--batch", 256, "--device", device)
    result = kiln.report("fit", kiln.write("c.json", NGP), *data, "--steps", 150, "--save", "m.safetensors")
    assert result["mse"] < y.var() / 20
    ranges = kiln.report("inspect", "m.safetensors", *CPU)["config"]["input_range"]
    assert [low < -4 for low, _ in ranges] == [True] * 3 + [False] * 3
    assert relative_error(outputs_of(kiln, kiln.folder / "m.safetensors", x), y) < 0.1
    assert "lacks graphs" in kiln.refuse("convert", "m.safetensors", "out.msgpack")


def test_fitting_some_outputs_keeps_the_rest_of_the_graph(kiln: Kiln, device: str) -> None:
    kiln.run("convert", snapshot(kiln), "m.safetensors")
    x = abs(random_array(100, 6))
    fit = ("fit", "m.safetensors", "--outputs", "density", "--target", kiln.save("b.npy", x[:, :1]), "--device", device)
    for given in (x, x[:, :3]):
        kiln.run(*fit, "--input", kiln.save("a.npy", given), "--batch", 64, "--steps", 20, "--save", "n.safetensors")
        params = load_file(kiln.folder / "n.safetensors")["params"]
        assert_array_equal(params[512:N_WEIGHTS], PARAMS[512:N_WEIGHTS])
        assert (params[:256] != PARAMS[:256]).any()
    frozen = ("--set", "nodes.features.frozen=true", "--set", "nodes.geometry.frozen=true")
    assert "nothing to train" in kiln.refuse(*fit, "--input", "a.npy", *frozen)
    assert "at color.weights0" in kiln.refuse(*fit, "--input", "a.npy", "--set", "nodes.color.n_neurons=16")


def test_the_input_range_covers_outputs_that_are_trained_later(kiln: Kiln) -> None:
    config = kiln.write("c.json", {**NGP, "dir_encoding": {"otype": "OneBlob"}})
    x = random_array(100, 6) * 5
    data = ("--input", kiln.save("a.npy", x), "--target", kiln.save("b.npy", abs(x[:, :1])), *CPU)
    kiln.run("fit", config, *data, "--outputs", "density", "--batch", 64, "--steps", 2, "--save", "m.safetensors")
    assert all(low < -4 for low, _ in kiln.report("inspect", "m.safetensors", *CPU)["config"]["input_range"])


def test_data_with_three_columns_asks_a_nerf_for_one_model(kiln: Kiln) -> None:
    assert outputs_of(kiln, NGP, abs(random_array(5, 3)), "--out-dims", 4).shape == (5, 4)
