"""Which image a record means: by its own name, by another that its tool gave it, or as a frame of a video."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from aamkit.core.errors import LabelError
from aamkit.core.frames import frame_path, stored_file
from aamkit.core.labels import listed
from aamkit.core.types import Array
from aamkit.io.labels.locate import FRAME, locate
from aamkit.io.labels.records import Record

# What a label file's name may have besides its image's, as in wing_landmarks.txt.
WORDS = "landmarks?|lms?|(key)?points?|pts|kps?|coords?|coordinates|xy|marks|labels?|gt|results|roiset|rois?|shapes?"
TAG = re.compile(rf"^({WORDS})[ _.-]|[ _.-]({WORDS})$", re.IGNORECASE)
WORD = re.compile(r"(.+)([ _.-][^\W\d_]+)")  # Any other word is a tag if all the files end in it.
FRAME_IMAGE = re.compile(r"(?:img|frame_)(\d{1,12})")  # As DeepLabCut, CVAT and aamkit name the frames that they save.


def find_images(entries: Sequence[tuple[Path, Record]], path: Path, images: Path | None) -> list[Path | Array]:
    """Each record's image: a file, a video's frame, or the pixels that its label file holds."""
    video = images if images and not images.is_dir() else None
    if video is None and (row := next((r for _, r in entries if r.frame is not None and not images), None)):
        raise LabelError(
            f"{row.where}: its rows are the frames of a video: name that with --images (images= in Python)"
        )
    if video:
        return _frames([record for _, record in entries], [file for file, _ in entries], video)
    root = images or (path if path.is_dir() else path.parent)
    own = [r.image or (file.stem if r.frame is None else str(r.frame)) for file, r in entries]
    found = locate([(file.parent, name) for (file, _), name in zip(entries, own, strict=True)], root, bool(images))
    stems = {file: WORD.fullmatch(file.stem) for file, _ in entries}
    tagged = len(stems) > 1 and all(stems.values()) and len({stem[2] for stem in stems.values() if stem}) == 1
    plain = {file: stem[1] if stem and tagged else TAG.sub("", file.stem) for file, stem in stems.items()}
    aliases = [[*r.aliases] if r.image else [*r.aliases, plain[file]] for file, r in entries]
    for turn in range(max(map(len, aliases))):
        lost = [i for i, each in enumerate(aliases) if turn < len(each) and not os.path.isfile(stored_file(found[i]))]  # noqa: PTH113
        others = locate([(entries[i][0].parent, aliases[i][turn]) for i in lost], root, bool(images))
        claims = Counter(other for other, _ in {(other, found[i]) for i, other in zip(lost, others, strict=True)})
        for i, other in zip(lost, others, strict=True):
            if claims[other] == 1 and os.path.isfile(stored_file(other)):  # noqa: PTH113
                found[i] = other
    return [file if record.pixels is None else record.pixels for file, (_, record) in zip(found, entries, strict=True)]


def frame_of(image: str | Path) -> tuple[str, int] | None:
    """The video's name without its extension, and the frame's number, of `clip.mp4#120` or `clip/img120.png`."""
    name = PureWindowsPath(image)
    if reference := FRAME.fullmatch(name.name):
        return Path(reference[1]).stem, int(reference[2])
    return (name.parent.name, int(saved[1])) if (saved := FRAME_IMAGE.fullmatch(name.stem)) else None


def _frames(records: Sequence[Record], files: Sequence[Path], video: Path) -> list[Path | Array]:
    """The frames of one video that the records name: by number, as `clip.mp4#120`, or as `img120.png`."""
    frames = []
    for record, file in zip(records, files, strict=True):
        if not (frame := frame_of(name := record.image or file) if record.frame is None else ("", record.frame)):
            raise LabelError(f"{record.where}: {name} is not a frame of {video}: give the images' folder instead")
        frames.append(frame)
    if len(sources := {source for source, _ in frames}) > 1:
        raise LabelError(f"it has frames of {listed(sources)}, not of {video} alone: give their folder instead")
    return [frame_path(video, number) for _, number in frames]
