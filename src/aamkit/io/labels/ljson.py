"""menpo's .ljson, versions 2 and 3, one for each image, with y before x."""

import warnings

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import listed
from aamkit.io.labels.records import Reading, Record, as_points
from aamkit.io.labels.source import Source


def recognises(source: Source) -> bool:
    return isinstance(source.json, dict) and bool({"groups", "landmarks"} & set(source.json))


def read(source: Source) -> Reading:
    """Of several groups, the one with the most points is read."""
    groups = source.json.get("groups", {"": source.json})
    if isinstance(groups, list):
        as_points([landmark["point"] for group in groups for landmark in group["landmarks"]])
        raise LabelError("this is version 1 of .ljson: export it again from menpo, which writes version 3")
    name = max(sorted(groups), key=lambda name: len(groups[name]["landmarks"]["points"]))
    if others := [other for other in groups if other != name]:
        message = f"of the .ljson groups, {name} is read as the largest, and {listed(others)} left out"
        warnings.warn(message, AamkitWarning, stacklevel=2)
    landmarks = groups[name]["landmarks"]
    points = as_points([point or (None, None) for point in landmarks["points"]])[:, ::-1].copy()
    return Reading([Record(None, "", points)], edges=[(int(a), int(b)) for a, b in landmarks.get("connectivity") or ()])
