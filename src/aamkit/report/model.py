"""The report of a model."""

from functools import partial

import cv2
import numpy as np
from matplotlib import colormaps

from aamkit.core.types import PathName
from aamkit.evaluation.scores import FAILURE, Evaluation
from aamkit.fitters.regression import RegressionFitter
from aamkit.model import Model
from aamkit.report.modes import families, page_data
from aamkit.report.numbering import landmark_key, landmark_numbers
from aamkit.report.page import picture_address, plain_number, plot_address, write_page
from aamkit.report.plots import plot_error_curve, plot_landmark_errors, plot_variances
from aamkit.report.sheet import comparison

WORST_SHOWN, MAPS_SHOWN, MAP_SIDE = 8, 16, 224


def write_report(path: PathName, model: Model, evaluation: Evaluation | None = None, title: str = "Model") -> None:
    """Write one HTML page, which works offline, of a model's modes and, given an evaluation, its errors.

    With an evaluation the page holds close-ups of the worst images, and their names.

    Example:
        >>> aamkit.write_report("modes.html", model, title="Heads")
    """
    modes = families(model)
    write_page(
        path,
        "model.html",
        title=title,
        facts=_facts(model),
        families={name: (each.variances / each.variances.sum())[: len(each.changes)] for name, each in modes.items()},
        variances={name: plot_address(partial(plot_variances, each.variances)) for name, each in modes.items()},
        weights=_weights(model),
        key=landmark_key(model.names, model.curves),
        data=page_data(model, modes),
        test=evaluation and _test(evaluation),
    )


def _facts(model: Model) -> dict[str, str]:
    facts = {
        "Method": f"{model.method}, {model.preset}",
        "Landmarks": str(len(model.names)),
        "Examples": str(model.summary.examples),
        "Texture": model.appearance.texture,
        "Rotation": f"±{model.rotation:.0f}°" + (", mirrored too" if model.mirror else ""),
    }
    if model.summary.error is not None:
        facts["Held-out error"] = f"{plain_number(model.summary.error)} pixels"
    if model.choice.rule != "best":
        facts["Of several objects, it takes"] = str(model.choice)
    return facts


def _weights(model: Model) -> list[tuple[str, str]]:
    """The first rows of the finest level's learned matrix, each on a scale of its own that a few pixels may exceed."""
    maps = model.fitter.corrections[-1].maps()[:MAPS_SHOWN] if isinstance(model.fitter, RegressionFitter) else []
    pictures = []
    for name, weights in maps:
        zoom = MAP_SIDE / max(weights.shape)
        shown = cv2.resize(weights / (np.percentile(np.abs(weights), 99.5) or 1), None, fx=zoom, fy=zoom)
        pictures.append((name, picture_address(colormaps["RdBu_r"](shown / 2 + 0.5, bytes=True)[..., :3])))
    return pictures


def _test(evaluation: Evaluation) -> dict[str, object]:
    labels, unit, errors = evaluation.labels, evaluation.unit, evaluation.landmark_errors
    numbers = landmark_numbers(labels.names, labels.curves)

    def shown(error: float, otherwise: str = "none") -> str:
        return f"{plain_number(error)} {unit}" if np.isfinite(error) else otherwise

    worst = [
        (
            evaluation.title(i),
            f"{shown(evaluation.errors[i], 'missed')}, confidence {evaluation.fits[i].confidence:.2f}",
            picture_address(
                comparison(labels[i].image, evaluation.points[i], labels[i].points, labels.edges, "", numbers)
            ),
        )
        for i in evaluation.worst(WORST_SHOWN)
    ]
    return {
        "facts": {
            "Objects": str(len(labels)),
            **({} if evaluation.extras is None else {"Missed": evaluation.missed, "Extra": evaluation.extras}),
            "Mean error": shown(evaluation.mean),
            "Median error": shown(evaluation.median),
            f"Failed (over {FAILURE:.0%} of size)": f"{evaluation.failure_rate:.1%}",
            "Area under the curve": f"{evaluation.auc:.3f}",
        },
        "curve": plot_address(partial(plot_error_curve, evaluation)),
        "map": plot_address(partial(plot_landmark_errors, evaluation)),
        "landmarks": [(numbers[i], labels.names[i], shown(errors[i])) for i in np.argsort(-errors)],
        "worst": worst,
    }
