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
    """Walkers in a street: RGB arrays 64 wide and 128 high, a closed outline of 24 points, and loose boxes."""
    items = []
    for index in range(count):
        rng = np.random.default_rng([seed, index, 3])
        image, tall = _street(rng), ZOOM * rng.uniform(92, 106)
        outline = _outline(rng) * tall + ZOOM * (np.array(SIZE) / 2 + rng.normal(0, 2, 2)) - (0, tall / 2)
        _dress(image, outline, tall, rng)
        picture = mottle(cv2.resize(mottle(image, rng, 14, 10), SIZE, interpolation=cv2.INTER_AREA), rng, 1, 5)
        points = (outline + 0.5) / ZOOM - 0.5
        items.append(Label(picture, points, loose_box(points, rng)))
    return Labels(tuple(items), NAMES, EDGES)


def _outline(rng: np.random.Generator) -> Array:
    """(24, 2) in body heights from the crown, clockwise."""
    build, stride, lean = rng.uniform(0.85, 1.15), rng.uniform(0, 1), rng.normal(0, 0.03)
    lift, heading = rng.uniform(-1, 1), rng.uniform(-1, 1)
    sides = []
    for sign in (1, -1):
        arm, foot = 0.035 * stride * rng.uniform(0, 1.5), 0.05 + 0.1 * stride
        knee, raised = 0.052 + 0.045 * stride + 0.018 * heading * sign, 0.04 * max(sign * lift, 0)
        side = [
            (0.052, 0.065),
            (0.032, 0.145),
            (0.112 * build, 0.195),
            (0.135 * build + 0.6 * arm, 0.35),
            (0.135 * build + arm, 0.51 - 0.5 * arm),
            (0.096 * build, 0.53),
            (knee + 0.038 * build, 0.73 - raised / 2),
            (foot + 0.024, 0.945 - raised),
            (foot + 0.05 + 0.018 * heading * sign, 1 - raised),
            (foot - 0.03, 0.995 - raised),
            (knee - 0.036 * build, 0.73 - raised / 2),
        ]
        sides.append(np.array(side) * (sign, 1))
    outline = np.vstack([(0, 0), sides[0], (0, rng.uniform(0.55, 0.59)), sides[1][::-1]])
    outline[:, 0] += lean * (0.5 - outline[:, 1])
    return outline


def _dress(image: Array, outline: Array, tall: float, rng: np.random.Generator) -> None:
    def at(*parts: str) -> Array:
        """These points of the right side, and then those of the left, going round."""
        names = [*(f"right_{part}" for part in parts), *(f"left_{part}" for part in reversed(parts))]
        return outline[[NAMES.index(name) for name in names]]

    skin, hair = SKINS[rng.integers(len(SKINS))], HAIRS[rng.integers(len(HAIRS))]
    coat, trousers = (tint(rng, rng.uniform(0.1, 0.7), rng.uniform(0.1, lightest)) for lightest in (0.9, 0.5))
    fill(image, outline[NAMES.index("right_hip") : NAMES.index("left_hip") + 1], trousers)
    head = at("temple").mean(axis=0)
    fill(image, at("temple", "neck"), skin * 0.8)
    disc(image, head - (0, 0.013 * tall), 0.052 * tall, hair)
    disc(image, np.add(head, (0, 0.016 * tall)), 0.044 * tall, skin)
    fill(image, at("neck", "shoulder", "elbow", "hand", "hip"), coat)
    stroke(image, [at("neck").mean(axis=0), at("hip").mean(axis=0)], coat * rng.uniform(0.5, 1.3), 2)
    for shoulder, hip, hand, ankle, toe, heel in zip(
        *map(at, ("shoulder", "hip", "hand", "ankle", "toe", "heel")), strict=True
    ):
        stroke(image, [0.75 * shoulder + 0.25 * outline[NAMES.index("crotch")], hip], coat * 0.65, 2)
        disc(image, (hand + hip) / 2 - (0, 0.012 * tall), 0.019 * tall, skin)
        fill(image, [ankle, toe, heel, (heel[0], ankle[1])], (32, 30, 30))


def _street(rng: np.random.Generator) -> Array:
    """House fronts with windows, a pavement, and cars, poles and litter in front of them."""
    extent = ZOOM * np.array(SIZE)
    width, height = extent

    def dull(darkest: float = 0.3) -> Array:
        return tint(rng, rng.uniform(0, 0.35), rng.uniform(darkest, 0.95))

    image = np.full((height, width, 3), dull(0.5), np.uint8)
    fill(image, rng.random(2) * extent + SQUARE * (0.4 * width, height), dull(0.45))
    pitch, glass = rng.uniform(0.3, 0.55, 2) * width, dull()
    for cell in np.ndindex(4, 3):
        fill(image, (np.array(cell) + 0.1) * pitch + SQUARE * pitch * 0.27, glass * rng.uniform(0.8, 1.05))
    kerb = rng.uniform(0.5, 0.72) * height + rng.normal(0, 6, 2)
    fill(
        image, [(0, kerb[0]), (width, kerb[1]), (width, height), (0, height)], tint(rng, 0.08, rng.uniform(0.45, 0.85))
    )
    for _ in range(3):
        fill(image, rng.random(2) * extent * (1, 0.75) + SQUARE * rng.uniform(0.06, 0.25, 2) * width, dull(0.2))
        x, y = rng.random() * width, rng.uniform(0.65, 1) * height
        stroke(image, [(0, y), (width, y + rng.normal(0, 25))], dull(), rng.uniform(1, 3))
        stroke(
            image, [(x, rng.uniform(0, 0.4) * height), (x + rng.normal(0, 3), 0.8 * y)], dull(0.15), rng.uniform(2, 5)
        )
        disc(image, rng.random(2) * extent, rng.uniform(3, 12), dull())
    return image
