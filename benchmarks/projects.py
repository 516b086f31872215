"""Whole projects from the command line: filling a TPS file, the shapes that come out, and projects as they were saved.

If KTCH_PYTHON names an interpreter that has ktch, the filled TPS file is also read with that.
"""

import csv
import io
import json
import os
import re
import subprocess
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from harness import DATA, Rows

import aamkit
from aamkit.cli import app

NATIVE = {
    "wings-tps": ("landmark-examples/tps-example.tps", "image-examples"),
    "faces-asf": (".", "."),
    "mouse-dlc": ("CollectedData.csv", "labeled-data"),
}
MANUAL = 20
KTCH = "import json, sys, ktch.io; print(json.dumps([r.to_numpy().tolist() for r in ktch.io.read_tps(sys.argv[1])]))"


def measure() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        yield from _filling(Path(folder))
        yield from _shapes(Path(folder))
        for name, (labels, images) in NATIVE.items():
            home, model, table = DATA / "native" / name, Path(folder, f"{name}.aam"), Path(folder, f"{name}.csv")
            _run("train", home / labels, "--images", home / images, "-o", model)
            _run("fit", model, home / images, "-o", table)
            yield f"{name} as saved: held-out error", aamkit.load(model).summary.error, "pixels"
            found = [row["found"] == "1" for row in csv.DictReader(table.read_text().splitlines())]
            yield f"{name} as saved: images in which the object is found", 100 * np.mean(found), "%"


def _run(*arguments: object) -> None:
    with redirect_stdout(io.StringIO()):
        if app(list(map(str, arguments)), standalone_mode=False):
            raise RuntimeError(f"aamkit {arguments[0]} failed")


def _records(path: Path) -> list[bytes]:
    return re.split(rb"(?m)^(?=LM=)", path.read_bytes())[1:]


def _filling(folder: Path) -> Rows:
    source, images = (DATA / "native" / "wings-tps" / part for part in NATIVE["wings-tps"])
    records, project, done = _records(source), folder / "project.tps", folder / "done.tps"
    emptied = [re.sub(rb"(?s)LM=\d+(\r?\n).*(?=IMAGE=)", rb"LM=0\1", record) for record in records[MANUAL:]]
    project.write_bytes(b"".join(records[:MANUAL] + emptied))
    _run("train", project, "--images", images, "-o", folder / "project.aam")
    _run("fit", folder / "project.aam", project, "--images", images, "-o", done)
    filled, truth = (aamkit.read_labels(path, images).points for path in (done, source))
    yield f"filled TPS: complete records of {len(records)}", np.isfinite(filled).all((1, 2)).sum(), "records"
    unchanged = sum(a == b for a, b in zip(records[:MANUAL], _records(done), strict=False))
    yield f"filled TPS: manual records of {MANUAL} that are the same byte for byte", unchanged, "records"
    yield "filled TPS: error of the others", np.linalg.norm(filled - truth, axis=2)[MANUAL:].mean(), "pixels"
    if python := os.environ.get("KTCH_PYTHON"):
        filled, truth = (np.array(json.loads(subprocess.check_output([python, "-c", KTCH, p]))) for p in (done, source))
        yield "filled TPS: the same as ktch reads it", np.linalg.norm(filled - truth, axis=2)[MANUAL:].mean(), "pixels"


def _shapes(folder: Path) -> Rows:
    manual, model_file = aamkit.read_labels(DATA / "wings" / "test.json"), folder / "wings.aam"
    _run("train", DATA / "wings" / "train.json", "-o", model_file)
    _run("fit", model_file, *(x.image for x in manual), "-o", folder / "wings.csv", "--shapes", folder / "shapes.csv")
    model, rows = aamkit.load(model_file), list(csv.DictReader((folder / "shapes.csv").read_text().splitlines()))
    shapes = aamkit.analyse_shapes(model, manual)
    for column, truth in {
        "mode_1": shapes.scores[:, 0],
        "mode_2": shapes.scores[:, 1],
        "centroid_size": shapes.sizes,
    }.items():
        fitted = [float(row[column]) for row in rows]
        yield f"test wings: correlation of fitted and manual {column}", np.corrcoef(fitted, truth)[0, 1], ""
        yield f"test wings: variance of fitted over manual {column}", np.var(fitted) / np.var(truth), ""
    ratio = aamkit.evaluate(model, manual, search=True).variance_ratio
    yield "test wings: variance of fitted over manual shapes", ratio, ""
