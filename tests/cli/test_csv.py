"""CSV as Python, NumPy and spreadsheets save it gives the same rows as a .npy file, or a message that says where."""

import csv
import io
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import ECHO, Argument, Kiln

X = np.array([[0.1, -2.5e-7, 3], [1234.5, 0, -1e20], [1 / 3, 1.125, 7]])
NAMES = ["x", "höhe; in m", 'a "b",\nc']


def written(rows: list[list[Any]], **dialect: Any) -> str:
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def saved(**options: Any) -> str:
    text = io.StringIO()
    np.savetxt(text, X, **options)
    return text.getvalue()


ROWS = X.tolist()
COMMAS = [[repr(value).replace(".", ",") for value in row] for row in ROWS]
SAME_ROWS = {
    "plain": written(ROWS, lineterminator="\n").encode(),
    "no last line end": written(ROWS).strip().encode(),
    "header": written([NAMES, *ROWS]).encode(),
    "byte-order mark": written(ROWS).encode("utf-8-sig"),
    "all quoted": written([NAMES, *ROWS], quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "Windows-1252": written([NAMES, *ROWS]).encode("cp1252"),
    "Excel's Unicode text": written([NAMES, *COMMAS], dialect="excel-tab").encode("utf-16"),
    "big-endian": ("\ufeff" + written(ROWS)).encode("utf-16-be"),
    "semicolons": written(ROWS, delimiter=";").encode(),
    "decimal commas": written(COMMAS, delimiter=";").encode(),
    "quoted decimal commas": written(COMMAS).encode(),
    "stated separator": ("sep=|\r\n" + written(ROWS, delimiter="|")).encode(),
    "old Mac": written(ROWS, lineterminator="\r").encode(),
    "Python on Windows": written(ROWS, lineterminator="\r\r\n").encode(),
    "blank lines": ("\n" + written(ROWS, lineterminator="\n\n") + ",,\n \n\n").encode(),
    "empty last column": written([[*row, ""] for row in ROWS]).encode(),
    "pandas": written([["", 0, 1, 2], *([i, *row] for i, row in enumerate(ROWS))]).encode(),
    "R": written([["", *NAMES], *([f"r{i}", *row] for i, row in enumerate(ROWS))]).encode(),
    "savetxt": saved(header="made today\nx y z").encode(),
    "padded": saved(fmt="%+30.17e").encode(),
    "spaces after commas": saved(delimiter=", ").encode(),
}


def echo(kiln: Kiln, content: str | bytes, columns: str = "") -> list[Argument]:
    (kiln.folder / "x.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    files = ("--input", f"x.csv{columns}", "--output", "y.npy")
    return ["infer", kiln.write("c.json", ECHO), *files, "--only", "encoding", "--device", "cpu", "--strict"]


@pytest.mark.parametrize("kind", SAME_ROWS)
def test_files_as_people_save_them(kiln: Kiln, kind: str) -> None:
    assert_array_equal(kiln.output_of(echo(kiln, SAME_ROWS[kind])), X.astype(np.float32))


@pytest.mark.parametrize(
    ("content", "columns", "want"),
    [
        ("day,x,y:z\nMon,1,2\nTue,3,4\n", ":y:z,x", [[2, 1], [4, 3]]),
        ("Mon,1,2,5\nTue,3,4,6\n", ":4,2-3", [[5, 1, 2], [6, 3, 4]]),
        ('"a,b",2020\n1,2\n', ':"a,b",2020', [[1, 2]]),
        ("# x,y\n1,2\n", ":y", [[2]]),
        ("1,2\n3,4\n", ":1-2", [[1, 2], [3, 4]]),
        ("my value\n0,5\n2\n\n", "", [[0.5], [2]]),
        ("1,234;2\n", "", [[1.234, 2]]),
        ("nan,-inf\n", "", [[np.nan, -np.inf]]),
    ],
)
def test_columns(kiln: Kiln, content: str, columns: str, want: list[list[float]]) -> None:
    assert_array_equal(kiln.output_of(echo(kiln, content, columns)), np.array(want, np.float32))


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("\n\n", "", "x.csv is empty"),
        ('"a\nb",c\r\n1,2\r\n\r\n3,x\r\n', "", 'line 5, column 2: "x" is not a number'),
        ("1.5,oops\n2,3\n", "", 'line 1, column 2: "oops" is not a number'),
        ("NA\n2\n", "", 'line 1, column 1: "NA" is not a number'),
        ("1,2,3\n4,,6\n", "", "line 2, column 2: the value is missing"),
        ("1\n\n2\n", "", "line 2, column 1: the value is missing"),
        ("1,2\n,\n3,4\n", "", "line 2, column 1: the value is missing"),
        ("1,2,3\n4,5\n", "", "line 2, column 3: expected 3 fields"),
        ("x,y\n0,5,1,5\n", "", "line 2, column 3: expected 2 fields"),
        ('1,2\n3,"4\n5,6\n', "", "line 2, column 2: its quote is never closed"),
        ('1,2\n3,4"\n', "", "line 2, column 2: a quote is out of place"),
        ("0,5;2\n1.234;3\n", "", 'line 1, column 1: "0,5" has a comma, but "1.234" in line 2, column 1'),
        ("1.234,5;2.000,5\n1;2\n", "", 'line 1, column 1: "1.234,5" is not a number'),
        ('7,"1,234"\n8,"12,500"\n', "", 'line 1, column 2: "1,234" may have a decimal comma or one that groups'),
        ("0,5\n1,25\n", "", 'line 1, column 1: "0,5" is read as two whole numbers'),
        ("0,1,2\n0.5,1.5,2.5\n", "", "line 1, column 1: this line is read as a row"),
        ("x,y\n1,2\n", ":z", 'no column "z"; it has columns 1 to 2, called "x", "y"'),
        ("1,2\n", ":0", 'no column "0"'),
        ("1,2\n", ":1-3", 'no column "1-3"'),
        ("x,x\n1,2\n", ":x", 'has 2 columns called "x"'),
        ("1,2\n", ":", "expected a name"),
        ("1,2\n3,\x1b[2J\x9b\n", "", r'"\u001b[2J\u009b" is not a number'),
        ("1,2\n".encode("utf-16-le"), "", "zero bytes"),
        ("1,2\n".encode("utf-16")[:-1], "", "starts as UTF-16"),
    ],
)
def test_a_fault_is_named_with_its_place(kiln: Kiln, content: str | bytes, columns: str, cause: str) -> None:
    assert cause in kiln.refuse(*echo(kiln, content, columns))


def test_a_doubtful_file_is_read_with_a_warning(kiln: Kiln) -> None:
    lenient = [word for word in echo(kiln, "0,5\n1,25\n") if word != "--strict"]
    assert "warning: x.csv, line 1" in kiln.run(*lenient).stderr
    assert_array_equal(np.load(kiln.folder / "y.npy"), [[0, 5], [1, 25]])


def test_limits(kiln: Kiln) -> None:
    assert "the row has more than 4194304 bytes" in kiln.refuse(*echo(kiln, "1" * (5 << 20)))
    command = echo(kiln, "")
    with (kiln.folder / "x.csv").open("wb") as file:
        file.truncate(2 << 30)
    assert "the limit for CSV" in kiln.refuse(*command)
