"""Choosing the frames of a video that are worth labelling.

A frame is described by small patches of what moves in it, wherever they lie. The chosen frames are those that
between them hold a close match for every kind of patch. So a shut eye or a spread wing counts, however rare, and the
same pose in another place does not.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from aamkit.core.errors import OptionError
from aamkit.core.types import Array
from aamkit.tracking.source import Video, frames_of


@dataclass(frozen=True, kw_only=True)
class PickingSettings:
    """How frames are compared.

    Attributes:
        candidates: The most frames that are looked at. A longer video is thinned evenly.
        side: The longer side, in pixels, to which they are shrunk.
        cell: The side in pixels of a cell of gradient directions. A patch has `cells` of them each way.
        cells: See `cell`.
        directions: In a cell's histogram.
        patches: How many a frame gives: those that differ most from the video's median frame.
        prototypes: How many patches stand for all that the video shows.
        flat: A patch's histograms are normalised as if they had this much more gradient, so that noise stays small.
        rarity: The power of its distance at which an unmatched prototype counts. Above 1, rare poses gain.
    """

    candidates: int = 1200
    side: int = 192
    cell: int = 4
    cells: int = 4
    directions: int = 8
    patches: int = 400
    prototypes: int = 512
    flat: float = 40.0
    rarity: float = 2.0


SETTINGS = PickingSettings()


def pick_frames(video: Video, count: int = 12, *, labelled: Iterable[int] = ()) -> list[int]:
    """The numbers of varied frames to label, rare poses included. The most useful comes first.

    The choice is greedy facility location (Nemhauser, Wolsey and Fisher 1978) over patches of gradient histograms.

    Args:
        video: A video file, an image stack or a folder of frames; or a sequence of grey or RGB frames.
        count: How many. A video that has fewer gives all of its frames.
        labelled: Frames that have labels already. They are not chosen, and nor is what they show.

    Example:
        >>> frames = [np.full((64, 64), 30, np.uint8) for _ in range(20)]
        >>> frames[13][20:40, 20:40] = 200
        >>> 13 in aamkit.pick_frames(frames, 2)
        True
    """
    if count < 1:
        raise OptionError(f"the count of frames is {count}: give 1 or more")
    done = set(labelled)
    numbers, thumbnails = _thumbnails(video, done, max(SETTINGS.candidates, 2 * count))
    if not numbers:
        return []
    costs = _distances(thumbnails) ** SETTINGS.rarity
    taken = np.isin(numbers, list(done))
    least, chosen = costs[taken].min(0, initial=costs.max()), list[int]()
    while len(chosen) < count and not taken.all():
        # Among frames that add nothing, the one furthest in time from those taken is next.
        apart = abs(np.subtract.outer(numbers, np.compress(taken, numbers))).min(1, initial=numbers[-1])
        best = np.lexsort((-apart, np.minimum(costs, least).sum(1).round(4), taken))[0]
        least, taken[best] = np.minimum(least, costs[best]), True
        chosen.append(numbers[best])
    return chosen


def _thumbnails(video: Video, needed: set[int], most: int) -> tuple[list[int], list[Array]]:
    """Small grey copies of the `needed` frames and of at most so many others, evenly spread, with their numbers."""
    kept: dict[int, Array] = {}
    stride, size = 1, None
    for place, frame in enumerate(frames_of(video)):
        if size is None:
            scale, least = SETTINGS.side / max(frame.grey.shape), SETTINGS.cell * SETTINGS.cells
            size = [max(round(side * scale / SETTINGS.cell) * SETTINGS.cell, least) for side in frame.grey.shape]
        if not frame.index % stride or frame.index in needed:
            kept[frame.index] = cv2.resize(frame.grey, size[::-1], interpolation=cv2.INTER_AREA)
        if place >= stride * most:
            stride *= 2
            kept = {number: image for number, image in kept.items() if not number % stride or number in needed}
    return list(kept), list(kept.values())


def _distances(thumbnails: list[Array]) -> Array:
    """(frames, prototypes): the squared distance from each prototype to the most similar patch of each frame."""
    rng, count = np.random.default_rng(0), len(thumbnails)
    background = np.median(thumbnails[:: count // 32 + 1], 0).astype(np.uint8)
    patches = [_patches(image, background) for image in thumbnails]

    def nearest(some: Array, among: Array) -> Array:
        some, among = some.astype(np.float32), among.astype(np.float32)
        return np.asarray(((among**2).sum(1) - 2 * some @ among.T).min(1) + (some**2).sum(1)).clip(0)

    # The prototypes are drawn as in k-means++, a round at a time: a patch is likelier the less like them it is.
    pool = np.concatenate([rng.permutation(each)[: 40_000 // count + 1] for each in patches])
    novelty, prototypes = nearest(pool, patches[0]) + 1e-9, []
    for _ in range(8):
        odds = novelty.astype(float) ** 2
        prototypes.append(pool[rng.choice(len(pool), SETTINGS.prototypes // 8, p=odds / odds.sum())])
        novelty = np.minimum(novelty, nearest(pool, prototypes[-1]) + 1e-9)
    return np.array([nearest(np.concatenate(prototypes), each) / 255**2 for each in patches])


def _patches(image: Array, background: Array) -> Array:
    """(patches, D) byte descriptors of the places where a thumbnail differs most from the background."""
    cells, directions, grid = SETTINGS.cells, SETTINGS.directions, np.array(image.shape[::-1]) // SETTINGS.cell
    dx, dy = (cv2.Sobel(image, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    turns = np.exp(2j * np.pi * np.arange(directions) / directions)
    along = np.maximum(cv2.transform(cv2.merge([dx, dy]), np.column_stack([turns.real, turns.imag])), 0)
    pooled = np.dstack([cv2.resize(along[..., k : k + 4], grid, interpolation=cv2.INTER_AREA) for k in (0, 4)])
    change = cv2.resize(cv2.absdiff(image, background), grid, interpolation=cv2.INTER_AREA) * pooled.sum(2)
    interest = cv2.boxFilter(change, -1, (cells, cells), anchor=(0, 0))[: 1 - cells, : 1 - cells]
    best = np.unravel_index(np.argsort(-interest, axis=None, kind="stable")[: SETTINGS.patches], interest.shape)
    windows = np.lib.stride_tricks.sliding_window_view(pooled, (cells, cells), (0, 1))[best]
    windows = windows.reshape(len(windows), -1)
    return np.asarray(255 * windows / (np.linalg.norm(windows, axis=1, keepdims=True) + SETTINGS.flat), np.uint8)
