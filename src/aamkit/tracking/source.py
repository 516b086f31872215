"""A video as the library takes it: a path, or frames in memory."""

from collections.abc import Generator, Iterable, Sequence
from functools import partial
from itertools import islice
from os import PathLike
from typing import TypeAlias

from aamkit.core.errors import OptionError
from aamkit.core.pixels import to_grey, to_rgb
from aamkit.core.types import Array, ImageSource, PathName
from aamkit.io.images import load_image
from aamkit.io.video import DEFAULT_RATE, Frame, read_frames

Video: TypeAlias = PathName | Sequence[ImageSource | Frame] | Array
"""A video file, an image stack, a folder of frames, or a sequence of grey or RGB frames."""


def frames_of(video: Video | int, rate: float = DEFAULT_RATE, start: int = 0) -> Generator[Frame, None, None]:
    """The frames of a video from `start` on, or of a camera. Those that have no times come `rate` a second."""
    if isinstance(video, str | PathLike | int):
        yield from read_frames(video, rate, start=start)
        return
    if not isinstance(video, Iterable):
        raise OptionError(f"{video!r} is not a video: give its path, or a sequence of frames")
    for index, item in islice(enumerate(video), start, None):
        if isinstance(item, Frame):
            yield item
        else:
            image = load_image(item)
            yield Frame(index, index / rate, to_grey(image), partial(to_rgb, image))
