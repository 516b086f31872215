"""Whether labelling the least likely images helps more than labelling as many at random. It takes minutes."""

import tempfile
from pathlib import Path

import numpy as np
from harness import DATA, Rows

import aamkit
from aamkit import Outputs, fit_batch, gather

FIRST, ADDED, MOST_UNLABELLED, SEEDS = 15, 10, 200, 8


def measure() -> Rows:
    for name in ("wild-faces", "mice"):
        labels, test = (aamkit.read_labels(DATA / name / f"{split}.json") for split in ("train", "test"))
        before, worst, random = np.transpose([_errors(labels, test, seed) for seed in range(SEEDS)])
        yield f"{name}: error with {FIRST} labels", before.mean(), "% of size"
        yield f"{name}: with the {ADDED} least likely labelled too", worst.mean(), "% of size"
        yield f"{name}: with {ADDED} more at random", random.mean(), "% of size"
        yield f"{name}: seeds of {SEEDS} on which the least likely won", (worst < random).sum(), "seeds"


def _errors(labels: aamkit.Labels, test: aamkit.Labels, seed: int) -> list[float]:
    """The test error from boxes at first, after adding what `fit --worst` picks, and after adding a random choice."""
    order = np.random.default_rng(seed).permutation(len(labels))
    first, rest = order[:FIRST], order[FIRST:][:MOST_UNLABELLED]
    model = aamkit.train(labels[np.sort(first)], seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        outcome = fit_batch(model, gather(model, [x.image for x in labels[rest]]), Outputs(Path(folder, "fits.csv")))
    choices = rest[outcome.least_confident(ADDED)], rest[:ADDED]
    models = [model, *(aamkit.train(labels[np.sort([*first, *added])], seed=seed) for added in choices)]
    return [100 * aamkit.evaluate(each, test).relative_errors.mean() for each in models]
