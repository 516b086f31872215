"""The files that a batch writes, checked before any work is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aamkit.core.errors import AamkitError, OptionError, OutputError
from aamkit.core.labels import Label
from aamkit.core.measures import Measure
from aamkit.core.types import PathName
from aamkit.io.images import image_size
from aamkit.io.labels import output_format
from aamkit.io.output import check_output, check_outputs
from aamkit.model import Model
from aamkit.morphometrics.units import require_one_unit
from aamkit.workflows.outcome import Outcome
from aamkit.workflows.pictures import Pictures
from aamkit.workflows.sources import Batch

TABLE_STARTS = (b"image,found,confidence,", b"image,object,found,confidence,")


class Page(NamedTuple):
    """A file that `write(path, model, outcome)` makes at the end of a batch, as `write_batch_report` does."""

    path: Path
    write: Callable[[Path, Model, Outcome], None]


@dataclass(frozen=True)
class Outputs:
    """Where the results of a batch go.

    Attributes:
        path: The results table if it ends in `.csv`; otherwise a label file, with the table beside it.
        format: The label format, where the extension does not tell it.
        shapes: A CSV for Procrustes coordinates, centroid sizes and mode scores.
        worst: How many of the least likely fits to write as labels to correct.
        worst_path: Their file. By default it is `path` with `-worst` added, and COCO if `path` is the table.
        pictures: Folders that get a picture for each image.
        report: A page about the batch.

    Example:
        >>> aamkit.Outputs("done.tps").table.name
        'done.csv'
    """

    path: PathName
    format: str | None = None
    shapes: PathName | None = None
    worst: int = 0
    worst_path: PathName | None = None
    pictures: tuple[Pictures, ...] = ()
    report: Page | None = None

    @property
    def labels(self) -> Path | None:
        """The label file, if there is one."""
        return Path(self.path) if self.format or output_format(self.path).name != "csv" else None

    @property
    def label_format(self) -> str:
        """The name of the format that `path` has."""
        return output_format(self.path, self.format).name

    @property
    def table(self) -> Path:
        """The results table."""
        if self.labels is None:
            return Path(self.path)
        return self._beside(".fits.csv" if self.labels.suffix.lower() == ".csv" else ".csv")

    @property
    def corrections(self) -> tuple[Path, str | None]:
        """The file for the least likely fits, and its format if the extension is not to tell it."""
        if self.worst_path is None and self.label_format == "yolo":  # A set is a whole folder.
            return self._beside("-worst"), "yolo"
        if self.worst_path is None:
            return self._beside("-worst" + (self.labels.suffix if self.labels else ".json")), self.format
        path = Path(self.worst_path)
        return path, self.format if path.suffix.lower() == Path(self.path).suffix.lower() else None

    @property
    def sliders(self) -> Path:
        """For a model with curves, the table of the points that may slide along them."""
        return self._beside("-sliders.csv")

    def files(self, batch: Batch) -> list[Path]:
        """All that is written for a batch but the pictures."""
        paths = [self.labels, self.table, self.sliders if batch.labels.curves else None, self.shapes]
        paths += [self.corrections[0] if self.worst else None, self.report and self.report.path]
        return [Path(path) for path in paths if path]

    def check(self, batch: Batch, resume: bool, force: bool) -> None:
        """Refuse unknown formats, and outputs that would replace an input, each other, or (unless forced) anything."""
        if self.worst < 0 or (self.worst_path and not self.worst):
            raise OptionError("--worst-to needs --worst, with the number of fits to write")
        # A format with a file for each image may be written beside the images. Its writer checks each file.
        folder = self.labels if output_format(self.path, self.format).folder else None
        if self.worst:
            output_format(*self.corrections)
        files = [path for path in self.files(batch) if path != folder]
        check_outputs([*files, *(pictures.folder for pictures in self.pictures)], batch.protected, force=True)
        for path in files:
            check_output(path, force=force or (resume and path in (self.table, self.sliders)))
        if self.table.is_dir():
            raise OutputError(f"{self.table} is a folder: name a file to write")
        if self.labels and self.table.is_file():
            with self.table.open("rb") as file:
                if not file.readline(100).startswith(TABLE_STARTS):
                    raise OutputError(f"the confidences would replace {self.table}: move it, or choose another name")
        for pictures in self.pictures:
            pictures.check(batch, force or (resume and self.table.exists()))

    def check_units(self, batch: Batch, measures: Sequence[Measure]) -> None:
        """Refuse a batch in which only some images have a scale, if an output holds sizes without their units."""
        mixing = [f"the measure {each.name}" for each in measures if each.kind in ("distance", "area")]
        mixing += [f"the sizes in {self.shapes}"] * bool(self.shapes)
        mixing += [f"the sizes from {self.path}"] * (self.label_format == "tps")
        if mixing and any(label.spacing for label in batch.labels):
            require_one_unit(batch.labels[[_counts(label) for label in batch.labels]], mixing[-1])

    def _beside(self, ending: str) -> Path:
        path = Path(self.path) if Path(self.path).name else Path(self.path).absolute()
        return path.parent / (path.stem + ending)


def _counts(label: Label) -> bool:
    """Whether a label will have a size. An image that cannot be read has no scale either, but gets no points."""
    try:
        return bool(label.spacing or not label.empty or image_size(label.image))
    except AamkitError:
        return False
