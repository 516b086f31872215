"""What the readers of every image and video format have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamkit.core.errors import AamkitError, ImageError
from aamkit.core.labels import Spacing
from aamkit.core.pixels import black_and_white, scaled
from aamkit.core.types import Array, PathName

START_BYTES = 132  # As far as DICOM's signature.
SAMPLED_FRAMES = 5


class Header(NamedTuple):
    """What an image's file says of it.

    Attributes:
        size: The width and height of the upright image.
        spacing: The size of a pixel.
        orientation: How the stored pixels are turned to be upright, in EXIF's numbers. 1 leaves them as they are.
    """

    size: tuple[int, int]
    spacing: Spacing | None = None
    orientation: int = 1


class Container:
    """A file of one image or many. Opening it reads only its header, and checks that against the limits.

    Attributes:
        count: The number of frames.
        rate: Frames a second, if the file states them.
    """

    header: Header
    count: int = 1
    rate: float | None = None

    def pixels(self, index: int) -> Array:
        """One image as (H, W) grey or (H, W, 3) RGB, upright, in the file's own number type."""
        raise NotImplementedError

    def frame(self, index: int) -> Array:
        """One image as uint8, on a scale that all the frames share, so that the video does not flicker."""
        pixels = self.pixels(index)
        return pixels if pixels.dtype == np.uint8 else scaled(pixels, *self._levels)

    def sampled_frames(self) -> range:
        """A few frames from all through the file."""
        return range(0, self.count, -(-self.count // SAMPLED_FRAMES))

    @cached_property
    def _levels(self) -> tuple[float, float]:
        samples = []
        for index in self.sampled_frames():
            try:
                with reading(f"frame {index}"):
                    samples.append(self.pixels(index))
            except ImageError:  # It is reported when its turn comes.
                continue
        return black_and_white(np.concatenate(samples))


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format."""
    with reading(path):
        if not path.is_file():
            raise ImageError(f"{path} {'is not a file' if path.exists() else 'does not exist'}: check the path")
        with path.open("rb") as file:
            return file.read(START_BYTES)


@contextmanager
def reading(path: PathName) -> Iterator[None]:
    """Report a decoder's failure as an error about this file."""
    try:
        yield
    except (AamkitError, MemoryError):
        raise
    except Exception as error:  # The decoders have no common base class, and pydicom may quote a patient's fields.
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise ImageError(f"{path} cannot be read ({cause}): copy or export it again") from None
