"""Batches of JPEG files: two jobs against one, ten times the images, and the command on one image."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import DATA, Rows, timed, trained

import aamkit
from aamkit import Outputs, fit_batch, gather, write_image
from aamkit.demo import draw_heads

USUAL, DISTINCT, SIDE, REPEATS = 500, 20, 640, 3
COMMAND = (sys.executable, "-c", "import aamkit.cli; aamkit.cli.main()")


def measure() -> Rows:
    yield from small_images()
    yield from drawn_images()


def small_images() -> Rows:
    """The whole command, from its start to its end, on the wild faces."""
    with tempfile.TemporaryDirectory() as name:
        trained("wild-faces").save(model := Path(name, "model.aam"))
        images = DATA / "wild-faces" / "images"
        files = sorted(images.iterdir())
        # As it is installed: with bytecode, and with no limit on threads.
        usual = {key: value for key, value in os.environ.items() if not re.search("BYTECODE|_THREADS", key)}

        def seconds(source: Path, jobs: int) -> float:
            line = [*COMMAND, "fit", model, source, "-o", Path(name, "out.csv"), "--force", "--jobs", str(jobs)]
            return min(
                timed(subprocess.run, line, env=usual, check=True, capture_output=True)[1] for _ in range(REPEATS + 1)
            )

        start_up, one, two = seconds(files[0], 1), seconds(images, 1), seconds(images, 2)
        yield "aamkit fit on one image", start_up, "s"
        yield f"aamkit fit on {len(files):,} small images, one job", one, "s"
        yield "the same: two jobs over one", one / two, "times"
        yield "the same, less the time for one image", (one - start_up) / (two - start_up), "times"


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
