"""Past a limit comes a refusal: before any compile, and with no large allocation."""

import json
from collections.abc import Callable

import pytest

from harness import MLP, Argument, Kiln

CAPPED = ("sh", "-c", 'ulimit -v 1048576; exec "$@"', "sh")
Setup = Callable[[Kiln], list[Argument]]


def edited(*edits: str) -> Setup:
    return lambda kiln: [kiln.write("c.json", MLP), *(word for edit in edits for word in ("--set", edit))]


def grid(*edits: str) -> Setup:
    return edited("n_input_dims=3", "encoding.otype=HashGrid", *edits)


def composite(count: int, **part: object) -> Setup:
    parts = [{"dims_to_encode_begin": 0, "n_dims_to_encode": 3, **part}] * count
    return lambda kiln: [kiln.write("c.json", {**MLP, "encoding": {"otype": "Composite", "nested": parts}})]


def sparse_file(kiln: Kiln) -> list[Argument]:
    with (kiln.folder / "c.json").open("wb") as file:
        file.truncate(2**31)
    return ["c.json"]


def chain(length: int, last: str | None = None, filler: int = 0) -> Setup:
    def write(kiln: Kiln) -> list[Argument]:
        for i in range(length):
            kiln.write(f"{i}.json", json.dumps({"parent": f"{i + 1}.json"}) + " " * filler)
        kiln.write(f"{length}.json", {**MLP, "parent": last})
        return ["0.json"]

    return write


PAST_A_LIMIT = {
    "4 MiB that a config may be": sparse_file,
    "parents included": chain(5, filler=2**20),
    "nested more than 64 deep": lambda kiln: [kiln.write("c.json", '{"a":' * 500_000)],
    "more than 32 parents": chain(33),
    "would inherit from itself": chain(3, last="1.json"),
    "n_neurons: expected an integer from 1 to 16384": edited(f"network.n_neurons={2**32 + 64}"),
    "n_output_dims: expected an integer from 1 to 16384": edited(f"n_output_dims={2**64 + 1}"),
    "n_hidden_layers: expected an integer from 0 to 256": edited("network.n_hidden_layers=1e9"),
    "layers of 13 different shapes": edited(f"network.n_neurons={list(range(1, 13))}", "network.n_hidden_layers=12"),
    "gives 65536 features": edited('encoding={"otype": "OneBlob", "n_bins": 4096}'),
    "n_levels: expected an integer from 1 to 128": grid("encoding.n_levels=129"),
    "at most 2^31": grid("encoding.n_levels=128"),
    "log2_hashmap_size: expected an integer from 0 to 31": grid("encoding.log2_hashmap_size=64"),
    "the limit is 2147483647": grid("encoding.log2_hashmap_size=31"),
    "4295491584 parameters": edited("network.n_neurons=16384", "network.n_hidden_layers=17"),
    "1 to 1024 objects": composite(1025, otype="Empty"),
    "13 grids": composite(13, otype="HashGrid"),
    "648 points of code": composite(27, otype="HashGrid"),
    "more than 10000 variants": edited(f"note={'x' * 120_000}", *["network.n_neurons=16,32"] * 64),
}


@pytest.fixture
def capped(kiln: Kiln) -> Kiln:
    _, complaint = kiln.start("--version", wrapper=CAPPED).communicate()
    if "Sanitizer" in complaint:
        pytest.skip("a sanitizer reserves more address space than the cap")
    return kiln


@pytest.mark.parametrize("cause", PAST_A_LIMIT)
def test_a_config_past_a_limit_is_refused(capped: Kiln, cause: str) -> None:
    arguments = PAST_A_LIMIT[cause](capped)
    for command in (("warm", "--arch", "sm_90"), ("check", "--device", "cpu")):
        assert cause in capped.run(*command, *arguments, status=2, wrapper=CAPPED).stderr
    assert not (capped.folder / "cache").exists()


def test_a_text_file_past_its_limit_is_refused(capped: Kiln) -> None:
    result = capped.run("bench", "--workloads", *sparse_file(capped), status=2, wrapper=CAPPED)
    assert "the limit for a text file" in result.stderr


def test_the_largest_real_table_is_inspected_without_being_allocated(capped: Kiln) -> None:
    arguments = grid("encoding.log2_hashmap_size=24")(capped)
    report = json.loads(capped.run("inspect", *arguments, "--device", "cpu", "--json", wrapper=CAPPED).stdout)
    tables = sum(2 * min((16 << level) ** 3, 2**24) for level in range(16))
    assert report["n_params"] == 32 * 32 + 16 * 32 + tables > 400_000_000
