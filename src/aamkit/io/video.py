"""Frames from video files, folders and cameras, and writing them to a video file."""

import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream

from aamkit.core.errors import ImageError, OutputError, VideoError
from aamkit.core.limits import check_pixels
from aamkit.core.pixels import to_grey, to_rgb
from aamkit.core.types import Array, PathName
from aamkit.io.images import list_images, read_image
from aamkit.io.output import atomic

DEFAULT_RATE = 30.0  # Frames a second, for sources that state none.
FRAMES_AHEAD = 4  # Enough to even out the cost of key frames.
PLAIN_LUMA = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p", "nv12")
STUDIO_BLACK, STUDIO_WHITE = 16, 235  # The range of luma in video that is not marked as full range.
CLOCK = Fraction(1, 90_000)  # MPEG's time base, in which all common frame rates are exact or nearly so.
MATROSKA, MATROSKA_SEGMENT, MATROSKA_HEADER = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67", 128
ENCODERS = {".mp4": "libx264", ".m4v": "libx264", ".mov": "libx264", ".mkv": "libx264", ".webm": "libvpx-vp9"}
ENCODER_OPTIONS = {"libx264": {"crf": "18", "preset": "veryfast"}, "libvpx-vp9": {"crf": "24", "cpu-used": "5"}}
# Before version 19, which needs Python 3.12, PyAV must be told to open a video whose tags are not UTF-8.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


@dataclass(frozen=True, eq=False)
class Frame:
    """One upright frame.

    Attributes:
        index: Counted from 0; a camera's dropped frames are counted too.
        time: Seconds since the first frame, always increasing.
        grey: (H, W) uint8.
        make_rgb: Makes the colour picture, which costs several times as much as the grey one.
    """

    index: int
    time: float
    grey: Array
    make_rgb: Callable[[], Array]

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


def video_info(source: PathName | int) -> VideoInfo:
    """What a source's header says, without decoding it."""
    if camera_number(source) is not None:
        return VideoInfo(DEFAULT_RATE, None)
    path = Path(str(source))
    if path.is_dir():
        return VideoInfo(DEFAULT_RATE, len(list_images(path)))
    with _opened(path) as (container, stream):
        rate = _rate(stream)
        return VideoInfo(rate, stream.frames or round((container.duration or 0) / av.time_base * rate) or None)


def read_frames(source: PathName | int, rate: float = DEFAULT_RATE) -> Generator[Frame, None, None]:
    """The frames of a video file, a folder of images (at `rate` frames a second) or a camera (by its number).

    Frames are decoded ahead on a thread. A camera always gives its newest frame. A source that breaks off raises
    `VideoError` after the frames before the break.
    """
    if (camera := camera_number(source)) is not None:
        return _ahead(_camera_frames(camera), live=True)
    path = Path(str(source))
    return _ahead(_folder_frames(path, rate) if path.is_dir() else _file_frames(path), live=False)


@contextmanager
def write_video(path: PathName, rate: float = DEFAULT_RATE) -> Iterator[Callable[[Array, float], None]]:
    """Give a function `write(rgb, seconds)` that adds an (H, W, 3) uint8 frame to a video file.

    If the block raises, the frames written so far are kept as a playable file. An odd width or height grows by one.
    """
    encoder = ENCODERS.get(Path(path).suffix.lower())
    if encoder is None:
        raise OutputError(f"{path} does not name a video format: end it with one of {', '.join(ENCODERS)}")
    failure, last = None, -1
    stream: VideoStream

    def write(rgb: Array, seconds: float) -> None:
        nonlocal last
        even = cv2.copyMakeBorder(rgb, 0, rgb.shape[0] % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
        if last < 0:
            stream.codec_context.height, stream.codec_context.width = even.shape[:2]
        planes: Array = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
        picture = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        last = max(round(seconds / CLOCK), last + 1)
        picture.pts, picture.time_base = last, CLOCK
        container.mux(stream.encode(picture))

    try:
        with atomic(path) as temporary, av.open(str(temporary), "w") as container:
            exact_rate = Fraction(rate).limit_denominator(1001)
            stream = cast(VideoStream, container.add_stream(encoder, exact_rate, ENCODER_OPTIONS[encoder]))
            stream.time_base = stream.codec_context.time_base = CLOCK
            stream.codec_context.pix_fmt = "yuv420p"
            stream.codec_context.colorspace = Colorspace.ITU601  # OpenCV's matrix; players assume another for HD.
            try:
                yield write
            except BaseException as error:
                if last < 0:
                    raise
                failure = error
            if last < 0:
                raise OutputError(f"{path} was not written, since there were no frames")
            container.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise OutputError(f"{path} cannot be written ({error.strerror}): choose another place or format") from error
    if failure is not None:
        raise failure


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


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    if not path.is_file():
        raise VideoError(f"{path} does not exist: give a video file, a folder of frames or a camera's number")
    try:
        # A playlist may name other files, but never an address on the network.
        container = av.open(f"file:{path}", options={"protocol_whitelist": "file"}, **ANY_METADATA)
    except av.FFmpegError as error:
        raise VideoError(f"{path} cannot be opened as a video ({error.strerror}): copy or export it again") from error
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise VideoError(f"{path} holds no video that can be decoded: export it as H.264 in MP4")
        check_pixels(stream.codec_context.width, stream.codec_context.height, path)
        yield container, stream


def _rate(stream: VideoStream) -> float:
    return float(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)


def _file_frames(path: Path) -> Generator[Frame, None, None]:
    with _opened(path) as (container, stream):
        step, index, origin, seconds = 1 / _rate(stream), 0, None, 0.0
        cut_short = _is_cut_short(path)
        try:
            for picture in _decoded(container, stream, cut_short):
                check_pixels(picture.width, picture.height, path)
                stamp = index * step if picture.time is None else picture.time
                if origin is None:
                    origin = stamp
                elif stamp - origin <= seconds:  # Joined recordings start their clock again.
                    origin = stamp - seconds - step
                seconds = stamp - origin
                yield _video_frame(index, seconds, picture)
                index += 1
        except av.FFmpegError as error:
            raise VideoError(f"{path} breaks off at frame {index} ({error.strerror}): copy it again") from error
        if cut_short:
            raise VideoError(f"{path} breaks off at frame {index} (the file is cut short): copy it again")
        if not index:
            raise VideoError(f"{path} holds no frames that can be decoded: export it as H.264 in MP4")


def _decoded(container: InputContainer, stream: VideoStream, cut_short: bool) -> Iterator[av.VideoFrame]:
    """The stream's pictures. At a break, those that the decoder still holds come before the error."""
    started = False
    try:
        for packet in container.demux(stream):
            if cut_short and packet.is_corrupt:
                continue
            started = started or packet.is_keyframe
            # A recording may begin between key frames, with packets that cannot be decoded.
            with suppress(*() if started else (av.InvalidDataError,)):
                yield from packet.decode()
    except av.FFmpegError:
        with suppress(av.FFmpegError):
            yield from stream.decode(None)
        raise


def _is_cut_short(path: Path) -> bool:
    """Whether an AVI, MP4 or Matroska file ends before the length that it states, which FFmpeg lets pass.

    A stated number of frames is no guide, since whole files often have it wrong.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(MATROSKA_HEADER)
        if start.startswith(b"RIFF"):
            return size < 8 + int.from_bytes(start[4:8], "little") < 2**32
        if start.startswith(MATROSKA) and (at := start.find(MATROSKA_SEGMENT) + 4) > 4:
            return size < at + 8 + int.from_bytes(start[at + 1 : at + 8]) < 2**55 and start[at] == 1
        end = 0
        while start[4:8] == b"ftyp" and end + 16 <= size:
            file.seek(end)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
            length = long_length if length == 1 else length
            if length < 8 or not kind.isalpha():
                break
            end += length
            if end > size:
                return kind in (b"mdat", b"moof")
    return False


def _video_frame(index: int, seconds: float, picture: av.VideoFrame) -> Frame:
    def upright(pixels: Array) -> Array:
        return np.ascontiguousarray(np.rot90(pixels, round(picture.rotation / 90)))

    if picture.format.name in PLAIN_LUMA:
        plane = picture.planes[0]
        luma = np.asarray(plane, np.uint8).reshape(-1, plane.line_size)[: picture.height, : picture.width]
        full = picture.color_range == ColorRange.JPEG or "j" in picture.format.name
        gain = 255 / (STUDIO_WHITE - STUDIO_BLACK)
        grey = luma.copy() if full else cv2.addWeighted(luma, gain, luma, 0, -STUDIO_BLACK * gain)
    else:
        grey = to_grey(picture.to_ndarray(format="rgb24"))
    return Frame(index, seconds, upright(grey), lambda: upright(picture.to_ndarray(format="rgb24")))


def _image_frame(index: int, seconds: float, image: Array) -> Frame:
    return Frame(index, seconds, to_grey(image), lambda: to_rgb(image))


def _folder_frames(folder: Path, rate: float) -> Generator[Frame, None, None]:
    for index, image in enumerate(list_images(folder)):
        try:
            yield _image_frame(index, index / rate, read_image(image.path))
        except ImageError as error:
            raise VideoError(f"{folder} breaks off at frame {index}: {error}") from error


def _camera_frames(number: int) -> Generator[Frame, None, None]:
    camera = cv2.VideoCapture(number)
    try:
        origin = None
        for index in count():
            delivered, image = camera.read()
            if not delivered:
                cause = f"stopped at frame {index}" if index else "cannot be opened"
                raise VideoError(f"camera {number} {cause}: check that it is connected, permitted and not in use")
            now = time.perf_counter()
            origin = now if origin is None else origin
            yield _image_frame(index, now - origin, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    finally:
        camera.release()
