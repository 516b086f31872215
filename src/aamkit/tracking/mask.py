"""The occluder's pixels at the frame's resolution: on the object, and on from there over its surroundings."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import cv2
import numpy as np

from aamkit.appearance.pyramid import MARGIN, Pyramid
from aamkit.appearance.warp import Warp
from aamkit.core.types import Array
from aamkit.kernels.online import DARK
from aamkit.shape.procrustes import bounding_box, similarity

# How far beyond the object's box the mask reaches, as a share of its longer side.
REACH = 1.0
# Steps, as shares of that side, at which regions are found and at which their edge is traced.
COARSE, FINE = 1 / 50, 1 / 200
# A pixel is foreign to an earlier view if its log brightness lies this far outside that of the pixels round it there.
FOREIGN = 0.04
# A grey occurs on the occluder if at least this share of its known pixels lie in the same one of so many bins.
OCCURS, BINS = 0.01, 32
# The real edge is looked for within this share of the side of the coarse one.
BAND = 0.04
SMALL, LARGE = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (3, 9))


class Scene(NamedTuple):
    """A copy of the object's surroundings in one frame, and its (L, 2) points there."""

    pyramid: Pyramid
    points: Array

    @classmethod
    def of(cls, image: Array, points: Array) -> Self:
        left, top, width, height = bounding_box(points)
        side = max(width, height)
        grown = (REACH - MARGIN) / (1 + 2 * MARGIN) * side
        return cls(
            Pyramid.of(image, (left - grown, top - grown, width + 2 * grown, height + 2 * grown), FINE * side), points
        )


def occluder_mask(
    scene: Scene, clear: Iterable[Scene], warp: Warp, xy: Array, hidden: Array, frame_shape: tuple[int, int]
) -> Array:
    """The (H, W) bool mask of an occluder.

    Args:
        scene: This frame.
        clear: Earlier frames in which nothing hid the object.
        warp: The patch.
        xy: (2, P) where its pixels lie in the frame.
        hidden: (P,) which of them are hidden.
        frame_shape: H and W.
    """
    side = max(bounding_box(scene.points)[2:])
    grey, gain, shift = scene.pyramid.level(COARSE * side)
    places = np.moveaxis(warp.picture(xy), 0, 2) * gain + shift
    seed, mesh = (_painted(warp.picture(part), places, grey.shape) for part in (hidden, np.ones_like(hidden)))
    region = seed
    if seed.any() and (views := list(clear)):
        beyond: Array = _foreign(scene, views, side, grey, gain, shift) & _alike(grey, seed) & ~mesh
        joined = cv2.morphologyEx(cv2.morphologyEx(beyond, cv2.MORPH_OPEN, SMALL) | seed, cv2.MORPH_CLOSE, LARGE)
        labels = cv2.connectedComponents(joined)[1]
        touching = np.isin(labels, labels[seed > 0]).astype(np.uint8)
        region = np.zeros_like(seed)
        cv2.drawContours(region, cv2.findContours(touching, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, [1], -1)
        region = seed | (region & ~mesh)

    fine, fine_gain, fine_shift = scene.pyramid.level(FINE * side)
    region = _resampled(region, gain / fine_gain, shift - fine_shift * gain / fine_gain, fine.shape)
    region = _snapped(region, fine, round(BAND * side * fine_gain[0]))
    return _resampled(region, fine_gain, fine_shift, frame_shape).view(bool)


def _painted(picture: Array, places: Array, shape: tuple[int, ...]) -> Array:
    """A patch's bool picture, drawn where its (rows, columns, 2) `places` say."""
    outlines = cv2.findContours(picture.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    canvas = np.zeros(shape, np.uint8)
    for outline in outlines:
        cv2.fillPoly(canvas, [np.rint(places[tuple(outline[:, 0, ::-1].T.astype(int))]).astype(np.int32)], [1])
    return canvas


def _foreign(scene: Scene, clear: list[Scene], side: float, grey: Array, gain: Array, shift: Array) -> Array:
    """1 where a level of the scene is like no clear view, whether that stood still or moved with the object."""
    shade, foreign = np.log(grey + np.float32(DARK)), np.ones(grey.shape, np.uint8)
    for pyramid, points in clear:
        earlier, old_gain, old_shift = pyramid.level(COARSE * side)
        earlier = np.log(earlier + np.float32(DARK))
        (factor,), (move,) = similarity(scene.points, points)
        for turn, offset in ((1 + 0j, 0j), (factor, move)):
            # From this level to the frame, to the earlier frame, to its level.
            turn, origin = turn / gain[0] * old_gain[0], turn * complex(*-shift / gain) + offset
            origin = origin * old_gain[0] + complex(*old_shift)
            matrix = np.array([[turn.real, -turn.imag, origin.real], [turn.imag, turn.real, origin.imag]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            seen = cv2.warpAffine(earlier, matrix, grey.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
            seen += np.median((shade - seen)[::4, ::4])
            foreign &= np.maximum(shade - cv2.dilate(seen, SMALL), cv2.erode(seen, SMALL) - shade) > FOREIGN
    return foreign


def _alike(grey: Array, seed: Array) -> Array:
    """1 where the grey is one that the seed has, or next to one."""
    bins = grey // (256 // BINS)
    shares = np.bincount(bins[seed > 0], minlength=BINS) / np.count_nonzero(seed)
    return np.asarray((np.convolve(shares, np.ones(3), "same") > OCCURS).astype(np.uint8)[bins])


def _resampled(mask: Array, gain: Array, shift: Array, shape: tuple[int, ...]) -> Array:
    """A 0/1 mask, in an image whose point p lies at `p * gain + shift` in it."""
    matrix = np.column_stack([np.diag(gain), shift])
    return cv2.warpAffine(mask, matrix, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _snapped(region: Array, grey: Array, band: int) -> Array:
    """The region with its outline moved, by `band` pixels at most, onto the strongest edge of the image."""
    left, top, width, height = cv2.boundingRect(region)
    margin = band + 3
    window = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    part, disc = region[window], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * band + 1,) * 2)
    inner = cv2.erode(part, disc)
    if inner.any():
        markers = (2 * inner + (cv2.dilate(part, disc) == 0)).astype(np.int32)
        cv2.watershed(cv2.cvtColor(grey[window], cv2.COLOR_GRAY2RGB), markers)
        part[:] = np.where(markers > 0, markers == 2, part)
    return region
