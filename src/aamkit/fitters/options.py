"""Checks on the options of a method."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from aamkit.core.errors import OptionError

MOST_ITERATIONS, MOST_MODES = 1000, 300


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise OptionError(f"{name}={value!r} is not known: choose from {', '.join(map(repr, choices))}")


def check_range(name: str, value: object, low: int, high: int) -> None:
    """Refuse anything but a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise OptionError(f"{name}={value!r} is out of range: give a whole number from {low} to {high}")


def check_positive(name: str, value: object) -> None:
    """Refuse anything but a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise OptionError(f"{name}={value!r} is out of range: give a number above 0")
