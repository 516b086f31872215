"""menpofit's patch AAM on every real set."""

from harness import DATA, Rows, peer
from peers import SETS


def measure() -> Rows:
    for name, split, _ in SETS:
        if menpofit := peer("menpofit", name, DATA / name / f"{split}.json"):
            yield f"{name}/{split}, menpofit: mean", menpofit["mean"], "error"
            yield f"{name}/{split}, menpofit: fit", menpofit["fit_ms"], "ms"
