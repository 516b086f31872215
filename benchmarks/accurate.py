"""The `accurate` preset on every real set."""

from harness import Rows, cases, from_boxes, timed, trained
from peers import SETS


def measure() -> Rows:
    for name, split, _ in SETS:
        model, seconds = timed(trained, name, split, preset="accurate")
        errors, ms = from_boxes(model, cases(name))
        yield f"{name}/{split}, accurate: mean", errors.mean(), "error"
        yield f"{name}/{split}, accurate: fit", ms, "ms"
        yield f"{name}/{split}, accurate: training", seconds, "s"
        yield f"{name}/{split}, accurate: file", len(model.to_bytes()) / 1e6, "MB"
