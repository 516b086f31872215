"""How the time and memory of reading labels grow with their number."""

import time
import tracemalloc
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Rows

import aamkit
from aamkit.core.errors import AamkitWarning
from aamkit.io.images import write_image

USUAL = 200
FILES = {"coco": "a.json", "tps": "a.tps", "dlib": "a.xml", "cvat": "b.xml", "dlc": "a.csv", "csv": "b.csv", "pts": "p"}


def measure() -> Rows:
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        usual, tenfold = reading_costs(Path(small), USUAL), reading_costs(Path(large), 10 * USUAL)
    for name in FILES:
        seconds, memory = np.divide(tenfold[name], usual[name])
        yield f"{name}: time to read {10 * USUAL:,} labels over {USUAL}", seconds, "x"
        yield f"{name}: memory to read {10 * USUAL:,} labels over {USUAL}", memory, "x"


def reading_costs(folder: Path, count: int) -> dict[str, tuple[float, int]]:
    write_image(folder / "source.png", np.zeros((100, 100), np.uint8))
    images = [folder / f"{index}.png" for index in range(count)]
    for image in images:
        image.hardlink_to(folder / "source.png")
    labels = aamkit.Labels.from_arrays(images, np.random.default_rng(0).uniform(0, 100, (count, 12, 2)))
    costs = {}
    for name, file in FILES.items():
        with warnings.catch_warnings(action="ignore", category=AamkitWarning):
            aamkit.write_labels(labels, folder / file, name)
        start = time.process_time()
        aamkit.read_labels(folder / file, images=folder)
        seconds = time.process_time() - start
        tracemalloc.start()
        aamkit.read_labels(folder / file, images=folder)
        costs[name] = seconds, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return costs
