from dataclasses import replace

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Label, Labels, Spacing
from aamkit.io.labels import read_labels, with_ids, write_labels

MANUAL = (
    b"lm=3\r\n10. 20.\r\n-1 -1\r\n30,50000\t60,25000\r\nCURVES=1\r\nPOINTS=2\r\n1 2\r\n3 4\r\n"
    b"image=C:\\Fl\xfcgel\\m\xe4nnchen.JPG\r\nID=first \r\nSCALE=0,002500\r\nCOMMENT=checked\r\n"
)
WAITING = b"LM=0\r\nCURVES=1\r\nPOINTS=2\r\n5 6\r\n7 8\r\nIMAGE=b.jpg\r\nID=7\r\nSCALE=\r\n"


@pytest.fixture
def project(picture, text):
    picture("männchen.jpg"), picture("b.jpg")
    return read_labels(text("project.tps", MANUAL + WAITING), format="tps")


def test_y_points_up_and_scale_is_kept_but_not_applied(project):
    assert_allclose(project[0].points, [[10, 60], [nan, nan], [30.5, 19.75]])
    assert project.titles == ("männchen.jpg", "b.jpg")
    assert [label.spacing for label in project] == [Spacing(0.0025, 0.0025, "units"), None]
    assert project[1].empty


def test_filling_changes_nothing_but_the_new_points(tmp_path, picture, project):
    points = np.array([[1.5, 70], [nan, nan], [40, 30]])
    new = Label(picture("more/new one.png"), points, spacing=Spacing(0.1, 0.1, "units"))
    filled = Labels((project[0], replace(project[1], points=points), new), project.names)
    write_labels(filled, tmp_path / "done.tps")
    placed = b"LM=3\r\n1.5 10\r\n-1 -1\r\n40 50\r\n"
    added = placed + b"IMAGE=more/new one.png\r\nID=new one\r\nSCALE=0.1\r\n"
    assert (tmp_path / "done.tps").read_bytes() == MANUAL + WAITING.replace(b"LM=0\r\n", placed) + added


def test_a_specimen_without_points_is_written_with_all_missing(tmp_path, project):
    write_labels(project, tmp_path / "done.tps")
    assert (tmp_path / "done.tps").read_bytes() == MANUAL + WAITING.replace(b"LM=0", b"LM=3" + b"\r\n-1 -1" * 3)


def test_other_formats_say_that_they_drop_curves(tmp_path, project):
    with pytest.warns(AamkitWarning, match="curves"):
        write_labels(project, tmp_path / "done.json")


def test_curves_are_the_landmarks_if_there_are_no_others(tmp_path, picture, text):
    picture("a.jpg"), picture("b.jpg")
    traced = "LM=0\nCURVES=2\nPOINTS=2\n10 20\n30 20\nPOINTS=2\n10 50\n30 50\nIMAGE=a.jpg\n"
    labels = read_labels(text("curves.TPS", traced + "LM=0\nIMAGE=b.jpg\n"))
    assert_allclose(labels[0].points, [[10, 60], [30, 60], [10, 30], [30, 30]])
    assert labels.edges == ((0, 1), (2, 3))
    write_labels(replace(labels, items=(labels[0], replace(labels[1], points=labels[0].points))), tmp_path / "b.tps")
    assert (tmp_path / "b.tps").read_text() == traced + traced.replace("a.jpg", "b.jpg")


def test_curves_follow_the_landmarks(picture, text):
    picture("männchen.jpg")
    labels = read_labels(text("one.tps", MANUAL))
    assert_allclose(labels[0].points[3:], [[1, 78], [3, 76]])
    assert labels.edges == ((3, 4),)


def test_without_an_image_line_the_id_names_the_image(picture, text):
    image = picture("specimen 4.png")
    assert read_labels(text("a.txt", "LM=2\n10 20\n30 40\nID=specimen 4\n"))[0].image == image


def traced(name, xs, landmarks="LM=1\n5 5\n", key="CURVES"):
    return (
        f"{landmarks}{key}=1\nPOINTS={len(xs)}\n" + "".join(f"{x} 20\n" for x in xs) + f"IMAGE={name}.jpg\nID={name}\n"
    )


def test_unequal_traces_are_written_back_as_equal_curves_with_their_sliders(tmp_path, picture, text):
    for name in "abcde":
        picture(f"{name}.jpg")
    records = traced("a", [10, 70]) + traced("b", [10, 11, 12, 13, 70]) + traced("c", [10, 30, 50, 70], "LM=0\n")
    labels = read_labels(text("in.tps", records + "LM=0\nIMAGE=d.jpg\nID=d\nLM=1\n5 5\nIMAGE=e.jpg\nID=e\n"))
    assert (labels.names, labels.curves[0].indices) == (tuple("12345"), (1, 2, 3, 4))
    unknown = [None if label.unknown is None else label.unknown.sum() for label in labels]
    assert unknown == [None, None, 1, None, 4]
    write_labels(
        replace(labels, items=tuple(replace(x, points=labels[0].points) for x in labels)), tmp_path / "out.tps"
    )
    assert (tmp_path / "out.tps").read_text() == "".join(traced(name, [10, 30, 50, 70]) for name in "abcde")
    assert (tmp_path / "out-sliders.csv").read_text() == "before,slide,after\n2,3,4\n3,4,5\n"


def test_outlines_are_closed(tmp_path, picture, text):
    picture("a.jpg")
    labels = read_labels(source := text("in.tps", traced("a", [10, 40, 70], "LM=0\n", "OUTLINES")))
    write_labels(labels, tmp_path / "out.tps")
    assert (labels.curves[0].closed, (tmp_path / "out.tps").read_text()) == (True, source.read_text())


@pytest.mark.parametrize("placeholder", ["0 0", "0.00000 0.00000", "-9999 -9999", "-999 -999", "NA NA"])
def test_a_record_of_placeholders_awaits_its_points(picture, text, placeholder):
    picture("a.jpg"), picture("b.jpg")
    pending = f"LM=2\n{placeholder}\n{placeholder}\nIMAGE=b.jpg\n"
    assert [x.empty for x in read_labels(text("a.tps", "LM=2\n0 20\n30 40\nIMAGE=a.jpg\n" + pending))] == [False, True]


def test_every_scale_is_in_one_unit(tmp_path, picture):
    def scales(*spacings):
        items = [Label(picture(f"{i}.png"), np.array([[5.0, 5]]), spacing=each) for i, each in enumerate(spacings)]
        write_labels(Labels(tuple(items), ("1",)), tmp_path / "a.tps")
        return [label.spacing.x for label in read_labels(tmp_path / "a.tps")]

    with pytest.warns(AamkitWarning, match="in mm"):
        assert scales(Spacing(0.004, 0.004, "mm"), Spacing(4, 4, "µm")) == [0.004, 0.004]
    with pytest.raises(LabelError, match="mm, units"):
        scales(Spacing(0.004, 0.004, "mm"), Spacing(4, 4, "units"))


def test_a_scale_that_was_taken_away_is_not_written(tmp_path, project):
    write_labels(replace(project, items=(replace(project[0], spacing=None),)), tmp_path / "a.tps")
    assert b"SCALE" not in (tmp_path / "a.tps").read_bytes()


def test_a_subset_keeps_the_ids_of_the_whole(tmp_path, picture):
    images = [picture("left/1.png"), picture("right/1.png"), picture("right/1.png")]
    write_labels(with_ids(Labels.from_arrays(images, [[[5, 5]]] * 3))[2:], tmp_path / "a.tps")
    assert (tmp_path / "a.tps").read_text().endswith("ID=right/1.png_2\n")


def test_a_curve_that_few_have_is_read_only_on_request(picture, text):
    picture("a.jpg")
    path = text("a.tps", traced("a", [10, 70]) + "LM=1\n5 5\nIMAGE=a.jpg\n" * 9)
    with pytest.warns(AamkitWarning, match="curve1"):
        assert not read_labels(path).curves
    assert read_labels(path, format="tps-curves").curves
