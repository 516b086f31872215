import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import count

import av
import cv2
import numpy as np
import pytest
import tifffile

from aamkit.core.errors import AamkitWarning, ImageError, OutputError, VideoError
from aamkit.core.pixels import to_grey
from aamkit.io import decoding
from aamkit.io.images import image_size, is_image, list_images, load_image, read_spacing, write_image
from aamkit.io.video import count_frames, is_video, read_frames, video_info, write_video


def numbered(index):
    """Noise, with the frame's number in the brightness of its top-left corner."""
    image = np.random.default_rng(index).integers(0, 256, (48, 64, 1), np.uint8).repeat(3, axis=2)
    image[:16, :16] = 20 + 5 * index
    return image


def number_of(frame):
    return round((frame.grey[2:10, 2:10].mean() - 20) / 5)


X264 = {"bf": "2", "crf": "10", "b_strategy": "0", "g": "8", "sc_threshold": "0"}
SETTINGS = {
    "libx264": X264,
    "open-gop": X264 | {"x264-params": "open-gop=1"},
    "interlaced": X264 | {"x264-params": "tff=1"},
    "libx265": {"x265-params": "keyint=8:bframes=3:crf=10:log-level=none:pools=none", "preset": "ultrafast"},
    "libvpx-vp9": {"g": "8", "crf": "10", "cpu-used": "8"},
    "libvpx": {"g": "8", "b": "4M"},
}


def encode(path, stamps=range(30), codec="libx264", prepare=None, pixels="yuv420p", **options):
    """Write numbered frames. `prepare(stream)` may change the stream's settings."""
    with av.open(str(path), "w", options=options) as container:
        settings = SETTINGS.get(
            codec, {"g": "8", "b": "8M", "qmax": "3", "bf": "2" if codec.startswith("mpeg") else "0"}
        )
        stream = container.add_stream("libx264" if codec in ("open-gop", "interlaced") else codec, 25, settings)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 64, 48, "yuvj420p" if codec == "mjpeg" else pixels
        if prepare:
            prepare(stream)
        for index, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(numbered(index), format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def spoil(path, order):
    """Overwrite a packet, the `order`th in the file, and give the number of its frame."""
    with av.open(str(path)) as container:
        packets = [(packet.pts, bytes(packet)) for packet in container.demux(video=0) if packet.size]
    stamp, data = packets[order]
    path.write_bytes(path.read_bytes().replace(data, b"\xff" * len(data)))
    return sorted(each for each, _ in packets).index(stamp)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_b_frames_at_a_variable_rate_come_in_order_with_their_times(tmp_path, name):
    stamps = [0, 1, 2, 5, 6, 7, 15, 16, 18, 19]
    frames = list(read_frames(encode(tmp_path / name, stamps)))
    assert [number_of(frame) for frame in frames] == [frame.index for frame in frames] == list(range(10))
    assert [frame.time for frame in frames] == pytest.approx(np.array(stamps) / 25)
    assert np.abs(frames[3].grey.astype(int) - to_grey(frames[3].rgb)).mean() < 1


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("a.mp4", codec) for codec in ("libx264", "open-gop", "libx265", "mpeg4")),
        *(("a.avi", codec) for codec in ("libx264", "open-gop", "mpeg4", "mjpeg")),
        *(("a.ts", codec) for codec in ("libx264", "interlaced", "mpeg2video")),
        ("a.mkv", "open-gop"),
        ("a.webm", "libvpx-vp9"),
        ("a.webm", "libvpx"),
        ("a.mpg", "mpeg2video"),
        ("a.flv", "flv"),
        ("a.wmv", "wmv2"),
        ("a.h264", "libx264"),
    ],
)
def test_a_frame_has_one_number_and_time_however_it_is_reached(tmp_path, name, codec):
    path = encode(tmp_path / name, codec=codec)
    frames = list(read_frames(path))
    assert [number_of(frame) for frame in frames] == [frame.index for frame in frames] == list(range(30))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 25)
    assert count_frames(path) == 30 and is_video(path)
    for index in (29, 0, 17, 7, 24, 23, 15, 1, 16, 8):
        assert np.array_equal(load_image(f"{path}#{index}"), frames[index].rgb), index
    for start in (3, 15, 16, 29):
        later = list(read_frames(path, start=start))
        assert [(number_of(frame), frame.index) for frame in later] == [(i, i) for i in range(start, 30)]
        assert [frame.time for frame in later] == pytest.approx(np.arange(start, 30) / 25)


@pytest.mark.parametrize(
    "stamps", [np.cumsum(np.arange(30) % 4 + 1).tolist(), range(-3, 27)], ids=["uneven", "trimmed"]
)
def test_frames_are_found_at_a_variable_rate_and_behind_an_edit_list(tmp_path, stamps):
    path = encode(tmp_path / "a.mp4", stamps)
    frames = list(read_frames(path))
    assert count_frames(path) == len(frames) == sum(stamp >= 0 for stamp in stamps)
    for frame in frames[::-3]:
        assert np.array_equal(load_image(f"{path}#{frame.index}"), frame.rgb)


def test_a_frame_costs_its_group_of_pictures_and_the_next_costs_one(tmp_path, monkeypatch):
    path, decoded = encode(tmp_path / "a.mp4"), []
    monkeypatch.setattr(decoding, "check_pixels", lambda *size: decoded.append(size))
    load_image(f"{path}#26")
    assert len(decoded) < 10
    decoded.clear()
    with ThreadPoolExecutor(2) as pool:
        images = list(pool.map(load_image, [f"{path}#{index}" for index in range(30)]))
    assert [round((image[2:10, 2:10].mean() - 20) / 5) for image in images] == list(range(30))
    assert len(decoded) < 45


def test_frames_are_listed_and_measured_like_images(tmp_path, picture):
    path = encode(tmp_path / "a.mp4", range(3))
    [frame] = list_images(f"{path}#2")
    assert (frame.name, image_size(frame.path), read_spacing(frame.path)) == ("a.mp4#2", (64, 48), None)
    assert is_image(frame.path) and not is_image(path) and not is_video(picture("still.tif"))
    with pytest.raises(ImageError, match=r"a\.mp4#3 does not exist.*0 to 2"):
        load_image(f"{path}#3")
    picture("b.png").rename(tmp_path / "a.mp4#1")
    assert image_size(f"{path}#1") == (100, 80)
    assert count_frames(encode(path, range(5))) == 5


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx265"), ("a.avi", "mjpeg")])
@pytest.mark.parametrize("order", [0, 8, 9, 11])
def test_a_bad_packet_is_skipped_and_named_and_later_frames_keep_their_numbers(tmp_path, name, codec, order):
    path = encode(tmp_path / name, codec=codec)
    whole = list(read_frames(path))
    lost = spoil(path, order)
    with pytest.warns(AamkitWarning, match=rf"{name}: frames? \d+.* skipped"):
        frames = list(read_frames(path))
    assert lost not in [frame.index for frame in frames] and len(frames) >= 18
    assert [frame.time for frame in frames] == pytest.approx([frame.index / 25 for frame in frames])
    assert [(frame.index, number_of(frame)) for frame in frames[-6:]] == [(i, i) for i in range(24, 30)]
    assert count_frames(path) == 30
    assert np.array_equal(load_image(f"{path}#27"), whole[27].rgb)
    with pytest.raises(ImageError, match=f"frame {lost} .* damaged"):
        load_image(f"{path}#{lost}")


@pytest.mark.parametrize("order", [8, 9, 11])
def test_h264_in_avi_is_in_step_again_after_a_bad_packet(tmp_path, order):
    spoil(path := encode(tmp_path / "a.avi"), order)
    with pytest.warns(AamkitWarning, match="skipped"):
        frames = list(read_frames(path))
    assert [(frame.index, number_of(frame)) for frame in frames[-14:]] == [(i, i) for i in range(16, 30)]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", [0, 1, 2, -1])
def test_turned_and_mirrored_video_is_as_a_player_shows_it(tmp_path, quarters, mirrored):
    path = encode(tmp_path / "a.mp4", [0], prepare=lambda video: video.set_display_rotation(90 * quarters, mirrored))
    [frame] = read_frames(path)
    expected = np.rot90(numbered(0), quarters)[:, :: -1 if mirrored else 1].astype(int)
    assert np.abs(frame.rgb - expected).mean() < 5
    assert np.abs(frame.grey - expected[..., 0]).mean() < 5
    assert image_size(f"{path}#0") == expected.shape[1::-1]


@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv444p", "yuv411p", "gray", "gray12le", "gray16le", "bgr0"])
def test_every_pixel_format_gives_the_same_grey(tmp_path, pixels):
    [frame] = read_frames(encode(tmp_path / "a.mkv", [0], "ffv1", pixels=pixels))
    assert np.abs(frame.grey - numbered(0)[..., 0].astype(int)).mean() < 1
    assert np.abs(frame.rgb - numbered(0).astype(int)).mean() < 2


def save_stack(path, frames, how):
    if how == "appended":
        for frame in frames:
            tifffile.imwrite(path, frame, append=True, compression="zlib")
    else:
        kind = {"ome": {"ome": True}, "plain": {}}.get(how, {"imagej": True, "truncate": how == "large"})
        tifffile.imwrite(path, frames, metadata={"axes": "TYX", "finterval": 0.5}, **kind)
    return path


@pytest.mark.parametrize("how", ["plain", "appended", "ome", "imagej", "large"])
def test_a_tiff_stack_is_a_video_whose_frames_share_one_scale(tmp_path, how):
    grey = np.array([numbered(index)[..., 0] for index in range(7)])
    grey[3] //= 4
    path = save_stack(tmp_path / "stack.tif", np.round(grey / 255 * 4095).astype(np.uint16), how)
    frames = list(read_frames(path, rate=10))
    assert np.array_equal([frame.grey for frame in frames], grey)
    assert frames[4].time == pytest.approx(2 if how in ("imagej", "large") else 0.4)
    assert is_video(path) and video_info(path).frames == 7
    assert np.array_equal(load_image(f"{path}#3"), grey[3])
    with pytest.raises(ImageError, match=r"7 frames.*stack\.tif#0"):
        load_image(path)


@pytest.mark.parametrize("how", ["plain", "appended", "imagej", "large"])
def test_a_stack_that_is_cut_short_is_not_taken_for_a_shorter_one(tmp_path, how):
    path = save_stack(tmp_path / "stack.tif", np.array([numbered(index)[..., 0] for index in range(7)]), how)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(VideoError, match=r"stack\.tif.*cut short"):
        list(read_frames(path))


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
    for frame in frames[::-11]:
        assert np.array_equal(load_image(f"{tmp_path}/joined.ts#{frame.index}"), frame.rgb)


@pytest.mark.parametrize("content", [b"", b"not a video" * 50])
def test_other_files_are_refused(text, content):
    with pytest.raises(VideoError, match=r"clip\.mp4"):
        list(read_frames(text("clip.mp4", content)))


def test_a_playlist_never_reaches_the_network(text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        path = text("a.m3u8", f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        with pytest.raises(VideoError):
            list(read_frames(path))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_folder_is_read_in_natural_order_up_to_a_bad_frame(tmp_path, text):
    for index in range(11):
        write_image(tmp_path / f"f{index}.png", numbered(index))
    text("f11.png", "broken")
    frames = []
    with pytest.raises(VideoError, match=r"frame 11.*f11\.png"):
        frames.extend(read_frames(tmp_path, rate=10))
    assert [(number_of(frame), frame.time) for frame in frames] == [(i, i / 10) for i in range(11)]
    write_image(tmp_path / "f12.png", numbered(12))
    with pytest.warns(AamkitWarning, match=r"frame 11 is skipped.*f11\.png"):
        assert [frame.index for frame in read_frames(tmp_path, start=9)] == [9, 10, 12]
    assert np.array_equal(load_image(f"{tmp_path}#12"), numbered(12))


def test_a_camera_drops_stale_frames_and_is_released(monkeypatch):
    taken, shown, released = threading.Event(), threading.Event(), threading.Event()
    reads = count()

    class Camera:
        def __init__(self, number):
            assert number == 2 and threading.current_thread() is threading.main_thread()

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


def with_beep(path, codec):
    """Two seconds of anamorphic video, with a tone from 1.2 s on."""
    with av.open(str(path), "w") as container:
        video, sound = container.add_stream("libx264", 25), container.add_stream(codec, 44_100, layout="stereo")
        context = video.codec_context
        context.width, context.height, context.sample_aspect_ratio = 64, 48, Fraction(4, 3)
        seconds = np.arange(88_200) / 44_100
        tone = (0.5 * np.sin(2000 * seconds) * (seconds > 1.2)).astype(np.float32)
        for index, samples in enumerate(np.split(tone, 50)):
            picture = av.VideoFrame.from_ndarray(numbered(index % 40), format="rgb24")
            piece = av.AudioFrame.from_ndarray(np.array([samples, samples]), format="fltp", layout="stereo")
            picture.pts, piece.pts, piece.sample_rate = index, 1764 * index, 44_100
            container.mux([*video.encode(picture), *sound.encode(piece)])
        container.mux([*video.encode(None), *sound.encode(None)])
    return path


@pytest.mark.parametrize(
    ("source", "codec", "name", "start"),
    [("a.mp4", "aac", "b.mp4", 0), ("a.ts", "ac3", "b.webm", 20), ("a.avi", "pcm_s16le", "b.mkv", 10)],
)
def test_a_copy_keeps_the_sound_in_step_and_the_shape_of_the_pixels(tmp_path, source, codec, name, start):
    source = with_beep(tmp_path / source, codec)
    with write_video(tmp_path / name, 25, source=source) as write:
        for frame in read_frames(source, start=start):
            if frame.index < 40:
                write(frame.rgb, frame.time)
    with av.open(str(tmp_path / name)) as container:
        loud = [piece.time for piece in container.decode(audio=0) if np.abs(piece.to_ndarray()).max() > 0.2]
    assert (loud[0], loud[-1]) == pytest.approx((1.2 - start / 25, 1.6 - start / 25), abs=0.04)
    copy = list(read_frames(tmp_path / name))
    assert len(copy) == 40 - start
    assert frame.aspect == pytest.approx(4 / 3)
    if name != "b.webm" or not av.__version__.startswith("17."):  # That PyAV cannot set it in the container.
        assert copy[0].aspect == pytest.approx(4 / 3, rel=0.01)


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
