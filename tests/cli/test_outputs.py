"""What a command may write over."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import MLP, Kiln, random_array

FIT = "fit c.json --image p.png --in-dims 2 --steps 1 --batch 8"
INFER = "infer c.json --input x.npy --in-dims 2 --output"


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture
def folder(kiln: Kiln) -> Path:
    kiln.hide_gpu()
    kiln.write("base-2.cfg", MLP)
    kiln.write("middle.json", {"parent": "base-2.cfg"})
    kiln.write("c.json", {"parent": "middle.json"})
    kiln.save("x.npy", random_array(4, 2))
    kiln.write("t.csv", "x,y\n0.5,1\n")
    Image.new("RGB", (4, 4)).save(kiln.folder / "p.png")
    kiln.run(*FIT.split(), "--save", "m-1.safetensors", "--render", "r.png")
    kiln.run("convert", "m-1.safetensors", "s.msgpack")
    (kiln.folder / "soft").symlink_to("base-2.cfg")
    (kiln.folder / "soft.svg").symlink_to("p.png")
    (kiln.folder / "hard").hardlink_to(kiln.folder / "base-2.cfg")
    (kiln.folder / "here").symlink_to(".")
    (kiln.folder / "ahead").symlink_to("new.png")
    (kiln.folder / "twin-1").symlink_to("twin-2")
    return kiln.folder


@pytest.mark.parametrize(
    "line",
    [
        f"{FIT} --save middle.json",
        f"{FIT} --save soft",
        f"{FIT} --save hard",
        f"{FIT} --save base.cfg --set network.n_neurons=16,32",
        f"{FIT} --save here/new.png --render ./new.png",
        f"{FIT} --save ahead --render new.png",
        f"{FIT} --save twin --set network.n_neurons=16,32",
        "fit m-1.safetensors --image p.png --save m.safetensors --set optimizer.beta1=0,0.5",
        "fit c.json middle.json --image p.png --in-dims 2 --save base.cfg",
        "fit m-1.safetensors --image p.png --save m.safetensors --seed 1,2",
        f"{FIT} --plot soft.svg",
        f"{FIT} --plot new.svg --save here/new.svg",
        f"{FIT} --plot new-2.svg --save new.svg --seed 1,2",
        "fit c.json --input t.csv:x,y --target t.csv:x,y,x --in-dims 2 --save t.csv",
        "infer c.json --input t.csv:x,y --in-dims 2 --output t.csv",
        f"{INFER} base-2.cfg",
        f"{INFER} here/x.npy",
        "convert s.msgpack hard --config c.json --in-dims 2",
    ],
)
def test_a_file_has_one_role(kiln: Kiln, folder: Path, line: str) -> None:
    before = contents(folder)
    assert "would overwrite" in kiln.refuse(*line.split())
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "fit m-1.safetensors --image p.png --steps 1000000000 --save m-1.safetensors",
        f"{FIT} --render r.png",
        f"{INFER} r.png",
        "convert m-1.safetensors s.msgpack",
    ],
)
def test_a_read_only_file_stays(kiln: Kiln, folder: Path, line: str) -> None:
    before = contents(folder)
    for name in before:
        (folder / name).chmod(0o444)
    assert "it is read-only" in kiln.refuse(*line.split(), status=1)
    assert contents(folder) == before


def test_a_link_to_a_new_file_is_written_through(kiln: Kiln, folder: Path) -> None:
    kiln.run(*INFER.split(), "ahead")
    assert np.load(folder / "new.png").shape == (4, 3)


@pytest.mark.parametrize("line", [f"{FIT} --save", INFER])
def test_the_draft_of_a_private_file_is_private(kiln: Kiln, folder: Path, line: str) -> None:
    (folder / kiln.write("private", "")).chmod(0o600)
    # The limit's signal ends the command in the middle of writing.
    kiln.start(*line.split(), "private", wrapper=("prlimit", "--fsize=100", "--core=0")).communicate()
    drafts = list(folder.glob("*.tmp"))
    assert [draft.stat().st_mode & 0o777 for draft in drafts] == [0o600]
