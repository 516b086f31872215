"""What fitting a model to an image gives."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from aamkit.core.labels import Spacing
from aamkit.core.sketch import sketch
from aamkit.core.types import Array

REFLECT = np.array([-1.0, 1.0])
"""Takes points into the mirror image, or back: there x is negated."""


class Step(NamedTuple):
    """The shape after one iteration of a fit, and the method's own cost there."""

    points: Array
    cost: float


@dataclass(frozen=True, eq=False)
class Pose:
    """How the object is turned from the mean view, in degrees.

    Attributes:
        yaw: Towards the image's right.
        pitch: Up.
        roll: Clockwise.
        camera: (2, 4) scaled orthographic projection from the 3D model's frame to pixels.
    """

    yaw: float
    pitch: float
    roll: float
    camera: Array


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """One object in one image.

    Attributes:
        points: (L, 2) x and y in pixels; NaN after a search that found nothing.
        radius: (L,) pixels; nine in ten true points lie within it.
        likelihood: (L,) the probability that a labeller would place the point, within 5 % of the object's size of here.
        confidence: 0 to 1, that this is the object and that the fit is right.
        found: The model's own verdict.
        mirrored: Whether the object is the mirror image of the model's.
        pose: For models with a 3D shape.
        points3d: (L, 3) pixels, z away from the camera, for models with a 3D shape.
        spacing: The size of a pixel, where the image's file states it.
        steps: The start and each iteration, when they were asked for.

    Example:
        >>> fit = model.fit(labels[0].image)
        >>> sure = fit.points[fit.likelihood > 0.5]
        >>> fit.found, sure.shape[1]
        (True, 2)
    """

    points: Array
    radius: Array
    likelihood: Array
    confidence: float
    found: bool
    mirrored: bool = False
    pose: Pose | None = None
    points3d: Array | None = None
    spacing: Spacing | None = None
    steps: tuple[Step, ...] = ()

    def reflected(self) -> Self:
        """A fit that was made in the mirror image, as it lies in the image itself."""
        steps = tuple(Step(points * REFLECT, cost) for points, cost in self.steps)
        fit = replace(self, points=self.points * REFLECT, mirrored=not self.mirrored, steps=steps)
        if self.pose is None or self.points3d is None:
            return fit
        pose = Pose(-self.pose.yaw, self.pose.pitch, -self.pose.roll, self.pose.camera * REFLECT[:, None])
        return replace(fit, pose=pose, points3d=self.points3d * (-1, 1, 1))

    def with_pins(self, pinned: Array) -> Self:
        """With the (L, 2) points that are not NaN in place of its own, and sure of them."""
        free = np.isnan(pinned[:, 0])
        radius, likelihood = np.where(free, self.radius, 0.0), np.where(free, self.likelihood, 1.0)
        return replace(self, points=np.where(free[:, None], self.points, pinned), radius=radius, likelihood=likelihood)

    def __repr__(self) -> str:
        verdict = ("found" if self.found else "not found") + (", mirrored" if self.mirrored else "")
        return f"<{type(self).__name__}: {len(self.points)} points, {verdict}, confidence {self.confidence:.2f}>"

    def _repr_html_(self) -> str:
        return sketch(repr(self), self.points, radius=self.radius)
