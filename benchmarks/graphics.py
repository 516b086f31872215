"""Graphics on tracked video: how well they pass behind occluders, and how quickly they are drawn."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from harness import DATA, Rows

import aamkit
from aamkit.demo import draw_heads, draw_video
from aamkit.io.video import read_frames
from aamkit.report.graphics import Graphics
from aamkit.shape.outlines import rasterise
from aamkit.tracking.state import State

WHITE = np.full((64, 64, 3), 255, np.uint8)  # a sticker that covers the whole face, and more


def measure() -> Rows:
    model = aamkit.train(draw_heads(60, turn=35), shape3d=True)
    for lamp in (False, True):
        yield from _shares("drawn videos" + ", swinging lamp" * lamp, _drawn(model, lamp))
    yield from _speed(model)
    for path in sorted(DATA.glob("videos/cover-*.json")):
        yield from _shares(f"{path.stem} landmarks", _clip(path))


def _painted(graphics: Graphics, state: State) -> np.ndarray:
    return graphics.draw(np.zeros((*state.frame_shape, 3), np.uint8), state)[..., 0] > 127


def _drawn(model: aamkit.Model, lamp: bool) -> Iterator[np.ndarray]:
    """For each frame, whether each pixel of the face is hidden and whether it is painted."""
    graphics = Graphics.load(model, WHITE)
    for seed in range(8):
        tracker = aamkit.Tracker(model)
        for frame in draw_video(150, seed, lamp=lamp, occluder=True):
            painted = _painted(graphics, tracker.update(frame.image))
            face = rasterise(cv2.convexHull(frame.points.astype(np.float32))[:, 0], frame.mask.shape[::-1])
            if (frame.mask & face).any():
                yield np.array([frame.mask[face], painted[face]])


def _clip(path: Path) -> Iterator[np.ndarray]:
    """The same at the true landmarks."""
    truth = json.loads(path.read_text())
    model = aamkit.train(aamkit.read_labels(DATA / truth["train"]))
    tracker, graphics = aamkit.Tracker(model), Graphics.load(model, WHITE)
    for frame, known in zip(read_frames(path.with_suffix(".mp4")), truth["frames"], strict=True):
        painted = _painted(graphics, tracker.update(frame.rgb))
        if known["inside"] == 1:
            x, y = np.minimum(np.rint(known["points"]).astype(int), np.subtract(painted.shape[::-1], 1)).T
            yield np.array([np.isin(np.arange(len(x)), known["covered"]), painted[y, x]])


def _shares(name: str, frames: Iterator[np.ndarray]) -> Rows:
    hidden, painted = np.hstack(list(frames))
    yield f"{name}: occluder left unpainted", 100 * (1 - painted[hidden].mean()), "%"
    yield f"{name}: visible face painted", 100 * painted[~hidden].mean(), "%"


def _speed(model: aamkit.Model) -> Rows:
    frames = draw_video(90, size=(1280, 720), lamp=True, occluder=True)
    graphics, seconds = Graphics.load(model, WHITE, "glasses"), []
    for _ in range(3):
        tracker, start = aamkit.Tracker(model), time.perf_counter()
        for frame in frames:
            graphics.draw(frame.image.copy(), tracker.update(frame.image))
        seconds.append(time.perf_counter() - start)
    yield (
        "720p: tracking with a sticker and glasses, without decoding or encoding",
        len(frames) / min(seconds),
        "frames/s",
    )
