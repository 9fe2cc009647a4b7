"""convert and checkpoints, judged by the msgpack and safetensors packages."""

import gzip
import json
from typing import Any

import msgpack  # type: ignore[import-untyped]
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness import MLP, MLP_PARAMS, ROOT, Argument, Kiln, random_array, relative_error

SNAPSHOT = ROOT / "tests" / "data" / "vectors" / "snapshot_hashgrid.msgpack"
CONFIG = json.loads(SNAPSHOT.with_suffix(".json").read_text())["config"]
PEER = msgpack.unpackb(SNAPSHOT.read_bytes())
DIMS = ("--in-dims", 2, "--out-dims", 3)


def import_command(kiln: Kiln, snapshot: Argument = SNAPSHOT, config: object = CONFIG) -> list[Argument]:
    return ["convert", snapshot, "m.safetensors", "--config", kiln.write("c.json", config), *DIMS]


def pack(kiln: Kiln, content: object) -> str:
    (kiln.folder / "in.msgpack").write_bytes(msgpack.packb(content))
    return "in.msgpack"


def metadata(kiln: Kiln) -> Any:
    opener: Any = safe_open
    with opener(kiln.folder / "m.safetensors", framework="numpy") as file:
        return file.metadata()


def test_python_opens_a_checkpoint(kiln: Kiln) -> None:
    assert "warning" not in kiln.run(*import_command(kiln)).stderr
    tensors = load_file(kiln.folder / "m.safetensors")
    assert_array_equal(tensors["params"], np.frombuffer(PEER["params_binary"], np.float16))
    assert tensors["grid.0.resolutions"].tolist() == [int(np.ceil(4 * 1.7**level)) for level in range(6)]
    steps = PEER["optimizer"]["nested"]["nested"]["param_steps_binary"]
    assert tensors["optimizer.nested.0.nested.0.param_steps"].tobytes() == steps
    stored = metadata(kiln)
    assert (stored["kiln_format"], stored["steps"]) == ("1", "200")
    assert json.loads(stored["config"])["n_output_dims"] == 3


def test_a_checkpoint_that_python_rewrote(kiln: Kiln) -> None:
    params = random_array(MLP_PARAMS) / 4
    snapshot = pack(kiln, {"params_type": "float", "params_binary": bytes(4 * MLP_PARAMS)})
    kiln.run("convert", snapshot, "m.safetensors", "--config", kiln.write("c.json", MLP))
    save_file({"params": params, "notes": np.ones(3, np.int8)}, kiln.folder / "edited.bin", metadata(kiln))
    x = random_array(9, 16)
    kiln.save("x.npy", x)
    want = np.maximum(x @ params[:512].reshape(32, 16).T, 0) @ params[512:].reshape(16, 32)[:3].T
    assert relative_error(kiln.output_of(kiln.infer_command(kiln.folder / "edited.bin")), want) < 2e-3
    assert "expected --in-dims 4, found 16" in kiln.refuse("inspect", "edited.bin", "--in-dims", 4)


def test_the_snapshot_comes_back_as_the_peer_wrote_it(kiln: Kiln) -> None:
    kiln.run(*import_command(kiln))
    assert kiln.report("convert", "m.safetensors", "out.msgpack")["format"] == "snapshot"
    assert msgpack.unpackb((kiln.folder / "out.msgpack").read_bytes()) == PEER

    kiln.run("convert", "m.safetensors", "out.json", "--float", "--no-optimizer")
    text = json.loads((kiln.folder / "out.json").read_text())
    assert (text["params_type"], "optimizer" in text) == ("float", False)
    floats = np.frombuffer(bytes(text["params_binary"]["bytes"]), np.float32)
    assert_array_equal(floats, np.frombuffer(PEER["params_binary"], np.float16))


def test_json_text_with_a_byte_order_mark(kiln: Kiln) -> None:
    kiln.run(*import_command(kiln))
    want = (kiln.folder / "m.safetensors").read_bytes()
    text = json.dumps(PEER, default=lambda packed: {"bytes": list(packed), "subtype": None})
    (kiln.folder / "in.json").write_text(text, encoding="utf-8-sig")
    kiln.run(*import_command(kiln, "in.json"))
    assert (kiln.folder / "m.safetensors").read_bytes() == want


def test_a_file_of_instant_ngp(kiln: Kiln) -> None:
    encoding = {key: value for key, value in CONFIG["encoding"].items() if key != "per_level_scale"}
    file = pack(kiln, {**CONFIG, "encoding": encoding, "snapshot": {**PEER, "camera": {}}, "envmap": {}})
    command = ("convert", file, "m.safetensors")
    assert "--in-dims" in kiln.refuse(*command)
    assert "set encoding.per_level_scale" in kiln.refuse(*command, *DIMS)
    kiln.run(*command, *DIMS, "--set", "encoding.per_level_scale=1.7")
    assert load_file(kiln.folder / "m.safetensors")["params"].astype(np.float16).tobytes() == PEER["params_binary"]

    (kiln.folder / "in.ingp").write_bytes(gzip.compress((kiln.folder / file).read_bytes()))
    kiln.run("convert", "in.ingp", "same.safetensors", *DIMS, "--set", "encoding.per_level_scale=1.7")
    assert (kiln.folder / "same.safetensors").read_bytes() == (kiln.folder / "m.safetensors").read_bytes()


def test_a_given_config_needs_the_scale_of_instant_ngp_too(kiln: Kiln) -> None:
    encoding = {key: value for key, value in CONFIG["encoding"].items() if key != "per_level_scale"}
    command = import_command(kiln, pack(kiln, {"snapshot": PEER}), {**CONFIG, "encoding": encoding})
    assert "set encoding.per_level_scale" in kiln.refuse(*command)
    kiln.run(*command, "--set", "encoding.per_level_scale=1.7")


def blank_import(kiln: Kiln, encoding: dict[str, Any]) -> list[Argument]:
    """Of a snapshot that holds as many zeros as this encoding and one layer need."""
    config = {"encoding": encoding, "network": {"n_hidden_layers": 0}}
    n_params = kiln.report("inspect", kiln.write("c.json", config), *DIMS, "--device", "cpu")["n_params"]
    return import_command(kiln, pack(kiln, {"params_type": "__half", "params_binary": bytes(2 * n_params)}), config)


def stored_encoding(kiln: Kiln) -> Any:
    return json.loads(metadata(kiln)["config"])["encoding"]


def test_weights_follow_the_kernels_that_trained_them(kiln: Kiln) -> None:
    command = blank_import(kiln, {"otype": "OneBlob", "n_bins": 64})
    assert "tcnn_kernels=JIT" in kiln.run(*command).stderr
    assert stored_encoding(kiln)["tcnn_kernels"] == "Precompiled"
    assert metadata(kiln)["kiln_format"] == "3"
    assert "JIT fusion turned off" in kiln.run("convert", "m.safetensors", "out.msgpack").stderr

    kiln.run(*command, "--set", "encoding.tcnn_kernels=JIT")
    assert stored_encoding(kiln)["tcnn_kernels"] == "JIT"
    assert "JIT fusion turned on" in kiln.run("convert", "m.safetensors", "out.msgpack").stderr

    assert not kiln.run(*blank_import(kiln, {"otype": "Frequency"})).stderr
    assert "tcnn_kernels" not in stored_encoding(kiln)
    assert not kiln.run("convert", "m.safetensors", "out.msgpack").stderr


def test_convert_asks_for_the_indexing_only_where_it_matters(kiln: Kiln) -> None:
    grid = {"otype": "HashGrid", "log2_hashmap_size": 17, "base_resolution": 65536, "n_levels": 1}
    command = blank_import(kiln, grid)
    assert "indexing" in kiln.refuse(*command)
    assert not (kiln.folder / "m.safetensors").exists()
    for rule in ("Standard", "Legacy"):
        kiln.run(*command, "--set", f"encoding.indexing={rule}")
        assert stored_encoding(kiln)["indexing"] == rule
        assert ("f46b652" in kiln.run("convert", "m.safetensors", "out.msgpack").stderr) == (rule == "Legacy")
    kiln.run(*blank_import(kiln, {**grid, "base_resolution": 32768}))


@pytest.mark.parametrize(
    ("part", "warning"),
    [
        ({"otype": "OneBlob", "n_bins": 64, "tcnn_kernels": "Precompiled"}, "JIT fusion turned off"),
        ({"otype": "HashGrid", "base_resolution": 65536, "n_levels": 1, "indexing": "Legacy"}, "f46b652"),
    ],
)
def test_an_export_heeds_the_keys_of_parts(kiln: Kiln, part: dict[str, Any], warning: str) -> None:
    kiln.run(*blank_import(kiln, {"otype": "Composite", "nested": [{"otype": "Composite", "nested": [part]}]}))
    assert warning in kiln.run("convert", "m.safetensors", "out.msgpack").stderr


def test_convert_asks_whether_positions_were_fixed_point(kiln: Kiln) -> None:
    command = blank_import(kiln, {"otype": "HashGrid", "n_levels": 2, "fixed_point_pos": True})
    assert "JIT or Precompiled" in kiln.refuse(*command)
    kiln.save("x.npy", np.zeros((1, 2), np.float32))
    kiln.run(*command, "--set", "encoding.tcnn_kernels=JIT")
    assert "reads uint32" in kiln.refuse(*kiln.infer_command(kiln.folder / "m.safetensors"))
    kiln.run(*command, "--set", "encoding.tcnn_kernels=Precompiled")
    assert kiln.output_of(kiln.infer_command(kiln.folder / "m.safetensors")).shape == (1, 3)


def test_max_resolution_stands_for_the_scale_that_instant_ngp_worked_out(kiln: Kiln) -> None:
    encoding = {key: value for key, value in CONFIG["encoding"].items() if key != "per_level_scale"}
    finest = 4 * 1.7**5
    for stored, edit in (({}, ("--set", f"encoding.max_resolution={finest}")), ({"max_resolution": finest}, ())):
        file = pack(kiln, {**CONFIG, "encoding": encoding | stored, "snapshot": PEER})
        kiln.run("convert", file, "m.safetensors", *DIMS, *edit)
        assert json.loads(metadata(kiln)["config"])["encoding"]["per_level_scale"] == pytest.approx(1.7)


def test_sections_are_picked_from_the_config_in_a_snapshot(kiln: Kiln) -> None:
    file = pack(kiln, {"fine": CONFIG["encoding"], "head": CONFIG["network"], "snapshot": PEER})
    kiln.run("convert", file, "m.safetensors", *DIMS, "--encoding", "fine", "--network", "head", "--no-optimizer")
    assert load_file(kiln.folder / "m.safetensors")["params"].astype(np.float16).tobytes() == PEER["params_binary"]


def test_the_parent_that_a_snapshot_names_is_not_opened(kiln: Kiln) -> None:
    kiln.write("base.json", {"precision": "fp32"})
    command = ("convert", pack(kiln, {**CONFIG, "parent": "base.json", "snapshot": PEER}), "m.safetensors", *DIMS)
    kiln.run(*command)
    assert json.loads(metadata(kiln)["config"])["precision"] == "fp16"
    assert 'no section "parent"' in kiln.refuse(*command, "--network", "parent")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SNAPSHOT.read_bytes()[:30000], "truncated"),
        (b"", "truncated"),
        (b"\x81\xa1a" * 100_000, "nests more than"),
        (b"[" * 100_000, "nests more than"),
        (b"hello", "not a snapshot"),
        (msgpack.packb({**PEER, "params_type": "double"}), 'expected "__half" or "float", found "double"'),
        (msgpack.packb({**PEER, "params_binary": bytes(10)}), "expected 4016 values of 2 bytes"),
        (json.dumps({"params_binary": {"bytes": [256]}}).encode(), "0 to 255"),
        (msgpack.packb({**PEER, "optimizer": PEER["optimizer"]["nested"]}), "optimizer/weights_ema_binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_snapshot_names_its_fault_and_writes_nothing(kiln: Kiln, content: bytes, cause: str) -> None:
    (kiln.folder / "bad.msgpack").write_bytes(content)
    assert cause in kiln.refuse(*import_command(kiln, "bad.msgpack"))
    assert not (kiln.folder / "m.safetensors").exists()


def test_a_snapshot_needs_its_config(kiln: Kiln) -> None:
    assert "--config" in kiln.refuse("convert", SNAPSHOT, "m.safetensors")


def test_a_failed_write_keeps_the_old_checkpoint(kiln: Kiln) -> None:
    command = import_command(kiln)
    kiln.write("m.safetensors", "old")
    small_files_only = ("sh", "-c", 'trap "" XFSZ; ulimit -f 16; exec "$@"', "sh")
    assert "cannot write m.safetensors" in kiln.run(*command, status=1, wrapper=small_files_only).stderr
    assert (kiln.folder / "m.safetensors").read_text() == "old"
    assert sorted(file.name for file in kiln.folder.iterdir()) == ["c.json", "m.safetensors"]
