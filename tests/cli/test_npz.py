"""The arrays of NumPy's archives, and archives that are damaged or lie about their size."""

import struct
import zipfile
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import ECHO, MLP, MLP_PARAMS, Argument, Kiln, random_array


def echo(kiln: Kiln, source: str) -> list[Argument]:
    files = ("--input", source, "--output", "y.npy")
    return ["infer", kiln.write("c.json", ECHO), *files, "--only", "encoding", "--device", "cpu"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_from", [100, zipfile.ZIP64_LIMIT])
def test_arrays_by_name(kiln: Kiln, monkeypatch: pytest.MonkeyPatch, save: Any, zip64_from: int) -> None:
    # With a low limit, a small archive has the directory of one over 2 GiB.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
    a, b = random_array(50, 2), random_array(70, 3)
    save(kiln.folder / "a:b.npz", a, höhe=np.asfortranarray(b).astype(">f8"))
    assert_array_equal(kiln.output_of(echo(kiln, "a:b.npz:arr_0")), a)
    assert_array_equal(kiln.output_of(echo(kiln, "a:b.npz:höhe")), b)


def test_the_only_array_needs_no_name(kiln: Kiln) -> None:
    x = random_array(140_000, 2).astype(np.float64)  # More than one chunk of rows, and one piece of the archive.
    np.savez(kiln.folder / "x.npz", x=np.asfortranarray(x))
    assert_array_equal(kiln.output_of(echo(kiln, "x.npz")), x)


def test_inputs_and_parameters_from_one_archive(kiln: Kiln) -> None:
    x, params = random_array(5, 16), random_array(MLP_PARAMS)
    np.savez(kiln.folder / "all.npz", x=x, params=params)
    kiln.save("x.npy", x)
    want = kiln.output_of(kiln.infer_command(MLP, "--params", kiln.save("p.npy", params)))
    files = ("--input", "all.npz:x", "--params", "all.npz:params", "--output", "y.npy")
    assert_array_equal(kiln.output_of(["infer", "config.json", *files, "--device", "cpu"]), want)


def test_a_wrong_name_lists_the_arrays(kiln: Kiln) -> None:
    arrays: dict[str, Any] = {"x": np.zeros(2), "\x1b[2J": np.zeros(2), "objects": np.array([None])}
    np.savez(kiln.folder / "d.npz", **arrays)
    assert r'"x", "\u001b[2J", "objects"; name one, as in d.npz:x' in kiln.refuse(*echo(kiln, "d.npz"))
    assert 'no array "y"; it has "x"' in kiln.refuse(*echo(kiln, "d.npz:y"))
    assert "d.npz:objects: its dtype is |O" in kiln.refuse(*echo(kiln, "d.npz:objects"))
    assert "only an .npz or a CSV" in kiln.refuse(*echo(kiln, kiln.save("x.npy", np.zeros(2)) + ":x"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage(kiln: Kiln, save: Any) -> None:
    file = kiln.folder / "x.npz"
    save(file, x=random_array(500, 2))
    whole = file.read_bytes()
    file.write_bytes(whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:])
    assert "x.npz:x is damaged" in kiln.refuse(*echo(kiln, "x.npz"))
    file.write_bytes(whole[:1000])
    assert "truncated" in kiln.refuse(*echo(kiln, "x.npz"))


@pytest.mark.parametrize(
    ("rows", "claimed", "cause"),
    [(1 << 40, 128 + (4 << 40), "the limit is 4294967296"), (1, 3 << 30, "more bytes after"), (1 << 20, 0, "damaged")],
)
def test_sizes_are_checked_before_unpacking(kiln: Kiln, rows: int, claimed: int, cause: str) -> None:
    dictionary = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows},)}}".ljust(118).encode()
    with zipfile.ZipFile(kiln.folder / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("x.npy", "w", force_zip64=True) as member:
            member.write(b"\x93NUMPY\1\0" + struct.pack("<H", 118) + dictionary + bytes(3 << 20))
        archive.getinfo("x.npy").file_size = claimed or 128 + 4 * rows
    assert cause in kiln.refuse(*echo(kiln, "x.npz"))
