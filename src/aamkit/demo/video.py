"""A video of one drawn head, with the truth about every frame."""

from dataclasses import dataclass

import numpy as np

from aamkit.core.types import Array
from aamkit.demo.face import Expression, Person
from aamkit.demo.head import Lamp, Portrait, View, draw_portrait
from aamkit.demo.paint import backdrop, mottle, tint
from aamkit.demo.sets import HEAD_SCALE
from aamkit.report.brush import disc, fill, stroke
from aamkit.shape.camera import rotation

FRAME_RATE = 30
# When things happen, as shares of the video's length. The start is left clear, for a tracker to settle.
OCCLUDER_PASSES = (0.3, 0.8)
ABSENCE = (0.3, 0.45, 0.6, 0.75)  # sets off, is gone, turns back, has returned


@dataclass(frozen=True, eq=False)
class Frame(Portrait):
    """A portrait in a video.

    Attributes:
        time: Seconds from the start.
        mask: (H, W) bool, the occluder's pixels.
        occluded: (L,) bool, the landmarks behind the occluder.
        inside: The share of the landmarks that lie within the frame.
    """

    time: float
    mask: Array
    occluded: Array
    inside: float


def draw_video(
    count: int = 90,
    seed: int = 0,
    turn: float = 25,
    size: tuple[int, int] = (320, 256),
    *,
    person: int | None = None,
    speed: float = 1.0,
    lamp: bool = False,
    occluder: bool = False,
    leave: bool = False,
) -> list[Frame]:
    """Frames, at 30 a second, of a head that moves, turns and talks.

    Args:
        count: How many frames.
        seed: Picks the room, the motion and the occluder.
        turn: The greatest yaw either way, in degrees.
        size: Width and height in pixels.
        person: Who it is, as in `draw_portraits`; by default, the person whose number is `seed`.
        speed: Of the head and its expression; 0 holds them still.
        lamp: Swing the lamp from side to side, and dim it.
        occluder: Pass a book in front of the face, between 30 and 80 % of the way through.
        leave: Take the head out of the frame from 45 to 60 % of the way through.
    """
    (width, height), rng = size, np.random.default_rng([seed, 0, 2])
    sitter = Person.random(np.random.default_rng(seed if person is None else person))
    room, scale = backdrop(rng, width, height), HEAD_SCALE * min(size)
    rates = rng.uniform(1.2, 2.4, 11) * rng.choice([-1, 1], 11)  # radians a second
    cover = tint(rng, 0.65, 0.6, rng.uniform(0.35, 0.7))
    frames = []
    for index in range(count):
        time, share = index / FRAME_RATE, index / max(count - 1, 1)
        wave = np.sin(rates * time * speed).tolist()
        away = float(np.interp(share, ABSENCE, (0, 1, 1, 0))) if leave else 0.0
        x = width / 2 + 0.25 * scale * wave[3] + (width / 2 + 2.2 * scale) * away**2 * (3 - 2 * away)
        angles = (turn * wave[0], 0.3 * turn * wave[1], 0.25 * turn * wave[2])
        view = View(x, 0.46 * height + 0.08 * scale * wave[4], scale * (1 + 0.05 * wave[5]), angles)
        mood = Expression(0.4 + 0.55 * wave[6], max(0.0, 0.8 * wave[7]), 0.8 * wave[8], 0.5 * wave[9], wave[10])
        swing = np.sin(2.1 * time) if lamp else 0.0
        light = Lamp(-10 + 80 * swing, 25, 0.55 + 0.2 * swing**2, 0.62 - 0.28 * swing**2)
        portrait = draw_portrait(room, sitter, mood, view, light)
        mask = np.zeros((height, width), bool)
        if occluder and OCCLUDER_PASSES[0] < share < OCCLUDER_PASSES[1]:
            across = float(np.interp(share, OCCLUDER_PASSES, (-1, 1)))
            offset = (width / 2 + scale) * (0.45 * across + 0.55 * across**5)
            mask = _draw_book(portrait.image, np.array([width / 2 + offset, 0.46 * height]), scale, cover)
        pixels = np.rint(portrait.points).astype(int)
        within = ((pixels >= 0) & (pixels < size)).all(axis=1)
        hidden = within & mask[pixels[:, 1].clip(0, height - 1), pixels[:, 0].clip(0, width - 1)]
        image = mottle(portrait.image, rng, 1, 2)
        frames.append(Frame(image, portrait.points3d, angles, time, mask, hidden, float(within.mean())))
    return frames


def _draw_book(image: Array, centre: Array, scale: float, cover: Array) -> Array:
    """Draw a slim book, held a little askew, and give its (H, W) mask."""
    axes = scale * rotation(0, 0, 9)[:2, :2].T
    outline = centre + np.array([(-0.26, -0.42), (0.26, -0.42), (0.26, 0.62), (-0.26, 0.62)]) @ axes
    fill(image, outline, cover)
    stroke(image, centre + np.array([(-0.19, -0.38), (-0.19, 0.58)]) @ axes, cover * 0.6, 0.03 * scale)
    title = np.array([[(-0.09, y), (0.17, y)] for y in (-0.26, -0.17, 0.48)])
    stroke(image, centre + title @ axes, (236, 222, 170), 0.025 * scale)
    disc(image, centre + np.array([0.04, 0.14]) @ axes, 0.12 * scale, cover / 2 + 110)
    mask = np.zeros(image.shape[:2], np.uint8)
    fill(mask, outline, [255])
    return mask > 127
