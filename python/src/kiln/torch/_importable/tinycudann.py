"""What a child process finds under this name, once its parent has installed the alias."""

import sys

import kiln.torch

del sys.modules[__name__]
kiln.torch.install_as_tinycudann()
