"""The options of training, checked before any work is done."""

import json
from dataclasses import dataclass, fields, is_dataclass
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, get_args

from aamkit.appearance.model import Texture
from aamkit.core.errors import OptionError
from aamkit.fitters import METHODS, MethodName
from aamkit.fitters.cascade.training import CascadeOptions
from aamkit.fitters.protocol import Preset

CHOICES = {
    "method": tuple(METHODS),
    "preset": get_args(Preset),
    "texture": get_args(Texture),
    "mirror": (None, True, False),
    "colour": (True, False),
    "shape3d": (True, False),
    "flip_depth": (True, False),
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of `aamkit.train` that a model remembers. `options` are the method's own."""

    method: MethodName
    preset: Preset
    rotation: float | None
    mirror: bool | None
    colour: bool
    texture: Texture
    wavelet_ratio: float | None
    shape3d: bool
    flip_depth: bool
    seed: int
    options: dict[str, Any]

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise OptionError(f"{name} cannot be {value!r}: choose from {', '.join(map(str, choices))}")
        if self.rotation is not None:
            check_number("rotation", self.rotation, Real, low=0, high=180)
        if self.wavelet_ratio is not None:
            check_number("wavelet_ratio", self.wavelet_ratio, Real, low=1, high=1000)
        check_number("seed", self.seed, Integral, low=0, high=2**31 - 1)
        if self.flip_depth and not self.shape3d:
            raise OptionError("flip_depth applies to a 3D shape: add shape3d")
        if self.preset == "deep" and self.method != "cascade":
            raise OptionError(f"the preset deep does not apply to the method {self.method}: leave out one of them")
        if isinstance(own := method_options(self.method, self.options), CascadeOptions):
            own.check(self.preset)

    def to_json(self) -> str:
        """The keywords of `train`, but for those that are whole objects of settings."""
        own = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "options"}
        plain = {name: value for name, value in self.options.items() if not is_dataclass(value)}
        return json.dumps(own | plain, default=lambda each: fspath(each) if isinstance(each, PathLike) else each.item())


def check_number(name: str, value: Any, kind: type[Any], *, low: int, high: int) -> None:
    """Refuse an option that is not a number of this kind within these bounds."""
    if not (isinstance(value, kind) and low <= value <= high):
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
