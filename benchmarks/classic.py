"""The AAM's speed against its peers, and FTSM on the kinds of object that it was published for."""

import time
import warnings

import numpy as np
from harness import Rows, cases, from_boxes, peer, trained

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.demo import draw_heads, draw_video, draw_walkers

REPEATS = 5


def measure() -> Rows:
    yield from _ftsm()
    yield from _one_person()
    yield from _unseen_faces()


def _ftsm() -> Rows:
    sets = {
        "drawn walkers": (draw_walkers(150), draw_walkers(200, seed=1), {"texture_modes": 20, "shape_modes": 15}),
        "drawn heads turned up to 60 degrees": (draw_heads(100, turn=60), draw_heads(200, seed=1, turn=60), {}),
    }
    for name, (train, test, options) in sets.items():
        scores = aamkit.evaluate(aamkit.train(train, method="ftsm", **options), test)
        for grade in ("good", "fair", "misaligned"):
            yield f"ftsm, {name}: {grade} fits", 100 * scores.share(grade), "%"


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
