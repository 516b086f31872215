"""Bringing all records to one list of landmarks, and naming the record that does not fit."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aamkit.core.curves import Curve, curve_names, point_names, resample
from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Label, Labels, folded, listed, numbered_names, only_numbers
from aamkit.core.limits import check_points
from aamkit.core.types import Array
from aamkit.io.images import natural_key
from aamkit.io.labels.records import Reading, Record, Trace

UNREADABLE = re.compile(r"^$|[\0-\x1f\ud800-\udfff]")  # Empty, control characters, or bytes that are not UTF-8.
LEAST_TRACES = 3  # A line that fewer objects of a larger set have is a stray drawing.
MOST_CURVE_POINTS = 100  # For traces of unequal lengths, which may have a point on every pixel.


def common_landmarks(records: Sequence[Record], declared: Reading, every_curve: bool = False) -> Labels:
    """The records as labels with one list of landmarks, still in their file's coordinates and without images.

    Curves that few records have are left out, unless `every_curve` is set.
    """
    records = _respelled(records, declared.names)
    names = tuple(declared.names) or _undeclared_names(records, declared.from_one)
    check_points(len(records), len(names))
    curves, added = (
        (tuple(declared.curves), ())
        if declared.curves
        else _traced_curves(records, names, declared.from_one, every_curve)
    )
    check_points(len(records), len(names) + len(added))
    if unreadable := [ascii(name) for name in names + added if UNREADABLE.search(name)]:
        raise LabelError(f"the landmark names {listed(unreadable)} are not plain text: name each, and save as UTF-8")
    pairs = [*declared.edges, *(edge for curve in curves if added for edge in curve.edges)]
    if stray := [edge for edge in pairs if not 0 <= min(edge) <= max(edge) < len(names + added)]:
        message = f"{len(stray)} of the skeleton's edges join landmarks that do not exist, and are left out"
        warnings.warn(message, AamkitWarning, stacklevel=2)
    edges: dict[frozenset[int], tuple[int, int]] = {}
    for edge in (edge for edge in pairs if edge not in stray and edge[0] != edge[1]):
        edges.setdefault(frozenset(edge), edge)
    labels = Labels((), names + added, tuple(edges.values()), curves)
    order = {name: index for index, name in enumerate(names)}
    return replace(labels, items=tuple(_label(record, order, labels, bool(added)) for record in records))


def _undeclared_names(records: Sequence[Record], from_one: bool) -> tuple[str, ...]:
    placed = [record for record in records if len(record.points)]
    if named := [record for record in placed if isinstance(record.points, Mapping)]:
        return _names_in_use(named)
    count = Counter(len(record.points) for record in placed).most_common(1)[0][0] if placed else 0
    check_points(len(records), count)
    return tuple(str(i + 1) for i in range(count)) if from_one else numbered_names(count)


def _traced_curves(
    records: Sequence[Record], names: tuple[str, ...], from_one: bool, every_curve: bool
) -> tuple[tuple[Curve, ...], tuple[str, ...]]:
    """The curves, each with its median number of points, and those points' names."""
    traces: dict[str, list[Trace]] = {}
    for record in records:
        for name, trace in _drawn(record).items():
            traces.setdefault(name, []).append(trace)
    labelled = sum(bool(_drawn(record)) or bool(np.isfinite(_values(record)).any()) for record in records)
    if rare := [
        name for name, each in traces.items() if len(each) < min(LEAST_TRACES, labelled / 2) and not every_curve
    ]:
        message = f"the curves {listed(rare)} are left out, since fewer than {LEAST_TRACES} objects have them"
        warnings.warn(message, AamkitWarning, stacklevel=2)
    curves, added = [], list[str]()
    for name in (name for name in traces if name not in rare):
        lengths = [len(trace.points) for trace in traces[name]]
        count = lengths[0] if len(set(lengths)) == 1 else min(int(np.median(lengths)), MOST_CURVE_POINTS)
        start = len(names) + len(added)
        curves.append(Curve(tuple(range(start, start + count)), all(trace.closed for trace in traces[name]), name))
        numbered = names[0] == "1" and only_numbers(names) if names else from_one
        added += point_names(name, start, count, numbered)
    return tuple(curves), tuple(added)


def _drawn(record: Record) -> dict[str, Trace]:
    return {name: trace for name, trace in record.traces.items() if np.isfinite(trace.points[:, 0]).sum() > 1}


def _values(record: Record) -> Array:
    return np.reshape(list(record.points.values()), (-1, 2)) if isinstance(record.points, Mapping) else record.points


def _label(record: Record, order: Mapping[str, int], common: Labels, traced: bool) -> Label:
    """The record with the common landmarks. Its curves are resampled, unless they have the right number of points."""
    places, traces, count = _places(record, order), _drawn(record), len(common.names)

    def spread(values: Array, absent: object, *shape: int) -> Array:
        full = np.full((count, *shape), absent)
        full[places] = values
        return full

    points = spread(_values(record), np.nan, 2)
    lacking = record.declared or (bool(traces) and not places)
    unknown = spread(np.zeros(len(places), bool) if record.unknown is None else record.unknown, lacking)
    for name, curve in zip(curve_names(common.curves), common.curves, strict=True):
        if name in traces:
            line, length = traces[name].points, len(curve.indices)
            points[list(curve.indices)] = line if len(line) == length else resample(line, length, curve.closed)
        if name in traces or traced:
            unknown[list(curve.indices)] = name not in traces
    return Label(
        Path(),
        points,
        record.box,
        record.spacing,
        record.size,
        {**record.extra, "traces": {name: trace.points for name, trace in traces.items()}} if traces else record.extra,
        likelihood=None if record.likelihood is None else spread(record.likelihood, np.nan),
        unknown=unknown if unknown.any() and not np.isnan(points).all() else None,
        occluded=None if record.occluded is None else spread(record.occluded, False),
        individual=record.individual,
    )


def _respelled(records: Sequence[Record], declared: Sequence[str]) -> Sequence[Record]:
    """The records with one spelling for names that differ only in case, unless some object has both, as A and a."""
    lists = [declared, *(record.points for record in records if isinstance(record.points, Mapping))]
    uses = Counter(name for names in lists for name in names)
    keys = {name: folded(name) for name in uses}
    usual = {keys[name]: name for name, _ in reversed(uses.most_common())} | {keys[name]: name for name in declared}
    if len(usual) == len(uses) or any(len({keys[name] for name in names}) < len(names) for names in lists):
        return records
    return [
        replace(record, points={usual[keys[name]]: point for name, point in record.points.items()})
        if isinstance(record.points, Mapping)
        else record
        for record in records
    ]


def _places(record: Record, order: Mapping[str, int]) -> list[int]:
    """Which landmark each of a record's points is."""
    if isinstance(record.points, Mapping):
        if odd := [name for name in record.points if name not in order]:
            raise LabelError(f"{_title(record)} has a point {odd[0]!r}, which is not among {listed(order)}: rename it")
        return [order[name] for name in record.points]
    if len(record.points) not in (0, len(order)):
        raise LabelError(
            f"{_title(record)} has {len(record.points)} points where {len(order)} are expected: "
            "give every image the same landmarks, and mark those that cannot be seen as missing"
        )
    return list(range(len(record.points)))


def _names_in_use(records: Sequence[Record]) -> tuple[str, ...]:
    """Where a missing point is simply absent, a mistyped name looks like a new landmark, so lone names are refused."""
    uses = Counter(name for record in records for name in record.points)
    for record in records:
        lone = [name for name in record.points if uses[name] == 1]
        lacks_some = len(record.points) < len(uses)
        if lone and (len(records) > 2 or (len(records) == 2 and lacks_some)):
            raise LabelError(
                f"{_title(record)} is the only one with points named {listed(map(repr, lone))}: "
                f"use the same names as elsewhere ({listed(name for name in uses if name not in lone)})"
            )
    fullest = max((list(record.points) for record in records), key=len)
    order = {name: index for index, name in enumerate(fullest)}
    stems = {name.rstrip("0123456789") for name in uses}
    if len(fullest) == len(uses) and len(stems) > 1:
        ranks = ([order[name] for name in record.points] for record in records)
        if all(rank == sorted(rank) for rank in ranks):
            return tuple(fullest)
    return tuple(sorted(uses, key=natural_key))


def _title(record: Record) -> str:
    return f"{record.where}: {record.image}" if record.image else record.where
