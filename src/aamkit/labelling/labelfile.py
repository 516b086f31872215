"""The label file that a project keeps up to date."""

import hashlib
import time
import warnings
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from aamkit.core.errors import AamkitWarning, ImageError, LabelError
from aamkit.core.labels import Labels
from aamkit.core.types import Progress
from aamkit.io.labels import label_files, other_readings, output_format, read_labels, write_labels
from aamkit.io.labels.formats import input_format, named_format
from aamkit.io.labels.source import Source
from aamkit.io.output import writing
from aamkit.labelling.snapshot import Snapshot


@dataclass(frozen=True)
class LabelFile:
    """A file, or a folder with one for each image; and how to read and write it.

    Attributes:
        path: It need not exist.
        format: As the user named it.
        images: Their folder, which takes precedence over what the file says.
        nearby: A folder that is searched only if what the file says leads nowhere.
        written_as: The format that it is written in, once that is known.
    """

    path: Path
    format: str | None = None
    images: Path | None = None
    nearby: Path | None = None
    written_as: str = ""

    @property
    def files(self) -> list[Path]:
        return label_files(self.path, self.format) if self.path.exists() else []

    def digest(self) -> str:
        """Changes with the contents. It is empty if there are none."""
        with writing(self.path):
            parts = [hashlib.sha256(data).digest() for file in self.files if (data := file.read_bytes())]
        return hashlib.sha256(b"".join(parts)).hexdigest() if parts else ""

    def read(self) -> Labels:
        """The labels, under the reading that their images bear out if the format leaves that open."""
        labels = self._read()
        if not other_readings(labels):
            return labels
        from aamkit.training.readings import as_images_show  # It needs the kernels, which take long to load.

        return as_images_show(labels)

    def _read(self) -> Labels:
        try:
            labels = read_labels(self.path, self.images, self.format)
            if self.nearby and not self.images:
                labels.require_images()
        except ImageError:
            if self.images or not self.nearby:
                raise
            return read_labels(self.path, self.nearby, self.format)
        return labels

    def own_format(self, videos: bool) -> str:
        """The format to write: the one that was named, else the one that the file has, else that of its extension.

        It is refused if reading the file again would not give the same images.
        """
        files = [file for file in self.files if file.stat().st_size]
        found = input_format(Source(files[0])) if files and not self.format else None
        name = (self.format or (found.name if found else self.written_as)).removesuffix("-curves")
        entry = named_format(name) if name else output_format(self.path)
        mend = "name a .json file with -o, and export from the page"
        if not entry.write or entry.name == "yolo" or (self.path.is_dir() and not entry.folder):
            given = "give its label files as inputs, " * bool(files)
            raise LabelError(f"{self.path} ({entry.name}) cannot be kept up to date in place: {given}{mend}")
        if videos and not entry.names_frames(Labels((), ())):
            raise LabelError(f"the {entry.name} format cannot name the frames of a video: {mend}")
        return entry.name

    def back_up(self, folder: Path) -> None:
        """Keep a copy, as a zip file so that nothing takes it for labels."""
        archive = folder / f"before-{time.strftime('%Y%m%d-%H%M%S')}-{self.digest()[:6]}.zip"
        with writing(archive), zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as copy:
            for file in self.files:
                copy.write(file, file.relative_to(self.path.parent))


@lru_cache(1)
def originals(origin: LabelFile | None, imports: int) -> Labels | None:
    """The labels as another program wrote them, for what aamkit does not model. They are read once for each import."""
    return origin.read() if origin and origin.files else None


def rewrite(
    file: LabelFile, digest: str, snapshot: Snapshot, origin: LabelFile | None, imports: int, progress: Progress
) -> tuple[str, str] | None:
    """Write the accepted labels. Gives the new digest and what the format left out, or None without writing if the
    file no longer has `digest`."""
    if file.digest() != digest:
        return None
    earlier = originals(origin, imports)
    listed = {snapshot.catalogue.key(Path(str(label.image))) for label in earlier or ()}
    objects = {key: r.accepted or () for key, r in snapshot.records.items() if r.changed or key in listed}
    labels = snapshot.labels(objects, earlier)
    if file.digest() != digest:
        return None
    left_out = write_quietly(labels, file.path, file.written_as)
    if "images without points" in output_format(file.path, file.written_as).drops:  # Their files would bring them back.
        stems = [{Path(str(label.image)).stem for label in labels if label.empty == empty} for empty in (True, False)]
        with writing(file.path):
            for stale in (each for each in file.files if each.stem in stems[0] - stems[1]):
                stale.unlink()
    return file.digest(), left_out


def write_quietly(labels: Labels, path: Path, format: str) -> str:
    """`write_labels`, which gives its warnings as text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AamkitWarning)
        write_labels(labels, path, format)
    texts = (str(each.message).removeprefix(f"{path}: ") for each in caught if each.category is AamkitWarning)
    return " ".join(f"{text[:1].upper()}{text[1:]}." for text in texts)
