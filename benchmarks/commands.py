"""Each command from start to end, on the demo's inputs, and what the first run's compilation adds."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Rows, timed

from aamkit.demo.project import write_project

TRAIN = "train train.json -o new.aam --force"
COMMANDS = {
    "--help": "--help",
    "train, 60 images, all cores": TRAIN,
    "fit, one image": "fit new.aam {image} -o fit.csv --force",
    "fit, 72 images, all cores": "fit new.aam images -o fit.csv --force",
    "evaluate, 12 images": "evaluate new.aam test.json",
    "convert to TPS, 60 images": "convert train.json train.tps --force",
    "report, 12 images": "report new.aam --labels test.json -o report.html --force",
    "track, 180 frames": "track new.aam video.mp4 -o track.csv --force",
    "track with an overlay, 180 frames": "track new.aam video.mp4 -o track.csv --overlay overlay.mp4 --force",
    "demo": "demo --force",
}


def measure() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        write_project(Path(name))
        image = next(Path(name, "images").iterdir())
        environment = {
            key: value for key, value in os.environ.items() if not key.endswith(("_THREADS", "_THREADS_NUM"))
        }
        environment["NUMBA_CACHE_DIR"] = f"{name}/kernels"

        def seconds(line: str) -> float:
            command = [sys.executable, "-c", "import aamkit.cli; aamkit.cli.main()", *line.format(image=image).split()]
            return timed(subprocess.run, command, cwd=name, env=environment, check=True, capture_output=True)[1]

        compiling = 0.0
        for title, line in COMMANDS.items():
            first, later = seconds(line), min(seconds(line), seconds(line))
            compiling += first - later
            yield title, later, "s"
            if line == TRAIN:
                yield "compilation in the first training", first - later, "s"
        yield "compilation for all these commands", compiling, "s"
