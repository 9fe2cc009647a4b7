"""What kiln raises, and how it warns."""

import os
import traceback
import warnings


class Error(RuntimeError):
    """A failure in the library.

    Args:
        message: What went wrong.
        kind: config, argument, io, compile, unavailable, device or out_of_memory.
    """

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message, kind)
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[0])


class KilnWarning(UserWarning):
    """Something that kiln carried on past, such as an unknown key in a config."""


def warn(message: str) -> None:
    """Warns at the nearest line outside this package."""
    package = os.path.dirname(__file__) + os.sep
    files = [frame.filename for frame in reversed(traceback.extract_stack())]
    depth = next((depth for depth, file in enumerate(files) if not file.startswith(package)), 0)
    warnings.warn(message, KilnWarning, stacklevel=depth + 1)
