"""The specimen job: which butterfly wing is taken, how far apart otolith species stay, and a project with curves.

If KTCH_PYTHON names an interpreter that has ktch, the TPS file with curves is also read with that.
"""

import json
import os
import subprocess
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import DATA, Rows, trained

import aamkit
from aamkit.core.curves import resample
from aamkit.finding.choice import match

TRACED, UNTRACED = 20, 60
# In the chests' landmarks: the right lung's outer and inner edge as curves, and four of the heart's points.
EDGES, FIXED = (range(22), range(29, 44)), [94, 100, 106, 112]
KTCH = (
    "import json, sys, ktch.io; records = ktch.io.read_tps(sys.argv[1]); "
    "print(json.dumps([[len(r.landmarks), *map(len, r.curves)] for r in records]))"
)


def measure() -> Rows:
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=aamkit.AamkitWarning),
    ):
        yield from butterflies(Path(folder))
        yield from otoliths()
        yield from curves(Path(folder))


def butterflies(folder: Path) -> Rows:
    model, test = trained("butterflies"), aamkit.read_labels(DATA / "butterflies" / "test.json")
    boxed, searched = (aamkit.evaluate(model, test, search=search) for search in (False, True))
    yield "butterflies: error from boxes", boxed.mean, "pixels"
    yield "butterflies: error with no boxes", searched.mean, "pixels"
    yield f"butterflies: labelled wings missed, of {len(test)}", searched.missed, "wings"
    yield (
        f"butterflies: photographs where the learned rule ({model.choice.rule}) takes another",
        searched.passed_over,
        "",
    )

    # The other forewing has no label. It lies beside the labelled one, while hindwings lie above or below.
    batch, pairs, wrong = aamkit.gather(model, [label.image for label in test]), 0, 0
    picked = aamkit.fit_batch(model, batch, aamkit.Outputs(folder / "right.csv"), pick="right").labels
    for label, taken in zip(test, picked, strict=True):
        (x, y), size = label.points.mean(0), np.ptp(label.points, axis=0).max()
        level = [fit for fit in model.find(label.image) if abs(fit.points[:, 1].mean() - y) < 0.45 * size]
        if any(abs(fit.points[:, 0].mean() - x) > size / 2 for fit in level):
            pairs += 1
            wrong += not match([taken.points], [max(level, key=lambda fit: fit.points[:, 0].mean())])[0]
    yield f"butterflies: photographs where --pick right misses the right-hand forewing, of {pairs} with two", wrong, ""


def otoliths() -> Rows:
    model, test = trained("otoliths"), aamkit.read_labels(DATA / "otoliths" / "test.json")
    species = [label.image.name.split("_")[0] for label in test]
    for title, each in {"": model, ", without the gain": replace(model, shrinkage=None)}.items():
        result = aamkit.evaluate(each, test)
        scores = aamkit.compare_groups(result, species)
        yield f"otoliths{title}: error", 100 * result.relative_errors.mean(), "% of size"
        yield f"otoliths{title}: distances between species' means, fitted over manual", scores.ratio, ""
        yield f"otoliths{title}: the same less their scatter", scores.corrected_ratio, ""


def curves(folder: Path) -> Rows:
    chests, rng = aamkit.read_labels(DATA / "chests" / "train.json")[: TRACED + UNTRACED], np.random.default_rng(0)

    def lines(points: np.ndarray) -> str:
        return "".join(f"{x:.2f} {512 - y:.2f}\n" for x, y in points)

    with (folder / "project.tps").open("w") as file:
        for number, label in enumerate(chests):
            traces = [resample(label.points[edge], rng.integers(12, 36)) for edge in EDGES]
            traces[0] = traces[0][:: 1 if number % 5 else -1]  # Every fifth is traced backwards.
            drawn = f"LM={len(FIXED)}\n{lines(label.points[FIXED])}CURVES={len(traces)}\n"
            drawn += "".join(f"POINTS={len(trace)}\n{lines(trace)}" for trace in traces)
            file.write((drawn if number < TRACED else "LM=0\n") + f"IMAGE={label.image}\nID={number}\n")
    model = aamkit.train(aamkit.read_labels(folder / "project.tps"))
    aamkit.fit_batch(model, aamkit.gather(model, folder / "project.tps"), aamkit.Outputs(folder / "done.tps"))
    done = aamkit.read_labels(folder / "done.tps")
    yield f"curves: complete records of {len(chests)}", np.isfinite(done.points).all((1, 2)).sum(), "records"
    gaps, steps = [], []
    for edge, curve in zip(EDGES, done.curves, strict=True):
        for label, fitted in zip(chests[TRACED:], done.points[TRACED:, curve.indices], strict=True):
            gaps.append(np.linalg.norm(fitted[:, None] - resample(label.points[edge], 2000), axis=2).min(1).mean())
            lengths = np.linalg.norm(np.diff(fitted, axis=0), axis=1)
            steps.append(lengths.std() / lengths.mean())
    yield "curves: distance of the fitted points from the traced line", np.nanmean(gaps), "pixels"
    yield "curves: deviation of their spacing", 100 * np.nanmean(steps), "%"
    if python := os.environ.get("KTCH_PYTHON"):
        layouts = json.loads(subprocess.check_output([python, "-c", KTCH, folder / "done.tps"]))
        layout = [len(FIXED), *(len(curve.indices) for curve in done.curves)]
        yield "curves: records that ktch reads with their landmarks and curves", layouts.count(layout), "records"
