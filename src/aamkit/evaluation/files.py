"""An evaluation as tables and as JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any

from aamkit.core.types import PathName
from aamkit.evaluation.groups import GroupScores
from aamkit.evaluation.scores import Evaluation
from aamkit.io.output import atomic
from aamkit.io.table import write_table

DECIMALS = 6


def write_objects(path: PathName, evaluation: Evaluation, groups: GroupScores | None = None) -> None:
    """Write a CSV with a row for each object: its error, grade and outline scores, and each landmark's distance."""
    names = [f"{name}_error" for name in evaluation.labels.names]
    objects = _objects(evaluation, groups)
    rows = ([*row.values(), *each] for row, each in zip(objects, evaluation.distances.tolist(), strict=True))
    write_table(path, [[*objects[0], *names], *rows], DECIMALS)


def write_landmarks(path: PathName, evaluation: Evaluation) -> None:
    """Write a CSV with a row for each landmark: its error, bias and variance ratio."""
    landmarks = _landmarks(evaluation)
    write_table(path, [list(landmarks[0]), *(row.values() for row in landmarks)], DECIMALS)


def write_summary(
    path: PathName, evaluation: Evaluation, within: Iterable[float] = (), groups: GroupScores | None = None
) -> None:
    """Write the overall figures, and those of each landmark, object and group, as JSON. An unknown figure is null."""
    figures: tuple[str, ...] = ("unit", "mean", "median", "failure_rate", "auc", "coverage", "variance_ratio")
    figures += ("extras", "passed_over", "switches")
    summary = {name: getattr(evaluation, name) for name in figures} | {
        "not_found": evaluation.missed,
        **{grade: evaluation.share(grade) for grade in ("good", "fair", "misaligned")},
        "within": {f"{distance:g}": evaluation.within(distance) for distance in within},
        "outlines": [{"dice": dice, "distance": distance} for dice, distance in evaluation.outline_means.tolist()],
        "landmarks": _landmarks(evaluation),
        "objects": _objects(evaluation, groups),
    }
    if groups:
        summary |= {name: [each._asdict() for each in getattr(groups, name)] for name in ("groups", "pairs")}
        summary |= {"distance_ratio": groups.ratio, "corrected_distance_ratio": groups.corrected_ratio}
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(_with_nulls(summary), indent=1) + "\n")


def _objects(evaluation: Evaluation, groups: GroupScores | None) -> list[dict[str, Any]]:
    rows = []
    for index, fit in enumerate(evaluation.fits):
        row = {
            "image": evaluation.labels.image_names[index],
            **({"object": evaluation.objects[index]} if evaluation.objects else {}),
            **({"group": groups.membership[index]} if groups else {}),
            "found": bool(fit.found),
            "confidence": float(fit.confidence),
        }
        row |= {"error": evaluation.errors[index], "unit": evaluation.unit, "grade": evaluation.grades[index]}
        for outline in range(len(evaluation.outlines)):
            row[f"dice_{outline + 1}"] = evaluation.dice[index, outline]
            row[f"outline_distance_{outline + 1}"] = evaluation.outline_distances[index, outline]
        rows.append(row)
    return rows


def _landmarks(evaluation: Evaluation) -> list[dict[str, Any]]:
    columns = evaluation.landmark_errors, evaluation.bias, evaluation.landmark_variance_ratios
    return [
        {"landmark": name, "error": error, "bias_x": x, "bias_y": y, "unit": evaluation.unit, "variance_ratio": ratio}
        for name, error, (x, y), ratio in zip(evaluation.labels.names, *columns, strict=True)
    ]


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_nulls, value))
    return None if isinstance(value, float) and math.isnan(value) else value
