"""Measuring results that were written earlier: the table of a track, or of a batch."""

import csv
import os
import warnings
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.fit import Fit
from aamkit.core.labels import Labels, listed
from aamkit.core.types import PathName
from aamkit.evaluation.fitting import error_scale
from aamkit.evaluation.scores import Evaluation
from aamkit.finding.choice import match
from aamkit.io.labels import frame_of, read_predictions
from aamkit.io.table import plain_text
from aamkit.shape.procrustes import mean_shape
from aamkit.workflows.table import PARTS, open_table

ROUNDING = 0.001  # Pixels to which a table gives points.

Found: TypeAlias = Iterator[tuple[Hashable, Fit | None, str]]
"""For each row, its frame or image, its fit if the object was found, and the object's number or name."""


def evaluate_table(path: PathName, labels: Labels, *, between: tuple[str, str] | None = None) -> Evaluation:
    """Compare a table that `aamkit track` or `aamkit fit` wrote with labelled frames or images.

    Each label is compared with the row of its frame or image that lies on it. Labels that the table merely repeats,
    as it does keyframes and manual records, are left out, and so are those of frames or images that it lacks.

    Args:
        path: The results table; or DeepLabCut's or SLEAP's CSV of a video's predictions.
        labels: The truth. For a track they name their frames as `clip.mp4#120` or `clip/img120.png`. Of several
            videos, that whose name begins the table's is taken.
        between: Two landmarks, to give errors in % of the distance between them.

    Example:
        >>> test = aamkit.read_labels("test.json")[:3]
        >>> batch = aamkit.gather(model, [label.image for label in test])
        >>> _ = aamkit.fit_batch(model, batch, aamkit.Outputs("scored.csv"), force=True)
        >>> aamkit.evaluate_table("scored.csv", test).missed
        0
    """
    path = Path(path)
    with open_table(path) as file:
        header = list(map(plain_text, next(csv.reader(file), [])))
    names = [name for name in (cell[:-7] for cell in header if cell.endswith("_radius")) if f"{name}_x" in header]
    own = "found" in header and bool(names) and bool({"frame", "path"}.intersection(header))
    predictions = None if own else read_predictions(path)
    labels = labels.labelled().in_order(names if predictions is None else predictions.names)
    tracked = not own or "frame" in header
    keys = _frames(labels, path) if tracked else [os.path.realpath(str(label.image)) for label in labels]
    wanted, found = set(keys), dict[Hashable, dict[Fit, str]]()
    for key, fit, number in _results(path, header, names, wanted) if predictions is None else _predicted(predictions):
        if key in wanted:
            found.setdefault(key, {}).update({fit: number} if fit else {})
    return _compare(path, labels, keys, found, between, tracked)


def _frames(labels: Labels, table: Path) -> list[int | None]:
    """Each label's frame in the table's video; None for those of other videos."""
    frames = [frame_of(label.image) if isinstance(label.image, Path) else None for label in labels]
    if not (videos := {frame[0] for frame in frames if frame}):
        raise LabelError("the labels name no frames of a video: name them as clip.mp4#120, or give --images clip.mp4")
    if not (named := [video for video in videos if len(videos) == 1 or table.stem.startswith(video)]):
        raise LabelError(f"the labels are of {listed(sorted(videos), 3)}: give {table} the name of its video")
    return [frame[1] if frame and frame[0] == max(named, key=len) else None for frame in frames]


def _results(path: Path, header: list[str], names: list[str], wanted: Collection[Hashable]) -> Found:
    """The wanted rows of aamkit's own table. A track's may be too long to hold."""
    with open_table(path) as file:
        rows = csv.DictReader(file, header)
        try:
            for cells in islice(rows, 1, None):
                if None in cells or None in cells.values():
                    raise ValueError("the row and the header differ in length")
                place = cells.get("frame") or path.resolve().parent / plain_text(cells["path"])
                if (key := os.path.realpath(place) if isinstance(place, Path) else int(place)) in wanted:
                    values = np.array([[float(cells.get(f"{x}_{part}") or "nan") for part in PARTS] for x in names])
                    verdict = float(cells["confidence"] or "nan"), True, cells.get("mirrored") == "1"
                    fit = Fit(values[:, :2], values[:, 2], values[:, 3], *verdict)
                    yield key, fit if cells["found"] == "1" else None, cells.get("object", "")
        except (ValueError, KeyError, csv.Error):
            raise LabelError(f"{path}, line {rows.line_num}, is not a row of results: remove it") from None


def _predicted(predictions: Labels) -> Found:
    unknown = np.full(len(predictions.names), np.nan)
    for label in predictions:
        fit = Fit(label.points, unknown, unknown if label.likelihood is None else label.likelihood, np.nan, True)
        yield label.extra["frame"], None if label.empty else fit, label.individual or ""


def _compare(
    path: Path,
    labels: Labels,
    keys: Collection[Hashable],
    found: dict[Hashable, dict[Fit, str]],
    between: tuple[str, str] | None,
    tracked: bool,
) -> Evaluation:
    members: dict[Hashable, list[int]] = {key: [] for key in found}
    for index, key in enumerate(keys):
        members.get(key, []).append(index)
    fits: dict[int, Fit | None] = {}
    numbers: dict[str, list[str]] = {}
    for key, indices in members.items():
        for index, fit in zip(indices, match([labels[i].points for i in indices], list(found[key])), strict=True):
            fits[index] = fit
            if fit and tracked and (individual := labels[index].individual):
                numbers.setdefault(individual, []).append(found[key][fit])
    extras = sum(map(len, found.values())) - sum(map(bool, fits.values()))
    repeated = {i for i, fit in fits.items() if fit and np.nanmax(abs(fit.points - labels[i].points)) <= ROUNDING}
    kept = sorted(fits.keys() - repeated)
    if not kept:
        raise LabelError(
            f"{path} {'only repeats these labels' if repeated else 'has no row for any of these labels'}: "
            "give labels of its frames or images that were not used to make it"
        )
    if len(kept) < len(labels):
        reasons = {"that the table repeats": len(repeated), "for which it has no row": len(labels) - len(fits)}
        message = "left out labels: " + ", and ".join(f"{count} {why}" for why, count in reasons.items() if count)
        warnings.warn(message, AamkitWarning, stacklevel=3)

    blank = np.full((len(labels.names), 2), np.nan)
    partners = tuple(fits[i] or Fit(blank, blank[:, 0], np.zeros(len(blank)), 0.0, False) for i in kept)
    labels = replace(labels, items=tuple(replace(labels[i], box=None) for i in kept))
    shapes = np.array(
        [np.where(x.present[:, None], x.points, fit.points) for x, fit in zip(labels, partners, strict=True)]
    )
    shapes[[fit.mirrored for fit in partners], :, 0] *= -1
    known = np.isfinite(shapes).any((0, 2))
    reference = np.zeros_like(blank)
    reference[known] = mean_shape(shapes[:, known])
    switches = sum(a != b for each in numbers.values() for a, b in pairwise(each)) if numbers else None
    return Evaluation(labels, partners, reference, *error_scale(labels, between), extras=extras, switches=switches)
