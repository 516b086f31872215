"""Landmarks, outlines and verdicts drawn over images."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import cv2
import numpy as np

from aamkit.core.fit import Fit
from aamkit.core.pixels import to_rgb
from aamkit.core.types import Array, ImageSource
from aamkit.io.images import load_image
from aamkit.report.brush import disc, stroke
from aamkit.report.numbering import number_places
from aamkit.shape.procrustes import bounding_box

Colour: TypeAlias = tuple[int, int, int]
Edges: TypeAlias = Sequence[tuple[int, int]]

# Told apart with any common kind of colour blindness, and bright enough for dark radiographs.
GOOD, DOUBTFUL, HIDDEN, TRUTH = (60, 230, 190), (255, 190, 40), (255, 80, 110), (255, 255, 255)
INK = (20, 24, 32)
HALO = ((1, 1), (-1, 1), (1, -1), (-1, -1))  # A number is written in ink at these shifts first, to show on any ground.
FONT, FONT_HEIGHT = cv2.FONT_HERSHEY_SIMPLEX, 30  # the font's height in pixels at scale 1
DOT_SHARE, LEAST_DOT = 1 / 200, 1.2  # a dot's radius, as a share of the object's size and in pixels
UNLIKELY = 0.5  # A point with a lower likelihood is amber.
CROWDED = 5  # Neighbours nearer than this many radii get smaller dots.
NUMBER_SHARE, LEAST_NUMBER = 1 / 24, 11.0  # the same for the height of a landmark's number


def draw_fits(
    image: ImageSource,
    fits: Fit | Iterable[Fit],
    edges: Edges = (),
    names: Iterable[object] | None = None,
    numbers: Sequence[str] = (),
) -> Array:
    """An RGB copy of an image, with fits or tracker states drawn on it.

    Points are green; amber if unlikely or if the object was not found; and red where hidden. Above each object stand
    its name, its status and its confidence. `numbers` has a text for each landmark, written where there is room.

    Example:
        >>> fit = model.fit(labels[0].image)
        >>> aamkit.draw_fits(labels[0].image, fit, model.edges, numbers=aamkit.landmark_numbers(model.names)).ndim
        3
    """
    picture = np.array(to_rgb(load_image(image)), order="C")
    fits = [fits] if isinstance(fits, Fit) else list(fits)
    height = max(14, min(picture.shape[:2]) / 36)
    if not any(np.isfinite(fit.points).any() for fit in fits):
        write(picture, _status(fits[0]) if fits else "not found", (4, 4), height, HIDDEN)
    for fit, name in zip(fits, [""] * len(fits) if names is None else names, strict=True):
        if np.isfinite(fit.points).any():
            status = _status(fit)
            colour = GOOD if fit.found else DOUBTFUL
            dots = np.where((fit.likelihood < UNLIKELY)[:, None], DOUBTFUL, colour)
            dots = np.where(getattr(fit, "occluded", np.zeros(1, bool))[:, None], HIDDEN, dots)
            draw_points(picture, fit.points, edges, colour, dots, numbers)
            left, top, _, tall = bounding_box(fit.points)
            corner = (left, top - 0.08 * tall - 1.5 * height)
            caption = f"{name} {'manual' if np.isnan(fit.confidence) else f'{status} {fit.confidence:.2f}'}".strip()
            # Among animals that touch, a long caption would hide the next one.
            caption = str(name) if status == "tracked" and len(fits) > 1 and name != "" else caption
            write(picture, caption, corner, height, DOUBTFUL if status == "occluded" else colour)
    return picture


def _status(fit: Fit) -> str:
    return getattr(fit, "status", "found" if fit.found else "not found")


def draw_points(
    picture: Array,
    points: Array,
    edges: Edges = (),
    colour: Colour = GOOD,
    dots: Array | None = None,
    numbers: Sequence[str] = (),
) -> None:
    """Draw (L, 2) points, their edges and their numbers on an RGB picture, in place. Missing points are left out.

    `dots` gives (L, 3) colours to the points, in place of that of the edges.
    """
    known = np.isfinite(points.sum(axis=1))
    if not known.any():
        return
    size = min(max(bounding_box(points[known])[2:]), max(picture.shape))
    radius, height = max(LEAST_DOT, DOT_SHARE * size), max(LEAST_NUMBER, NUMBER_SHARE * size)
    colours = np.broadcast_to(colour if dots is None else dots, (len(points), 3))
    pairs = np.array(edges, int).reshape(-1, 2)
    pairs = pairs[known[pairs].all(axis=1)]
    stroke(picture, points[pairs], colour, radius / 2)
    # Along a dense curve, whole dots would run together and hide the edge that they follow.
    short = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1) < CROWDED * radius
    crowded = np.bincount(pairs[short].ravel(), minlength=len(points)) > 1
    disc(picture, points[crowded], radius / 2, colours[crowded])
    disc(picture, points[known & ~crowded], 1.5 * radius, INK)
    disc(picture, points[known & ~crowded], radius, colours[known & ~crowded])
    scale, weight = height / FONT_HEIGHT, max(1, round(height / 16))
    for index, centre in number_places(points, numbers, height) if numbers else ():
        wide = cv2.getTextSize(numbers[index], FONT, scale, weight)[0][0]
        corner = np.rint(np.add(centre, (-wide / 2, 0.35 * height))).clip(-1e6, 1e6).astype(int)
        for shift, ink in (*((shift, INK) for shift in HALO), ((0, 0), TRUTH)):
            origin = (corner + weight * np.array(shift)).tolist()
            cv2.putText(picture, numbers[index], origin, FONT, scale, ink, weight, cv2.LINE_AA)


def write(picture: Array, text: str, corner: tuple[float, float], height: float, colour: Colour = TRUTH) -> None:
    """Write a line on a dark plate whose top left is at `corner`, or as near as keeps the line's end in view."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    scale, weight, margin = height / FONT_HEIGHT, max(1, round(height / 16)), round(height / 4)
    width = cv2.getTextSize(text, FONT, scale, weight)[0][0] + 2 * margin
    tall = round(height) + margin
    x = round(min(max(corner[0], 0), picture.shape[1] - width))
    y = round(min(max(corner[1], 0), picture.shape[0] - tall))
    cv2.rectangle(picture, (x, y), (x + width, y + tall), INK, -1)
    cv2.putText(picture, text, (x + margin, y + round(0.95 * height)), FONT, scale, colour, weight, cv2.LINE_AA)
