"""Marking the frozen dataclasses that a model file may hold."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, TypeVar

Class = TypeVar("Class", bound=type[Any])


class Component(NamedTuple):
    """How files know a class. None of this changes when the class or a field is renamed.

    Attributes:
        kind: Its name in files.
        version: Rises when the meaning of an entry changes.
        entries: The field that each entry of a file fills.
    """

    kind: str
    version: int
    entries: dict[str, str]


COMPONENTS: dict[type, Component] = {}


def component(kind: str, version: int = 1, **stored_as: str) -> Callable[[Class], Class]:
    """Let model files hold a dataclass or a named tuple, whose fields are settings, plain arrays and other components.

    A field is stored under its own name, or under the one that `stored_as` gives it. One with a default may be absent
    from a file. Whatever kernels need besides (padding, another order) is derived on first use, and is no field.
    """

    def register(cls: Class) -> Class:
        names = [field.name for field in fields(cls) if field.init] if is_dataclass(cls) else cls._fields
        COMPONENTS[cls] = Component(kind, version, {stored_as.get(name, name): name for name in names})
        return cls

    return register
