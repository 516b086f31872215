"""Real units: the size of a pixel as users type it, and the one unit of a set."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

from aamkit.core.errors import AamkitWarning, OptionError
from aamkit.core.labels import Labels, Spacing

NUMBER = r"(\d+\.?\d*(?:e-?\d+)?|\.\d+)"
SPACING = re.compile(rf"\s*{NUMBER}(?:\s*x\s*{NUMBER})?\s*(?!\s*x)([^\W\d]*)\s*")


def parse_spacing(text: str) -> Spacing:
    """The size of a pixel from `0.1mm`, `0.1x0.2mm` or `4 um`. A bare number is in millimetres."""
    if match := SPACING.fullmatch(text):
        spacing = Spacing(float(match[1]), float(match[2] or match[1]), match[3] or "mm")
        if 0 < spacing.x * spacing.y < float("inf"):
            return spacing
    raise OptionError(f"{text!r} is not the size of a pixel: write it as 0.1mm, or as 0.1x0.2mm for width and height")


def override(stated: Spacing | None, given: Spacing | None) -> Spacing | None:
    """The spacing that the user gave, if any, in place of the one that a file states."""
    if given and stated and given[:2] != stated[:2]:
        warnings.warn("the spacing that was given replaces another that the files state", AamkitWarning, stacklevel=1)
    return given or stated


def with_spacing(labels: Labels, spacing: Spacing | None) -> Labels:
    """The labels with one spacing for all their images, if one is given."""
    return replace(labels, items=tuple(replace(label, spacing=override(label.spacing, spacing)) for label in labels))


def common_spacings(spacings: Sequence[Spacing | None], what: str) -> list[Spacing]:
    """The spacings, if they all have one unit. Otherwise pixels throughout, with a warning about `what`."""
    units = {spacing.unit if spacing else "pixels" for spacing in spacings}
    if len(units) == 1:
        return [spacing or Spacing(1.0, 1.0, "pixels") for spacing in spacings]
    if units:
        warnings.warn(
            f"{what} are in pixels, since the images do not share a unit ({', '.join(sorted(units))}): "
            "give each its spacing, or all the same with --spacing",
            AamkitWarning,
            stacklevel=3,
        )
    return common_spacings([None] * len(spacings), what) if units else []
