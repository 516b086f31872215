"""The methods that move a shape onto an image."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from aamkit.fitters.aam import AamFitter, AamOptions, train_aam
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.training import CascadeOptions, train_cascade
from aamkit.fitters.protocol import Lesson

MethodName: TypeAlias = Literal["cascade", "aam"]
AnyFitter: TypeAlias = Cascade | AamFitter
"""The fitters that a model file may hold."""


class Method(NamedTuple):
    """A method's frozen dataclass of options, and the function that trains it with them."""

    options: type
    train: Callable[[Lesson, Any], AnyFitter]


METHODS: dict[MethodName, Method] = {
    "cascade": Method(CascadeOptions, train_cascade),
    "aam": Method(AamOptions, train_aam),
}
