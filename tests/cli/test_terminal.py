"""No file can send control characters to the terminal."""

import json
import struct
import unicodedata

import pytest

from harness import MLP, Argument, Kiln

NASTY = "é下\x1b[2J\x07\x08\r\x7f\x9b"
SHOWN = r"é下\u001b[2J\u0007\u0008\u000d\u007f\u009b"


def printed(kiln: Kiln, *command: Argument, status: int = 0) -> str:
    run = kiln.run(*command, status=status)
    text = run.stdout + run.stderr
    assert {c for c in text if unicodedata.category(c) == "Cc" or c == "\ufffd"} <= {"\n", "\t"}
    return text


def test_names_and_values_of_configs(kiln: Kiln) -> None:
    file = kiln.write(f"{NASTY}.json", {**MLP, "loss": {"otype": NASTY}})
    assert f"{SHOWN}.json" in printed(kiln, "inspect", file, "--device", "cpu")
    report = json.JSONDecoder().raw_decode(printed(kiln, "inspect", file, "--device", "cpu", "--json"))[0]
    assert (report["name"], report["config"]["loss"]["otype"]) == (file, NASTY)
    assert SHOWN in printed(kiln, "inspect", kiln.write("c.json", {"parent": f"{NASTY}.absent"}), status=2)


def test_a_checkpoints_metadata(kiln: Kiln) -> None:
    header = json.dumps({"__metadata__": {"kiln_format": NASTY}}).encode()
    (kiln.folder / "m.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert SHOWN in printed(kiln, "inspect", "m.safetensors", status=2)


@pytest.mark.parametrize(("raw", "shown"), [(b"\x1b", r"\u001b"), (b"\x9b", r"\x9b"), (b"\xc0\x9b", r"\xc0\x9b")])
def test_the_header_of_an_array(kiln: Kiln, raw: bytes, shown: str) -> None:
    header = b"{'descr': '" + raw + b"', 'fortran_order': False, 'shape': (1, 1)}"
    (kiln.folder / "x.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
    assert shown in printed(kiln, *kiln.echo_command(), status=2)


def test_a_compilers_log_and_the_cache(kiln: Kiln) -> None:
    warm = ("warm", "--entry", "k", "--arch", "sm_80", "--kernel")
    assert "[2J" in printed(kiln, *warm, kiln.write("bad.cu", "#error \x1b[2J\n"), status=1)
    printed(kiln, *warm, kiln.write("a\x1b\n.cu", 'extern "C" __global__ void k() {}'))
    assert r"a\u001b\u000a.cu" in printed(kiln, "cache", "list")
