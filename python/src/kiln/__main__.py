"""Runs the `kiln` command that the wheel holds."""

import os
import signal
import sys
from pathlib import Path

from ._engine import installed_nvrtc


def main() -> None:
    # The same compiler as in Python, so that what the command warms is what a program asks the cache for.
    if nvrtc := installed_nvrtc():
        os.environ["KILN_NVRTC"] = str(nvrtc)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "kiln", ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
