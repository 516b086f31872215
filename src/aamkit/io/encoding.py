"""Writing frames to a video file, with the sound of the video that they came from."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, cast

import av
import cv2
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.video.reformatter import Colorspace
from av.video.stream import VideoStream

from aamkit.core.errors import AamkitWarning, OutputError
from aamkit.core.types import Array, PathName
from aamkit.io.decoding import DEFAULT_RATE, opened, pixel_aspect, read_pictures
from aamkit.io.images import may_be_stack
from aamkit.io.output import atomic

CLOCK = Fraction(1, 90_000)  # MPEG's time base, in which all common frame rates are exact or nearly so.
SAMPLE_RATE = 48_000
SOUND_DRIFT = 0.05  # Seconds. A smaller gap in the sound is the rounding of its timestamps.


class _Codecs(NamedTuple):
    video: str
    options: dict[str, str]
    sound: str


H264 = _Codecs(video="libx264", options={"crf": "18", "preset": "veryfast"}, sound="aac")
VP9 = _Codecs(video="libvpx-vp9", options={"crf": "24", "cpu-used": "5"}, sound="libopus")
ENCODERS = {".mp4": H264, ".m4v": H264, ".mov": H264, ".mkv": H264, ".webm": VP9}


@contextmanager
def write_video(
    path: PathName, rate: float = DEFAULT_RATE, *, source: object = None
) -> Iterator[Callable[[Array, float], None]]:
    """Give a function `write(rgb, seconds)` that adds an (H, W, 3) uint8 frame to a video file.

    If the block raises, the frames written so far are kept as a playable file. An odd width or height grows by one.

    Args:
        path: Ends in .mp4, .m4v, .mov, .mkv or .webm.
        rate: The usual number of frames a second.
        source: What the frames were read from. A video file lends its sound and the shape of its pixels. The times
            are then those of its frames, and the new video starts at the first that is written.

    Example:
        >>> with aamkit.write_video("fade.mp4", 25) as write:
        ...     for step in range(10):
        ...         write(np.full((48, 64, 3), 25 * step, np.uint8), step / 25)
    """
    codecs = ENCODERS.get(Path(path).suffix.lower())
    if codecs is None:
        raise OutputError(f"{path} does not name a video format: end it with one of {', '.join(ENCODERS)}")
    failure, last, origin = None, -1, 0.0
    stream: VideoStream
    sound: _Sound | None = None

    def write(rgb: Array, seconds: float) -> None:
        nonlocal last, origin
        even = cv2.copyMakeBorder(rgb, 0, rgb.shape[0] % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
        if last < 0:
            stream.codec_context.height, stream.codec_context.width = even.shape[:2]
            origin = 0.0 if source is None else seconds
        planes: Array = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
        picture = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        last = max(round((seconds - origin) / CLOCK), last + 1)
        picture.pts, picture.time_base = last, CLOCK
        container.mux(stream.encode(picture))
        if sound:
            sound.copy(origin, seconds + 1 / rate)

    try:
        with atomic(path) as temporary, av.open(str(temporary), "w") as container, ExitStack() as stack:
            exact_rate = Fraction(rate).limit_denominator(max(1001, round(1 / rate)))
            stream = cast(VideoStream, container.add_stream(codecs.video, exact_rate, codecs.options))
            stream.time_base = stream.codec_context.time_base = CLOCK
            stream.codec_context.pix_fmt = "yuv420p"
            stream.codec_context.colorspace = Colorspace.ITU601  # OpenCV's matrix; players assume another for HD.
            if isinstance(source, str | Path) and Path(source).is_file() and not may_be_stack(Path(source)):
                sound = stack.enter_context(_borrowed(Path(source), container, stream, codecs.sound))
            try:
                yield write
            except BaseException as error:
                if last < 0:
                    raise
                failure = error
            if last < 0:
                raise OutputError(f"{path} was not written, since there were no frames")
            container.mux(stream.encode(None))
            if sound:
                container.mux(sound.stream.encode(None))
    except av.FFmpegError as error:
        raise OutputError(f"{path} cannot be written ({error.strerror}): choose another place or format") from error
    if failure is not None:
        raise failure


@contextmanager
def _borrowed(source: Path, output: OutputContainer, video: VideoStream, codec: str) -> Iterator["_Sound | None"]:
    """Give the new video the shape of the source's pixels, and a stream for its sound if it has any."""
    with opened(source) as (container, stream), closing(read_pictures(source)) as pictures:
        first = next(pictures)
        if (aspect := pixel_aspect(stream, first.orientation)) != 1:
            video.codec_context.sample_aspect_ratio = aspect
        heard = container.streams.best("audio")
        if not isinstance(heard, AudioStream) or heard.codec_context is None:
            yield None
            return
        layout = "mono" if heard.codec_context.channels == 1 else "stereo"
        copy = cast(AudioStream, output.add_stream(codec, SAMPLE_RATE, layout=layout))
        yield _Sound(heard, copy, output, first.seconds or 0.0)


class _Sound:
    """A video's sound, encoded again in step with the new pictures. `zero` is the time of the source's first frame."""

    def __init__(self, source: AudioStream, stream: AudioStream, output: OutputContainer, zero: float) -> None:
        self.stream, self._output, self._zero = stream, output, zero
        self._pieces = self._decoded(source)
        self._reached, self._samples = -float("inf"), 0

    def copy(self, origin: float, until: float) -> None:
        """Bring the sound up to `until` seconds of the source, whose `origin` is the start of the new video."""
        while self._reached < until and (piece := next(self._pieces, None)):
            start = max(self._reached, 0.0) if piece.time is None else piece.time - self._zero
            self._reached = start + piece.samples / piece.sample_rate
            if start < origin:
                continue
            if not self._samples or start - origin > self._samples / piece.sample_rate + SOUND_DRIFT:
                self._samples = round((start - origin) * piece.sample_rate)
            piece.pts, piece.time_base = self._samples, Fraction(1, piece.sample_rate)
            self._samples += piece.samples
            try:
                packets = self.stream.encode(piece)
            except ValueError:
                warnings.warn(f"the sound changes its format at {start:.1f} s, and ends there", AamkitWarning, 2)
                self._pieces = iter(())
                return
            self._output.mux(packets)

    @staticmethod
    def _decoded(source: AudioStream) -> Iterator[av.AudioFrame]:
        with suppress(av.FFmpegError):  # A break is reported with the pictures.
            for packet in cast(av.container.InputContainer, source.container).demux(source):
                with suppress(av.FFmpegError):
                    yield from packet.decode()
