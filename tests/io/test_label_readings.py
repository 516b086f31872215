"""Coordinates that a file does not say how to read, and labels on a video's frames."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Labels
from aamkit.io.images import read_image
from aamkit.io.labels import axes, other_readings, read_labels, write_labels
from aamkit.io.video import write_video

POINTS = np.array([[10.0, 20], [60, 30]])


def turned(path, orientation, x=10, y=20):
    """A black image of 100 x 80 stored pixels, with one white."""
    image = Image.new("L", (100, 80))
    image.putpixel((x, y), 255)
    image.getexif()[0x0112] = orientation
    image.save(path, exif=image.getexif(), quality=100)
    return np.array(np.unravel_index(read_image(path).argmax(), read_image(path).shape))[::-1]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_tps_may_lie_on_the_stored_pixels_and_is_written_back_so(tmp_path, text, orientation):
    white = turned(tmp_path / "a.jpg", orientation)
    source = text("a.tps", "LM=2\n10 60\n60 50\nIMAGE=a.jpg\n")
    stored = other_readings(read_labels(source))[axes.STORED]
    assert_allclose(stored[0].points[0], white, atol=1e-9)
    write_labels(stored, tmp_path / "b.tps")
    assert (tmp_path / "b.tps").read_text() == source.read_text()


def test_points_that_fit_only_the_stored_pixels_are_read_so(tmp_path, text):
    white = turned(tmp_path / "a.jpg", 6, x=95)
    with pytest.warns(AamkitWarning, match="EXIF"):
        assert_allclose(read_labels(text("a.tps", "LM=2\n95 60\n60 50\nIMAGE=a.jpg\n"))[0].points[0], white)


def test_only_a_table_leaves_y_open(tmp_path, picture, text):
    path = text("a.csv", "image,X1,Y1,X2,Y2\na.png,10,20,60,30\n")
    write_labels(Labels.from_arrays([picture("b.png")], [POINTS]), tmp_path / "b.json")
    picture("a.png")
    assert not other_readings(read_labels(path, y_up=True))
    [(phrase, other)] = other_readings(Labels.merge([read_labels(path), read_labels(tmp_path / "b.json")])).items()
    assert phrase == f"{axes.Y_UP} in {path}"
    assert_allclose(other.points, [[[10, 60], [60, 50]], POINTS])


@pytest.mark.parametrize(("size", "header"), [(0.01, " ,X,Y"), (0.5, " ,X,Y"), (4, " ,X,Y"), (0.01, "n,x,y")])
def test_imagej_measures_in_the_image_s_own_units(tmp_path, text, size, header):
    pixels = np.random.default_rng(0).integers(0, 256, (80, 100), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(1 / size, 1 / size), metadata={"unit": "mm"})

    def table(points):
        return text("a.csv", header + "".join(f"\n{i},{x},{y}" for i, (x, y) in enumerate(points, 1)))

    with pytest.warns(AamkitWarning, match="calibrated"):
        [label] = read_labels(table(POINTS * size))
    assert_allclose(label.points, POINTS)
    assert label.spacing == pytest.approx((size, size, "mm"))
    if size < 1:
        assert_allclose(read_labels(table(POINTS))[0].points, POINTS)


@pytest.fixture
def clip(tmp_path):
    with write_video(tmp_path / "clip.mp4") as write:
        for index in range(4):
            write(np.full((80, 100, 3), 60 * index, np.uint8), index / 30)
    return tmp_path / "clip.mp4"


@pytest.mark.parametrize(
    "content",
    [
        "track,frame_idx,instance.score,a.x,a.y,a.score,b.x,b.y,b.score\nt,2,0.9,10,20,1,60,30,1\n",
        "scorer,s,s,s,s,s,s\nbodyparts,a,a,a,b,b,b\ncoords,x,y,likelihood,x,y,likelihood\n2,10,20,1,60,30,1\n",
        "frame,time,found,confidence,a_x,a_y,b_x,b_y\n2,0.07,1,1,10,20,60,30\n",
        "frame,part,x,y\n2,a,10,20\n2,b,60,30\n",
        "frame, face_id, timestamp, confidence, success, x_0, x_1, y_0, y_1\n3, 0, 0.07, 1, 1, 10, 60, 20, 30\n",
    ],
)
def test_rows_that_are_frames_need_their_video(text, clip, content):
    with pytest.raises(LabelError, match="--images"):
        read_labels(path := text("a.csv", content))
    [label] = read_labels(path, images=clip)
    assert (label.image.name, label.points.tolist()) == ("clip.mp4#2", POINTS.tolist())


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.tps", "a.xml", "labeled-data/clip/CollectedData_me.csv"])
def test_frames_are_named_or_else_saved(tmp_path, clip, name):
    labels = Labels.from_arrays([f"{clip}#3", f"{clip}#1"], [POINTS, POINTS + 1])
    write_labels(labels, tmp_path / name)
    read = read_labels(tmp_path / name)
    read.require_images()
    assert read[0].image.name == ("clip.mp4#3" if name in ("a.json", "a.csv") else "img000003.png")
    assert [round(read_image(label.image).mean() / 60) for label in read] == [3, 1]
    again = read_labels(tmp_path / name, images=clip)
    assert (again.titles, again.points.tolist()) == (labels.titles, labels.points.tolist())
