"""Bringing all records to one list of landmarks, and naming the record that does not fit."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import folded, listed, numbered_names
from aamkit.core.limits import check_points
from aamkit.core.types import Array
from aamkit.io.images import natural_key
from aamkit.io.labels.records import Record

UNREADABLE = re.compile(r"^$|[\0-\x1f\ud800-\udfff]")  # Empty, control characters, or bytes that are not UTF-8.


def common_landmarks(records: Sequence[Record], declared: Sequence[str]) -> tuple[tuple[str, ...], list[Array]]:
    """The landmarks' names, and each record's (L, 2) points in their order."""
    records = _respelled(records, declared)
    placed = [record for record in records if len(record.points)]
    named = [record for record in placed if isinstance(record.points, Mapping)]
    if declared:
        names = tuple(declared)
    elif named:
        names = _names_in_use(named)
    else:
        counts = Counter(len(record.points) for record in placed)
        count = counts.most_common(1)[0][0] if counts else 0
        check_points(len(records), count)
        names = numbered_names(count)
    check_points(len(records), len(names))
    if unreadable := [ascii(name) for name in names if UNREADABLE.search(name)]:
        raise LabelError(f"the landmark names {listed(unreadable)} are not plain text: name each, and save as UTF-8")
    order = {name: index for index, name in enumerate(names)}
    return names, [_ordered(record, order, len(names)) for record in records]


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


def _ordered(record: Record, order: Mapping[str, int], count: int) -> Array:
    if len(record.points) and not isinstance(record.points, Mapping):
        if len(record.points) != count:
            raise LabelError(
                f"{_title(record)} has {len(record.points)} points where {count} are expected: "
                "give every image the same landmarks, and mark those that cannot be seen as missing"
            )
        return record.points
    points = np.full((count, 2), np.nan)
    for name, point in dict(record.points).items():
        if name not in order:
            raise LabelError(f"{_title(record)} has a point {name!r}, which is not among {listed(order)}: rename it")
        points[order[name]] = point
    return points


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
