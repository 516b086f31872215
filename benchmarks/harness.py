"""What the benchmarks share: the real data, the peers and the clock."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.io.images import read_image

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
SETS = [
    ("studio-faces", "train"),
    ("wild-faces", "train"),
    ("wild-faces", "train30"),
    *((name, "train") for name in ("wings", "skulls", "chests", "mice", "otoliths", "butterflies")),
    *((name, "train") for name in ("runner", "rats", "flies")),
]
# The training flies face few ways.
OPTIONS = {"flies": {"rotation": 180}}

Rows = Iterator[tuple[str, float, str]]
"""What was measured, the figure and its unit."""


class Case(NamedTuple):
    """A test image in memory, and the pixels in one unit of its set's error."""

    image: np.ndarray
    label: aamkit.Label
    unit: float


@cache
def cases(name: str) -> list[Case]:
    """The test split of a set."""
    path = DATA / name / "test.json"
    units = [entry["unit"] for entry in json.loads(path.read_text())["annotations"]]
    return [
        Case(to_grey(read_image(x.image)), x, unit) for x, unit in zip(aamkit.read_labels(path), units, strict=True)
    ]


@cache
def trained(name: str, split: str = "train", **options: Any) -> aamkit.Model:
    """A model of a set, trained once in a run, on two threads."""
    return aamkit.train(
        aamkit.read_labels(DATA / name / f"{split}.json"), **{"jobs": 2} | OPTIONS.get(name, {}) | options
    )


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """A call's result, and the seconds that it took."""
    start = time.perf_counter()
    result = work(*arguments, **options)
    return result, time.perf_counter() - start


def best_ms(work: Callable[..., Any], *arguments: Any, repeats: int = 5, **options: Any) -> float:
    """The milliseconds of the quickest of some calls."""
    return 1e3 * min(timed(work, *arguments, **options)[1] for _ in range(repeats))


def from_boxes(model: aamkit.Model, some: list[Case]) -> tuple[np.ndarray, float]:
    """Each case's error from its loose box, and the median milliseconds of a fit."""
    fits, seconds = zip(*(timed(model.fit, image, label.box) for image, label, _ in some), strict=True)
    gaps = np.linalg.norm(np.subtract([fit.points for fit in fits], [case.label.points for case in some]), axis=2)
    return np.nanmean(gaps, 1) / [case.unit for case in some], 1e3 * np.median(seconds)


@cache
def peer(setting: str, name: str, train: Path | None = None) -> dict[str, float]:
    """A peer's `mean` and `median` error, `train_s` and `fit_ms` on a set, measured now on one thread.

    It is empty unless DLIB_PYTHON or MENPOFIT_PYTHON names an interpreter that has the peer.
    """
    python = os.environ.get(f"{setting.split('-')[0].upper()}_PYTHON")
    files = train or DATA / name / "train.json", DATA / name / "test.json"
    return (
        json.loads(subprocess.check_output([python, SHARED / "judge" / "peers.py", setting, *files])) if python else {}
    )
