"""Training: what users wait for, and what it makes of labels that are wrong or mislead."""

import os
import re
import subprocess
import sys
import tempfile

import numpy as np
from harness import DATA, Rows, cases, timed, trained

import aamkit

# Each set with how many of its labels are used, and how often the command is run. Faces and rats get a wide search.
WAITS = {"30 wings": ("wings/train", 30, 3), "30 faces": ("wild-faces/train30", 30, 1), "rats": ("rats/train", None, 1)}


def measure() -> Rows:
    yield from waiting()
    yield from confusions()
    for name in ("wild-faces", "runner", "rats"):
        yield from likelihood(name)


def waiting() -> Rows:
    environment = {key: value for key, value in os.environ.items() if not re.search("BYTECODE|_THREADS", key)}
    for what, (name, count, repeats) in WAITS.items():
        labels = aamkit.read_labels(DATA / f"{name}.json")[:count]
        with tempfile.TemporaryDirectory() as folder:
            aamkit.write_labels(labels, f"{folder}/labels.json")
            command = [sys.executable, "-c", "import aamkit.cli; aamkit.cli.main()", "train", "labels.json"]
            command += ["-o", "model.aam", "--force", "--jobs", "2"]
            runs = (
                timed(subprocess.run, command, cwd=folder, env=environment, check=True, capture_output=True)
                for _ in range(repeats)
            )
            yield f"{what}: the command on two cores", min(seconds for _, seconds in runs), "s"
        earlier = aamkit.train(labels[:-1], preset="fast", jobs=2)
        yield f"{what}: fast, in the library", timed(aamkit.train, labels, preset="fast", jobs=2)[1], "s"
        yield (
            f"{what}: fast, like an earlier model",
            timed(aamkit.train, labels, preset="fast", jobs=2, like=earlier)[1],
            "s",
        )


def confusions() -> Rows:
    mice = aamkit.read_labels(DATA / "mice" / "train.json")
    model = aamkit.train(aamkit.Labels.from_arrays([label.image for label in mice], mice.points[:, [0, 3]]))
    pairs = [(model.fit(image).points, label.points[[0, 3]]) for image, label, _ in cases("mice")]
    swapped = [np.linalg.norm(points - ends[::-1]) < np.linalg.norm(points - ends) for points, ends in pairs]
    yield "mice with two landmarks: swapped", 100 * np.mean(swapped), "%"
    found = [trained("chests").fit(case.image[:, ::-1]).found for case in cases("chests")]
    yield "mirrored chests: found", 100 * np.mean(found), "%"


def likelihood(name: str) -> Rows:
    fits = [trained(name).fit(image, label.box) for image, label, _ in cases(name)]
    said, points = np.array([fit.likelihood for fit in fits]), np.array([fit.points for fit in fits])
    truth = np.array([case.label.points for case in cases(name)])
    gaps = np.linalg.norm(points - truth, axis=2) / (np.nanmax(truth, 1) - np.nanmin(truth, 1)).max(1, keepdims=True)
    for kind, which in {"right": gaps <= 0.05, "grossly wrong": gaps > 0.1, "unlabelled": np.isnan(gaps)}.items():
        if which.any():
            yield f"{name}: {kind} points that are kept at a likelihood of 0.6", 100 * np.mean(said[which] >= 0.6), "%"
