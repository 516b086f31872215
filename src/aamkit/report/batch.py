"""The overlays and the report of a batch."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.errors import AamkitError
from aamkit.core.fit import Fit
from aamkit.core.labels import Label
from aamkit.core.types import Array, PathName, Progress
from aamkit.finding.choice import object_numbers
from aamkit.model import Model
from aamkit.morphometrics.analysis import Shapes, analyse_shapes
from aamkit.morphometrics.space import SHAPE_FENCE, SIZE_FENCE, ShapeSpace, beyond_fences, spline_weights
from aamkit.report.numbering import landmark_key, landmark_numbers, number_places
from aamkit.report.overlay import DOUBTFUL, GOOD, TRUTH, UNLIKELY, Edges, draw_fits, draw_points
from aamkit.report.page import picture_address, plain_number, write_page
from aamkit.report.sheet import close_up
from aamkit.workflows.outcome import Outcome
from aamkit.workflows.parallel import run_each
from aamkit.workflows.pictures import Pictures

# The side and the WebP quality of the first so many pictures, those of outliers, and of all the others.
LARGE, MOST_LARGE, SMALL = (384, 80), 96, (208, 55)
MOST_PICTURES, MOST_OUTLIERS, MOST_NAMED = 4000, 48, 200
MOST_MODES, GRID_CELLS, GRID_MARGIN = 24, 18, 0.08


def overlays(model: Model, folder: PathName) -> Pictures:
    """For `Outputs.pictures`: each image as a JPEG with its fits, whose landmarks and objects are numbered."""
    draw = partial(_overlay, model.edges, landmark_numbers(model.names, model.curves))
    return Pictures(Path(folder), draw, ".jpg", overlay=True)


def _overlay(edges: Edges, numbers: list[str], image: Array, fits: list[Fit]) -> Array:
    names = [f"#{number}" for number in object_numbers([fit.points for fit in fits])]
    return draw_fits(image, fits, edges, names if len(fits) > 1 else None, numbers)


def write_batch_report(
    path: PathName,
    model: Model,
    outcome: Outcome,
    title: str = "Batch",
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Write one HTML page, which works offline: a gallery with the least likely first, the shapes, and the outliers.

    The page holds a close-up of each of up to 4,000 objects, for which their images are read again.

    Example:
        >>> batch = aamkit.gather(model, [label.image for label in labels[:4]])
        >>> outcome = aamkit.fit_batch(model, batch, aamkit.Outputs("four.csv"), force=True)
        >>> aamkit.write_batch_report("four.html", model, outcome)
    """
    labels, numbers = outcome.labels, landmark_numbers(model.names, model.curves)
    order = outcome.least_confident(len(outcome.fits)) + outcome.manual
    shapes = analyse_shapes(model, labels)
    whole = np.flatnonzero(np.isfinite(shapes.coordinates).all((1, 2))).tolist()
    space = ShapeSpace.of(shapes.coordinates[whole]) if len(whole) > 2 else None
    outliers = _outliers(space, shapes, whole, model.names) if space else {}

    pictured = list(dict.fromkeys([*list(outliers)[:MOST_OUTLIERS], *order]))[:MOST_PICTURES]
    large = {*list(outliers)[:MOST_OUTLIERS], *order[:MOST_LARGE]}
    pictured.sort()  # In their own order, the objects of one image or video follow each other.
    items = [(labels[i], outcome.best_points(i), LARGE if i in large else SMALL) for i in pictured]
    pictures: dict[int, str | None] = {}
    with closing(run_each(partial(_picture, numbers), model, items, jobs)) as results:
        for index, result in zip(pictured, results, strict=True):
            pictures[index] = None if isinstance(result, AamkitError) else result
            if progress:
                progress("Drawing the report", len(pictures) / len(pictured))

    scores = dict(zip(whole, space.scores[:, :MOST_MODES].round(5).tolist(), strict=True)) if space else {}
    specimens = [
        {
            "name": outcome.title(index),
            "manual": index not in outcome.fits,
            "verdict": _verdict(outcome, index),
            "oddity": outliers.get(index),
            "picture": pictures.get(index),
            "scores": scores.get(index),
        }
        for index in order
    ]
    places = {index: place for place, index in enumerate(order)}
    plane = _plane(space, model, numbers) if space and len(space.modes) > 1 else None
    write_page(
        path,
        "batch.html",
        title=title,
        facts=_facts(outcome),
        troubles=_troubles(outcome),
        left_out=len(order) - len(whole),
        outliers=len(outliers) if space else None,
        key=landmark_key(model.names, model.curves),
        data={"specimens": specimens, "outliers": [places[i] for i in outliers][:MOST_OUTLIERS], "plane": plane},
    )


def _facts(outcome: Outcome) -> dict[str, str]:
    counts = {
        "Not found": len(outcome.fits) - outcome.found,
        "Manual": len(outcome.manual),
        "Images that failed": len(outcome.failures),
    }
    shown = {"Images": len({*outcome.names, *outcome.failures}), "Fitted": outcome.found}
    return {name: f"{count:,}" for name, count in (shown | {k: n for k, n in counts.items() if n}).items()}


def _troubles(outcome: Outcome) -> list[tuple[str, int, list[str]]]:
    """Each kind of trouble that there was, the number of its images, and the first of them."""
    kinds = {
        "Could not be read": list(outcome.failures.values()),
        "Fewer objects than empty records, which stay empty": outcome.unfilled,
        f"Another object was as good. Took {outcome.choice}": outcome.contested,
    }
    return [(kind, len(names), list(names[:MOST_NAMED])) for kind, names in kinds.items() if names]


def _verdict(outcome: Outcome, index: int) -> str:
    if index not in outcome.fits or not outcome.fits[index].found:
        return "not found" if index in outcome.fits else "manual"
    name, likelihood = outcome.least_likely(index)
    return f"point {name}: likelihood {likelihood:.2f}"


def _outliers(space: ShapeSpace, shapes: Shapes, whole: list[int], names: tuple[str, ...]) -> dict[int, str]:
    """What is odd about each outlier, by its label's index; the farthest first."""
    distances, sizes = space.distances, shapes.sizes[whole]
    far, odd_size = beyond_fences(distances, SHAPE_FENCE) > 0, beyond_fences(np.log(sizes), SIZE_FENCE) != 0
    outliers, usual_distance, usual_size = {}, max(np.median(distances), 1e-9), plain_number(np.median(sizes))
    for i in sorted(np.flatnonzero(far | odd_size).tolist(), key=lambda i: -distances[i]):
        worst = names[np.linalg.norm(space.deviations[i], axis=1).argmax()]
        shape = f"{distances[i] / usual_distance:.1f} times as far from the mean as usual, most at point {worst}"
        size = f"size {plain_number(sizes[i])} {shapes.unit}, where {usual_size} is usual"
        outliers[whole[i]] = "; ".join([shape] * int(far[i]) + [size] * int(odd_size[i]))
    return outliers


def _plane(space: ShapeSpace, model: Model, numbers: list[str]) -> dict[str, Any]:
    """What batch.js draws: the landmarks and then a grid's corners, row by row, and how each mode moves them."""
    low, high = space.mean.min(0), space.mean.max(0)
    size = (high - low).max()
    cell = (1 + 2 * GRID_MARGIN) * size / GRID_CELLS
    columns, rows = np.ceil((high - low + 2 * GRID_MARGIN * size) / cell - 1e-6).astype(int).tolist()
    corners = np.indices((rows + 1, columns + 1))[::-1].reshape(2, -1).T
    grid = (low + high) / 2 + cell * (corners - (columns / 2, rows / 2))
    modes = space.modes[:MOST_MODES]
    moves = np.concatenate([modes, spline_weights(space.mean, grid) @ modes], axis=1)
    places = number_places(space.mean, numbers, size / 25)
    return {
        "mean": ((np.vstack([space.mean, grid]) - (low + high) / 2) / size).round(4).tolist(),
        "modes": (moves / size).round(3).tolist(),
        "shares": (space.variances / space.variances.sum())[:MOST_MODES].tolist(),
        "landmarks": len(space.mean),
        "columns": columns + 1,
        "edges": model.edges,
        "numbers": [(i, numbers[i], *((place - space.mean[i]) / size).round(4).tolist()) for i, place in places],
    }


def _picture(numbers: list[str], model: Model, item: tuple[Label, Array, tuple[int, int]]) -> str:
    label, points, (side, quality) = item
    picture, (points,) = close_up(label.image, [points], 1.35, side)
    likelihood = np.full(len(points), np.nan) if label.likelihood is None else label.likelihood
    colours = np.where((likelihood >= UNLIKELY)[:, None], GOOD, DOUBTFUL)
    colours[np.isnan(likelihood) & label.present] = TRUTH
    draw_points(picture, points, model.edges, TRUTH if (colours == TRUTH).all() else GOOD, colours, numbers)
    return picture_address(picture, quality)
