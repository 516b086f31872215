"""Small, cluttered pictures of pedestrians, labelled with the outline of the whole body."""

import cv2
import numpy as np

from aamkit.core.labels import Label, Labels
from aamkit.core.types import Array
from aamkit.demo.face import HAIRS, SKINS
from aamkit.demo.paint import loose_box, mottle, tint
from aamkit.report.brush import disc, fill, stroke

SIZE = (64, 128)
ZOOM = 2  # drawn larger and shrunk, so that edges are as soft as a camera's
SIDE = ("temple", "neck", "shoulder", "elbow", "hand", "hip", "knee", "ankle", "toe", "heel", "inner_knee")
NAMES = ("crown", *(f"right_{part}" for part in SIDE), "crotch", *(f"left_{part}" for part in reversed(SIDE)))
EDGES = tuple((index, (index + 1) % len(NAMES)) for index in range(len(NAMES)))
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def draw_walkers(count: int, seed: int = 0) -> Labels:
    """Walkers in a street: RGB arrays 64 wide and 128 high, a closed outline of 24 points, and loose boxes.

    They are seen from the front or the side, in any clothes, before railings, shadows and other people.

    Example:
        >>> from aamkit.demo import draw_walkers
        >>> draw_walkers(2).points.shape
        (2, 24, 2)
    """
    items = []
    for index in range(count):
        rng = np.random.default_rng([seed, index, 3])
        image, tall = _street(rng), ZOOM * rng.uniform(88, 104)
        middle = ZOOM * (np.array(SIZE) / 2 + rng.normal(0, 1.5, 2))
        for side in (-1, 1):
            if rng.random() < 0.35:
                away = (side * rng.uniform(0.17, 0.35), rng.uniform(-0.15, -0.03))
                _walker(image, middle + tall * np.array(away), tall * rng.uniform(0.65, 0.95), rng)
        outline = _walker(image, middle, tall, rng)
        picture = mottle(cv2.resize(mottle(image, rng, 9, 16), SIZE, interpolation=cv2.INTER_AREA), rng, 1, 6)
        points = (outline + 0.5) / ZOOM - 0.5
        items.append(Label(picture, points, loose_box(points, rng)))
    return Labels(tuple(items), NAMES, EDGES)


def _outline(rng: np.random.Generator) -> Array:
    """(24, 2) in body heights from the middle, clockwise from the crown."""
    heading, stride, build = np.sin(rng.uniform(-np.pi / 2, np.pi / 2)), rng.uniform(0, 1), rng.uniform(0.85, 1.2)
    chest, swing = build * (0.115 - 0.04 * heading**2), stride * (0.03 + 0.16 * abs(heading))
    lift, nod, sides = rng.uniform(-1, 1), 0.02 * heading + rng.normal(0, 0.008), []
    for sign in (1, -1):
        ahead, raised = heading * sign, 0.07 * max(sign * lift, 0)
        arm, bent = rng.uniform(0, 0.025 + 0.4 * swing), rng.uniform(0, 0.1) * max(ahead, 0.3)
        foot = 0.04 + swing * rng.uniform(0.75, 1.15)
        knee = 0.045 + 0.5 * swing + ahead * rng.uniform(0, 0.045)
        side = [
            (0.052 + sign * nod, 0.065),
            (0.034 + 0.6 * sign * nod, 0.145),
            (chest, 0.2 + rng.normal(0, 0.008)),
            (chest + 0.025 + 0.6 * arm, 0.35),
            (chest + 0.025 + arm + 0.3 * bent, 0.5 - bent),
            (0.085 * build + 0.12 * swing, 0.54),
            (knee + 0.04 * build, 0.73 - raised / 2),
            (foot + 0.026, 0.94 - raised),
            (foot + 0.045 + 0.035 * max(ahead, 0), 1 - raised - 0.15 * swing * abs(ahead)),
            (foot - 0.03 + 0.035 * min(ahead, 0), 0.995 - raised),
            (knee - 0.038 * build, 0.73 - raised / 2),
        ]
        sides.append(np.array(side) * (sign, 1))
    outline: Array = np.vstack([(nod, 0), sides[0], (0, rng.uniform(0.56, 0.68)), sides[1][::-1]]) - (0, 0.5)
    outline[:, 0] -= (0.03 * heading + rng.normal(0, 0.03)) * outline[:, 1]
    return outline


def _walker(image: Array, middle: Array, tall: float, rng: np.random.Generator) -> Array:
    """Draw one person, and give the outline."""
    outline: Array = middle + tall * _outline(rng)

    def at(*parts: str) -> Array:
        """These points of the right side, and then those of the left, going round."""
        names = [*(f"right_{part}" for part in parts), *(f"left_{part}" for part in reversed(parts))]
        return outline[[NAMES.index(name) for name in names]]

    skin, hair = SKINS[rng.integers(len(SKINS))], HAIRS[rng.integers(len(HAIRS))]
    head, hem = at("temple").mean(axis=0), at("hip")[0, 1] + tall * rng.uniform(-0.08, 0.06)
    figure = _cloth(image.shape, rng, lightest=0.75)
    figure[: int(hem)] = _cloth(image.shape, rng, lightest=1.0)[: int(hem)]
    if rng.random() < 0.25:
        figure[int(hem + tall * rng.uniform(0.12, 0.25)) :] = skin * 0.85
    figure[: int(at("neck")[0, 1])] = hair
    if rng.random() < 0.65:
        disc(figure, head + tall * np.array([rng.normal(0, 0.015), 0.025]), 0.047 * tall, skin)
    for shoulder, hand, hip, ankle in zip(*map(at, ("shoulder", "hand", "hip", "ankle")), strict=True):
        stroke(figure, [0.8 * shoulder + 0.2 * middle, 0.8 * hip + 0.2 * middle], tint(rng, 0.1, rng.uniform(0, 0.4)))
        disc(figure, (2 * hand + hip) / 3, 0.022 * tall, skin)
        disc(figure, np.add(ankle, (0, 0.07 * tall)), 0.07 * tall, tint(rng, 0.1, rng.choice([0.12, 0.3, 0.9])))
    mask = np.zeros(image.shape[:2], np.uint8)
    fill(mask, outline, [255])
    disc(mask, head - (0, 0.012 * tall), 0.052 * tall, [255])
    feet = at("heel").mean(axis=0)
    shadow = image.copy()
    stroke(shadow, [feet, feet + tall * rng.normal(0, (0.4, 0.06))], (0, 0, 0), 0.08 * tall)
    share = mask[..., None] / 255
    image[:] = share * mottle(figure, rng, 6, 22) + (1 - share) * (0.6 * image + 0.4 * shadow)
    if rng.random() < 0.4:
        bag = at(rng.choice(["hip", "elbow"]))[rng.integers(2)] + tall * rng.uniform(0.035, 0.075, 2) * SQUARE
        fill(image, bag + rng.normal(0, 2, (4, 2)), tint(rng, 0.4, rng.uniform(0.1, 0.9)))
    return outline


def _cloth(shape: tuple[int, ...], rng: np.random.Generator, lightest: float) -> Array:
    """A picture filled with a plain, striped or patched fabric."""
    ground, ink = (tint(rng, rng.uniform(0, 0.6), rng.uniform(0.08, lightest)) for _ in range(2))
    cloth, pattern = np.full(shape, ground, np.uint8), rng.random()
    if pattern < 0.3:
        stripes = np.indices(shape[:2])[rng.integers(2)] // rng.integers(3, 14) % 2 == 0
        cloth[stripes] = (ground + ink) / 2
    elif pattern < 0.6:
        for place in rng.uniform(0.2, 0.8, (4, 2)) * shape[1::-1]:
            fill(cloth, place + SQUARE * rng.uniform(4, (12, 35)), ink)
    return cloth


def _street(rng: np.random.Generator) -> Array:
    """House fronts with windows, a pavement, and cars, poles, railings and litter in front of them."""
    extent = ZOOM * np.array(SIZE)
    width, height = extent

    def paint(darkest: float = 0.05) -> Array:
        return tint(rng, rng.uniform(0, 0.35), rng.uniform(darkest, 1))

    image = np.full((height, width, 3), paint(0.2), np.uint8)
    fill(image, rng.random(2) * extent + SQUARE * (0.4 * width, height), paint())
    pitch, glass = rng.uniform(0.2, 0.55, 2) * width, paint()
    for cell in np.ndindex(5, 6):
        fill(image, (np.array(cell) + 0.1) * pitch + SQUARE * pitch * 0.3, glass * rng.uniform(0.7, 1))
    kerb = rng.uniform(0.45, 0.75) * height + rng.normal(0, 6, 2)
    fill(image, [(0, kerb[0]), (width, kerb[1]), (width, height), (0, height)], tint(rng, 0.08, rng.uniform(0.3, 0.85)))
    for _ in range(5):
        fill(image, rng.random(2) * extent * (1, 0.75) + SQUARE * rng.uniform(0.04, 0.25, 2) * width, paint())
        x, y = rng.random() * width, rng.uniform(0.6, 1) * height
        stroke(image, [(0, y), (width, y + rng.normal(0, 30))], paint(), rng.uniform(1, 5))
        stroke(image, [(x, rng.uniform(0, 0.4) * height), (x + rng.normal(0, 5), 0.9 * y)], paint(), rng.uniform(2, 9))
        disc(image, rng.random(2) * extent, rng.uniform(3, 14), paint())
    if rng.random() < 0.3:
        top, bars = rng.uniform(0.4, 0.55) * height, np.arange(0, width, rng.uniform(8, 20))
        stroke(image, [[(x, top), (x, top + 0.3 * height)] for x in bars], paint(), 3)
    return image
