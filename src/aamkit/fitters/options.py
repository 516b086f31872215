"""Checks on the options of a method."""

from collections.abc import Collection
from numbers import Integral

from aamkit.core.errors import OptionError

MOST_ITERATIONS = 1000


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise OptionError(f"{name}={value!r} is not known: choose from {', '.join(map(repr, choices))}")


def check_range(name: str, value: object, low: int, high: int) -> None:
    """Refuse anything but a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise OptionError(f"{name}={value!r} is out of range: give a whole number from {low} to {high}")
