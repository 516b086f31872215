"""The methods that move a shape onto an image."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from aamkit.fitters.aam import AamFitter, AamOptions, train_aam
from aamkit.fitters.asm import AsmFitter, AsmOptions, train_asm
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.training import CascadeOptions, train_cascade
from aamkit.fitters.ftsm import FtsmFitter, FtsmOptions, train_ftsm
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.regression import RegressionFitter, RegressionOptions, train_regression

MethodName: TypeAlias = Literal["cascade", "asm", "aam", "regression", "ftsm"]
AnyFitter: TypeAlias = Cascade | AsmFitter | AamFitter | RegressionFitter | FtsmFitter
"""The fitters that a model file may hold."""


class Method(NamedTuple):
    """A method's frozen dataclass of options, and the function that trains it with them."""

    options: type
    train: Callable[[TrainingSet, Any], AnyFitter]


METHODS: dict[MethodName, Method] = {
    "cascade": Method(CascadeOptions, train_cascade),
    "asm": Method(AsmOptions, train_asm),
    "aam": Method(AamOptions, train_aam),
    "regression": Method(RegressionOptions, train_regression),
    "ftsm": Method(FtsmOptions, train_ftsm),
}
