import threading
import time
from fractions import Fraction
from itertools import count

import av
import cv2
import numpy as np
import pytest

from aamkit.core.errors import OutputError, VideoError
from aamkit.core.pixels import to_grey
from aamkit.io.images import write_image
from aamkit.io.video import read_frames, video_info, write_video


def numbered(index):
    """Noise, with the frame's number in the brightness of its top-left corner."""
    image = np.random.default_rng(index).integers(0, 256, (48, 64, 1), np.uint8).repeat(3, axis=2)
    image[:16, :16] = 20 + 5 * index
    return image


def number_of(frame):
    return round((frame.grey[2:10, 2:10].mean() - 20) / 5)


def encode(path, stamps=range(30), codec="libx264", rotation=0, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25, {"bf": "2", "crf": "10", "b_strategy": "0"} if "264" in codec else {})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 64, 48, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for index, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(numbered(index), format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_b_frames_at_a_variable_rate_come_in_order_with_their_times(tmp_path, name):
    stamps = [0, 1, 2, 5, 6, 7, 15, 16, 18, 19]
    frames = list(read_frames(encode(tmp_path / name, stamps)))
    assert [number_of(frame) for frame in frames] == [frame.index for frame in frames] == list(range(10))
    assert [frame.time for frame in frames] == pytest.approx(np.array(stamps) / 25)
    assert np.abs(frames[3].grey.astype(int) - to_grey(frames[3].rgb)).mean() < 1


@pytest.mark.parametrize("quarters", [1, 2, -1])
def test_portrait_video_is_upright(tmp_path, quarters):
    [frame] = read_frames(encode(tmp_path / "phone.mp4", [0], rotation=90 * quarters))
    expected = np.rot90(numbered(0), quarters).astype(int)
    assert np.abs(frame.rgb - expected).mean() < 5
    assert np.abs(frame.grey - expected[..., 0]).mean() < 5


@pytest.mark.parametrize("stated", [7, 90])
def test_a_wrong_frame_count_changes_nothing(tmp_path, stated):
    path = encode(tmp_path / "clip.avi", codec="mjpeg")
    data = bytearray(path.read_bytes())
    for chunk, offset in (b"avih", 24), (b"strh", 40):
        at = data.index(chunk) + offset
        data[at : at + 4] = stated.to_bytes(4, "little")
    path.write_bytes(data)
    assert video_info(path).frames == stated
    assert len(list(read_frames(path))) == 30


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mjpeg"})]
)
def test_a_video_that_breaks_off_gives_its_frames_and_then_names_the_break(tmp_path, name, options):
    path = encode(tmp_path / name, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames = []
    with pytest.raises(VideoError, match=name) as caught:
        frames.extend(read_frames(path))
    assert 12 < len(frames) < 25
    assert f"frame {len(frames)}" in str(caught.value)


def test_joined_recordings_that_start_between_key_frames_keep_time_going(tmp_path, text):
    recording = encode(tmp_path / "one.ts").read_bytes()
    middle = 188 * (len(recording) // 188 // 2)
    frames = list(read_frames(text("joined.ts", recording[middle:] + 2 * recording)))
    assert [number_of(frame) for frame in frames[-60:]] == 2 * list(range(30))
    assert (np.diff([frame.time for frame in frames]) > 0).all()


@pytest.mark.parametrize("content", [b"", b"not a video" * 50])
def test_other_files_are_refused(text, content):
    with pytest.raises(VideoError, match=r"clip\.mp4"):
        list(read_frames(text("clip.mp4", content)))


def test_a_folder_is_read_in_natural_order_up_to_a_bad_frame(tmp_path, text):
    for index in range(11):
        write_image(tmp_path / f"f{index}.png", numbered(index))
    text("f11.png", "broken")
    frames = []
    with pytest.raises(VideoError, match=r"frame 11.*f11\.png"):
        frames.extend(read_frames(tmp_path, rate=10))
    assert [(number_of(frame), frame.time) for frame in frames] == [(i, i / 10) for i in range(11)]


def test_a_camera_drops_stale_frames_and_is_released(monkeypatch):
    taken, shown, released = threading.Event(), threading.Event(), threading.Event()
    reads = count()

    class Camera:
        def __init__(self, number):
            assert number == 2

        def read(self):
            index = next(reads)
            if index == 1:
                taken.wait()
            if index >= 10:
                shown.set()
                time.sleep(0.01)
            return True, numbered(index % 40)

        def release(self):
            released.set()

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    frames = read_frames("2")
    assert next(frames).index == 0
    taken.set()
    shown.wait()
    assert next(frames).index >= 9
    frames.close()
    assert released.wait(5)


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_written_frames_keep_their_times_and_colours_even_after_an_interrupt(tmp_path, name):
    times, colour = [0, 0.04, 0.2, 0.25], np.full((45, 61, 3), (200, 90, 30), np.uint8)
    with pytest.raises(KeyboardInterrupt), write_video(tmp_path / name) as write:
        for seconds in times:
            write(colour, seconds)
        raise KeyboardInterrupt
    frames = list(read_frames(tmp_path / name))
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-3)
    assert np.abs(frames[-1].rgb[:45, :61] - colour.astype(int)).max() < 5
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_no_frames_make_no_file(tmp_path):
    with pytest.raises(OutputError, match="no frames"), write_video(tmp_path / "out.mp4"):
        pass
    assert not list(tmp_path.iterdir())


def test_tags_in_another_encoding_do_no_harm(tmp_path):
    with write_video(tmp_path / "a.mp4", 25) as write:
        write(np.zeros((32, 32, 3), np.uint8), 0)
    data = (tmp_path / "a.mp4").read_bytes()
    assert b"VideoHandler" in data
    (tmp_path / "a.mp4").write_bytes(data.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(list(read_frames(tmp_path / "a.mp4"))) == 1
