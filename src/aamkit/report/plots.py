"""Matplotlib plots. Each draws on `ax`, or on the current axes if there is none, and returns them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from aamkit.core.errors import OptionError
from aamkit.core.fit import Fit
from aamkit.core.pixels import to_rgb
from aamkit.core.types import Array, ImageSource
from aamkit.io.images import load_image
from aamkit.model import Model
from aamkit.report.numbering import landmark_numbers, number_places
from aamkit.report.overlay import GOOD, Edges
from aamkit.report.page import FAINT, MAIN, SECOND
from aamkit.shape.procrustes import bounding_box

if TYPE_CHECKING:
    from aamkit.evaluation.scores import Evaluation

SOFT = "#4d5866"
BRIGHT = "#{:02x}{:02x}{:02x}".format(*GOOD)


def plot_shape(
    points: Array, edges: Edges = (), ax: Axes | None = None, colour: str = MAIN, numbers: Sequence[str] = ()
) -> Axes:
    """(L, 2) points, their edges and a text for each, with y down.

    Example:
        >>> ax = aamkit.plot_shape(model.shape.mean, model.edges)
    """
    ax = _axes(ax)
    ax.add_collection(LineCollection(list(points[np.array(edges, int).reshape(-1, 2)]), colors=colour, linewidths=1))
    ax.plot(*points.T, "o", color=colour, markersize=2.5)
    if numbers and np.isfinite(points).any():
        for index, (x, y) in number_places(points, numbers, max(bounding_box(points)[2:]) / 22):
            ax.text(x, y, numbers[index], color=SOFT if colour == FAINT else colour, size=7, ha="center", va="center")
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    return ax


def plot_fit(
    image: ImageSource, fit: Fit, edges: Edges = (), ax: Axes | None = None, numbers: Sequence[str] = ()
) -> Axes:
    """An image with a fit, and round each point the circle within which nine in ten true points lie.

    Example:
        >>> ax = aamkit.plot_fit(labels[0].image, model.fit(labels[0].image), model.edges)
    """
    ax = _axes(ax)
    ax.imshow(to_rgb(load_image(image)))
    for (x, y), radius in zip(fit.points, fit.radius, strict=True):
        if np.isfinite(x + y + radius):
            ax.add_patch(Circle((x, y), radius, fill=False, color=BRIGHT, linewidth=0.6))
    return plot_shape(fit.points, edges, ax, BRIGHT, numbers)


def plot_mode(model: Model, index: int = 0, deviations: float = 3.0, ax: Axes | None = None) -> Axes:
    """The mean shape in grey, and a shape mode so many standard deviations below it (orange) and above it (teal).

    Example:
        >>> ax = aamkit.plot_mode(model, 0)
    """
    shape, ax = model.shape, _axes(ax)
    if not 0 <= index < len(shape.modes):
        raise OptionError(f"there is no shape mode {index}: the model has {len(shape.modes)}, counted from 0")
    step = deviations * np.sqrt(shape.variances[index]) * shape.modes[index]
    for sign, colour in ((0, FAINT), (-1, SECOND), (1, MAIN)):
        numbers = () if sign else landmark_numbers(model.names, model.curves)
        plot_shape(shape.mean + sign * step, model.edges, ax, colour, numbers)
    return ax


def plot_variances(variances: Array, ax: Axes | None = None, most: int = 20) -> Axes:
    """Each of the first modes' share of the variance as a bar, and the running total as a line.

    Example:
        >>> ax = aamkit.plot_variances(model.shape.variances)
    """
    ax, shares = _axes(ax), (variances / max(variances.sum(), 1e-300))[:most]
    numbers = np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, color=MAIN, label="each mode")
    ax.plot(numbers, shares.cumsum(), ".-", color=SECOND, label="running total")
    ax.set(xlabel="Mode", ylabel="Share of variance", ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="center right")
    return ax


def plot_error_curve(evaluation: "Evaluation", ax: Axes | None = None, label: str | None = None) -> Axes:
    """The share of objects fitted within each error. Call it again with another `label` to compare models.

    Example:
        >>> ax = aamkit.plot_error_curve(aamkit.evaluate(model, aamkit.read_labels("test.json")))
    """
    ax, (errors, shares) = _axes(ax), evaluation.curve()
    ax.step(np.append(0, errors), np.append(0, shares), where="post", label=label)
    ax.set_xlabel(f"Mean error ({evaluation.unit})", parse_math=False)
    ax.set(ylabel="Share of objects", ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(True, alpha=0.3)
    if label:
        ax.legend(frameon=False, loc="lower right")
    return ax


def plot_landmark_errors(evaluation: "Evaluation", ax: Axes | None = None) -> Axes:
    """Each landmark's mean error, as the colour and size of a dot on the mean shape.

    Example:
        >>> ax = aamkit.plot_landmark_errors(aamkit.evaluate(model, aamkit.read_labels("test.json")))
    """
    labels, errors = evaluation.labels, evaluation.landmark_errors
    ax = plot_shape(evaluation.reference, labels.edges, ax, FAINT, landmark_numbers(labels.names, labels.curves))
    largest = np.fmax.reduce(errors, initial=1e-9)
    sizes = min(45, 1800 / len(errors)) * np.nan_to_num(errors) / largest
    x, y = evaluation.reference.T
    dots = ax.scatter(x, y, s=sizes, c=errors, cmap="plasma_r", vmin=0, vmax=largest, zorder=3)
    ax.figure.colorbar(dots, ax=ax).set_label(f"Mean error ({evaluation.unit})", parse_math=False)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Picks a window system, which plots on given axes have no use for.

    return pyplot.gca()
