"""Runs a Python program in which `import tinycudann` gives `kiln.torch`."""

import argparse
import runpy
import sys
from pathlib import Path

from . import install_as_tinycudann


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kiln.torch", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program", help="a script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the program")
    options = parser.parse_args()
    if not options.is_module and not Path(options.program).exists():
        parser.error(f"there is no file {options.program}")

    sys.argv = [options.program, *options.arguments]
    if not options.is_module:
        sys.path[0] = str(Path(options.program).resolve().parent)
    install_as_tinycudann()
    if options.is_module:
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(options.program, run_name="__main__")


if __name__ == "__main__":
    main()
