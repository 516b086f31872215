"""Each format's conventions, on small files as its own tool writes them."""

import json

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from aamkit.core.errors import AamkitWarning, LabelError, OptionError
from aamkit.io.labels import read_labels


def test_pts_counts_from_one_and_finds_its_image_by_name(tmp_path, picture, text):
    images = [picture("a/w.1.jpg"), picture("b/w.1.PNG")]
    for folder in "ab":
        text(f"{folder}/w.1.pts", "version: 1\r\nn_points:  2\r\n{\r\n11 21\r\n31.5 41\r\n}")
    labels = read_labels(tmp_path)
    assert [label.image for label in labels] == images
    assert_allclose(labels[1].points, [[10, 20], [30.5, 40]])


@pytest.mark.parametrize("version", [2, 3])
def test_ljson_has_y_first(text, version):
    group = {"landmarks": {"points": [[20, 10], [None, None], [40, 30]], "connectivity": [[0, 2]]}, "labels": []}
    labels = read_labels(text("a.ljson", json.dumps(group if version == 2 else {"groups": {"all": group}})))
    assert_allclose(labels[0].points, [[10, 20], [nan, nan], [30, 40]])
    assert labels.edges == ((0, 2),)


@pytest.mark.parametrize(("more", "host"), [("", "face.bmp\n"), (" 0.0 0.0 0.0", "")])
def test_asf_is_in_fractions_and_gives_outlines(picture, text, more, host):
    image = picture("face.jpg")
    rows = ["0 0 0.1 0.25 0 2 1", "0 0 0.5 0.25 1 0 2", "0 0 0.5 0.75 2 1 0", "1 4 0.9 0.5 3 3 3"]
    labels = read_labels(text("face.asf", "# points\n4\n\n" + "".join(f"{row}{more}\n" for row in rows) + host))
    assert_allclose(labels[0].points, [[10, 20], [50, 20], [50, 60], [90, 40]])
    assert (labels[0].image, labels.edges) == (image, ((0, 1), (1, 2), (2, 0)))


def test_dlib_orders_parts_by_number(text):
    parts = "".join(f"<part name='{i}' x='{i}0.5' y='7'/>" for i in sorted(map(str, range(11))))
    box = "<box top='2' left='1' width='30' height='40'{}>{}</box>".format
    boxes = box("", parts) + box("", parts.replace("<part name='3' x='30.5' y='7'/>", "")) + box("", "")
    boxes += box(" ignore='1'", parts)
    document = f"\ufeff<dataset><images><image file='a.jpg'>{boxes}</image></images></dataset>"
    labels = read_labels(text("a.xml", document))
    assert_allclose(labels[0].points[:, 0], 10 * np.arange(11) + 0.5)
    assert [label.present.sum() for label in labels] == [11, 10, 0]
    assert labels[2].box == (1, 2, 30, 40)


@pytest.mark.parametrize("skeleton", [[[1, 2]], [[0, 1]]])
def test_coco_joins_by_id_and_keeps_images_without_points(text, skeleton):
    document = {
        "images": [{"id": 9, "file_name": "a.jpg"}, {"id": 1, "file_name": "b.jpg"}, {"id": 5, "file_name": "c.jpg"}],
        "annotations": [
            {"image_id": 9, "category_id": 1, "keypoints": [1, 2, 2.0, 30, 40, 1.0], "bbox": [0, 0, 0, 0], "own": 1},
            {"image_id": 9, "category_id": 2, "bbox": [1, 1, 5, 5]},
            {"image_id": "5", "category_id": 1, "keypoints": [5, 6, 0, 70, 80, 2], "bbox": [1, 2, 3, 4]},
        ],
        "categories": [{"id": 2, "name": "ruler"}, {"id": 1, "keypoints": ["tip", "base"], "skeleton": skeleton}],
    }
    labels = read_labels(text("a.json", json.dumps(document)))
    assert (labels.titles, labels.names, labels.edges) == (("a.jpg", "b.jpg", "c.jpg"), ("tip", "base"), ((0, 1),))
    assert_allclose(labels.points, [[[1, 2], [30, 40]], [[nan, nan]] * 2, [[nan, nan], [70, 80]]])
    assert [label.box for label in labels] == [None, None, (1, 2, 3, 4)]


def test_deeplabcut_finds_images_from_the_root_of_its_project(tmp_path, picture, text):
    images = [picture(f"labeled-data/{video}/img0.png") for video in ("one", "two")]
    header = "scorer,,,me,me,me,me\nbodyparts,,,{0},{0},{1},{1}\ncoords,,,x,y,x,y\n".format
    first = text("labeled-data/one/CollectedData_me.csv", header("nose", "tail") + "labeled-data,one,img0.png,1,2,,\n")
    text("labeled-data/two/CollectedData_me.csv", header("tail", "nose") + "labeled-data\\two\\img0.png,,,30,40,5,6\n")
    assert read_labels(first)[0].image == images[0]
    labels = read_labels(tmp_path)
    assert [label.image for label in labels] == images
    assert_allclose(labels.points, [[[1, 2], [nan, nan]], [[5, 6], [30, 40]]])


def test_deeplabcut_gives_each_animal_and_passes_over_likelihood(text):
    rows = ["scorer" + ",s" * 9, "individuals" + ",a" * 3 + ",b" * 3 + ",single" * 3]
    rows += ["bodyparts" + ",nose" * 6 + ",lamp" * 3, "coords" + ",x,y,likelihood" * 3, "0,1,2,.9,3,4,.8,5,6,.7", "1"]
    with pytest.warns(AamkitWarning, match="lamp"):
        labels = read_labels(text("a.csv", "\n".join(rows)))
    assert_allclose(labels.points[:, 0], [[1, 2], [3, 4], [nan, nan]])


@pytest.mark.parametrize(
    ("shapes", "second"),
    [
        ("<skeleton label='s'>{}<points label='b' points='9,9' outside='1'/></skeleton>", [nan, nan]),
        ("{}<points label='b' points='30.5,40.5'/>", [30, 40]),
        ("<points label='all' points='10.5,20.5;30.5,40.5'/>", [30, 40]),
    ],
)
def test_cvat_measures_from_the_corner(text, shapes, second):
    shapes = "<box label='x' xtl='0' ytl='0' xbr='4' ybr='4'/>" + shapes.format(
        "<points label='a' points='10.5,20.5'/>"
    )
    labels = read_labels(text("a.xml", f"<annotations><image name='a.jpg'>{shapes}</image></annotations>"))
    assert_allclose(labels[0].points, [[10, 20], second])


def labelme(image, *points):
    shapes = [{"label": name, "points": [[x, y]], "shape_type": "point", "group_id": g} for name, x, y, g in points]
    return json.dumps({"shapes": shapes, "imagePath": image})


def test_labelme_matches_by_label_and_groups_objects(tmp_path, text):
    text("a.json", labelme("a.jpg", ("tail", 30.5, 40.5, None), ("nose", 10.5, 20.5, None)))
    text("b.json", labelme("b.jpg", ("nose", 1.5, 2.5, 1), ("Nose ", 5.5, 6.5, 2), ("tail", 30.5, 4.5, 1)))
    text("settings.json", "{}")
    labels = read_labels(tmp_path)
    assert (labels.names, labels.titles) == (("nose", "tail"), ("a.jpg", "b.jpg #1", "b.jpg #2"))
    assert_allclose(labels.points, [[[10, 20], [30, 40]], [[1, 2], [30, 4]], [[5, 6], [nan, nan]]])


def test_a_mistyped_name_is_not_a_new_landmark(tmp_path, text):
    for image, name in zip("abc", ["nose", "nsoe", "nose"], strict=True):
        text(f"{image}.json", labelme(f"{image}.jpg", (name, 1, 2, None), ("tail", 30, 40, None)))
    with pytest.raises(LabelError, match=r"b\.json.*'nsoe'"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "image,a_x,a_y,b_x,b_y\nw.jpg,10.5,20,1234.5,NA\n",
        "\ufeffWings, 2nd batch\r\n\r\nFile Name;A X;A Y;B X;B Y\r\nw.jpg;10,5;20;1.234,5;\r\nTotal;10,5;20;;\r\n",
        "sep=;\nid;X1;Y1;X2;Y2;\n w.jpg ; 10,5 ; 20 ;;;\n;;;;;\n",
        'n,photo,x_a,x_b,y_a,y_b\n1,w.jpg,"10,5",,20,\nMeasured in March\n',
        "image\tlandmark\tx\ty\nw.jpg\t2\t\t\nw.jpg\t1\t10.5\t20\n",
        " ,Label,Area,X,Y,Slice\n1,w.jpg:0001,0,10.500,20.000,1\n2,w.jpg:0002,0,NaN,NaN,1\n3,Mean,0,10.5,20,1\n",
        "Label,X,Y,BX,BY,Width\n-,-,-,-,-,-\nw.jpg,10.5,20,1,2,0\nw.jpg,,,1,2,0\n",
        "image,point,x,y,x_mm,y_mm\nw.jpg,a,10.5,20,1,2\nw.jpg,b,,,,\n",
        "image,noseX,noseY,tailX,tailY,index\nw.jpg,10.5,20,,,1\n",
        "image,Nose_x,nose_y,X2,Y2\nw.jpg,10.5,20,,\n",
        '"image" "a.x" "a.y" "b.x" "b.y"\n"w.jpg" 10.5 20 NA NA\n',
        "image,found,confidence,a_x,a_y,a_radius,b_x,b_y,b_radius,yaw,pitch,roll\nw.jpg,1,0.9,10.5,20,1,,,,0,0,0\n",
        "image,max,may,box_x,box_y,box_w,box_h,x1_x,x1_y,y1_x,y1_y\nw.jpg,0,0,1,1,9,9,10.5,20,,\n",
    ],
)
def test_tables_as_people_save_them(text, content):
    [label] = read_labels(text("a.csv", content))
    assert label.image.name == "w.jpg"
    assert_allclose(label.points, [[10.5, 20], [nan, nan]])


def test_thousands_marks_follow_from_the_other_numbers(text):
    assert read_labels(text("a.csv", 'image,X1,Y1\nw.jpg,"1,234",20.5\n'))[0].points.tolist() == [[1234, 20.5]]
    assert read_labels(text("a.csv", "image;X1;Y1\nw.jpg;1,234;20,5\n"))[0].points.tolist() == [[1.234, 20.5]]
    assert read_labels(text("a.csv", "image;X1;Y1\nw.jpg;1.234;20,5\n"))[0].points.tolist() == [[1234, 20.5]]


def test_an_imagej_table_is_named_after_its_image_and_y_may_point_up(picture, text):
    image, path = picture("w.tif"), text("w.csv", ",X,Y\n1,10,20\n2,30,50\n")
    assert read_labels(path)[0].image == image
    assert_allclose(read_labels(path, y_up=True)[0].points, [[10, 60], [30, 30]])
    with pytest.raises(OptionError, match="y-up"):
        read_labels(text("w.pts", "n_points: 1\n{\n1 2\n}"), y_up=True)


def test_the_format_can_be_named(text):
    path = text("points.dat", "n_points: 2\n{\n1 2\n30 40\n}")
    with pytest.raises(LabelError, match="--format"):
        read_labels(path)
    assert len(read_labels(path, format="pts").names) == 2
