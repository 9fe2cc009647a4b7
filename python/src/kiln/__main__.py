"""Runs the `kiln` command that the wheel holds."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from ._engine import installed_nvrtc


def main() -> None:
    # The same compiler as in Python, so that what the command warms is what a program asks the cache for.
    if nvrtc := installed_nvrtc():
        os.environ["KILN_NVRTC"] = str(nvrtc)
    folder = Path(__file__).parent / "bin"
    if sys.platform == "win32":
        # There, exec would return to the shell at once. Ctrl-C reaches the command too, which must have time to save.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        sys.exit(subprocess.call([folder / "kiln.exe", *sys.argv[1:]]))
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(folder / "kiln", ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
