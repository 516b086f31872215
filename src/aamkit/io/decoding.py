"""Video files, through PyAV: their pictures in order or one by one, under the same numbers either way."""

import heapq
import math
import re
import struct
import threading
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, dropwhile, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from aamkit.core.errors import ImageError, VideoError
from aamkit.core.limits import check_pixels
from aamkit.core.pixels import ORIENTATIONS, Turn, to_grey, upright, upright_size
from aamkit.core.types import Array
from aamkit.io.container import Container, Header

DEFAULT_RATE = 30.0  # Frames a second, for sources that state none.
LUMA_FIRST = re.compile(r"(?:yuvj?a?4\d\dp|nv\d\d|gray)(?:(10|12)le)?")  # Formats whose first plane is the grey image.
STUDIO_BLACK, STUDIO_WHITE = 16, 235  # The range of luma in video that is not marked as full range.
MATROSKA, MATROSKA_SEGMENT, MATROSKA_HEADER = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67", 128
# In these codecs, and in those that have only key frames, each packet of progressive video is one frame.
FRAME_A_PACKET = ("h264", "hevc", "vp9", "av1", "mpeg1video", "mpeg2video", "mpeg4", "ffv1")
PLACEHOLDER_BYTES = 19  # MPEG-4 marks a repeated frame with a packet as small as this, which gives no picture.
H264_IDR = re.compile(b"\0\0\1[\x25\x45\x65]")
KEPT_PICTURES = 8  # Threads that share a video ask for its frames slightly out of order.
# Before version 19, PyAV must be told to open a video whose tags are not UTF-8.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}

_thread = threading.local()


@dataclass(frozen=True)
class Picture:
    """A decoded frame.

    Attributes:
        index: Its number. Frames that are lost to damage keep theirs.
        stamp: Its time on the stream's clock, if the file has one.
        seconds: The same in seconds.
        orientation: As in EXIF.
    """

    index: int
    stamp: int | None
    seconds: float | None
    orientation: int
    data: av.VideoFrame

    def grey(self) -> Array:
        """(H, W) uint8, upright. It is the decoder's own luma where there is one, so no colour is converted."""
        data = self.data
        match = LUMA_FIRST.fullmatch(name := data.format.name)
        if match is None or (name.startswith("gray") and match[1]):
            return to_grey(self.pixels())
        plane, unit = data.planes[0], 2 ** (int(match[1] or 8) - 8)
        rows = np.frombuffer(cast(bytes, plane), np.uint8 if unit == 1 else "<u2").reshape(plane.height, -1)
        luma = rows[: data.height, : data.width]
        full = data.color_range == ColorRange.JPEG or name.startswith(("yuvj", "gray"))
        black, white = (0, 256 * unit - 1) if full else (STUDIO_BLACK * unit, STUDIO_WHITE * unit)
        gain = 255 / (white - black)
        grey = luma.copy() if gain == 1 else cv2.addWeighted(luma, gain, luma, 0, -black * gain, dtype=cv2.CV_8U)
        return upright(grey, self.orientation)

    def pixels(self) -> Array:
        """(H, W, 3) uint8, or (H, W) uint16 for deep grey video, which seldom fills its range. Upright."""
        if not hasattr(_thread, "reformatter"):  # Setting one up costs more than a conversion.
            _thread.reformatter = VideoReformatter()
        deep = self.data.format.name.startswith("gray") and self.data.format.components[0].bits > 8
        converted = _thread.reformatter.reformat(self.data, format="gray16le" if deep else "rgb24", threads=1)
        pixels = converted.to_ndarray()
        return upright(np.array(pixels, order="C", copy=converted is self.data or None), self.orientation)


class Key(NamedTuple):
    """A place where decoding can start: the number of the first frame from there on, and its packet's times."""

    frame: int
    stamp: int
    sent: int


class Video(Container):
    """Random access to a video file. It is safe to share between threads.

    The frames are counted from the packets' timestamps, without decoding. Where that could give other numbers than
    reading in order (interlaced video, joined recordings, unusual codecs), the video is decoded once instead.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with closing(read_pictures(path)) as pictures:
            self.first = first = next(pictures)
            self.count, self._keys = _index_packets(path, first) or _index_pictures(chain([first], pictures))
        size = upright_size(first.data.width, first.data.height, first.orientation)
        self.header = Header(size, orientation=first.orientation)
        self._lock = threading.Lock()
        self._recent: deque[Picture] = deque(maxlen=KEPT_PICTURES)
        self._cursor: Iterator[Picture] = iter(())

    def key_before(self, index: int) -> Key | None:
        """The last place to start from that reaches a frame. None is the start of the file."""
        place = bisect_right(self._keys, index, key=lambda key: key.frame)
        return self._keys[place - 1] if place else None

    def frame(self, index: int) -> Array:
        pixels = self._picture(index).pixels()
        return pixels if pixels.ndim == 3 else to_grey(pixels)

    def _picture(self, index: int) -> Picture:
        with self._lock:
            if picture := next((picture for picture in self._recent if picture.index == index), None):
                return picture
            key = self.key_before(index)
            near = self._recent and (key.frame if key else 0) - 1 <= self._recent[-1].index < index
            # Some key frames do not start a decoder at once, so an earlier one is tried too.
            earlier = [self.key_before(key.frame - 1)] if key else []
            for attempt, start in enumerate([key] * (1 + bool(near)) + earlier):
                if attempt or not near:
                    self._recent.clear()
                    self._cursor = read_pictures(self.path, start)
                with suppress(VideoError):
                    for picture in self._cursor:
                        self._recent.append(picture)
                        if picture.index == index:
                            return picture
                        if picture.index > index:
                            break
        raise ImageError(f"frame {index} of {self.path} is damaged: use another frame, or copy the video again")


@contextmanager
def opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """A video file and its main stream."""
    if not path.is_file():
        raise VideoError(f"{path} does not exist: give a video file, a folder of frames or a camera's number")
    try:
        # A playlist may name other files, but never an address on the network.
        container = av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}, **ANY_METADATA)
    except av.FFmpegError as error:
        raise VideoError(f"{path} cannot be opened as a video ({error.strerror}): copy or export it again") from error
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise VideoError(f"{path} holds no video that can be decoded: export it as H.264 in MP4")
        check_pixels(stream.codec_context.width, stream.codec_context.height, path)
        yield container, stream


def frame_rate(stream: VideoStream) -> float:
    """Frames a second."""
    return float(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)


def pixel_aspect(stream: VideoStream, orientation: int) -> Fraction:
    """The width of an upright pixel over its height."""
    ratio = stream.sample_aspect_ratio
    stored = Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)
    return 1 / stored if ORIENTATIONS[orientation].transpose else stored


def read_pictures(path: Path, start: Key | None = None) -> Generator[Picture, None, None]:
    """A file's pictures, from its start or from a key frame. Packets that cannot be decoded leave gaps in the numbers.

    A video that breaks off raises `VideoError` after the pictures before the break.
    """
    with opened(path) as (container, stream):
        numbering, cause = _Numbering(stream, start), "the file is cut short" if _is_cut_short(path) else None
        orientation, tick = None, float(stream.time_base or 0)

        def decoded(packet: Any) -> Iterator[Picture]:
            nonlocal orientation
            try:
                frames, failed = stream.decode(packet), False
            except av.FFmpegError:
                frames, failed = [], True
            if packet is not None:
                numbering.record(packet, failed)
            for frame in frames:
                check_pixels(frame.width, frame.height, path)
                orientation = orientation or _orientation(frame)
                if place := numbering.receive(frame):
                    index, stamp = place
                    yield Picture(index, stamp, None if stamp is None else stamp * tick, orientation, frame)

        try:
            for packet in _packets(container, stream, start):
                if not (cause and packet.is_corrupt):
                    yield from decoded(packet)
        except av.FFmpegError as error:
            cause = error.strerror
        yield from decoded(None)
        if cause or numbering.ends_damaged:
            raise VideoError(f"{path} breaks off at frame {numbering.next} ({cause or 'it is damaged'}): copy it again")
        if orientation is None:
            raise VideoError(f"{path} holds no frames that can be decoded: export it as H.264 in MP4")


class _Numbering:
    """Gives each picture its number and time, by matching what leaves the decoder with what went in."""

    def __init__(self, stream: VideoStream, start: Key | None) -> None:
        self.next = start.frame if start else 0
        self._codec, self._unstamped = stream.codec_context.codec.canonical_name, _lacks_display_times(stream)
        self._frame_a_packet = _has_frame_a_packet(stream)
        self._sought = start is not None
        self._expects_key = stream.container.format.name not in ("mpegts", "mpeg", "h264", "hevc")
        self._first: float | None = None  # The first key frame's stamp: what comes before it need not decode.
        self._last = -math.inf
        self._waiting: list[int] = []  # A heap of the stamps that are in the decoder.
        self._failed: set[int] = set()
        self._skipped: deque[int] = deque(maxlen=32)  # As many as a decoder may hold back.

    @property
    def ends_damaged(self) -> bool:
        return bool(self._failed.intersection(self._waiting))

    def record(self, packet: Any, failed: bool) -> None:
        """Note a packet that was given to the decoder."""
        # A first packet that fails is a damaged key frame, except in a broadcast, which is joined at any point.
        if self._first is None and (packet.is_keyframe or (failed and self._expects_key)):
            self._first = -math.inf if packet.pts is None else packet.pts
        counts = self._first is not None and packet.pts is not None and packet.pts >= self._first
        if counts and not packet.is_discard and not _is_placeholder(packet, self._codec):
            heapq.heappush(self._waiting, packet.pts)
        self._expects_key = False
        if failed and self._first is not None:
            if packet.pts is None:
                self.next += 1
            else:
                self._failed.add(packet.pts)

    def receive(self, frame: av.VideoFrame) -> tuple[int, int | None] | None:
        """The picture's number and stamp, or None if it is not to be used."""
        stamp, waiting = frame.pts, self._waiting
        if self._unstamped and waiting:  # Pictures leave in order, so they take the packets' times in order.
            stamp = min((each for each in waiting if each not in self._failed), default=waiting[0])
            if frame.key_frame:  # It is shown after all that was sent before it, so it ends any slip from damage.
                stamp = max(stamp, frame.pts or 0)
        if stamp is not None:
            if stamp in self._skipped or (self._sought and stamp < (self._first or 0)):
                return None
            every_packet = self._frame_a_packet and not frame.interlaced_frame
            while waiting and waiting[0] <= stamp:
                passed = heapq.heappop(waiting)
                if self._last < passed < stamp and (every_packet or passed in self._failed):
                    self._skipped.append(passed)
                    self.next += 1
                self._failed.discard(passed)
            self._last = stamp
        self.next += 1
        return self.next - 1, stamp


def _packets(container: InputContainer, stream: VideoStream, start: Key | None = None) -> Iterator[Any]:
    """The packets that hold data, each with the stamp that names it as its `pts`."""

    def stamped() -> Iterator[Any]:
        for packet in container.demux(stream):
            if packet.size:
                packet.pts = packet.dts if unstamped else packet.pts
                yield packet

    unstamped = _lacks_display_times(stream)
    if start is None:
        return stamped()
    # Some formats land after the time that is sought, so the key frame's own packet has to be met.
    for target in (start.sent, start.sent - round(2 / (stream.time_base or 1)), min(0, stream.start_time or 0)):
        with suppress(av.FFmpegError):
            container.seek(target, stream=stream)
            packets = dropwhile(lambda packet: not packet.is_keyframe or packet.pts < start.stamp, stamped())
            if (first := next(packets, None)) is not None and first.pts == start.stamp:
                return chain([first], packets)
    return iter(())


def _lacks_display_times(stream: VideoStream) -> bool:
    """AVI stores only the order of decoding, and FFmpeg's guess at the rest fails for these codecs' B-frames."""
    return stream.container.format.name in ("avi", "asf") and stream.codec_context.name in ("h264", "hevc")


def _has_frame_a_packet(stream: VideoStream) -> bool:
    codec = stream.codec_context.codec
    guessed = stream.container.format.name == "mpeg"  # A program stream stamps only some of its packets.
    return (codec.canonical_name in FRAME_A_PACKET or codec.intra_only) and not guessed


def _is_placeholder(packet: Any, codec: str) -> bool:
    return codec == "mpeg4" and bool(packet.size <= PLACEHOLDER_BYTES)


def _index_packets(path: Path, first: Picture) -> tuple[int, list[Key]] | None:
    """The number of frames and the key frames from the packets alone, if those can be trusted."""
    with opened(path) as (container, stream):
        if first.data.interlaced_frame or not _has_frame_a_packet(stream) or _is_cut_short(path):
            return None
        stamps: list[int] = []
        keys: list[tuple[int, int]] = []
        codec, unstamped = stream.codec_context.name, _lacks_display_times(stream)
        try:
            for packet in _packets(container, stream):
                if packet.pts is None or packet.is_corrupt or _is_placeholder(packet, codec):
                    return None
                if not packet.is_discard:
                    stamps.append(packet.pts)
                # Without display times, only a key frame that no picture reaches across has a known number.
                if packet.is_keyframe and (not unstamped or not keys or H264_IDR.search(bytes(packet))):
                    keys.append((packet.pts, packet.pts if packet.dts is None else min(packet.pts, packet.dts)))
        except av.FFmpegError:
            return None
    if not keys or len(set(stamps)) < len(stamps) or any(later <= key for key, later in pairwise(keys)):
        return None
    stamps.sort()
    del stamps[: bisect_left(stamps, keys[0][0])]
    if stamps[first.index : first.index + 1] != [first.stamp]:
        return None
    return len(stamps), [Key(bisect_left(stamps, stamp), stamp, sent) for stamp, sent in keys[1:]]


def _index_pictures(pictures: Iterator[Picture]) -> tuple[int, list[Key]]:
    """The same by decoding. Key frames are of use only while the clock runs forward."""
    count, keys, last, steady = 0, [], -math.inf, True
    with suppress(VideoError):  # The frames before a break can still be read.
        for picture in pictures:
            count = picture.index + 1
            steady = steady and picture.stamp is not None and picture.stamp > last
            last = picture.stamp or 0
            if picture.data.key_frame and picture.stamp == picture.data.pts:
                keys.append(Key(picture.index, last, last))
    return count, keys[1:] if steady else []


def _orientation(frame: av.VideoFrame) -> int:
    """The EXIF orientation that is nearest to the display matrix, which may mirror as well as turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = islice(
        np.frombuffer(cast(bytes, matrix), np.int32).tolist(), 5
    )  # (x, y) is shown at (ax + cy, bx + dy).
    turn = Turn(True, c < 0, b < 0) if abs(b) > abs(a) else Turn(False, a < 0, d < 0)
    return next(number for number, each in ORIENTATIONS.items() if each == turn)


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
