"""What a tracker says about one frame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from aamkit.core.curves import space_evenly
from aamkit.core.fit import REFLECT, Fit, Pose
from aamkit.core.types import Array
from aamkit.model import Model

Status: TypeAlias = Literal["tracked", "occluded", "lost"]

# How far a hidden point counts towards the pose.
HIDDEN_WEIGHT = 0.05


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class State(Fit):
    """One object in one frame: a `Fit`, and what following it through time adds.

    Attributes:
        status: "tracked"; "occluded", with points still given; or "lost", with NaN points and `found` false.
        occluded: (L,) bool, the points that something hides. All false when lost.
        time: Seconds.
        frame_shape: The frame's height and width.
        outliers: The share of the object's pixels that the online appearance model cannot explain. NaN when lost.
        reconstruction_error: Root mean square of what the appearance basis leaves unexplained. NaN when lost.
        updated: Whether this frame was learned into the appearance basis.
        iterations: How many steps the fit took.
        identity: Which object this is, among several that are followed together.
        make_mask: Makes `mask`, or None if nothing is in front.

    Example:
        >>> state = aamkit.Tracker(model).update(labels[0].image)
        >>> state.status, bool(state.occluded.any()), state.mask.shape
        ('tracked', False, (256, 256))
    """

    status: Status
    occluded: Array
    time: float
    frame_shape: tuple[int, int]
    outliers: float = np.nan
    reconstruction_error: float = np.nan
    updated: bool = False
    iterations: int = 0
    identity: int = 0
    make_mask: Callable[[], Array] | None = None

    @cached_property
    def mask(self) -> Array:
        """(H, W) bool at the frame's size: the pixels of whatever is in front of the object, on it and round it."""
        return self.make_mask() if self.make_mask else np.zeros(self.frame_shape, bool)

    def __repr__(self) -> str:
        hidden = f" ({self.occluded.sum()} hidden)" if self.occluded.any() else ""
        return f"<State: {len(self.points)} points{hidden}, {self.status}, confidence {self.confidence:.2f}>"


def lost_state(model: Model, image: Array, time: float, identity: int = 0) -> State:
    """The state that says that an object is not in a frame."""
    nothing, clear = model.nothing(), np.zeros(len(model.names), bool)
    return State(
        **vars(nothing), status="lost", occluded=clear, time=time, frame_shape=image.shape[:2], identity=identity
    )


def placed(model: Model, points: Array, mirrored: bool, hidden: Array) -> tuple[Array, Pose | None, Array | None]:
    """A state's `points`, `pose` and `points3d`, given filtered (L, 2) points in the frame and which are hidden."""
    points = space_evenly(points, model.curves) if model.curves else points
    if model.structure is None:
        return points, None, None
    weights = np.where(hidden, HIDDEN_WEIGHT, 1.0)
    if not mirrored:
        return points, *model.structure.locate(points, weights)
    fit = Fit(points, points, points, 0.0, True, False, *model.structure.locate(points * REFLECT, weights)).reflected()
    return points, fit.pose, fit.points3d
