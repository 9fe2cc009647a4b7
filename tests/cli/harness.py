"""Runs the real `kiln` binary, which KILN_CLI names, in a folder and with a cache of the test's own.

A `kiln.exe` is run under Wine.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Argument = str | int | Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "hash_grid.json"

UNDER_WINE = os.environ.get("KILN_CLI", "").endswith(".exe")

# As an encoding alone, this gives its input back: whatever `infer` read.
ECHO = {"encoding": {"otype": "Identity"}, "precision": "fp32"}

MLP = {
    "n_input_dims": 16,
    "n_output_dims": 3,
    "encoding": {"otype": "Identity"},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 1, "activation": "ReLU"},
}
MLP_PARAMS = 32 * 16 + 16 * 32


class Kiln:
    def __init__(self, folder: Path) -> None:
        self.binary = Path(os.environ["KILN_CLI"]).resolve()
        self.launcher = ["wine", str(self.binary)] if UNDER_WINE else [str(self.binary)]
        self.folder = folder
        self.env = {**os.environ, "KILN_CACHE_DIR": str(folder / "cache")}

    def hide_gpu(self) -> None:
        self.env["CUDA_VISIBLE_DEVICES"] = ""

    def start(self, *arguments: Argument, wrapper: tuple[str, ...] = ()) -> subprocess.Popen[str]:
        command = [*wrapper, *self.launcher, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, errors="replace", stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def run(
        self, *arguments: Argument, status: int = 0, wrapper: tuple[str, ...] = ()
    ) -> subprocess.CompletedProcess[str]:
        process = self.start(*arguments, wrapper=wrapper)
        out, err = process.communicate()
        assert process.returncode == status, f"kiln {arguments} ended with {process.returncode}:\n{out}{err}"
        return subprocess.CompletedProcess(process.args, status, out, err)

    def report(self, *arguments: Argument, status: int = 0) -> Any:
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def refuse(self, *arguments: Argument, status: int = 2) -> str:
        """Expects an error and no result. Returns the message."""
        result = self.run(*arguments, status=status)
        assert result.stdout == ""
        return result.stderr[result.stderr.index("kiln: error: ") :]

    def loads_nvrtc(self, *arguments: Argument) -> bool:
        """Asks the dynamic loader, which knows better than kiln's own log."""
        if UNDER_WINE:
            return "nvrtc64_" in self.run(*arguments, wrapper=("env", "WINEDEBUG=-all,+loaddll")).stderr
        log = self.run(*arguments, wrapper=("env", "LD_DEBUG=files")).stderr
        return any("calling init" in line and "libnvrtc" in line for line in log.splitlines())

    def write(self, name: str, content: object) -> str:
        """Writes a string as it is, and anything else as JSON."""
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def save(self, name: str, array: Array) -> str:
        np.save(self.folder / name, array)
        return name

    def infer_command(self, config: object, *flags: Argument, device: str = "cpu") -> list[Argument]:
        """From x.npy to y.npy."""
        file = config if isinstance(config, Path) else self.write("config.json", config)
        return ["infer", file, "--input", "x.npy", "--output", "y.npy", "--device", device, *flags]

    def echo_command(self, *flags: Argument, device: str = "cpu") -> list[Argument]:
        return self.infer_command(ECHO, "--only", "encoding", *flags, device=device)

    def output_of(self, command: list[Argument]) -> Array:
        self.run(*command)
        output: Array = np.load(self.folder / "y.npy")
        assert output.dtype == np.float32
        return output


def local_path(printed: str) -> Path:
    """The file that the command means by a name that it printed. Wine's drive Z: is the root."""
    return Path(printed.removeprefix("Z:").replace("\\", "/") if UNDER_WINE else printed)


def random_array(*shape: int) -> Array:
    """In [-1, 1), and exact in every float type."""
    return np.random.default_rng(shape).integers(-1024, 1024, shape, dtype=np.int16).astype(np.float32) / 1024


def relative_error(got: Array, want: Array) -> float:
    assert got.shape == want.shape
    return float(np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want))
