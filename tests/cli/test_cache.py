import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness import MLP, Kiln, local_path, random_array

KERNEL = 'extern "C" __global__ void fill(int* p) { *p = N; }\n'


def warm_kernel(kiln: Kiln, number: int) -> tuple[str, ...]:
    return ("warm", "--kernel", kiln.write("fill.cu", KERNEL), "--entry", "fill", "--arch", "sm_80", f"-DN={number}")


def files_below(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_list_verify_prune_and_clear(kiln: Kiln) -> None:
    assert kiln.report("cache", "list")["entries"] == []
    for number in range(4):
        kiln.run(*warm_kernel(kiln, number))
    names = {entry["defines"][-1]: entry["file"] for entry in kiln.report("cache", "list")["entries"]}
    files = {define: local_path(name) for define, name in names.items()}
    for days, name in enumerate(("N=2", "N=0", "N=3", "N=1")):
        os.utime(files[name], (1e9 - days * 86400,) * 2)
    listing = kiln.report("cache", "list")
    assert [entry["defines"][-1] for entry in listing["entries"]] == ["N=2", "N=0", "N=3", "N=1"]
    assert listing["bytes"] == sum(file.stat().st_size for file in files.values())
    assert kiln.run("cache", "list").stdout.count("fill.cu") == 4
    assert kiln.report("cache", "verify")["good"] == 4

    files["N=2"].write_bytes(files["N=2"].read_bytes()[:-1])
    assert f"damaged: {names['N=2']}\n3 good, 1 damaged" in kiln.run("cache", "verify", status=1).stdout
    assert kiln.report("cache", "prune")["removed"] == 1
    assert kiln.report("cache", "prune", "--cache-max-bytes", listing["bytes"] * 5 // 8)["removed"] == 1
    assert {name for name, file in files.items() if file.exists()} == {"N=0", "N=3"}

    kiln.write("cache/mine.txt", "kept")
    assert kiln.run("cache", "clear").stdout.startswith("2 removed")
    assert list(files_below(kiln.folder / "cache").values()) == [b"kept"]


def test_the_default_folder_is_the_owners_alone(kiln: Kiln) -> None:
    del kiln.env["KILN_CACHE_DIR"]
    kiln.env["XDG_CACHE_HOME"] = str(kiln.folder)
    folder = kiln.folder / "kiln"
    kiln.run(*warm_kernel(kiln, 1))
    assert {path.stat().st_mode & 0o777 for path in (folder, *folder.rglob("*"))} == {0o700, 0o600}

    folder.chmod(0o755)
    assert kiln.report(*warm_kernel(kiln, 1))["cached"] == 1
    assert folder.stat().st_mode & 0o777 == 0o700

    # What anyone could have changed is built again.
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o777)
    assert [kiln.report(*warm_kernel(kiln, 1))["cached"] for _ in range(2)] == [0, 1]
    assert folder.stat().st_mode & 0o777 == 0o700


def test_the_cap_takes_a_unit(kiln: Kiln) -> None:
    assert kiln.report("cache", "list")["max_bytes"] == 2 << 30
    assert kiln.report("cache", "list", "--cache-max-bytes", "500M")["max_bytes"] == 500 << 20
    for size in ("0", "-1", "much", "99999999999G"):
        assert "--cache-max-bytes" in kiln.refuse("cache", "prune", f"--cache-max-bytes={size}")
    assert "cap of 1024 bytes" in kiln.refuse(*warm_kernel(kiln, 0), "--cache-max-bytes", "1K", status=1)


def test_bad_usage(kiln: Kiln) -> None:
    assert "subcommand" in kiln.refuse("cache")
    assert "empty" in kiln.refuse("cache", "clear", "--cache-dir", "")
    assert "a-file" in kiln.refuse("cache", "list", "--cache-dir", kiln.write("a-file", ""), status=1)


def test_cache_only_warming_tests_a_folder(kiln: Kiln) -> None:
    kiln.run(*warm_kernel(kiln, 1), "--cache-dir", "下の 層")
    layered = ("--cache-only", "--cache-read-dir", "下の 層")
    assert kiln.report(*warm_kernel(kiln, 1), *layered)["cached"] == 1
    assert "defines (cached: N=1; wanted: N=2)" in kiln.refuse(*warm_kernel(kiln, 2), *layered, status=1)
    assert "wanted: -lineinfo" in kiln.refuse(*warm_kernel(kiln, 1), *layered, "--line-info", status=1)
    assert not (kiln.folder / "cache").exists()


@pytest.mark.parametrize("driver", ["mock", pytest.param("real", marks=pytest.mark.gpu)])
def test_a_warmed_copy_serves_every_command_with_only_a_driver(kiln: Kiln, driver: str) -> None:
    if driver == "mock":
        kiln.env["LD_PRELOAD"] = str(kiln.binary.with_name("libmock_driver.so"))
    arch = kiln.report("doctor")["gpu"]["arch"]
    config = kiln.write("mlp.json", {**MLP, "loss": {"otype": "L2"}, "optimizer": {"otype": "Adam"}})
    kiln.run("warm", config, "--arch", arch, "--passes", "all")
    shipped = Path(shutil.move(kiln.folder / "cache", kiln.folder / "出荷 copy"))
    for path in (shipped, *shipped.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = files_below(shipped)
    kiln.save("x.npy", random_array(64, 16))
    kiln.save("t.npy", np.abs(random_array(64, 3)))
    kiln.env.update(KILN_CACHE_DIR=str(shipped), KILN_NVRTC="/absent/libnvrtc.so")
    kiln.env.pop("HOME", None)

    for command in (
        ("infer", config, "--input", "x.npy", "--output", "y.npy"),
        ("fit", config, "--input", "x.npy", "--target", "t.npy", "--steps", 3, "--batch", 64),
        ("inspect", config, "--passes", "all"),
        ("check", config, "--rows", 64),
        ("bench", config, "--rows", 256),
    ):
        process = kiln.start(*command, "--device", "cuda:0")
        _, log = process.communicate()
        assert "cache hit" in log, log
        assert "warning" not in log, log
        assert "not in the cache" not in log, log
        # The mock's kernels compute nothing, which the commands that judge results notice.
        judged = driver == "mock" and command[0] in ("fit", "check", "bench")
        assert process.returncode in ((0, 1) if judged else (0,)), log
    assert files_below(shipped) == before
