"""What users wait for, but for a tracked frame: searches, training, batches and the first run."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from batches import COMMAND
from harness import DATA, Rows, best_ms, cases, timed, trained

import aamkit

SEARCHED = ("wild-faces", "wings", "skulls", "mice", "butterflies", "flies")
SMALL = {"30 faces": "wild-faces/train30.json", "30 wings": "wings/train.json"}
IMAGES = 30


def measure() -> Rows:
    yield from searches()
    with tempfile.TemporaryDirectory() as folder:
        yield from photograph(Path(folder))
        yield from commands(Path(folder))


def mean_ms(work, items) -> float:
    """The quickest of three passes over all the items, for one item."""
    return best_ms(lambda: [work(item) for item in items], repeats=3) / len(items)


def searches() -> Rows:
    for name in SEARCHED:
        labels, model = aamkit.read_labels(DATA / name / "test.json")[:IMAGES], trained(name, preset="default")
        images = [aamkit.read_image(label.image) for label in labels]
        files = [cv2.imencode(".jpg", image)[1] for image in images]
        decoding, fit = (
            mean_ms(lambda data: cv2.imdecode(data, cv2.IMREAD_UNCHANGED), files),
            mean_ms(model.fit, images),
        )
        yield f"{name}: search and fit", fit, "ms"
        yield f"{name}: that over decoding its JPEG", fit / decoding, "times"
        yield f"{name}: find every object", mean_ms(model.find, images), "ms"


def photograph(folder: Path) -> Rows:
    """An enlarged wing, with the grain of a camera."""
    image = cv2.resize(aamkit.read_image(cases("wings")[0].label.image), (5664, 4248))
    grain = np.random.default_rng(0).integers(0, 8, (4248, 5664, 3), np.uint8)
    aamkit.write_image(path := folder / "large.jpg", cv2.add(cv2.merge([image] * 3), grain))
    decoding, fit = (
        best_ms(aamkit.read_image, path, repeats=3),
        best_ms(trained("wings", preset="default").fit, path, repeats=3),
    )
    yield "a JPEG of 24 megapixels: decoding, search and fit, over decoding it in full", fit / decoding, "times"


def commands(folder: Path) -> Rows:
    """Each from start to end, as it is installed: with bytecode, and with no limit on threads."""
    usual = {key: value for key, value in os.environ.items() if not re.search("BYTECODE|_THREADS", key)}

    def seconds(*words: object, repeats: int = 3, **more: str) -> float:
        line, options = [*COMMAND, *map(str, words), "--force"], {"cwd": folder, "check": True, "capture_output": True}
        return min(timed(subprocess.run, line, env=usual | more, **options)[1] for _ in range(repeats))

    for what, file in SMALL.items():
        yield f"aamkit train, {what}, two jobs", seconds("train", DATA / file, "-o", "a.aam", "-j", 2, repeats=2), "s"

    trained("wild-faces", preset="default").save(folder / "faces.aam")
    files = sorted((images := DATA / "wild-faces" / "images").iterdir())
    fit = "fit", "faces.aam", files[0], "-o", "a.csv"
    start_up = seconds(*fit)
    one, two = (seconds("fit", "faces.aam", images, "-o", "a.csv", "-j", jobs, repeats=2) for jobs in (1, 2))
    yield "aamkit fit, one image", start_up, "s"
    yield f"aamkit fit, {len(files):,} small images, one job", one, "s"
    yield "the same: two jobs over one", one / two, "times"
    yield "the same, less the time for one image", (one - start_up) / (two - start_up), "times"

    for words in fit, ("track", "faces.aam", DATA / "videos" / "calm-31.mp4", "-o", "b.csv"):
        first = seconds(*words, repeats=1, NUMBA_CACHE_DIR=str(folder / f"kernels-{words[0]}"))
        yield f"aamkit {words[0]}: compilation in the first run", first - seconds(*words, repeats=2), "s"
