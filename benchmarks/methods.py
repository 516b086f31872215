"""Every method on the same sets: error, time, model size, and from how far it converges."""

import time

import numpy as np
from harness import DATA, Rows

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.evaluation.scores import FAILURE
from aamkit.fitters import METHODS
from aamkit.io.images import load_image
from aamkit.shape.procrustes import bounding_box

SETS = ("studio-faces", "chests")
DISTANCES = (5, 10, 20, 30)  # % of the object's size
DIRECTIONS = 2


def measure() -> Rows:
    for name in (name for name in SETS if (DATA / name).is_dir()):
        train, test = (aamkit.read_labels(DATA / name / f"{split}.json") for split in ("train", "test"))
        cases = [(to_grey(load_image(label.image)), label) for label in test]
        recipes = {method: {"method": method} for method in METHODS}
        recipes["regression at 10:1"] = {"method": "regression", "wavelet_ratio": 10}
        for title, recipe in recipes.items():
            model = aamkit.train(train, **recipe)
            for what, figure, unit in (*_from_boxes(model, cases), *_convergence(model, cases[:60])):
                yield f"{name}, {title}: {what}", figure, unit


def _from_boxes(model: aamkit.Model, cases: list[tuple[np.ndarray, aamkit.Label]]) -> Rows:
    errors, seconds = [], []
    for image, label in cases:
        began = time.thread_time()
        points = model.fit(image, box=label.box).points
        seconds.append(time.thread_time() - began)
        errors.append(_error(points, label))
    yield "median error", 100 * np.median(errors), "% of size"
    yield "mean error", 100 * np.mean(errors), "% of size"
    yield "median time of a fit", 1e3 * np.median(seconds), "ms"
    yield "model size", len(model.to_bytes()) / 1e6, "MB"
    if model.method == "regression":
        stored = sum(each.matrix.nbytes + each.combined.appearance.modes.nbytes for each in model.fitter.corrections)
        yield "texture basis and matrix", stored / 1e6, "MB"


def _convergence(model: aamkit.Model, cases: list[tuple[np.ndarray, aamkit.Label]]) -> Rows:
    """The mean shape in the true box, moved in a random direction."""
    for distance in DISTANCES:
        rng, errors = np.random.default_rng(0), []
        for image, label in cases * DIRECTIONS:
            box, angle = bounding_box(label.points), rng.uniform(0, 2 * np.pi)
            start = model.shape.place(box) + distance / 100 * max(box[2:]) * np.array([np.cos(angle), np.sin(angle)])
            errors.append(_error(model.fit(image, start=start).points, label))
        yield f"converged from {distance} % away", 100 * np.mean(np.less(errors, FAILURE)), "%"


def _error(points: np.ndarray, label: aamkit.Label) -> float:
    return np.linalg.norm(points - label.points, axis=1).mean() / np.ptp(label.points, axis=0).max()
