"""Finding what hides part of the object, in its shape-free patch.

A pixel is suspect if its relief is strange or its brightness has changed, and cleared if it still shows what the
subject or the trained model has there. A region of suspects is an occluder if the object's detail is missing from it,
and it has sharp detail or a colour of its own, or hides much. A shadow's edge is soft, and the object shows through.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.appearance.warp import Warp
from aamkit.core.types import Array
from aamkit.fitters.loop import Weights
from aamkit.kernels.online import agreement
from aamkit.kernels.patch import blur
from aamkit.tracking.view import Sight

# A pixel is strange beyond this many squared deviations, or so many times the median of those in view.
STRANGE, STRANGE_MEDIANS = 5.0, 5.0
# It has changed beyond this difference of log brightness, or so many times the median of those in view.
CHANGED, CHANGED_MEDIANS = 0.3, 7.5
# The same for the logarithms of its colour.
TINTED = 0.2
# What each sign adds to a pixel's suspicion at most. From 1 on, the pixel is a suspect.
FOR_STRANGE, FOR_CHANGED, FOR_HIDDEN_BEFORE = 1.5, 1.0, 0.8
AGAINST_OWN, AGAINST_TRAINED, AGAINST_HUE = 1.0, 2.0, 1.5
# Energies of relief and of texture below which a match says nothing.
FLAT_RELIEF, FLAT_TEXTURE = 0.03, 0.3
# Within an occluder's convex hull, a pixel is in view only if this much speaks for it.
CLEARED = 0.4
# The share of the patch from which a region counts that does not touch the rim.
SMALLEST_ISLAND = 0.07
# A region needs no detail of its own if under the first share shows through, where the subject has the second of its.
BLANK, DETAIL = 0.2, 0.15
# The share of the visible pixels that are recognised as a rule.
MOSTLY = 0.6
# The share of the way by which the remembered brightness follows each frame.
SHADE_RATE = 0.15
# A hidden landmark keeps this weight, so that a fit which has gone astray under a wrong mask can come back.
LEAST_WEIGHT = 0.05
# Pixels of empty canvas round the patch, so that closing does not cling to the canvas's edge.
BORDER = 4
THIN, GAP = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (3, 7))


class Proof(NamedTuple):
    """What a region must show to be an occluder.

    Attributes:
        sharpness: The least share of its residual's energy that lies in the finest detail.
        showing: The most of the subject's own relief that may show through.
        familiar: The most that it may correlate with the trained model's rendering.
    """

    sharpness: float
    showing: float
    familiar: float


NEW, KNOWN = Proof(0.21, 0.5, 0.55), Proof(0.16, 0.7, 0.65)


class Leeway(NamedTuple):
    """What may change without being an occluder.

    Attributes:
        rim: The outer share of the patch's depth, which may be background.
        smallest: The share of the patch, beyond that rim, from which a region counts.
    """

    rim: float
    smallest: float


# A model of one frame has more background in its patch, and has not seen the sides that come into view as it turns.
TRAINED, ONE_FRAME = Leeway(0.13, 0.02), Leeway(0.4, 0.04)


class Occlusion:
    """Remembers the object's brightness and colour, and judges frames. Arrays are (P,) unless they are pictures."""

    def __init__(self, warp: Warp, sight: Sight, hues: Array | None, leeway: Leeway) -> None:
        self._grid, self._shade, self._hues = warp.grid, sight.shade.copy(), hues
        self._domain = np.pad(warp.mask, BORDER).astype(np.uint8)
        self._cells, self._marks = np.flatnonzero(self._domain), warp.nearest(warp.mean)
        depth = self._values(cv2.distanceTransform(self._domain, cv2.DIST_L2, 3))
        self._body, self._smallest = depth > leeway.rim * depth.max(), leeway.smallest
        self._neighbours = self._values(cv2.blur(self._domain.astype(np.float32), (3, 3)))

    def find(
        self,
        sight: Sight,
        hues: Array | None,
        strange: Array,
        expected: Array,
        before: Array,
        trained: Callable[[], tuple[Array, Array]],
    ) -> Array | None:
        """The hidden pixels, or None if there are none.

        Args:
            sight: The frame.
            hues: (2, P) its colours, if it has any.
            strange: Squared deviations from the online appearance model.
            expected: The subject's relief.
            before: The pixels that were hidden in the last frame.
            trained: Gives the frame in the model's (D,) texture, and the trained basis's rendering of it.
        """
        strange, tinted = strange * sight.inside, self._tinted(hues, before) * sight.inside
        striking = np.count_nonzero(((strange > 2 * STRANGE) | (tinted == 1)) & self._body)
        if striking < self._smallest / 2 * len(strange) and not before.any():
            return None
        texture, rendering = trained()
        cleared = AGAINST_OWN * self._match(sight.relief, expected, FLAT_RELIEF)
        cleared += AGAINST_TRAINED * self._match(texture, rendering, FLAT_TEXTURE)
        visible = ~before & (sight.inside > 0)
        recognised = visible & (cleared > CLEARED)
        # If most of the object has just been covered, what is usual can be judged only where it still shows.
        scarce = MOSTLY * visible.sum() > recognised.sum() > self._smallest * len(visible)
        strangeness, change = self._surprises(sight, strange, recognised if scarce else visible)
        if before.any():
            # If the occluder has shown another colour than the object, what has the object's colour is not of it.
            cleared += AGAINST_HUE * tinted[before].mean() * (1 - tinted)
        change = np.maximum(change, tinted)
        suspicion = strangeness + FOR_CHANGED * change + FOR_HIDDEN_BEFORE * self._smooth(before) - cleared
        suspects = cv2.morphologyEx(self._picture(self._smooth(suspicion) > 1), cv2.MORPH_OPEN, THIN)
        suspects = cv2.morphologyEx(suspects, cv2.MORPH_CLOSE, GAP)

        residual = sight.relief - expected
        finest = residual - self._smooth(residual)
        hidden = np.zeros_like(before)
        for outline in cv2.findContours(suspects, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            region = self._filled(outline)
            body, known = region & self._body, 4 * (region & before).sum() > region.sum()
            # An occluder comes in from the side. What starts in the middle is more often a blink or an open mouth.
            if body.mean() < (self._smallest if known or (region > body).any() else SMALLEST_ISLAND):
                continue
            proof, own = KNOWN if known else NEW, expected[region]
            sharp = finest[body] @ finest[body] > proof.sharpness * (residual[body] @ residual[body])
            # Where the subject is flat nothing can show through, and the region stays what it was.
            showing = (sight.relief[region] @ own + (0.5 if known else 1.0)) / (own @ own + 1)
            familiar = agreement(texture, rendering, region.astype(np.float32))[0]
            blank = showing < BLANK and own @ own > DETAIL * (expected @ expected)
            if (sharp or blank or tinted[body].mean() > 0.5) and showing < proof.showing and familiar < proof.familiar:
                hidden |= region | (self._filled(cv2.convexHull(outline)) & (cleared < CLEARED))
        # An edge disturbs the relief on both its sides, so the outermost pixels stay only if their brightness changed.
        hidden &= (self._values(cv2.erode(self._picture(hidden) | 1 - self._domain, THIN)) > 0) | (change > 0.5)
        return hidden if hidden.any() else None

    def weights(self, hidden: Array, inside: Array) -> Weights:
        """How far a fitter may trust each pixel and each landmark, given what is hidden and what is in the frame."""
        pixels = inside * (self._values(cv2.dilate(self._picture(hidden), THIN)) == 0)
        return Weights(blur(self._grid, pixels)[self._marks].clip(LEAST_WEIGHT, 1).astype(float), pixels)

    def covered(self, hidden: Array | None) -> Array:
        """The (L,) landmarks that are hidden."""
        return np.zeros(len(self._marks), bool) if hidden is None else hidden[self._marks]

    def learn(self, sight: Sight, hues: Array | None, weights: Array) -> None:
        """Follow the brightness and colour of the pixels that have weight. The others change as those do on average."""
        _follow(self._shade, sight.shade, weights)
        if hues is None or self._hues is None:
            self._hues = hues
        else:
            _follow(self._hues, hues, weights)

    def _tinted(self, hues: Array | None, before: Array) -> Array | float:
        """From 0 to 1, how far each pixel's colour has changed, beyond what a change of the light's colour does."""
        if hues is None or self._hues is None:
            return 0.0
        visible, change = before if before.all() else ~before, hues - self._hues
        change = np.hypot(*(part - _median(part[visible]) for part in change))
        return np.asarray(np.minimum(change / max(TINTED, CHANGED_MEDIANS * _median(change[visible])), 1) ** 2)

    def _surprises(self, sight: Sight, strange: Array, visible: Array) -> tuple[Array, Array]:
        """How strange and how changed each pixel is, on scales that the visible ones set."""
        visible = visible if visible.any() else ~visible
        strange = self._smooth(np.minimum(strange, 3 * STRANGE))
        strange /= max(STRANGE, STRANGE_MEDIANS * _median(strange[visible]))
        change = sight.shade - self._shade
        change = abs(change - _median(change[visible]))
        change /= max(CHANGED, CHANGED_MEDIANS * _median(change[visible]))
        return np.minimum(strange, FOR_STRANGE), np.minimum(change, 1) ** 2 * sight.inside

    def _match(self, seen: Array, expected: Array, flat: float) -> Array:
        """From 0 to 1, how alike two textures are round each pixel; 0 where both are flat."""
        count = len(self._cells)
        both, each = ((v.reshape(-1, count).sum(0)) for v in (2 * seen * expected, seen**2 + expected**2))
        return np.asarray((blur(self._grid, both)[:count] / (blur(self._grid, each)[:count] + flat)).clip(0) ** 2)

    def _smooth(self, values: Array) -> Array:
        picture = self._picture(values, np.float32)
        return np.asarray(self._values(cv2.blur(picture, (3, 3))) / self._neighbours)

    def _filled(self, outline: Array) -> Array:
        return np.asarray(self._values(cv2.drawContours(np.zeros_like(self._domain), [outline], 0, [1], -1)) > 0)

    def _picture(self, values: Array, dtype: type = np.uint8) -> Array:
        picture: Array = np.zeros(self._domain.size, dtype)
        picture[self._cells] = values
        return picture.reshape(self._domain.shape)

    def _values(self, picture: Array) -> Array:
        return picture.take(self._cells)


def _follow(memory: Array, values: Array, weights: Array) -> None:
    change = values - memory
    common = (change @ weights / max(weights.sum(), 1))[..., None]
    memory += common + SHADE_RATE * weights * (change - common)


def _median(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
