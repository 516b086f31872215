"""The AAM's speed against its peers, and FTSM on the kinds of object that it was published for.

The peers run if MENPO_PYTHON and DLIB_PYTHON name interpreters that have them.
"""

import json
import os
import subprocess
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.demo import draw_heads, draw_video, draw_walkers
from aamkit.io.images import load_image

SHARED = Path(__file__).resolve().parents[2] / "shared"
FACES = SHARED / "data" / "studio-faces"
REPEATS = 5


def measure() -> Iterator[tuple[str, float, str]]:
    yield from _ftsm()
    yield from _one_person()
    if FACES.is_dir():
        yield from _unseen_faces()


def _ftsm() -> Iterator[tuple[str, float, str]]:
    sets = {
        "drawn walkers": (draw_walkers(150), draw_walkers(200, seed=1), {"texture_modes": 20, "shape_modes": 15}),
        "drawn heads turned up to 60 degrees": (draw_heads(100, turn=60), draw_heads(200, seed=1, turn=60), {}),
    }
    for name, (train, test, options) in sets.items():
        scores = aamkit.evaluate(aamkit.train(train, method="ftsm", **options), test)
        for grade in ("good", "fair", "misaligned"):
            yield f"ftsm, {name}: {grade} fits", 100 * scores.share(grade), "%"


def _one_person() -> Iterator[tuple[str, float, str]]:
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
    if dlib := _peer("dlib-clock", "DLIB_PYTHON"):
        yield "project-out aam, one drawn person: time over dlib's fit", 1e3 * min(seconds) / dlib["fit_ms"], "ratio"


def _unseen_faces() -> Iterator[tuple[str, float, str]]:
    model = aamkit.train(aamkit.read_labels(FACES / "train.json"), method="aam")
    units = [label["unit"] for label in json.loads((FACES / "test.json").read_text())["annotations"]]
    errors, seconds = [], []
    for label, unit in zip(aamkit.read_labels(FACES / "test.json"), units, strict=True):
        image, began = to_grey(load_image(label.image)), time.thread_time()
        points = model.fit(image, box=label.box).points
        seconds.append(time.thread_time() - began)
        errors.append(np.linalg.norm(points - label.points, axis=1).mean() / unit)
    yield "aam, studio-faces: median error", np.median(errors), "% of eye distance"
    if menpofit := _peer("menpofit", "MENPO_PYTHON"):
        yield "menpofit's patch AAM, studio-faces: median error", menpofit["median"], "% of eye distance"
        yield "aam, studio-faces: speed over menpofit's", menpofit["fit_ms"] / 1e3 / np.median(seconds), "ratio"


def _peer(name: str, variable: str) -> dict[str, float] | None:
    """A peer's results on the faces, from the script that comes with the data."""
    if variable not in os.environ or not FACES.is_dir():
        return None
    command = os.environ[variable], next(SHARED.glob("*/peers.py")), name, FACES / "train.json", FACES / "test.json"
    return json.loads(subprocess.check_output(command))
