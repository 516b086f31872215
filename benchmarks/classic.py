"""The AAM's speed against its peers, and the classic methods in clutter."""

import time
import warnings

import numpy as np
from harness import Rows, cases, from_boxes, peer, trained

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.demo import draw_heads, draw_video, draw_walkers

REPEATS = 5


def measure() -> Rows:
    yield from _clutter()
    yield from _one_person()
    yield from _unseen_faces()


def _clutter() -> Rows:
    train, test = draw_walkers(156), draw_walkers(100, seed=1)
    shape = aamkit.train_shape(train.points)
    starts = np.array([shape.place(label.box) for label in test])
    gaps = np.linalg.norm(starts - test.points, axis=2).mean(1) / np.ptp(test.points, axis=1).max(1)
    yield "drawn walkers, the start: mean error", 100 * gaps.mean(), "% of size"
    for method in ("asm", "aam", "regression", "ftsm"):
        yield from _graded(f"drawn walkers, {method}", aamkit.train(train, method=method, colour=False), test)
    turned = aamkit.train(draw_heads(100, turn=60), method="ftsm")
    yield from _graded("drawn heads turned up to 60 degrees, ftsm", turned, draw_heads(100, seed=1, turn=60))


def _graded(title: str, model: aamkit.Model, test: aamkit.Labels) -> Rows:
    points = np.array([model.fit(label.image, box=label.box).points for label in test])
    gaps = np.linalg.norm(points - test.points, axis=2) / np.ptp(test.points, axis=1).max(1, keepdims=True)
    yield f"{title}: mean error", 100 * gaps.mean(), "% of size"
    yield f"{title}: good fits", 100 * np.mean((gaps > 0.1).mean(1) <= 2 / 24), "%"


def _one_person() -> Rows:
    """Five photographs, and a video in which each frame is fitted from the one before."""
    with warnings.catch_warnings(action="ignore", category=aamkit.AamkitWarning):
        model = aamkit.train(draw_heads(5, turn=15, person=0), method="aam", form="project-out")
    video = draw_video(90, turn=12, person=0)
    frames, truth, seconds = [to_grey(frame.image) for frame in video], np.array([frame.points for frame in video]), []
    for _ in range(REPEATS):
        began, points = time.thread_time(), [truth[0]]
        for frame in frames:
            points.append(model.fit(frame, start=points[-1]).points)
        seconds.append((time.thread_time() - began) / len(frames))
    error = np.linalg.norm(points[1:] - truth, axis=2).mean() / np.ptp(truth[0], axis=0).max()
    yield "project-out aam, one drawn person: speed", 1 / min(seconds), "frames a second"
    yield "project-out aam, one drawn person: error", 100 * error, "% of size"
    if dlib := peer("dlib-clock", "studio-faces"):
        yield "project-out aam, one drawn person: time over dlib's fit", 1e3 * min(seconds) / dlib["fit_ms"], "ratio"


def _unseen_faces() -> Rows:
    errors, ms = from_boxes(trained("studio-faces", method="aam"), cases("studio-faces"))
    yield "aam, studio-faces: median error", np.median(errors), "% of eye distance"
    if menpofit := peer("menpofit", "studio-faces"):
        yield "menpofit's patch AAM, studio-faces: median error", menpofit["median"], "% of eye distance"
        yield "aam, studio-faces: speed over menpofit's", menpofit["fit_ms"] / ms, "ratio"
