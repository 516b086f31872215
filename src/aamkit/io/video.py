"""Frames from video files, TIFF stacks, DICOM cine loops, folders and cameras, and writing them to a video file."""

import re
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple, cast

import av
import cv2

from aamkit.core.errors import AamkitWarning, ImageError, VideoError
from aamkit.core.frames import frame_path
from aamkit.core.pixels import ORIENTATIONS, to_grey, to_rgb
from aamkit.core.types import Array, PathName
from aamkit.io.container import Container, reading
from aamkit.io.decoding import DEFAULT_RATE as DEFAULT_RATE
from aamkit.io.decoding import Picture, Video, frame_rate, opened, pixel_aspect, read_pictures
from aamkit.io.encoding import write_video as write_video
from aamkit.io.images import may_be_stack, open_frames

FRAMES_AHEAD = 4  # Enough to even out the cost of key frames.
VIDEO_SUFFIX = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|wmv|asf|mpe?g|m2?ts|ts|flv|ogv|3gp|mxf|dv|h?264|mjpe?g|cine)")


@dataclass(frozen=True, eq=False)
class Frame:
    """One upright frame.

    Attributes:
        index: Counted from 0; frames that a camera dropped, or that are lost to damage, are counted too.
        time: Seconds since the first frame, always increasing.
        grey: (H, W) uint8.
        make_rgb: Makes the colour picture, which costs several times as much as the grey one.
        aspect: The width of a pixel over its height. Coordinates count stored pixels, whatever their shape.

    Example:
        >>> frame = next(aamkit.read_frames("video.mp4"))
        >>> frame.index, frame.time, frame.rgb.shape
        (0, 0.0, (300, 400, 3))
    """

    index: int
    time: float
    grey: Array
    make_rgb: Callable[[], Array]
    aspect: float = 1.0

    @cached_property
    def rgb(self) -> Array:
        """(H, W, 3) uint8."""
        return self.make_rgb()


class VideoInfo(NamedTuple):
    """A source's frames a second, and its number of frames: an estimate for progress bars, or None."""

    rate: float
    frames: int | None


def camera_number(source: PathName | int) -> int | None:
    """The camera that a source names: a whole number that is not the name of a file or folder."""
    text = str(source)
    return int(text) if isinstance(source, int) or (text.isdecimal() and not Path(text).exists()) else None


def is_video(path: PathName) -> bool:
    """Whether a file is a video by its extension, or a TIFF or DICOM file of several frames."""
    path = Path(path)
    try:
        return bool(VIDEO_SUFFIX.fullmatch(path.suffix.lower())) or (may_be_stack(path) and count_frames(path) > 1)
    except (ImageError, VideoError):
        return False


def video_info(source: PathName | int) -> VideoInfo:
    """What a source's header says, without decoding it.

    Example:
        >>> aamkit.video_info("video.mp4")
        VideoInfo(rate=30.0, frames=20)
    """
    if camera_number(source) is not None:
        return VideoInfo(DEFAULT_RATE, None)
    if _is_stills(path := Path(str(source))):
        stills = _opened(path)
        return VideoInfo(stills.rate or DEFAULT_RATE, stills.count)
    with opened(path) as (container, stream):
        rate = frame_rate(stream)
        return VideoInfo(rate, stream.frames or round((container.duration or 0) / av.time_base * rate) or None)


def count_frames(video: PathName) -> int:
    """The exact number of frames in a video file, a stack or a folder, with any that are lost to damage.

    Example:
        >>> aamkit.count_frames("video.mp4")
        20
    """
    return _opened(Path(video)).count


def read_frames(source: PathName | int, rate: float = DEFAULT_RATE, *, start: int = 0) -> Generator[Frame, None, None]:
    """The frames of a video file, a TIFF stack, a DICOM cine loop, a folder of images or a camera (by its number).

    Frames are decoded ahead on a thread. A camera always gives its newest frame. Damaged frames are skipped with an
    `AamkitWarning`, and keep their numbers. A source that breaks off raises `VideoError` after its last good frame.

    Args:
        source: A path, or a camera's number.
        rate: Frames a second, for a folder or a stack that states none.
        start: The first frame to give. Numbers and times still count from the beginning.

    Example:
        >>> frame = next(aamkit.read_frames("video.mp4", start=10))
        >>> frame.index, frame.grey.ndim, frame.rgb.ndim
        (10, 2, 3)
    """
    if (number := camera_number(source)) is not None:
        # It is opened on the caller's thread, since macOS can ask for permission only on the main one.
        return _ahead(_camera_frames(cv2.VideoCapture(number), number), live=True)
    return _ahead(_recorded_frames(Path(str(source)), rate, start), live=False)


def _ahead(frames: Generator[Frame, None, None], live: bool) -> Generator[Frame, None, None]:
    """Run a source on its own thread. A live one never waits: its new frame replaces the one not yet taken."""
    ready: deque[Frame] = deque(maxlen=1 if live else FRAMES_AHEAD)
    changed, ended = threading.Condition(), threading.Event()
    failures: list[Exception] = []

    def produce() -> None:
        try:
            with closing(frames):
                for frame in frames:
                    with changed:
                        changed.wait_for(lambda: live or ended.is_set() or len(ready) < FRAMES_AHEAD)
                        if ended.is_set():
                            return
                        ready.append(frame)
                        changed.notify()
        except Exception as error:
            failures.append(error)
        finally:
            end()

    def end() -> None:
        with changed:
            ended.set()
            changed.notify()

    thread = threading.Thread(target=produce, name="aamkit-frames", daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: ready or ended.is_set())
                if not ready:
                    break
                frame = ready.popleft()
                changed.notify()
            yield frame
    finally:
        end()
        thread.join(timeout=1)  # A camera that has stopped answering must not hold up the exit.
    if failures:
        raise failures[0]


def _is_stills(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and may_be_stack(path))


def _opened(path: Path) -> Container:
    try:
        return open_frames(path)
    except ImageError as error:
        raise VideoError(str(error)) from None


def _recorded_frames(path: Path, rate: float, start: int) -> Generator[Frame, None, None]:
    yield from _still_frames(path, rate, start) if _is_stills(path) else _file_frames(path, start)


def _report_gap(path: Path, first: int, after: int, cause: object) -> None:
    lost = f"frame {first} is" if after == first + 1 else f"frames {first} to {after - 1} are"
    warnings.warn(f"{path}: {lost} skipped ({cause})", AamkitWarning, stacklevel=2)


def _file_frames(path: Path, start: int) -> Generator[Frame, None, None]:
    with opened(path) as (_, stream):
        step, aspect = 1 / frame_rate(stream), float(pixel_aspect(stream, 1))
    video = cast(Video, _opened(path)) if start else None
    key = video.key_before(start) if video else None
    origin = (video.first.seconds or 0.0) - video.first.index * step if video and key else None
    seconds, expected = -step, key.frame if key else 0
    for picture in read_pictures(path, key):
        stamp = picture.index * step if picture.seconds is None else picture.seconds
        if origin is None or stamp - origin <= seconds:  # Joined recordings start their clock again.
            origin = stamp - seconds - step * (1 + picture.index - expected)
        seconds = max(stamp - origin, 0.0)
        if picture.index > max(expected, start):
            _report_gap(path, max(expected, start), picture.index, "the file is damaged there")
        expected = picture.index + 1
        if picture.index >= start:
            upright_aspect = 1 / aspect if ORIENTATIONS[picture.orientation].transpose else aspect
            yield Frame(picture.index, seconds, picture.grey(), partial(_colour, picture), upright_aspect)


def _colour(picture: Picture) -> Array:
    return to_rgb(picture.pixels())


def _still_frames(path: Path, rate: float, start: int) -> Generator[Frame, None, None]:
    stills, gap = _opened(path), None
    for index in range(start, stills.count):
        try:
            with reading(frame_path(path, index)):
                image = stills.frame(index)
        except ImageError as error:
            gap = gap or (index, error)
            continue
        if gap:
            _report_gap(path, gap[0], index, gap[1])
            gap = None
        yield Frame(index, index / (stills.rate or rate), to_grey(image), partial(to_rgb, image))
    if gap:
        raise VideoError(f"{path} breaks off at frame {gap[0]}: {gap[1]}")


def _camera_frames(camera: cv2.VideoCapture, number: int) -> Generator[Frame, None, None]:
    try:
        origin = None
        for index in count():
            delivered, image = camera.read()
            if not delivered:
                cause = f"stopped at frame {index}" if index else "cannot be opened"
                raise VideoError(f"camera {number} {cause}: check that it is connected, permitted and not in use")
            now = time.perf_counter()
            origin = now if origin is None else origin
            colour = partial(cv2.cvtColor, image, cv2.COLOR_BGR2RGB)
            yield Frame(index, now - origin, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), colour)
    finally:
        camera.release()
