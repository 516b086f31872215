"""Names for the kinds of value that cross module borders."""

from collections.abc import Callable
from os import PathLike
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
PathName: TypeAlias = str | PathLike[str]
ImageSource: TypeAlias = PathName | Array
Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, width and height, in pixels."""
Progress: TypeAlias = Callable[[str, float], None]
"""Told what is being done, and the share of the whole job that is finished."""
