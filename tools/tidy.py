"""Runs clang-tidy on a Clang build's units, passing over those that passed before exactly as they are now."""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SETTINGS = Path(__file__).resolve().parents[1] / ".clang-tidy"


class Unit:
    """One entry of compile_commands.json: a source, or in a unity build the sources of a folder."""

    def __init__(self, entry: dict[str, str], extra_flags: list[str]) -> None:
        self.directory = entry["directory"]
        self.file = Path(entry["file"])
        command = shlex.split(entry["command"])
        self.compiler, *self.flags = command[: command.index("-o")]
        self.extra_flags = extra_flags
        self.sources = [self.file]
        if self.file.parent.name == "Unity":
            self.sources = [Path(name) for name in re.findall(r'#include "(.*)"', self.file.read_text())]

    def fingerprint(self, tool: bytes) -> str:
        """Covers the flags and the text of every included file. Comments count, as checks read some of them."""
        command = [self.compiler, *self.flags, "-w", "-E", "-frewrite-includes", str(self.file)]
        text = subprocess.check_output(command, cwd=self.directory)
        return hashlib.sha256(tool + shlex.join(command + self.extra_flags).encode() + text).hexdigest()

    def findings_in(self, file: Path) -> str:
        beside = [f"-iquote{folder}" for folder in {source.parent for source in self.sources}]
        flags = [*self.flags, *beside, *self.extra_flags]
        command = ["clang-tidy", "--quiet", f"--config-file={SETTINGS}", str(file), "--", *flags]
        result = subprocess.run(command, cwd=self.directory, capture_output=True, text=True, check=False)
        return "" if result.returncode == 0 else f"{result.stdout}{result.stderr}clang-tidy failed on {file}\n"

    def findings(self) -> str:
        """The analyzer and some checks look only at the main file, so the sources are pasted into one."""
        if len(self.sources) == 1:
            return self.findings_in(self.sources[0])
        pasted = self.file.with_name("pasted.cpp")
        pasted.write_bytes(b"".join(source.read_bytes() for source in self.sources))
        found = self.findings_in(pasted)
        # File by file is slower, but gives the true line numbers.
        return found and ("".join(map(self.findings_in, self.sources)) or found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="let the analyzer follow fewer paths in each function")
    arguments = parser.parse_args()
    passed = arguments.build / "tidy-passed"
    passed.mkdir(exist_ok=True)
    tool = subprocess.check_output(["clang-tidy", "--version"]) + SETTINGS.read_bytes()

    def check(unit: Unit) -> str:
        mark = passed / unit.fingerprint(tool)
        if mark.exists():
            return "unchanged"
        if findings := unit.findings():
            print(findings, flush=True)
            return "failed"
        mark.touch()
        return "passed"

    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    limit = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=2000"] if arguments.quick else []
    units = [Unit(entry, limit) for entry in entries if "site-packages" not in entry["file"]]  # nanobind is not ours.
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(check, sorted(units, key=lambda unit: -len(unit.sources))))
    print(", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in ("passed", "unchanged", "failed")))
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
