"""Labelled sets of drawn heads."""

import numpy as np

from aamkit.core.labels import Label, Labels
from aamkit.demo.face import Expression, Person
from aamkit.demo.head import EDGES, NAMES, Lamp, Portrait, View, draw_portrait
from aamkit.demo.paint import backdrop, loose_box

HEAD_SCALE = 0.31  # half the head's height over the picture's: room for it to move and turn
GREATEST_PITCH, GREATEST_ROLL = 15.0, 12.0


def draw_portraits(
    count: int, seed: int = 0, turn: float = 30, size: int = 256, person: int | None = None
) -> list[Portrait]:
    """Pictures of heads, with their true 3D points and angles. A longer set starts with the shorter one.

    Args:
        count: How many.
        seed: Another seed gives other people, poses, lamps and rooms.
        turn: The greatest yaw either way, in degrees. Pitch and roll reach half of it, up to 15 and 12 degrees.
        size: The side of each picture in pixels.
        person: Draw only the one person with this number, as `draw_video` does.

    Example:
        >>> from aamkit.demo import draw_portraits
        >>> draw_portraits(1, size=64)[0].image.shape
        (64, 64, 3)
    """
    sitter = None if person is None else Person.random(np.random.default_rng(person))
    reach = np.minimum(turn * np.array([1, 0.5, 0.5]), (turn, GREATEST_PITCH, GREATEST_ROLL))
    portraits = []
    for index in range(count):
        rng = np.random.default_rng([seed, index, 1])
        yaw, pitch, roll = (reach * rng.uniform(-1, 1, 3)).tolist()
        x, y = size * rng.uniform((0.45, 0.41), (0.55, 0.51))
        view = View(x, y, size * HEAD_SCALE * rng.uniform(0.88, 1.1), (yaw, pitch, roll))
        mood = Expression(rng.uniform(-0.4, 1), max(0, rng.uniform(-0.8, 1)), *rng.uniform(-1, 1, 3))
        lamp = Lamp(rng.uniform(-65, 65), rng.uniform(0, 40), rng.uniform(0.4, 0.6), rng.uniform(0.52, 0.7))
        portraits.append(draw_portrait(backdrop(rng, size, size), sitter or Person.random(rng), mood, view, lamp))
    return portraits


def draw_heads(count: int, seed: int = 0, turn: float = 30, size: int = 256, person: int | None = None) -> Labels:
    """The pictures of `draw_portraits` as labels: RGB arrays, 36 named landmarks, outlines and loose boxes.

    Example:
        >>> from aamkit.demo import draw_heads
        >>> draw_heads(2).points.shape
        (2, 36, 2)
    """
    rng = np.random.default_rng(seed)
    portraits = draw_portraits(count, seed, turn, size, person)
    items = (Label(each.image, each.points.copy(), loose_box(each.points, rng)) for each in portraits)
    return Labels(tuple(items), NAMES, EDGES)
