"""The `accurate` preset on every real set, and menpofit's error there."""

from harness import DATA, Rows, cases, from_boxes, peer, timed, trained
from peers import SETS


def measure() -> Rows:
    for name, split, _ in SETS:
        model, seconds = timed(trained, name, split, preset="accurate")
        errors, ms = from_boxes(model, cases(name))
        yield f"{name}/{split}, accurate: mean", errors.mean(), "error"
        yield f"{name}/{split}, accurate: fit", ms, "ms"
        yield f"{name}/{split}, accurate: training", seconds, "s"
        yield f"{name}/{split}, accurate: file", len(model.to_bytes()) / 1e6, "MB"
        if menpofit := peer("menpofit", name, DATA / name / f"{split}.json"):
            yield f"{name}/{split}, menpofit: mean", menpofit["mean"], "error"
            yield f"{name}/{split}, menpofit: fit", menpofit["fit_ms"], "ms"
