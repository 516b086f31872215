"""What the classic fitters share in choosing their settings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

Stiff = TypeVar("Stiff", bound=Any)

# The multiples of a method's usual stiffness that held-out images choose from.
STIFFNESS_FACTORS = (0.5, 1.0, 2.0, 4.0)


def stiffnesses(fitter: Stiff) -> Iterator[Iterator[Stiff]]:
    """The `variants` of a fitter whose one setting to tune is its `stiffness`."""
    yield (replace(fitter, stiffness=factor) for factor in STIFFNESS_FACTORS)
