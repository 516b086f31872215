"""The images and videos of a project. Nothing else can be named, and so nothing else is served."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from aamkit.core.errors import ImageError
from aamkit.core.frames import frame_reference
from aamkit.io.images import is_image, is_overlay, natural_key, walk
from aamkit.io.video import count_frames, is_video, video_info


@dataclass(frozen=True)
class Catalogue:
    """Files by their keys. A key is a percent-encoded path from `root`, so that a project can be moved and any name
    can be stored. A frame's key is its video's, then `#` and its number.

    Attributes:
        root: The folder of the label file, without links.
        entries: The images and videos, in the natural order of their paths.
        videos: Those of them that are videos.
    """

    root: Path
    entries: tuple[str, ...] = ()
    videos: frozenset[str] = field(default_factory=frozenset)

    def including(self, images: Iterable[str], videos: Iterable[str] = ()) -> "Catalogue":
        """The catalogue with these keys too. A frame brings its whole video."""
        pairs = list(map(split, images))
        videos = self.videos.union(videos, (entry for entry, frame in pairs if frame is not None))
        entries = videos.union(self.entries, (entry for entry, _ in pairs))
        if len(entries) == len(self.entries):
            return self
        order = sorted(entries, key=lambda key: [natural_key(part) for part in _text(key).split("/")])
        return Catalogue(self.root, tuple(order), videos)

    def key(self, path: Path) -> str:
        if reference := "#" in path.name and frame_reference(path):
            return f"{self.key(reference[0])}#{reference[1]}"
        full = _resolved(path.absolute().parent) / path.name
        relative = os.path.relpath(full, self.root) if full.anchor == self.root.anchor else full
        return quote(os.fsencode(Path(relative).as_posix()))

    def path(self, key: str) -> Path:
        return Path(os.path.normpath(self.root / os.fsdecode(unquote_to_bytes(key))))

    def name(self, key: str) -> str:
        """The path from the folder that all the files share."""
        return os.fsdecode(unquote_to_bytes(key[self._shared :]))

    def position(self, key: str) -> tuple[int, int]:
        """The index of an image's entry, and its frame."""
        entry, frame = split(key)
        return self._indices[entry], frame or 0

    def check(self, key: str) -> str:
        """The key, if it names one of the images or frames."""
        entry, frame = split(key)
        if entry not in self._indices or (frame is None) == (entry in self.videos) or key != joined(entry, frame):
            raise ImageError("that image is not part of this project")
        return key

    def frames(self, video: str) -> tuple[int, float]:
        """A video's number of frames, and its frames a second."""
        return _frames(self.path(video))

    def first(self, entry: str) -> str:
        """An image itself, or a video's first frame."""
        return joined(entry, 0 if entry in self.videos else None)

    def neighbour(self, key: str, by: int) -> str:
        """The image or frame after this one, or before it if `by` is negative. At either end, the same one."""
        (index, frame), entry = self.position(key), split(key)[0]
        if entry in self.videos and 0 <= frame + by < self.frames(entry)[0]:
            return joined(entry, frame + by)
        return self.first(self.entries[index + by]) if 0 <= index + by < len(self.entries) else key

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {entry: index for index, entry in enumerate(self.entries)}

    @cached_property
    def _shared(self) -> int:
        pairs = zip(min(self.entries).split("/")[:-1], max(self.entries).split("/")[:-1], strict=False)
        return sum(len(folder) + 1 for folder, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def split(key: str) -> tuple[str, int | None]:
    """A key's entry, and its frame if it has one."""
    entry, _, frame = key.partition("#")
    return (entry, int(frame)) if frame.isascii() and frame.isdigit() and len(frame) < 12 else (key, None)


def joined(entry: str, frame: int | None) -> str:
    return entry if frame is None else f"{entry}#{frame}"


def media_in(source: Path, ignored: Path) -> Iterator[tuple[Path, bool]]:
    """A file, or the images and videos in and below a folder, each with whether it is a video."""
    if not source.is_dir():
        yield source, is_video(source)
        return
    for path in walk(source):
        if _resolved(path.absolute().parent).is_relative_to(ignored):
            continue
        if (video := is_video(path)) or (is_image(path) and (path.parent == source or not is_overlay(path))):
            yield path, video


def _text(key: str) -> str:
    return unquote_to_bytes(key).decode(errors="replace")


@lru_cache(1024)
def _resolved(folder: Path) -> Path:
    return folder.resolve()


@cache
def _frames(video: Path) -> tuple[int, float]:
    return count_frames(video), video_info(video).rate
