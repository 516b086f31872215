"""The name of one frame of a video: `clip.mp4#120`, counting from 0."""

import os
import re
from pathlib import Path

from aamkit.core.types import PathName

_REFERENCE = re.compile(r"(.+)#([0-9]{1,12})", re.DOTALL)


def frame_reference(path: PathName) -> tuple[Path, int] | None:
    """The video and the frame that a path names, or None for any other path. A file that has the whole name wins.

    Example:
        >>> from aamkit.core.frames import frame_reference
        >>> video, frame = frame_reference("clip.mp4#120")
        >>> video.name, frame
        ('clip.mp4', 120)
    """
    match = "#" in os.fspath(path) and _REFERENCE.fullmatch(Path(path).name)
    if not match or os.path.lexists(path):
        return None
    return Path(path).parent / match[1], int(match[2])


def frame_path(video: PathName, frame: int) -> Path:
    """The name of a video's frame, which stands wherever the path of an image may.

    Example:
        >>> first = aamkit.frame_path("video.mp4", 0)
        >>> first.name, model.fit(first).found
        ('video.mp4#0', True)
    """
    return Path(f"{Path(video)}#{frame}")


def stored_file(path: PathName) -> Path:
    """The file that holds an image: its video, if it is a frame."""
    return reference[0] if (reference := frame_reference(path)) else Path(path)
