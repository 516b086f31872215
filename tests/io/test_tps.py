from dataclasses import replace

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from aamkit.core.errors import AamkitWarning
from aamkit.core.labels import Label, Labels, Spacing
from aamkit.io.labels import read_labels, write_labels

MANUAL = (
    b"lm=3\r\n10. 20.\r\n-1 -1\r\n30,50000\t60,25000\r\nCURVES=1\r\nPOINTS=2\r\n1 2\r\n3 4\r\n"
    b"image=C:\\Fl\xfcgel\\m\xe4nnchen.JPG\r\nID=first \r\nSCALE=0,002500\r\nCOMMENT=checked\r\n"
)
WAITING = b"LM=0\r\nCURVES=1\r\nPOINTS=2\r\n5 6\r\n7 8\r\nIMAGE=b.jpg\r\nID=7\r\nSCALE=\r\n"


@pytest.fixture
def project(picture, text):
    picture("männchen.jpg"), picture("b.jpg")
    return read_labels(text("project.tps", MANUAL + WAITING))


def test_y_points_up_and_scale_is_kept_but_not_applied(project):
    assert_allclose(project[0].points, [[10, 60], [nan, nan], [30.5, 19.75]])
    assert project.titles == ("männchen.jpg", "b.jpg")
    assert [label.spacing for label in project] == [Spacing(0.0025, 0.0025, "units"), None]
    assert project[1].empty


def test_filling_changes_nothing_but_the_new_points(tmp_path, picture, project):
    points = np.array([[1.5, 70], [nan, nan], [40, 30]])
    new = Label(picture("more/new one.png"), points, spacing=Spacing(0.1, 0.1, "mm"))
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


def test_curves_can_follow_the_landmarks(picture, text):
    picture("männchen.jpg")
    labels = read_labels(text("one.tps", MANUAL), format="tps-curves")
    assert_allclose(labels[0].points[3:], [[1, 78], [3, 76]])
    assert labels.edges == ((3, 4),)


def test_without_an_image_line_the_id_names_the_image(picture, text):
    image = picture("specimen 4.png")
    assert read_labels(text("a.txt", "LM=2\n10 20\n30 40\nID=specimen 4\n"))[0].image == image
