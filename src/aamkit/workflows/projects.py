"""Label files as users give them: several at once, with the subjects in their images' names."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aamkit.core.errors import AamkitWarning, ImageError, LabelError, OptionError
from aamkit.core.labels import Labels, listed
from aamkit.core.types import PathName
from aamkit.io.labels import holds_polygons, input_files, read_labels
from aamkit.model import Model
from aamkit.shape.traces import traced_alike


def read_projects(
    paths: Iterable[PathName], images: PathName | None = None, format: str | None = None, y_up: bool = False
) -> Labels:
    """One label file or more as one set, in which later files win. The arguments are those of `read_labels`."""
    sets = []
    for path in paths:
        sets.append(read_labels(path, images, format, y_up))
        if not sets[-1].names and holds_polygons(path, format):
            raise LabelError(f"{path} holds polygons, not landmarks: make those with `aamkit convert --points 50`")
    return sets[0] if len(sets) == 1 else Labels.merge(sets)


def read_for_model(
    model: Model,
    paths: Iterable[PathName],
    images: PathName | None = None,
    format: str | None = None,
    y_up: bool = False,
) -> tuple[Labels, tuple[str, ...]]:
    """Label files as one set with a model's landmarks and curves, and the first file's own names for the landmarks.

    They are read as `train` would read them. The arguments are those of `read_labels`.
    """
    from aamkit.training.readings import as_images_show  # A batch of plain images has no use for training.

    saved = [_read(model, path, images, format, y_up) for path in paths]
    sets = [labels.in_order(model.names, model.curves) for labels in saved]
    labels = sets[0] if len(sets) == 1 else Labels.merge(sets)
    with suppress(ImageError):  # A bad image is reported by whatever needs it.
        labels = as_images_show(labels)
    return traced_alike(labels, model.shape.mean), saved[0].names


def _read(model: Model, path: PathName, images: PathName | None, format: str | None, y_up: bool) -> Labels:
    """One label file; if it is TPS, with its curves only where the model has a place for them."""
    if format or Path(path).suffix.lower() != ".tps":
        return read_labels(path, images, format, y_up)
    labels = read_labels(path, images, "tps-curves" if model.curves else "tps", y_up)
    if not model.curves and len(labels.names) < len(model.names):  # It may know a curve's points as landmarks.
        with suppress(LabelError), warnings.catch_warnings(action="ignore", category=AamkitWarning):
            whole = read_labels(path, images, "tps-curves", y_up)
            labels = whole if len(whole.names) == len(model.names) else labels
    return labels


def project_files(paths: Iterable[PathName], labels: Labels, format: str | None = None) -> list[object]:
    """The files that labels were read from, and their images."""
    return [*input_files(paths, labels, format), *(label.image for label in labels)]


def subjects(labels: Labels, pattern: str) -> list[str]:
    """For each label, the part of its image's name that a regular expression, or its first group, matches."""
    try:
        matches = [re.search(pattern, name) for name in labels.image_names]
    except re.error as error:
        raise OptionError(f"{pattern!r} is not a regular expression ({error}): try one such as '^[^_]+'") from None
    if odd := [name for name, match in zip(labels.image_names, matches, strict=True) if not match]:
        raise OptionError(f"{pattern!r} finds no subject in {listed(odd, 3)}: give a pattern that matches every name")
    return [match[min(1, match.re.groups)] for match in matches if match]
