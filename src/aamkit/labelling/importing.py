"""From a label file into a project: at the start, and whenever another program has changed the file."""

import math
import secrets
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from aamkit.core.errors import LabelError
from aamkit.core.labels import Label, Labels
from aamkit.labelling.catalogue import Catalogue
from aamkit.labelling.records import Instance, Point, Record, Schema, schema_of


def new_schema(labels: Labels, known: Schema | None = None) -> Schema:
    """The schema of labels. A landmark that is `known` by its name keeps its id, and so its points."""
    ids = dict(zip(known.names, known.ids, strict=True)) if known else {}
    schema = schema_of(labels, [ids.get(name) or secrets.token_hex(4) for name in labels.names])
    return (
        replace(schema, lines=schema.lines or known.only(schema.ids).lines, revision=known.revision)
        if known
        else schema
    )


def matched(labels: Labels, *schemas: Schema) -> tuple[Labels, Schema] | None:
    """The labels in the order of the first schema that has all their landmarks, and that schema."""
    for schema in schemas:
        with suppress(LabelError):
            if schema.landmarks:
                return labels.in_order(schema.names, schema.blank().curves), schema
    return None


def by_key(labels: Labels, catalogue: Catalogue) -> dict[str, list[Label]]:
    images: dict[str, list[Label]] = {catalogue.key(Path(str(each.image))): [] for each in labels.negatives}
    for label in labels:
        images.setdefault(catalogue.key(Path(str(label.image))), []).append(label)
    return images


def is_fitted(label: Label) -> bool:
    """Whether a model placed the points, so that nobody has accepted them."""
    return not label.empty and label.likelihood is not None and not np.isnan(label.likelihood).all()


def updated(record: Record, labels: list[Label], ids: tuple[str, ...], tolerance: float = 0.0) -> Record:
    """An image's record as its labels in a file have it.

    Points within `tolerance` are taken as unchanged, since the record knows more than most formats can hold.
    Labels that the file no longer has become a draft: they are neither erased nor brought back.
    """
    placed, old = [label for label in labels if not label.empty], record.accepted or ()
    if not placed:
        gone = any(not np.isnan(each.array(ids)).all() for each in old)
        return replace(record, accepted=None, draft=record.draft or old) if gone else record
    before = old if len(old) == len(placed) else [None] * len(placed)
    objects = tuple(_instance(label, ids, each, tolerance) for label, each in zip(placed, before, strict=True))
    if any(map(is_fitted, placed)):
        return replace(record, draft=objects)
    return record if objects == old else replace(record, accepted=objects, draft=None)


def _instance(label: Label, ids: tuple[str, ...], old: Instance | None, tolerance: float) -> Instance:
    points = dict(old.points) if old else {}
    for i, (id, (x, y)) in enumerate(zip(ids, label.points.tolist(), strict=True)):
        was = points.get(id)
        place = was.at if was and was.state == "pinned" else None
        if math.isnan(x):
            if label.unknown is not None and label.unknown[i]:
                points.pop(id, None)
            elif place or not old:
                points[id] = Point(place, "hidden")
        elif label.likelihood is not None and not math.isnan(label.likelihood[i]):
            points[id] = Point((x, y), "proposed", float(label.likelihood[i]))
        elif not place or max(abs(x - place[0]), abs(y - place[1])) > tolerance:
            points[id] = Point((x, y), "pinned", occluded=label.occluded is not None and bool(label.occluded[i]))
    old = old or Instance({})
    return Instance(points, old.mirrored, individual=label.individual or old.individual)
