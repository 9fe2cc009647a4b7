"""Arguments, variables and files may have names in any script, which no Windows code page but UTF-8 can hold."""

import gzip
import json
import subprocess

import numpy as np
from numpy.testing import assert_array_equal
from PIL import Image

from harness import MLP, Kiln, random_array

NAME = "Zoë 模型 сеть 🔥"


def test_a_picture_is_fitted_converted_and_used(kiln: Kiln) -> None:
    config = kiln.write(f"{NAME}/{NAME}.json", {"parent": f"{NAME}.base"})
    kiln.write(f"{NAME}/{NAME}.base", {**MLP, "n_input_dims": 2})
    Image.new("RGB", (8, 6), "teal").save(kiln.folder / f"{NAME}.png")
    fit = ("fit", config, "--image", f"{NAME}.png", "--steps", 2, "--device", "cpu")
    kiln.run(*fit, "--save", f"{NAME}.safetensors", "--render", f"{NAME}/{NAME}.png")
    assert Image.open(kiln.folder / NAME / f"{NAME}.png").size == (8, 6)
    assert f"would overwrite {NAME}.png" in kiln.refuse(*fit, "--render", f"{NAME}/../{NAME}.png")

    kiln.run("convert", f"{NAME}.safetensors", f"{NAME}.msgpack", "--float")
    (kiln.folder / f"{NAME}.ingp").write_bytes(gzip.compress((kiln.folder / f"{NAME}.msgpack").read_bytes()))
    kiln.run("convert", f"{NAME}.ingp", f"{NAME} 2.safetensors", "--config", config)

    rows = kiln.save(f"{NAME}.npy", random_array(5, 2))
    for model in (NAME, f"{NAME} 2"):
        kiln.run("infer", f"{model}.safetensors", "--input", rows, "--output", f"{model}.y.npy", "--device", "cpu")
    assert_array_equal(np.load(kiln.folder / f"{NAME}.y.npy"), np.load(kiln.folder / f"{NAME} 2.y.npy"))


def test_a_kernel_and_its_headers_are_warmed(kiln: Kiln) -> None:
    kiln.env["KILN_CACHE_DIR"] = str(kiln.folder / f"{NAME} cache")
    kiln.write(f"{NAME}/scale.h", "#define SCALE 2\n")
    source = kiln.write(f"{NAME}.cu", '#include "scale.h"\nextern "C" __global__ void k(int* x) { *x *= SCALE; }\n')
    command = ("warm", "--kernel", source, "--entry", "k", "-I", NAME, "--arch", "sm_80")
    assert kiln.report(*command, "--bundle", f"{NAME}.kiln")["compiled"] == 1
    assert kiln.report(*command, "--bundle", f"{NAME}.kiln", "--add")["cached"] == 1
    assert len(list((kiln.folder / f"{NAME} cache").rglob("*.bin"))) == 1
    assert f"{NAME}.cu" in kiln.run("cache", "list").stdout


def test_output_is_utf8_with_plain_line_ends(kiln: Kiln) -> None:
    config = kiln.write(f"{NAME}.json", MLP)
    command = [*kiln.launcher, "inspect", config, "--device", "cpu", "--json"]
    printed = subprocess.check_output(command, cwd=kiln.folder, env=kiln.env)
    assert json.loads(printed.decode())["name"] == config
    assert b"\r" not in printed
