"""A file that is written back keeps what aamkit does not model, and each format keeps what it has room for."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from aamkit.core.curves import Curve
from aamkit.core.labels import Label, Labels, Negative, Spacing
from aamkit.io.labels import read_labels, write_labels

pytestmark = pytest.mark.filterwarnings("ignore::aamkit.core.errors.AamkitWarning")


@pytest.fixture
def rich(picture):
    points = np.array([[0, 0], [nan, nan], [30, 40], [10, 60], [50, 70], [80, 20]])
    marks = {
        "likelihood": np.array([0.5, 0.125, 1, 1, 1, 1]),
        "occluded": np.arange(6) == 2,
        "unknown": np.arange(6) == 1,
    }
    label = Label(picture("a.png"), points, spacing=Spacing(2, 2, "um"), individual="Ada", **marks)
    curve, region = Curve((3, 4, 5), True, "rim"), Negative(picture("b.png"), (1, 2, 3, 4))
    return Labels((label,), ("a", "b", "c", "rim_1", "rim_2", "rim_3"), tuple(curve.edges), (curve,), (region,))


@pytest.mark.parametrize(
    ("format", "name", "holds"),
    [
        ("coco", "a.json", "likelihood occluded unknown individual curves negatives"),
        ("labelme", "a.json", "likelihood occluded curves"),
        ("cvat", "a.xml", "likelihood occluded curves"),
        ("csv", "a.csv", "likelihood occluded individual"),
        ("dlc", "a.csv", "likelihood individual"),
        ("yolo", "set/a.yaml", "occluded curves"),
    ],
)
def test_each_format_keeps_what_it_has_room_for(tmp_path, rich, format, name, holds):
    write_labels(rich, tmp_path / name, format)
    read = read_labels(tmp_path / name)
    assert read.names == rich.names
    assert_allclose(read.points, rich.points, atol=2e-6)
    for part in holds.split():
        if part in ("curves", "negatives"):
            assert getattr(read, part) == getattr(rich, part)
        else:
            assert list(getattr(read[0], part)[:3:2]) == list(getattr(rich[0], part)[:3:2])
    assert format != "coco" or read[0].unknown.tolist() == rich[0].unknown.tolist()


@pytest.mark.parametrize("skeleton", [[[1, 2]], [[0, 1]]])
def test_coco_keeps_its_ids_categories_and_other_annotations(tmp_path, picture, text, skeleton):
    picture("photos/a.png")
    marked = {"image_id": 7, "keypoints": [10, 20, 1, 60, 70, 2], "num_keypoints": 2, "bbox": [1, 2, 70, 75]}
    marked |= {"area": 9, "iscrowd": 0}
    document = {
        "info": {"year": 2020},
        "licenses": [{"id": 1}],
        "images": [{"id": 7, "file_name": "a.png", "width": 100, "height": 80, "license": 1}],
        "annotations": [
            marked | {"id": 50, "category_id": 5, "note": "torn"},
            marked | {"id": 40, "category_id": 3},
            {"id": 60, "image_id": 7, "category_id": 9, "bbox": [1, 1, 5, 5]},
        ],
        "categories": [{"id": i, "name": f"k{i}", "keypoints": ["a", "b"], "skeleton": skeleton} for i in (3, 5)]
        + [{"id": 9, "name": "ruler"}],
    }
    labels = read_labels(text("in.json", json.dumps(document)))
    write_labels(labels, tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == document
    write_labels(replace(labels, items=(replace(labels[0], image=picture("crops/a.png")),)), tmp_path / "out.json")
    assert read_labels(tmp_path / "out.json")[0].image == tmp_path / "crops/a.png"
    more = replace(labels, items=(labels[1], Label(picture("b.png"), labels[0].points)))
    write_labels(more, tmp_path / "more.json")
    written = json.loads((tmp_path / "more.json").read_text())["annotations"]
    assert [(note["id"], note["image_id"]) for note in written] == [(40, 7), (61, 8), (60, 7)]


def test_deeplabcut_s_points_stay_with_their_owners(tmp_path, text):
    rows = ["scorer,,,me,me,me,me,me,me", "individuals,,,Ada,Ada,Bo,Bo,single,single"]
    rows += ["bodyparts,,,nose,nose,nose,nose,lamp,lamp", "coords,,,x,y,x,y,x,y"]
    rows += ["labeled-data,v,a.png,,,30,40,5,6", "labeled-data,v,b.png,10,20,,,,", "labeled-data,v,c.png,,,,,7,8", ""]
    write_labels(read_labels(text("in.csv", "\n".join(rows))), tmp_path / "out.csv", "dlc")
    assert (tmp_path / "out.csv").read_text().split("\n") == rows


def test_cvat_gets_its_own_ids_back_and_no_others(tmp_path, picture, text):
    point = "<points label='a' points='9,9' occluded='1'><attribute name='side'>left</attribute></points>"
    drawn = f"<box label='ruler' xtl='1'/><skeleton label='s'>{point}</skeleton>"
    images = "".join(f"<image id='{i}' name='set/{i}.png'>{drawn}</image>" for i in range(3))
    labels = read_labels(text("in.xml", f"<annotations>{images}</annotations>"))
    new = Label(picture("photos/new.png"), labels[0].points)
    write_labels(replace(labels, items=(labels[2], new)), tmp_path / "out.xml", "cvat")
    first, second = ElementTree.parse(tmp_path / "out.xml").findall("image")
    assert (first.get("id"), first.get("name"), int(second.get("id")) < 0) == ("2", "set/2.png", True)
    assert (first.find("box").get("label"), first.find("skeleton/points").get("occluded")) == ("ruler", "1")
    assert first.findtext("skeleton/points/attribute") == "left"


def test_labelme_keeps_its_other_shapes_and_flags(tmp_path, text):
    tip = {"label": "tip", "points": [[5, 6]], "shape_type": "point", "group_id": 4, "description": "bent", "flags": {}}
    shapes = [tip, {"label": "ruler", "points": [[1, 1], [9, 1]], "shape_type": "line", "group_id": None}]
    labels = read_labels(text("a.json", json.dumps({"flags": {"wet": True}, "shapes": shapes, "imagePath": "a.png"})))
    write_labels(labels, tmp_path / "b.json", "labelme")
    written = json.loads((tmp_path / "b.json").read_text())
    assert (written["shapes"], written["flags"]) == (shapes, {"wet": True})


def test_a_table_keeps_its_other_columns(tmp_path, text):
    source = text("a.csv", "image,tip_x,tip_y,species,latitude\na.png,10,20,erato,-3.5\n")
    write_labels(read_labels(source), tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == source.read_text()


@pytest.mark.parametrize(
    "drawn",
    [
        "<points label='a' points='9,9' group_id='3'/><points label='b' points='50,60' group_id='3'/>",
        "<points label='all' points='9,9;50,60'/><polyline label='rim' points='1,1;5,9;30,2'/>",
    ],
)
def test_cvat_s_bare_points_stay_bare(tmp_path, text, drawn):
    source = text("in.xml", f"<annotations><image id='0' name='a.png'>{drawn}</image></annotations>")
    write_labels(read_labels(source), tmp_path / "out.xml", "cvat")
    for before, after in zip(
        *(ElementTree.parse(p).find("image") for p in (source, tmp_path / "out.xml")), strict=True
    ):
        assert before.tag == after.tag and before.attrib.items() <= after.attrib.items()


def test_dlib_keeps_ignored_boxes_and_labels(tmp_path, text):
    box = "<box top='2' left='1' width='30' height='40'{}</box>".format
    boxes = box("><label>Ada</label><part name='0' x='5' y='7'/>") + box(" ignore='1'>")
    write_labels(
        read_labels(text("in.xml", f"<dataset><image file='a.png'>{boxes}</image></dataset>")), tmp_path / "out.xml"
    )
    first, second = ElementTree.parse(tmp_path / "out.xml").iter("box")
    assert (first.findtext("label"), second.get("ignore")) == ("Ada", "1")
