"""Runs clang-tidy on a Clang build's sources, passing over those that passed before exactly as they are now."""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SETTINGS = Path(__file__).resolve().parents[1] / ".clang-tidy"


def fingerprint(entry: dict[str, str], tool: bytes) -> str:
    """Covers the flags and the text of every included file. Comments count, as checks read some of them."""
    command = shlex.split(entry["command"])
    command[command.index("-o") + 1] = "-"
    text = subprocess.check_output([*command, "-w", "-E", "-frewrite-includes"], cwd=entry["directory"])
    return hashlib.sha256(tool + entry["command"].encode() + text).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    passed = arguments.build / "tidy-passed"
    passed.mkdir(exist_ok=True)
    tool = subprocess.check_output(["clang-tidy", "--version"]) + SETTINGS.read_bytes()

    def check(entry: dict[str, str]) -> str:
        mark = passed / fingerprint(entry, tool)
        if mark.exists():
            return "unchanged"
        command = ["clang-tidy", "--quiet", "-p", arguments.build, entry["file"]]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
            return "failed"
        mark.touch()
        return "passed"

    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(check, json.loads((arguments.build / "compile_commands.json").read_text())))
    print(", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in ("passed", "unchanged", "failed")))
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
