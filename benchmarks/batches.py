"""Batches of JPEG files: two jobs against one, ten times the images."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Rows

import aamkit
from aamkit import Outputs, fit_batch, gather, write_image
from aamkit.demo import draw_heads

USUAL, DISTINCT, SIDE, REPEATS = 500, 20, 640, 3
COMMAND = (sys.executable, "-c", "import aamkit.cli; aamkit.cli.main()")


def measure() -> Rows:
    yield from drawn_images()


def drawn_images() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), aamkit.train(draw_heads(40))
        model.save(folder / "model.aam")
        for number, label in enumerate(draw_heads(DISTINCT, seed=1, size=SIDE)):
            write_image(folder / f"{number}.jpg", label.image)
        for count in (1, USUAL, 10 * USUAL):
            (folder / f"of-{count}").mkdir()
            for number in range(count):
                (folder / f"of-{count}" / f"{number}.jpg").hardlink_to(folder / f"{number % DISTINCT}.jpg")

        seconds = {1: [], 2: []}
        for jobs in [1, 2] * REPEATS:
            start = time.perf_counter()
            fit_batch(
                model, gather(model, folder / f"of-{USUAL}"), Outputs(folder / f"{jobs}.csv"), jobs=jobs, force=True
            )
            seconds[jobs].append(time.perf_counter() - start)
        yield f"search and fit of {SIDE} x {SIDE} JPEG files, one job", USUAL / min(seconds[1]), "images/s"
        yield "two jobs over one", min(seconds[1]) / min(seconds[2]), "times"
        yield "their tables are identical", (folder / "1.csv").read_bytes() == (folder / "2.csv").read_bytes(), ""

        costs = {
            count: cost("fit", folder / "model.aam", folder / f"of-{count}", "-o", folder / f"of-{count}.json", "-j", 1)
            for count in (1, USUAL, 10 * USUAL)
        }
        (start_up, _), (usual, usual_memory), (tenfold, tenfold_memory) = costs.values()
        yield (
            f"processor time for {10 * USUAL:,} images over {USUAL}",
            (tenfold - start_up) / (usual - start_up),
            "times",
        )
        yield f"peak memory for {USUAL} images", usual_memory, "MB"
        yield f"peak memory for {10 * USUAL:,} images", tenfold_memory, "MB"


def cost(*arguments: object) -> tuple[float, float]:
    """The processor seconds and the peak megabytes of one aamkit command, on Linux."""
    # The process reports its own peak: the one that the system keeps for a child starts at its parent's.
    code = (
        "import atexit, aamkit.cli; atexit.register(lambda: print(open('/proc/self/status').read())); aamkit.cli.main()"
    )
    before = sum(os.times()[2:4])
    words = subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True).split()
    return sum(os.times()[2:4]) - before, int(words[words.index("VmHWM:") + 1]) * 1024 / 1e6
