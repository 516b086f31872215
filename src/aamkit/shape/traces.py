"""Traced curves as semilandmarks: run the same way, begun at the same place, and evenly spaced."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from aamkit.core.curves import Curve, space_evenly
from aamkit.core.errors import AamkitWarning
from aamkit.core.labels import Labels, listed
from aamkit.core.types import Array
from aamkit.shape.procrustes import as_complex


@dataclass(frozen=True, kw_only=True)
class TraceSettings:
    """When a trace is taken in another order. A misfit is a squared Procrustes distance from the reference.

    Attributes:
        angles: The turns of an object that are tried, for each hand.
        references: Without a reference, this many labels are tried as one, and that which the rest fit best is taken.
        most_misfit: If the median misfit is larger, the object bends too much for its shape to tell an order.
        least_misfit: Smaller misfits count as this.
        reorder_cost: The factor on the misfit for reordering all of an object's points.
        pose_cost: The same for a reflection and, where starts are free, a half turn: an oval fits upside down too.
        start_slack: An outline keeps its start if that is within this share of its length of the best one,
        free_starts: unless this share of the outlines begin farther away: their starts then mean nothing.
    """

    angles: int = 72
    references: int = 5
    most_misfit: float = 0.04
    least_misfit: float = 0.005
    reorder_cost: float = 4.0
    pose_cost: float = 2.0
    start_slack: float = 0.1
    free_starts: float = 1 / 3


SETTINGS = TraceSettings()


def evenly_spaced(labels: Labels) -> Labels:
    """The labels with the points of each curve slid along it to an even spacing, as those of a fit are."""
    if not labels.curves:
        return labels
    return replace(labels, items=tuple(replace(x, points=space_evenly(x.points, labels.curves)) for x in labels))


def traced_alike(labels: Labels, reference: Array | None = None) -> Labels:
    """The labels with each curve's points in the order of most, or of an (L, 2) reference. A warning names any changed.

    People trace some curves backwards, and tpsDig begins an outline wherever it is clicked. A lone open curve stays as
    it is, since nothing tells its ends apart.
    """
    if not labels.curves or (len(labels.curves) == 1 and not labels.fixed and not labels.curves[0].closed):
        return labels
    lines = tuple(curve for curve in labels.curves if not curve.closed)  # An outline's spacing depends on its start.
    points, as_traced = evenly_spaced(replace(labels, curves=lines)).points, np.arange(len(labels.names))
    known = np.array([label.present for label in labels], bool).reshape(points.shape[:2])
    whole = [known[:, curve.indices].all(1) for curve in labels.curves]
    traced = np.flatnonzero(np.any(whole, 0))
    if not len(traced):
        return labels
    fullest = np.random.default_rng(0).permutation(np.flatnonzero(known.sum(1) == known.sum(1).max()))
    references = points[fullest[: SETTINGS.references]] if reference is None else [reference]
    trials = [(*_orders(points[traced], each, labels.curves, SETTINGS.start_slack), each) for each in references]
    orders, _, reference = min(trials, key=lambda trial: trial[1])
    starts = [curve.indices[0] for curve in labels.curves if curve.closed]
    if (orders[:, starts] != starts).any(1).mean() > SETTINGS.free_starts:
        orders = _orders(points[traced], reference, labels.curves, 0.0)[0]
    changed = {int(i): order for i, order in zip(traced, orders, strict=True) if (order != as_traced).any()}
    if not changed:
        return labels
    warnings.warn(
        f"{len(changed)} of {len(traced)} objects have a curve that was traced the other way or from another start, so "
        f"its points are put in the usual order: {listed(labels.titles[i] for i in changed)}",
        AamkitWarning,
        stacklevel=2,
    )
    return replace(labels, items=tuple(x.rearranged(changed[i]) if i in changed else x for i, x in enumerate(labels)))


def _orders(points: Array, reference: Array, curves: tuple[Curve, ...], slack: float) -> tuple[Array, float]:
    """(N, L) the order of each of (N, L, 2) shapes' points that fits the reference best, and the median cost.

    Order changes only the product of a shape with the reference, to which each curve adds a term. So at a given turn
    each curve has its own best order. With no `slack`, the traced order counts for no more than any other.
    """
    known = np.isfinite(points + reference).all(2)
    for curve in curves:
        known[:, curve.indices] = known[:, curve.indices].all(1, keepdims=True)
    z, target = (_unit(np.broadcast_to(as_complex(each), known.shape), known) for each in (points, reference))
    as_traced, rows = np.arange(known.shape[1]), np.arange(len(z))
    best, least, misfits = np.tile(as_traced, (len(z), 1)), np.full(len(z), np.inf), np.ones(len(z))
    options, step = [_options(curve) for curve in curves], 2 * np.pi / SETTINGS.angles
    for hand, shapes in enumerate((z, -z.conj())):
        terms = [_terms(shapes[:, curve.indices], target[:, curve.indices], curve.closed) for curve in curves]
        for turn in np.exp(1j * step * np.arange(SETTINGS.angles)):
            orders = np.tile(as_traced, (len(z), 1))
            for each, term in zip(options, terms, strict=True):
                chosen, count = (term * turn).real.argmax(1), each.shape[1]
                near = (chosen < len(each) // 2) & (np.minimum(chosen, count - chosen) <= slack * count)
                orders[:, each[0]] = each[np.where(near, 0, chosen)]
            product = (shapes[rows[:, None], orders] * target.conj()).sum(1)
            misfit = (1 - abs(product) ** 2).clip(min=SETTINGS.least_misfit)
            reordered = 1 + (SETTINGS.reorder_cost - 1) * (orders != as_traced).mean(1)
            turned = SETTINGS.pose_cost ** (abs(np.angle(product)) / np.pi)
            cost = misfit * SETTINGS.pose_cost**hand * (reordered if slack else turned)
            better = (cost < least) & (abs(np.angle(product * turn)) <= step)  # The order must suit its own turn.
            best[better], least[better], misfits = orders[better], cost[better], np.minimum(misfits, misfit)
    if np.median(misfits) > SETTINGS.most_misfit:
        best[:] = as_traced
    return best, float(np.median(least))


def _options(curve: Curve) -> Array:
    """The orders of a curve's landmarks: forwards from each possible start, the traced one first; then backwards."""
    count = len(curve.indices)
    forwards = np.array(curve.indices)[(np.arange(count if curve.closed else 1)[:, None] + np.arange(count)) % count]
    return np.vstack([forwards, forwards[:, ::-1]])


def _terms(z: Array, target: Array, closed: bool) -> Array:
    """(N, options) the product of each row of a curve's points, in each of its `_options`, with the target's."""
    ways = (np.fft.ifft(np.fft.fft(z) * np.fft.fft(each).conj()) for each in (target, target[:, ::-1]))
    return np.hstack([shifted[:, : None if closed else 1] for shifted in ways])


def _unit(z: Array, known: Array) -> Array:
    """Rows of complex points, centred and of length 1 over the known ones, and 0 elsewhere."""
    z = np.where(known, z, 0)
    z = known * (z - z.sum(1, keepdims=True) / known.sum(1, keepdims=True).clip(min=1))
    return np.asarray(z / np.linalg.norm(z, axis=1, keepdims=True).clip(min=1e-300))
