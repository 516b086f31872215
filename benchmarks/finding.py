"""Finding without a box: what is found and what is rejected, the time beside dlib's, and the radii of erased points."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from harness import DATA, Rows, best_ms, cases, peer, trained

import aamkit
from aamkit.appearance.pyramid import Pyramid
from aamkit.evaluation.scores import Evaluation
from aamkit.finding.search import SETTINGS, sizes_for
from aamkit.io.images import read_image, write_image
from aamkit.io.video import read_frames
from aamkit.workflows.table import without_unsure

# A fit is of the labelled object if its mean error is under this share of the size.
HIT = 0.1
NO_FACES = ("wings", "skulls", "chests", "mice")
# The share of a wing's length that is erased.
TIP = 0.22

DLIB_DETECTOR = """
import sys, timeit, dlib, numpy
detector = dlib.get_frontal_face_detector()
print(1e3 * numpy.median([min(timeit.repeat(lambda: detector(x, 0), number=1)) for x in numpy.load(sys.argv[1])]))
"""


def measure() -> Rows:
    yield from wild_faces()
    yield from clips()
    yield from erased_tips()
    with TemporaryDirectory() as folder:
        yield from speed(Path(folder))


def is_hit(fit: aamkit.Fit, points: np.ndarray) -> bool:
    return np.linalg.norm(fit.points - points, axis=1).mean() < HIT * np.ptp(points, axis=0).max()


def wild_faces() -> Rows:
    model, faces = trained("wild-faces"), cases("wild-faces")
    results = [model.find(case.image) for case in faces]
    hits = [any(is_hit(fit, case.label.points) for fit in fits) for fits, case in zip(results, faces, strict=True)]
    yield "wild-faces: the labelled face is among the results", 100 * np.mean(hits), "%"
    yield (
        "wild-faces: further results, unlabelled faces included",
        np.mean([*map(len, results)]) - np.mean(hits),
        "an image",
    )

    images, finder, proposed = [case.image for name in NO_FACES for case in cases(name)], model.finder, []
    for image in images:
        pyramid = Pyramid.of(image)
        usual, smaller = sizes_for(finder, *image.shape[::-1])
        peaks = finder.scan(pyramid, usual + smaller)[: SETTINGS.batch]
        proposed.append(len(finder.candidates(pyramid, peaks)))
    yield "images without faces: false finds before verification", np.mean(proposed), "an image"
    yield "images without faces: false finds after it", np.mean([len(model.find(x)) for x in images]), "an image"


def clips() -> Rows:
    kinds: dict[str, list[tuple[aamkit.Label, aamkit.Fit]]] = {}
    for path in sorted(DATA.glob("videos/*.json")):
        truth, frames = json.loads(path.read_text()), read_frames(path.with_suffix(".mp4"))
        model = trained(Path(truth["train"]).parent.name)
        if truth["kind"] == "real":
            on = [on_box(model.fit(x.grey), *box) for x in frames if (box := truth["boxes"].get(str(x.index)))]
            yield f"{path.stem}, each frame searched afresh: on the face", 100 * np.mean(on), "%"
            continue
        for frame, known in zip(frames, truth["frames"], strict=True):
            if known["inside"] == 1:
                label = aamkit.Label(path, np.array(known["points"]))
                kinds.setdefault(truth["kind"], []).append((label, model.fit(frame.grey)))
    model = trained("studio-faces")
    for kind, pairs in kinds.items():
        labels, fits = zip(*pairs, strict=True)
        scores = Evaluation(
            aamkit.Labels(labels, model.names), fits, model.shape.mean, np.ones((len(fits), 2)), "pixels"
        )
        for grade in ("good", "fair", "misaligned"):
            yield f"synthetic {kind} clips, each frame searched afresh: {grade}", 100 * scores.share(grade), "%"


def on_box(fit: aamkit.Fit, left: float, top: float, width: float, height: float) -> bool:
    middle = (fit.points.min(0) + fit.points.max(0)) / 2
    return np.linalg.norm(middle - (left + width / 2, top + height / 2)) < 0.35 * width


def erased_tips() -> Rows:
    model, rows = trained("wings"), []
    limit = 1.1 * max(model.fit(case.image).radius.max() for case in cases("wings"))
    for image, label, _ in cases("wings"):
        x, erased = label.points[:, 0], image.copy()
        cut = int(x.min() + TIP * np.ptp(x))
        erased[:, :cut] = np.median(image)
        fit = model.fit(erased)
        rows.append((x < cut, fit.radius / model.fit(image).radius, np.isnan(without_unsure(fit, limit).points[:, 0])))
    gone, growth, missing = map(np.array, zip(*rows, strict=True))
    for which, points in ("erased", gone), ("other", ~gone):
        yield (
            f"wings without their tip, {which} points: radius over the whole wing's",
            np.median(growth[points]),
            "times",
        )
        yield (
            f"wings without their tip, {which} points: missing at {limit:.1f} pixels",
            100 * missing[points].mean(),
            "%",
        )


def speed(folder: Path) -> Rows:
    model, images = trained("studio-faces"), [case.image for case in cases("studio-faces")[::3]]
    times = {name: np.median([best_ms(getattr(model, name), x) for x in images]) for name in ("fit", "find")}
    for name, ms in times.items():
        yield f"640 x 480: {name} without a box", ms, "ms"
    if python := os.environ.get("DLIB_PYTHON"):
        np.save(folder / "images.npy", images)
        dlib = float(subprocess.check_output([python, "-c", DLIB_DETECTOR, folder / "images.npy"]))
        dlib += peer("dlib-clock", "studio-faces")["fit_ms"]
        yield "640 x 480: dlib's HOG detector and predictor", dlib, "ms"
        for name, ms in times.items():
            yield f"640 x 480: {name} over dlib's time", ms / dlib, "times"

    photo, path = cv2.resize(read_image(cases("studio-faces")[0].label.image), (5664, 4248)), folder / "large.jpg"
    write_image(path, photo)
    decoding = best_ms(read_image, path, repeats=3)
    yield "24 megapixels: decoding", decoding, "ms"
    for name in times:
        ms = best_ms(getattr(model, name), path, repeats=3)
        yield f"24 megapixels: {name} from the file, over decoding", ms / decoding, "times"
