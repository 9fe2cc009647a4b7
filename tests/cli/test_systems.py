"""The Windows build, under Wine, shares its work with the Linux build that KILN_LINUX_CLI names."""

import json
import os

import numpy as np
import pytest

from harness import EXAMPLE, ROOT, UNDER_WINE, Kiln, random_array, relative_error

pytestmark = pytest.mark.skipif(not UNDER_WINE, reason="it compares the Windows build with the Linux build")

CONFIGS = {file.stem: file.read_text() for file in sorted(ROOT.glob("examples/models/*.json"))}
CONFIGS |= {
    workload["name"]: workload["config"] for workload in json.loads((ROOT / "bench/workloads.json").read_text())
}
KERNEL = '#include "lib/scale.h"\nextern "C" __global__ void scale(float* x) { *x *= SCALE; }\n'


@pytest.fixture
def linux(kiln: Kiln) -> Kiln:
    other = Kiln(kiln.folder)
    other.launcher = [os.environ["KILN_LINUX_CLI"]]
    return other


@pytest.mark.parametrize("name", CONFIGS)
def test_both_generate_the_same_source(kiln: Kiln, linux: Kiln, name: str) -> None:
    for arch in ("sm_86", "sm_90"):
        command = ("source", kiln.write("c.json", CONFIGS[name]), "--arch", arch, "--passes", "all")
        assert kiln.run(*command).stdout == linux.run(*command).stdout != ""


@pytest.mark.parametrize("from_linux", [True, False])
def test_each_uses_the_cache_and_the_bundle_of_the_other(kiln: Kiln, linux: Kiln, from_linux: bool) -> None:
    maker, user = (linux, kiln) if from_linux else (kiln, linux)
    kiln.write("Zoë/lib/scale.h", "#define SCALE 2\n")
    kiln.write("Zoë/lib/模型.txt", "Its name is part of the key.")
    own_kernel = ("--kernel", kiln.write("k.cu", KERNEL), "--entry", "scale", "-IZoë")
    command = ("warm", EXAMPLE, *own_kernel, "--arch", "sm_86", "--passes", "infer,train")
    made = maker.report(*command, "--bundle", "模型.kiln")
    assert made["compiled"] > 3
    served = {"compiled": 0, "cached": made["compiled"] + made["cached"], "failed": 0}
    assert user.report(*command) == served
    user.env["KILN_BUNDLE"] = "模型.kiln"
    assert user.report(*command, "--cache-only", "--cache-dir", "empty") == served


def test_a_checkpoint_from_windows_infers_alike_on_both(kiln: Kiln, linux: Kiln) -> None:
    x, y = kiln.save("x.npy", np.abs(random_array(256, 2))), kiln.save("t.npy", random_array(256, 3))
    kiln.run("fit", EXAMPLE, "--input", x, "--target", y, "--steps", 20, "--device", "cpu", "--save", "m.safetensors")
    command = kiln.infer_command(kiln.folder / "m.safetensors")
    assert relative_error(kiln.output_of(command), linux.output_of(command)) < 1e-6
