"""Runs the commands of docs/tutorial.md, and holds its listings to their files. lens_test.cpp runs its kernel."""

import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import NDArray
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
LESSON = ROOT / "examples" / "tutorial"
PAGE = (DOCS / "tutorial.md").read_text(encoding="utf-8")
BLOCKS = list(re.finditer(r"^```(?P<language>\w*)\n(?P<code>.*?)^```$", PAGE, re.MULTILINE | re.DOTALL))

# Shell functions that stand in front of the page's programs. The build under test takes the place of a new one.
ALREADY_BUILT = "cmake() { :; }\n"
WITHOUT_GPU = """
export CUDA_VISIBLE_DEVICES=
example_lens() { { command example_lens "$@" || true; } 2>&1 | grep -E 'driver|device|GPU'; }
"""
BRIEFLY = """
kiln() { if [ "$1" = fit ]; then set -- "$@" --max-side 45 --steps 150 --batch 256; fi; command kiln "$@"; }
"""


def blocks_in(language: str) -> list[str]:
    return [block["code"] for block in BLOCKS if block["language"] == language]


def follow_page(root: Path, stand_ins: str = "") -> tuple[Path, str]:
    """Runs all the commands in one shell, as a reader would. Gives the lesson's folder and what they printed."""
    shutil.copytree(LESSON, root / "examples" / "tutorial")
    (root / "build").mkdir()
    (root / "build" / "bin").symlink_to(Path(os.environ["KILN_CLI"]).resolve().parent)
    script = ALREADY_BUILT + stand_ins + "".join(blocks_in("sh"))
    result = subprocess.run(["bash", "-exc", script], cwd=root, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    for shown in blocks_in("text"):
        assert shown in result.stdout
    return root / "build" / "tutorial", result.stdout


def psnrs(printed: str) -> list[float]:
    return [float(figure) for figure in re.findall(r"([\d.]+) dB", printed)]


def pixels(file: Path) -> NDArray[np.float64]:
    return np.asarray(Image.open(file).convert("RGB"), dtype=float)


def count_colours(file: Path) -> int:
    return len(np.unique(pixels(file).reshape(-1, 3), axis=0))


def difference(first: Path, second: Path) -> float:
    """The mean, in levels of 255."""
    return float(np.abs(pixels(first) - pixels(second)).mean())


def check_fits(folder: Path, printed: str) -> None:
    photo, poster, two_tones = psnrs(printed)
    assert photo > poster > 21  # A single colour gets 17.5 dB.
    assert two_tones > 21
    assert 4 <= count_colours(folder / "poster.png") <= 6
    assert 6 < count_colours(folder / "two-tones.png") <= 36


def test_each_listing_is_in_the_file_that_is_linked_before_it() -> None:
    listed = set()
    for block in BLOCKS:
        if block["language"] in ("sh", "text"):
            continue
        name = re.findall(r"\[`([\w.]+)`\]\(\.\./examples/tutorial/\1\)", PAGE[: block.start()])[-1]
        text = (LESSON / name).read_text(encoding="utf-8")
        if block["language"] == "cpp":
            assert block["code"] in text or textwrap.indent(block["code"], "    ") in text, name
        else:
            assert block["code"] == text, name
        listed.add(name)
    assert listed == {file.name for file in LESSON.iterdir()} - {"cat.jpg"}


def test_its_links_lead_somewhere() -> None:
    links = re.findall(r"\]\(([^)#]+)#?([^)]*)\)", PAGE)
    assert links
    for file, anchor in links:
        assert (DOCS / file).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (DOCS / file).read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_its_commands_work_on_a_tiny_picture(tmp_path: Path) -> None:
    check_fits(*follow_page(tmp_path, WITHOUT_GPU + BRIEFLY))


@pytest.mark.skipif(os.environ.get("KILN_TEST_FULL") != "1", reason="it trains three models, so it takes --full")
def test_on_the_cpu_it_gives_the_figure_and_the_pictures_shown(tmp_path: Path) -> None:
    folder, printed = follow_page(tmp_path, WITHOUT_GPU)
    check_fits(folder, printed)
    assert psnrs(printed)[:1] == pytest.approx(psnrs(PAGE), abs=0.3)
    assert difference(folder / "photo.png", DOCS / "tutorial_photo.jpg") < 4
    assert difference(folder / "poster.png", DOCS / "tutorial_poster.png") < 6


@pytest.mark.gpu
def test_as_written_it_draws_the_lenses_shown(tmp_path: Path) -> None:
    folder, printed = follow_page(tmp_path)
    check_fits(folder, printed)
    assert 5 <= count_colours(folder / "lens.png") <= 7  # The rim is one more.
    # Larger batches give another fit than the one shown, and the poster's bands fall elsewhere.
    assert difference(folder / "lens-photo.png", DOCS / "tutorial_lens_photo.jpg") < 6
    assert difference(folder / "lens.png", DOCS / "tutorial_lens.png") < 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("", "usage"), ("m 0 9 out.png", "WIDTH"), ("m 9 tall out.png", "HEIGHT"), ("m 9 9 out.png", "lens.cu")],
)
def test_the_program_names_what_is_wrong(arguments: str, cause: str, tmp_path: Path) -> None:
    program = Path(os.environ["KILN_CLI"]).resolve().with_name("example_lens")
    result = subprocess.run([program, *arguments.split()], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert cause in result.stderr
