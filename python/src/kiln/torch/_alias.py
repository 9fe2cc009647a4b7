"""The name `tinycudann` for this package."""

import os
import sys
from pathlib import Path

_FOLDER = str(Path(__file__).parent / "_importable")


def is_aliased() -> bool:
    return sys.modules.get("tinycudann") is sys.modules["kiln.torch"]


def install_as_tinycudann() -> None:
    """Makes `import tinycudann` give this package from now on, in this process and in those that it starts.

    Encodings made after that compute what tinycudann's kernels do, so that its weights give the outputs that they gave.
    """
    if "tinycudann" in sys.modules and not is_aliased():
        raise RuntimeError("another tinycudann has already been imported; call install_as_tinycudann() before that")
    for part in "", ".modules", ".optim":
        sys.modules[f"tinycudann{part}"] = sys.modules[f"kiln.torch{part}"]
    # multiprocessing hands sys.path to the workers that it spawns, and any other child inherits the environment.
    if _FOLDER not in sys.path:
        sys.path.insert(0, _FOLDER)
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    if _FOLDER not in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *folders])
