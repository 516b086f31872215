"""Checking the options of training, before any work is done."""

from dataclasses import fields
from numbers import Integral, Real
from typing import Any, get_args

from aamkit.appearance.model import Texture
from aamkit.core.errors import OptionError
from aamkit.core.labels import Labels
from aamkit.fitters import METHODS, MethodName
from aamkit.fitters.protocol import Preset

CHOICES = {
    "method": tuple(METHODS),
    "preset": get_args(Preset),
    "texture": get_args(Texture),
    "mirror": (None, True, False),
    "shape3d": (True, False),
}
# The kind and the bounds of each number. All but the seed may be None.
RANGES: dict[str, tuple[Any, int, int]] = {
    "rotation": (Real, 0, 180),
    "wavelet_ratio": (Real, 1, 1000),
    "seed": (Integral, 0, 2**31 - 1),
    "jobs": (Integral, 1, 1024),
}


def check_options(labels: object, **options: Any) -> None:
    """Refuse the first option of `train` that is out of its range."""
    if not isinstance(labels, Labels):
        raise OptionError(
            f"a {type(labels).__name__} is not labels: give what read_labels or Labels.from_arrays returns"
        )
    for name, choices in CHOICES.items():
        if options[name] not in choices:
            raise OptionError(f"{name} cannot be {options[name]!r}: choose from {', '.join(map(str, choices))}")
    for name, (kind, low, high) in RANGES.items():
        value = options[name]
        if (value is not None or name == "seed") and not (isinstance(value, kind) and low <= value <= high):
            number = "a whole number" if kind is Integral else "a number"
            raise OptionError(f"{name} cannot be {value!r}: give {number} from {low} to {high}")


def method_options(method: MethodName, options: dict[str, Any]) -> object:
    """A method's dataclass of options. One that the method does not have is an error."""
    kind = METHODS[method].options
    own = [field.name for field in fields(kind)]
    for name in options:
        if name not in own:
            mend = f"its options are {', '.join(own)}" if own else "it has no options of its own"
            raise OptionError(f"{name} does not apply to the method {method}: {mend}")
    return kind(**options)
