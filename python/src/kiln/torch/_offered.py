"""Attributes that kiln adds to tinycudann's, and whose names a subclass may want for itself."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch

Value = TypeVar("Value")

_REGISTRIES = "_parameters", "_buffers", "_modules"


class Offered(Generic[Value]):
    """Like a property, until an instance has anything else of that name."""

    def __init__(self, get: Callable[[Any], Value]) -> None:
        self._get = get
        self.__doc__ = get.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, module: Any, owner: type | None = None) -> Value:
        own: Value
        if module is None:
            own = self  # type: ignore[assignment]
            return own
        for registry in _REGISTRIES:
            if self._name in vars(module).get(registry, ()):
                own = vars(module)[registry][self._name]
                return own
        return self._get(module)


class OfferedMethod(Offered[Callable[..., Value]]):
    def __init__(self, method: Callable[..., Value]) -> None:
        super().__init__(method.__get__)
        self._method = method

    def __get__(self, module: Any, owner: type | None = None) -> Callable[..., Value]:
        return self._method if module is None else super().__get__(module, owner)


class YieldingModule(torch.nn.Module):
    """PyTorch refuses to register anything under a name that the class already has."""

    def _make_way(self, name: str, registry: str) -> None:
        if any(isinstance(vars(kind).get(name), Offered) for kind in type(self).__mro__) and registry in vars(self):
            vars(self)[registry].setdefault(name, None)

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        self._make_way(name, "_parameters")
        super().register_parameter(name, param)

    def register_buffer(self, name: str, tensor: torch.Tensor | None, persistent: bool = True) -> None:
        self._make_way(name, "_buffers")
        super().register_buffer(name, tensor, persistent)

    def add_module(self, name: str, module: torch.nn.Module | None) -> None:
        self._make_way(name, "_modules")
        super().add_module(name, module)
