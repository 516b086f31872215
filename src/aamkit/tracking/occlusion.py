"""Finding what hides part of the object, in its shape-free patch.

A pixel is suspect if its relief is strange or its brightness or colour has changed. It is cleared if it still shows
what the object or the trained model has there, or if it lies where the labels show limbs coming and going. A region of
suspects is an occluder if the object's detail is missing from it, it has sharp detail or a colour of its own, and it
has come in from outside. A shadow's edge is soft, and the object shows through it. A mouth opens from within.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.core.types import Array
from aamkit.fitters.loop import Weights
from aamkit.kernels import online as kernels
from aamkit.kernels.patch import blur
from aamkit.model import Model
from aamkit.tracking.limbs import freedom
from aamkit.tracking.mask import Surroundings
from aamkit.tracking.region import Patch, Region


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a region must show to be an occluder.

    Attributes:
        sharpness: The least share of its residual's energy that lies in the finest detail.
        showing: The most of the object's own relief that may show through.
        familiar: The most that it may correlate with the trained model's rendering.
    """

    sharpness: float
    showing: float
    familiar: float


@dataclass(frozen=True, kw_only=True)
class OcclusionSettings:
    """What makes a pixel a suspect, and a region an occluder. Areas are shares of the patch.

    Attributes:
        strange: A pixel is strange beyond this many squared deviations, or so many times the median of those in view.
        changed: It has changed beyond this difference of log brightness.
        tinted: Or of the logarithms of its colour.
        changed_medians: Or beyond so many times the median change of those in view, if that is more.
        for_strange: What being strange adds to a pixel's suspicion at most. A change adds 1, which makes it a suspect.
        for_hidden_before: What having been hidden in the last frame adds.
        against_own: What matching the object's remembered relief takes off.
        against_trained: What matching the trained model's rendering takes off.
        against_hue: What having the object's colour takes off, if the occluder has shown another.
        flat_relief: The energy of relief below which a match says nothing.
        flat_texture: The same for the model's texture.
        cleared: Within an occluder's convex hull, a pixel is in view only if this much speaks for it.
        rim: The outer share of the patch's depth, which may be background.
        limb: A pixel counts half if the landmarks round it move this share of the size on their own.
        smallest: The area, beyond the rim, from which a region counts.
        fading: What was looked at and dismissed must grow to be looked at again. That need falls to this share a frame.
        large: The area from which it counts though nothing new is seen to join it from outside.
        blank: A region needs no detail of its own if less than this share of the object's shows through...
        detail: ...where the object has this share of all its detail.
        mostly: The share of the visible pixels that are recognised as a rule.
        rate: The share of the way by which the remembered brightness and colour follow each frame.
        least_weight: Of a hidden landmark, so that a fit which has gone astray under a wrong mask can come back.
        new: What a region must show at first.
        known: What it must show to stay an occluder.
    """

    strange: float = 5.0
    changed: float = 0.3
    tinted: float = 0.2
    changed_medians: float = 7.5
    for_strange: float = 1.5
    for_hidden_before: float = 0.8
    against_own: float = 1.0
    against_trained: float = 2.0
    against_hue: float = 1.5
    flat_relief: float = 0.03
    flat_texture: float = 0.3
    cleared: float = 0.4
    rim: float = 0.13
    limb: float = 0.025
    smallest: float = 0.02
    fading: float = 0.95
    large: float = 0.2
    blank: float = 0.2
    detail: float = 0.15
    mostly: float = 0.6
    rate: float = 0.15
    least_weight: float = 0.05
    new: Evidence = Evidence(sharpness=0.21, showing=0.5, familiar=0.55)
    known: Evidence = Evidence(sharpness=0.16, showing=0.7, familiar=0.65)


SETTINGS = OcclusionSettings()
# Pixels of empty canvas round the patch, so that closing does not cling to the canvas's edge.
BORDER = 4
THIN, GAP = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (3, 7))
NO_HUES = np.empty((2, 0), np.float32)


class _Layout(NamedTuple):
    """A model's patch on a canvas. Arrays are (P,), but for the canvas and the (L,) pixel under each landmark."""

    canvas: Array
    cells: Array
    marks: Array
    neighbours: Array
    rim: Array
    steadiness: Array
    body: Array


@lru_cache(16)
def _layout(model: Model) -> _Layout:
    warp = model.appearance.warp
    canvas = np.pad(warp.mask, BORDER).astype(np.uint8)
    cells = np.flatnonzero(canvas)
    depth = cv2.distanceTransform(canvas, cv2.DIST_L2, 3).take(cells)
    neighbours = cv2.blur(canvas.astype(np.float32), (3, 3)).take(cells)
    nearness = (np.square(warp.pixels[:, None] - warp.mean).sum(2) + warp.step**2) ** -2
    steadiness = 1 / (1 + (nearness @ freedom(model.shape) / nearness.sum(1) / SETTINGS.limb) ** 4)
    rim = depth <= SETTINGS.rim * depth.max()
    body = (~rim & (steadiness > 0.5)).astype(np.float32)
    steadiness = (steadiness / steadiness.max()).astype(np.float32)
    return _Layout(canvas, cells, warp.nearest(warp.mean), neighbours, rim, steadiness, body)


class OcclusionDetector:
    """Remembers the object's brightness and colour, and judges frames. Arrays are (P,) unless they are pictures.

    Attributes:
        steadiness: From 0 to 1, how far each pixel keeps showing the same part of the object.
    """

    def __init__(self, model: Model, patch: Patch, hues: Array | None) -> None:
        self._appearance, self._grid, self._layout = model.appearance, model.appearance.warp.grid, _layout(model)
        self._dismissed = 0.0
        self._shade, self._hues, self.steadiness = patch.shade.copy(), hues, self._layout.steadiness

    def find(
        self,
        region: Region,
        points: Array,
        patch: Patch,
        hues: Array | None,
        strange: Array,
        expected: Array,
        before: Array | None,
        surroundings: Surroundings,
    ) -> Array | None:
        """The hidden pixels, or None if there are none.

        Args:
            region: The frame.
            points: (L, 2) the object in it.
            patch: What lies under them.
            hues: (2, P) its colours, if it has any.
            strange: Squared deviations from the online appearance model.
            expected: The object's relief.
            before: The pixels that were hidden in the last frame.
            surroundings: Earlier pictures of what lies round the object.
        """
        layout = self._layout
        if before is None:
            now, known = (NO_HUES, NO_HUES) if hues is None or self._hues is None else (hues, self._hues)
            body = layout.body * patch.inside
            count = kernels.striking(strange, 2 * SETTINGS.strange, now, known, SETTINGS.tinted, body)
            self._dismissed *= SETTINGS.fading
            if count < SETTINGS.smallest / 2 * len(strange) + self._dismissed:
                return None
            self._dismissed = count
            before = np.zeros(len(strange), bool)
        texture = self._appearance.sample(region.pyramid, points).texture
        rendering, tinted = texture - self._appearance.explain(texture)[1], self._tinted(hues, before) * patch.inside
        cleared = SETTINGS.against_own * self._match(patch.relief, expected, SETTINGS.flat_relief)
        cleared += SETTINGS.against_trained * self._match(texture, rendering, SETTINGS.flat_texture)
        suspects, change = self._suspects(patch, strange * patch.inside, tinted, cleared, before)

        residual = patch.relief - expected
        finest, hidden = residual - self._smooth(residual), np.zeros_like(before)
        for outline in cv2.findContours(suspects, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            part = self._filled(outline)
            body, known = part & (layout.body > 0), 4 * (part & before).sum() > part.sum()
            if body.mean() < SETTINGS.smallest:
                continue
            needed, own = SETTINGS.known if known else SETTINGS.new, expected[part]
            sharp = finest[body] @ finest[body] > needed.sharpness * (residual[body] @ residual[body])
            # Where the object is flat nothing can show through, and the region stays what it was.
            showing = (patch.relief[part] @ own + (0.5 if known else 1.0)) / (own @ own + 1)
            blank = showing < SETTINGS.blank and own @ own > SETTINGS.detail * (expected @ expected)
            # Something plain and of the object's own brightness shows only where it has wiped out detail.
            wiped = blank and _median(patch.relief[part] ** 2) < needed.showing * _median(own**2)
            foreign = wiped or body.mean() > SETTINGS.large
            if (
                (sharp or blank or tinted[body].mean() > 0.5)
                and showing < needed.showing
                and kernels.agreement(texture, rendering, part.astype(np.float32))[0] < needed.familiar
                and (
                    known or foreign or ((part & layout.rim).any() and surroundings.enters(region, points, patch, part))
                )
            ):
                hidden |= part | (self._filled(cv2.convexHull(outline)) & (cleared < SETTINGS.cleared))
        # An edge disturbs the relief on both its sides, so the outermost pixels stay only if their brightness changed.
        hidden &= (self._values(cv2.erode(self._picture(hidden) | 1 - layout.canvas, THIN)) > 0) | (change > 0.5)
        if not hidden.any():
            return None
        self._dismissed = 0.0
        return hidden

    def weights(self, hidden: Array | None, inside: Array) -> Weights:
        """How far a fitter may trust each pixel and each landmark, given what is hidden and what is in the frame."""
        pixels = inside if hidden is None else inside * (self._values(cv2.dilate(self._picture(hidden), THIN)) == 0)
        return Weights(
            blur(self._grid, pixels)[self._layout.marks].clip(SETTINGS.least_weight, 1).astype(float), pixels
        )

    def covered(self, hidden: Array | None) -> Array:
        """The (L,) landmarks that are hidden."""
        return np.zeros(len(self._layout.marks), bool) if hidden is None else hidden[self._layout.marks]

    def learn(self, patch: Patch, hues: Array | None, weights: Array) -> None:
        """Follow the brightness and colour of the pixels that have weight. The others change as those do on average."""
        kernels.follow(self._shade, patch.shade, weights, SETTINGS.rate)
        if hues is None or self._hues is None:
            self._hues = hues
        else:
            kernels.follow(self._hues[0], hues[0], weights, SETTINGS.rate)
            kernels.follow(self._hues[1], hues[1], weights, SETTINGS.rate)

    def _suspects(
        self, patch: Patch, strange: Array, tinted: Array, cleared: Array, before: Array
    ) -> tuple[Array, Array]:
        """A picture of the suspects, and from 0 to 1 how far each pixel has changed. `cleared` may be added to."""
        visible = ~before & (patch.inside > 0)
        recognised = visible & (cleared > SETTINGS.cleared)
        # If most of the object has just been covered, what is usual can be judged only where it still shows.
        if SETTINGS.mostly * visible.sum() > recognised.sum() > SETTINGS.smallest * len(visible):
            visible = recognised
        visible = visible if visible.any() else ~visible
        strange = self._smooth(np.minimum(strange, 3 * SETTINGS.strange))
        strange /= SETTINGS.strange * max(1, _median(strange[visible]))
        change = patch.shade - self._shade
        change = abs(change - _median(change[visible]))
        change /= max(SETTINGS.changed, SETTINGS.changed_medians * _median(change[visible]))
        change = np.maximum(np.minimum(change, 1) ** 2 * patch.inside, tinted)
        suspicion = np.minimum(strange, SETTINGS.for_strange) + change
        if before.any():
            cleared += SETTINGS.against_hue * tinted[before].mean() * (1 - tinted)
            suspicion += SETTINGS.for_hidden_before * self._smooth(before)
        suspects = self._picture(self._smooth(suspicion * self.steadiness - cleared) > 1)
        return cv2.morphologyEx(cv2.morphologyEx(suspects, cv2.MORPH_OPEN, THIN), cv2.MORPH_CLOSE, GAP), change

    def _tinted(self, hues: Array | None, before: Array) -> Array | float:
        """From 0 to 1, how far each pixel's colour has changed, beyond what a change of the light's colour does."""
        if hues is None or self._hues is None:
            return 0.0
        visible, change = before if before.all() else ~before, hues - self._hues
        change = np.hypot(*(part - _median(part[visible]) for part in change))
        scale = max(SETTINGS.tinted, SETTINGS.changed_medians * _median(change[visible]))
        return np.asarray(np.minimum(change / scale, 1) ** 2)

    def _match(self, seen: Array, expected: Array, flat: float) -> Array:
        """From 0 to 1, how alike two textures are round each pixel; 0 where both are flat."""
        count = len(self._layout.cells)
        both, each = ((v.reshape(-1, count).sum(0)) for v in (2 * seen * expected, seen**2 + expected**2))
        return np.asarray((blur(self._grid, both)[:count] / (blur(self._grid, each)[:count] + flat)).clip(0) ** 2)

    def _smooth(self, values: Array) -> Array:
        return np.asarray(self._values(cv2.blur(self._picture(values, np.float32), (3, 3))) / self._layout.neighbours)

    def _filled(self, outline: Array) -> Array:
        return np.asarray(self._values(cv2.drawContours(np.zeros_like(self._layout.canvas), [outline], 0, [1], -1)) > 0)

    def _picture(self, values: Array, dtype: type = np.uint8) -> Array:
        picture: Array = np.zeros(self._layout.canvas.size, dtype)
        picture[self._layout.cells] = values
        return picture.reshape(self._layout.canvas.shape)

    def _values(self, picture: Array) -> Array:
        return picture.take(self._layout.cells)


def _median(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
