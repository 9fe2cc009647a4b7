"""`kiln infer` reads what NumPy writes, and says what is wrong with anything else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import Array, Kiln, random_array


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
def test_float_types_and_orders(kiln: Kiln, dtype: str, order: str) -> None:
    x = random_array(37, 3)
    kiln.save("x.npy", (np.asfortranarray(x) if order == "F" else x).astype(dtype))
    assert_array_equal(kiln.output_of(kiln.echo_command()), x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_format_versions(kiln: Kiln, version: tuple[int, int]) -> None:
    x = random_array(5, 2)
    with (kiln.folder / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version=version)
    assert_array_equal(kiln.output_of(kiln.echo_command()), x)


def test_every_float16(kiln: Kiln) -> None:
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 1)
    kiln.save("x.npy", x)
    assert_array_equal(kiln.output_of(kiln.echo_command()), x.astype(np.float32))


def test_column_major_across_chunks(kiln: Kiln) -> None:
    x = random_array(300_001, 3)
    kiln.save("x.npy", np.asfortranarray(x))
    assert_array_equal(kiln.output_of(kiln.echo_command()), x)


def test_a_vector_is_a_column_or_one_row(kiln: Kiln) -> None:
    x = random_array(6)
    kiln.save("x.npy", x)
    assert_array_equal(kiln.output_of(kiln.echo_command()), x.reshape(6, 1))
    assert_array_equal(kiln.output_of(kiln.echo_command("--in-dims", 6)), x.reshape(1, 6))
    assert "(6,), but the model has 3 inputs" in kiln.refuse(*kiln.echo_command("--in-dims", 3))


@pytest.mark.parametrize("shape", [(0, 3), (0,)])
def test_zero_rows(kiln: Kiln, device: str, shape: tuple[int, ...]) -> None:
    kiln.save("x.npy", np.zeros(shape))
    assert kiln.output_of(kiln.echo_command("--in-dims", 3, device=device)).shape == (0, 3)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 2), np.int64), "<i8"),
        (np.zeros((2, 2), np.uint8), "|u1"),
        (np.zeros((2, 2), np.complex64), "<c8"),
        (np.array([None]), "|O"),
        (np.zeros(2, [("shape", "f4"), ("y", "f4")]), "record"),
        (np.zeros((2, 2), np.uint32), "fixed_point_pos"),
        (np.zeros((2, 3, 4)), "(2, 3, 4)"),
        (np.zeros(()), "1 or 2 dimensions"),
        (np.zeros((4, 0)), "(4, 0)"),
    ],
)
def test_other_arrays_are_refused(kiln: Kiln, array: Array, cause: str) -> None:
    kiln.save("x.npy", array)
    message = kiln.refuse(*kiln.echo_command())
    assert "x.npy" in message
    assert cause in message


@pytest.mark.parametrize("length", [0, 3, 7, 9, 50, 128, 130, 167])
def test_truncated(kiln: Kiln, length: int) -> None:
    file = kiln.folder / kiln.save("x.npy", random_array(5, 2))
    file.write_bytes(file.read_bytes()[:length])
    assert "truncated" in kiln.refuse(*kiln.echo_command())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"NUMPY\x01", b"NUMPY\x04", "version 4"),
        (b"\x93NUMPY", b"0.5,0.", "not a .npy file"),
        (b"descr", b"dtype", "no descr"),
        (b"False", b"maybe", "fortran_order"),
        (b"(5, 2)", b"(5,-2)", "shape"),
        (b"(5, 2)", b"(4, 2)", "8 more bytes"),
        (b"(5, 2), }" + b" " * 18, b"(4611686018427387909, 2), }", "truncated"),
    ],
)
def test_damaged_header(kiln: Kiln, old: bytes, new: bytes, cause: str) -> None:
    file = kiln.folder / kiln.save("x.npy", random_array(5, 2))
    file.write_bytes(file.read_bytes().replace(old, new))
    assert cause in kiln.refuse(*kiln.echo_command())


def test_archive_folder_and_missing_file(kiln: Kiln) -> None:
    file = kiln.folder / "x.npy"
    assert "cannot read x.npy" in kiln.refuse(*kiln.echo_command())
    with file.open("wb") as stream:
        np.savez(stream, x=random_array(2, 2))
    assert ".npz" in kiln.refuse(*kiln.echo_command())
    file.unlink()
    file.mkdir()
    assert "not a regular file" in kiln.refuse(*kiln.echo_command())
