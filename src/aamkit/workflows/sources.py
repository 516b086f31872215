"""What a batch is to fit: images, folders, and projects that are partly labelled."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamkit.core.errors import AamkitError, LabelError, OptionError
from aamkit.core.labels import Label, Labels, Spacing, only_numbers
from aamkit.core.types import Array, PathName
from aamkit.io.images import SYSTEM_NAMES, is_image, list_images, read_spacing, walk
from aamkit.io.labels import input_files, label_files, read_labels
from aamkit.io.labels.formats import FORMATS, named_format, unread
from aamkit.model import Model
from aamkit.morphometrics.units import with_spacing
from aamkit.shape.procrustes import bounding_box
from aamkit.workflows.projects import read_for_model

LABEL_SUFFIXES = {suffix for entry in FORMATS.values() for suffix in entry.suffixes} | {".h5"}


class Job(NamedTuple):
    """One image of a batch.

    Attributes:
        name: In the results.
        stem: The name of its pictures: without the extension, unless that is all that tells it from another.
        path: Absolute.
        objects: Its labels.
        records: Whether those are a project's.
    """

    name: str
    stem: str
    path: Path
    objects: tuple[Label, ...]
    records: bool

    def __str__(self) -> str:
        return str(self.objects[0].image)


@dataclass(frozen=True, eq=False)
class Batch:
    """Images to fit.

    Attributes:
        labels: An object or more for each image. Those without points are to be fitted, from their box if any.
        names: Each label's image, as the results name it.
        inputs: The files and folders that all this came from, which no output may replace.
        records: How many of the labels, from the first, are the records of a project.
        own_names: The landmarks as the project names and orders them, which label files are written with.
    """

    labels: Labels
    names: tuple[str, ...]
    inputs: tuple[Path, ...]
    records: int = 0
    own_names: tuple[str, ...] = ()

    @cached_property
    def jobs(self) -> list[Job]:
        """The images, in order of first appearance."""
        objects: dict[str, list[Label]] = {}
        for name, label in zip(self.names, self.labels, strict=True):
            objects.setdefault(name, []).append(label)
        stems = {name: re.sub(r"\.[A-Za-z]\w*$", "", name) for name in objects}
        uses = Counter(text.casefold() for pair in stems.items() for text in set(pair))
        stems = {name: stem if uses[stem.casefold()] == 1 else name for name, stem in stems.items()}
        records = set(self.names[: self.records])
        return [
            Job(name, stems[name], Path(str(each[0].image)).absolute(), tuple(each), name in records)
            for name, each in objects.items()
        ]

    @property
    def protected(self) -> list[Path]:
        """The inputs and the images."""
        return [*self.inputs, *(job.path for job in self.jobs)]


def gather(
    model: Model,
    sources: PathName | Iterable[PathName] = (),
    *,
    boxes: PathName | None = None,
    spacing: Spacing | PathName | None = None,
    images: PathName | None = None,
    format: str | None = None,
    y_up: bool = False,
) -> Batch:
    """List what is to be fitted.

    Args:
        model: Whose landmarks a project must have.
        sources: Images, folders of them, and label files. The records of label files come first, with their points.
        boxes: A label file whose boxes (or else the boxes round its points) start the fits. Images that it lacks
            are searched. Without `sources`, all its images are fitted.
        spacing: In place of what the files state: the size of a pixel in every image, such as "0.1mm"; "pixels" for
            no scale; or a table with a scale for each image.
        images: As for `read_labels`.
        format: As for `read_labels`. With it, and without `boxes`, the label files in a folder are read.
        y_up: As for `read_labels`.

    Example:
        >>> aamkit.gather(model, "test.json", spacing="0.5mm").labels[0].spacing
        Spacing(x=0.5, y=0.5, unit='mm')
    """
    given = map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources)
    paths = [path for path in given if path.name.lower() not in SYSTEM_NAMES]
    if not paths and boxes is None:
        raise OptionError("there is nothing to fit: give images, a folder or a label file")
    projects = [path for path in paths if _is_project(path, None if boxes else format)]
    if not projects and not any(is_image(path) or not path.is_file() for path in paths) and paths:
        raise LabelError(f"{paths[0]} is no image (for a video, use `aamkit track`). As labels, {unread(paths[0])}")
    if not projects and boxes is None and (images or format or y_up):
        raise OptionError("--images, --format and --y-up apply to label files, and none was given: leave them out")
    if projects and boxes is not None:
        raise OptionError(
            f"{projects[0]} is not an image, and --boxes applies to images: give one label file or the other"
        )

    project, own_names = (
        read_for_model(model, projects, images, format, y_up) if projects else (Labels((), model.names), ())
    )
    if model.curves or len(own_names) != len(model.names) or only_numbers(own_names) > only_numbers(model.names):
        own_names = model.names
    project.require_pixels()
    blank = np.full((len(model.names), 2), np.nan)
    starts = _starts(read_labels(boxes, images, format, y_up), blank, boxes) if boxes is not None else None
    boxed = Labels(starts or (), model.names).by_image()
    items, names, known = list(project if paths else starts or ()), [], project.by_image()
    # Where each image has a label file of its own, those that await their points have none.
    mixed = [path for path in projects if format and named_format(format).folder and any(map(is_image, walk(path)))]
    listed = list_images([path for path in paths if path in mixed or path not in projects])
    if starts and listed and not any(os.path.realpath(path) in boxed for path, _ in listed):
        raise LabelError(f"{boxes} has a box for none of these images: name the folder of its images with --images")
    for path, name in listed:
        if (key := os.path.realpath(path)) not in known:
            objects = boxed.get(key) or [Label(path, blank, spacing=_spacing(path))]
            items += objects
            names += [name] * len(objects)
    if not items:
        raise LabelError(f"{boxes or paths[0]} names no images: give a folder of images instead")

    labels = replace(project, items=tuple(items), edges=project.edges or model.edges, curves=model.curves)
    labels = with_spacing(labels, spacing)
    inputs = (*paths, *input_files(filter(None, [*projects, boxes]), labels, format))
    inputs += (Path(spacing),) if isinstance(spacing, str | os.PathLike) else ()
    return Batch(
        labels, tuple(names) if len(names) == len(items) else labels.image_names, inputs, len(project), own_names
    )


def _is_project(path: Path, format: str | None) -> bool:
    """Whether a source holds labels. A folder of images does only if their format is named."""
    if format or (path.is_dir() and not any(map(is_image, walk(path)))):
        return not is_image(path) and bool(label_files(path, format))
    return path.suffix.lower() in LABEL_SUFFIXES and path.is_file()


def _starts(labels: Labels, blank: Array, path: PathName) -> tuple[Label, ...]:
    """The labels without their points, each with a box if it had either."""
    boxes = [label.box or (bounding_box(label.points) if label.present.sum() > 1 else None) for label in labels]
    if not any(boxes):
        raise LabelError(f"{path} has neither boxes nor points: leave out --boxes to search the images")
    return tuple(replace(label, points=blank, box=box) for label, box in zip(labels, boxes, strict=True))


def _spacing(path: Path) -> Spacing | None:
    with suppress(AamkitError):  # A bad image is reported when its turn comes.
        return read_spacing(path)
    return None
