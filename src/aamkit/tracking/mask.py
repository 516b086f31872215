"""The occluder's pixels at the frame's resolution: on the object, and on from there over its surroundings.

Beyond the patch there is no appearance model. There the frame is compared with earlier ones in which nothing hid the
object, and what is new and joins the occluder is taken to be part of it.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import cv2
import numpy as np

from aamkit.appearance.warp import Warp
from aamkit.core.pixels import to_grey, to_rgb
from aamkit.core.types import Array
from aamkit.kernels.online import DARK
from aamkit.shape.procrustes import bounding_box, similarity
from aamkit.tracking.region import Patch, Region


@dataclass(frozen=True, kw_only=True)
class MaskSettings:
    """How the surroundings are compared with earlier frames. The side is the longer one of the object's box.

    Attributes:
        reach: How far beyond that box the mask reaches, in sides.
        coarse: The pixels along the side at which regions are found.
        fine: The most at which their edge is traced.
        clear_scenes: How many earlier scenes without an occluder are kept...
        clear_seconds: ...and how far apart in time.
        new: A pixel is new if its logarithm lies this far outside those round it in each earlier scene...
        new_medians: ...and so many times as far as the median pixel's does.
        occurs: A colour occurs on the occluder if this share of its known pixels have it.
        bins: To a channel, in that count.
        edge: A step of the logarithm that parts two surfaces.
        most_new: If a larger share of the scene is new, the camera or the light has moved, and that says nothing.
        band: The real edge is looked for within this share of the side of the coarse one.
        entering: The area, as a share of the object's, that something must have outside it to have come from there.
    """

    reach: float = 1.0
    coarse: int = 64
    fine: int = 256
    clear_scenes: int = 3
    clear_seconds: float = 0.6
    new: float = 0.06
    new_medians: float = 3.0
    occurs: float = 0.01
    bins: int = 24
    edge: float = 0.06
    most_new: float = 0.35
    band: float = 0.08
    entering: float = 0.03


SETTINGS = MaskSettings()
PAIR, THIN = np.ones((2, 2), np.uint8), np.ones((3, 3), np.uint8)
WIDE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class Scene(NamedTuple):
    """A copy of an object's surroundings, in which the frame's point p, as x + iy, lies at `gain * p + shift`.

    Attributes:
        picture: Grey or RGB bytes.
        gain: Real and positive.
        shift: Complex.
        points: (L, 2) the object in the frame.
        side: The longer side of its box there.
    """

    picture: Array
    gain: float
    shift: complex
    points: Array
    side: float

    @classmethod
    def of(cls, image: Array, points: Array) -> Self:
        """The part of a frame within reach of the points."""
        box = np.array(bounding_box(points))
        side, limits = max(*box[2:], 1.0), np.array(image.shape[1::-1])
        left, top = (box[:2] - SETTINGS.reach * side).clip(0, limits - 1).astype(int)
        right, bottom = (box[:2] + box[2:] + SETTINGS.reach * side + 1).clip((left + 1, top + 1), limits).astype(int)
        whole = cls(image[top:bottom, left:right], 1.0, -complex(left, top), points.copy(), side)
        return whole.shrunk(SETTINGS.fine, cv2.INTER_LINEAR)

    def shrunk(self, pixels: int, interpolation: int = cv2.INTER_AREA) -> Self:
        """A copy in which the object's side has at most so many pixels."""
        scale = max(pixels / (self.side * self.gain), 1 / min(self.picture.shape[:2]))
        if scale >= 1:
            return self._replace(picture=self.picture.copy())
        picture = cv2.resize(self.picture, None, fx=scale, fy=scale, interpolation=interpolation)
        return self._replace(
            picture=picture, gain=self.gain * scale, shift=(self.shift + 0.5 + 0.5j) * scale - 0.5 - 0.5j
        )


class Surroundings:
    """Keeps a few earlier scenes in which nothing hid the object, against which masks are made."""

    def __init__(self) -> None:
        self._clear: deque[tuple[float, Scene]] = deque(maxlen=SETTINGS.clear_scenes)
        self._last_clear = -np.inf

    def observe(self, region: Region, points: Array, hidden: Array | None, time: float) -> Callable[[], Array] | None:
        """Take note of a frame. If some of the (P,) patch is hidden, give a function that makes the mask."""
        if hidden is None:
            self._last_clear = time
            if not self._clear or time - self._clear[-1][0] > SETTINGS.clear_seconds:
                self._clear.append((time, Scene.of(region.image, region.in_frame(points)).shrunk(SETTINGS.coarse)))
            return None
        scene, xy = Scene.of(region.image, region.in_frame(points)), region.in_frame(region.warp.locate(points).T).T
        return partial(occluder_mask, scene, self._earlier(), region.warp, xy, hidden, region.image.shape[:2])

    def enters(self, region: Region, points: Array, patch: Patch, suspects: Array) -> bool:
        """Whether something new joins the (P,) suspects from outside the object."""
        scene = Scene.of(region.image, region.in_frame(points)).shrunk(SETTINGS.coarse)
        seed, mesh = _extended(scene, self._earlier(), region.warp, region.in_frame(patch.xy.T).T, suspects)
        return bool(np.count_nonzero(seed > mesh) > SETTINGS.entering * np.count_nonzero(mesh))

    def _earlier(self) -> list[Scene]:
        # Just before it reached the object the occluder was already close by.
        clear = [scene for then, scene in self._clear if then < self._last_clear - SETTINGS.clear_seconds]
        return clear or [scene for _, scene in self._clear]


def occluder_mask(
    scene: Scene, clear: Sequence[Scene], warp: Warp, xy: Array, hidden: Array, frame_shape: tuple[int, int]
) -> Array:
    """The (H, W) bool mask of an occluder.

    Args:
        scene: This frame.
        clear: Earlier frames in which nothing hid the object, at the coarse scale.
        warp: The patch.
        xy: (2, P) where its pixels lie in the frame.
        hidden: (P,) which of them are hidden.
        frame_shape: H and W.
    """
    coarse = scene.shrunk(SETTINGS.coarse)
    region = _extended(coarse, clear, warp, xy, hidden)[0]
    ratio = coarse.gain / scene.gain
    region = _warped(region, ratio, coarse.shift - ratio * scene.shift, scene.picture.shape)
    _snap(region, scene.picture, round(SETTINGS.band * scene.side * scene.gain))
    return _warped(region, scene.gain, scene.shift, frame_shape).view(bool)


def _extended(scene: Scene, clear: Sequence[Scene], warp: Warp, xy: Array, hidden: Array) -> tuple[Array, Array]:
    """As 0 and 1 in a coarse scene: the hidden pixels with what joins them beyond the patch, and the patch."""
    places = np.moveaxis(warp.picture(xy), 0, 2) * scene.gain + (scene.shift.real, scene.shift.imag)
    region, mesh = (_painted(warp.picture(part), places, scene) for part in (hidden, np.ones_like(hidden)))
    if clear and region.any():
        region |= _joined(region, _new_surfaces(scene, clear, region, mesh)) & ~mesh
    return region, mesh


def _painted(picture: Array, places: Array, scene: Scene) -> Array:
    """A patch's bool picture as 0 and 1 in a scene, where its (rows, columns, 2) `places` say."""
    canvas = np.zeros(scene.picture.shape[:2], np.uint8)
    for outline in cv2.findContours(picture.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        cv2.fillPoly(canvas, [np.rint(places[tuple(outline[:, 0, ::-1].T.astype(int))]).astype(np.int32)], [1])
    return canvas


def _new_surfaces(scene: Scene, clear: Sequence[Scene], seed: Array, mesh: Array) -> Array:
    """1 where a scene is like no earlier one, whether that stood still or moved with the object."""
    shade, least = _shades(scene.picture, scene), np.full(seed.shape, np.inf, np.float32)
    for then in clear:
        earlier = _shades(then.picture, scene)
        (factor,), (move,) = similarity(scene.points, then.points)
        for turn, offset in ((1.0, 0.0), (factor, move)):
            gain = then.gain * turn / scene.gain
            seen = _warped(earlier, gain, then.gain * offset + then.shift - gain * scene.shift, shade.shape, True)
            seen += np.median((shade - seen)[::4, ::4])
            outside = np.maximum(shade - cv2.dilate(seen, THIN), cv2.erode(seen, THIN) - shade)
            least = np.minimum(least, _largest(outside))
    new = least > max(SETTINGS.new, SETTINGS.new_medians * float(np.median(least[::4, ::4])))
    new = np.where(mesh, seed, new & _alike(shade, seed))
    # Each surface between edges is judged whole. That drops what a turning head uncovers of a wall.
    smooth = _largest(cv2.morphologyEx(shade, cv2.MORPH_GRADIENT, PAIR)) < SETTINGS.edge
    surfaces: Array = cv2.connectedComponents(smooth.astype(np.uint8), connectivity=4)[1]
    votes = np.bincount(surfaces.ravel(), 2.0 * new.ravel() - 1)
    new = np.where(smooth, votes[surfaces.astype(int)] > 0, new) & ~mesh
    return np.asarray(new * (new.mean() < SETTINGS.most_new), np.uint8)


def _alike(shade: Array, seed: Array) -> Array:
    """Where the colour is one that the seed has, or next to one."""
    inner = cv2.erode(seed, THIN)
    inner, cells = inner if inner.any() else seed, np.zeros(seed.shape, int)
    for channel in cv2.split(shade):
        cells = cells * SETTINGS.bins + (
            (channel - math.log(DARK)) * (SETTINGS.bins / math.log(256 / DARK + 1))
        ).astype(int)
    counts = np.bincount(cells[inner > 0], minlength=SETTINGS.bins ** (shade.size // seed.size))
    occurs = (counts > SETTINGS.occurs * np.count_nonzero(inner)).reshape((SETTINGS.bins,) * (shade.size // seed.size))
    for axis in range(occurs.ndim):
        along = np.moveaxis(occurs, axis, 0)
        along[1:] |= along[:-1]
        along[:-1] |= along[1:]
    return occurs.take(cells)


def _shades(picture: Array, like: Scene) -> Array:
    """The logarithm of a picture, with the channels of another scene's."""
    return np.asarray(np.log((to_grey if like.picture.ndim == 2 else to_rgb)(picture) + np.float32(DARK)))


def _largest(channels: Array) -> Array:
    return channels if channels.ndim == 2 else np.maximum.reduce(cv2.split(channels))


def _joined(seed: Array, candidates: Array) -> Array:
    """The solid parts of the candidates that touch the seed, with their holes filled."""
    solid = cv2.morphologyEx(
        cv2.morphologyEx(np.maximum(seed, candidates), cv2.MORPH_CLOSE, THIN), cv2.MORPH_OPEN, WIDE
    )
    labels = cv2.connectedComponents(cv2.morphologyEx(np.maximum(seed, solid), cv2.MORPH_CLOSE, WIDE))[1]
    touching = np.isin(labels, labels[seed > 0]).astype(np.uint8) & (labels > 0)
    outlines = cv2.findContours(touching, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(touching, outlines, -1, [1], -1)


def _warped(image: Array, gain: complex, shift: complex, shape: tuple[int, ...], extend: bool = False) -> Array:
    """An image of `shape` whose point p is this one's `gain * p + shift`: beyond it zero, or its edge."""
    matrix = np.array([[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]])
    border = cv2.BORDER_REPLICATE if extend else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, matrix, shape[1::-1], flags=INVERSE, borderMode=border)


def _snap(region: Array, picture: Array, band: int) -> None:
    """Move a region's outline onto the strongest edge within `band` pixels, in place. Thin parts stay as they are."""
    left, top, width, height = cv2.boundingRect(region)
    margin = band + 3
    window = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    part = region[window]
    depth, gap = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (part, 1 - part))
    if part.any() and not part.all():
        markers = (2 * (depth > min(band, depth.max() / 2)) + (gap > band)).astype(np.int32)
        cv2.watershed(to_rgb(picture[window]), markers)
        part[:] = np.where(markers > 0, markers == 2, part)
