"""Measuring results that were written earlier: the table of a track, or of a batch."""

import csv
import os
import warnings
from collections.abc import Collection, Hashable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.fit import Fit
from aamkit.core.frames import frame_reference
from aamkit.core.labels import Labels, listed
from aamkit.core.types import PathName
from aamkit.evaluation.fitting import error_scale
from aamkit.evaluation.scores import Evaluation
from aamkit.finding.choice import match
from aamkit.io.table import plain_text
from aamkit.shape.procrustes import mean_shape
from aamkit.workflows.table import PARTS

ROUNDING = 0.001  # Pixels to which a table gives points.


def evaluate_table(path: PathName, labels: Labels, *, between: tuple[str, str] | None = None) -> Evaluation:
    """Compare a table that `aamkit track` or `aamkit fit` wrote with labelled frames or images.

    Each label is compared with the row of its frame or image that lies on it. Labels that the table merely repeats,
    as it does keyframes and manual records, are left out, and so are those of frames or images that it lacks.

    Args:
        path: The results table.
        labels: The truth. For a track they name their frames as `clip.mp4#120`. Of several videos, that which has
            the table's name is taken.
        between: Two landmarks, to give errors in % of the distance between them.

    Example:
        >>> test = aamkit.read_labels("test.json")[:3]
        >>> batch = aamkit.gather(model, [label.image for label in test])
        >>> _ = aamkit.fit_batch(model, batch, aamkit.Outputs("scored.csv"), force=True)
        >>> aamkit.evaluate_table("scored.csv", test).missed
        0
    """
    path, labels = Path(path), labels.labelled()
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        rows = csv.reader(file)
        try:
            header = list(map(plain_text, next(rows, [])))
            names = [cell.removesuffix("_radius") for cell in header if cell.endswith("_radius")]
            names = [name for name in names if f"{name}_x" in header]
            if not names or "found" not in header or not {"frame", "path"}.intersection(header):
                raise LabelError(
                    f"{path} is not a table as `track` (without --to dlc) or `fit` writes it: give one, or a model"
                )
            labels, tracked = labels.in_order(names), "frame" in header
            keys = _frames(labels, path) if tracked else [os.path.realpath(str(label.image)) for label in labels]
            wanted, column = set(keys), header.index("frame" if tracked else "path")
            found: dict[Hashable, dict[Fit, str]] = {}
            for row in filter(None, rows):
                key = int(row[column]) if tracked else os.path.realpath(path.resolve().parent / plain_text(row[column]))
                if key in wanted:
                    cells = dict(zip(header, row, strict=True))
                    objects = found.setdefault(key, {})
                    objects |= {_fit(cells, names): cells.get("object", "")} if cells["found"] == "1" else {}
        except LabelError:
            raise
        except (ValueError, IndexError, KeyError, csv.Error):
            raise LabelError(f"{path}, line {rows.line_num}, is not a row of results: remove it") from None
    return _compare(path, labels, keys, found, between, tracked)


def _frames(labels: Labels, table: Path) -> list[int | None]:
    """Each label's frame in the table's video; None for those of other videos."""
    references = [frame_reference(label.image) if isinstance(label.image, Path) else None for label in labels]
    videos = {each[0] for each in references if each}
    named = videos if len(videos) < 2 else {video for video in videos if video.stem == table.stem}
    if not videos:
        raise LabelError("the labels name no frames of a video: name them as clip.mp4#120, or give --images clip.mp4")
    if len(named) != 1:
        raise LabelError(f"the labels are of {listed(sorted(videos), 3)}: give {table} the name of its video")
    return [each[1] if each and each[0] in named else None for each in references]


def _fit(cells: dict[str, str], names: list[str]) -> Fit:
    values = np.array([[float(cells.get(f"{name}_{part}") or "nan") for part in PARTS] for name in names])
    confidence = float(cells["confidence"] or "nan")
    return Fit(values[:, :2], values[:, 2], values[:, 3], confidence, True, cells.get("mirrored") == "1")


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
