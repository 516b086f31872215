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


def test_deeplabcut_gives_each_animal_with_its_likelihood(text):
    rows = ["scorer" + ",s" * 9, "individuals" + ",a" * 3 + ",b" * 3 + ",single" * 3]
    rows += [
        "bodyparts" + ",nose" * 6 + ",lamp" * 3,
        "coords" + ",x,y,likelihood" * 3,
        "a.png,1,2,.9,3,4,.8,5,6,.7",
        "b.png",
    ]
    with pytest.warns(AamkitWarning, match="lamp"):
        labels = read_labels(text("a.csv", "\n".join(rows)))
    assert_allclose(labels.points[:, 0], [[1, 2], [3, 4], [nan, nan]])
    assert [(label.individual, *label.likelihood) for label in labels[:2]] == [("a", 0.9), ("b", 0.8)]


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
        "image,lm_x1,lm_y1,lm_x2,lm_y2\nw.jpg,10.5,20,,\n",
        "Wings\nw.jpg;10,5;20;NA;NA\n",
        ",0,1,2,3\nw.jpg,10.5,20,0,0\n",
        "Unnamed: 0,0,1,2,3\nw.jpg,10.5,20,0,0\n",
        "image,1,1,2,2\nw.jpg,10.5,20,0,0\n",
        "a_x\N{NO-BREAK SPACE} a_y b_x\tb_y\nw.jpg 10.5 20 0 0\n",
        "0,1,2,3,4\nw.jpg,10.5,20,-1,-1\n",
        '"V1" "V2" "V3" "V4" "V5"\n"w.jpg" 10.5 20 -9999 -9999\n',
        "w.jpg,10.5,20,2,7,9,0\n",
        "w.jpg\t1\t10.5\t20\nw.jpg\t2\tNA\tNA\n",
        "1\na_x a_y b_x b_y\nw.jpg 10.5  20  0  0\n",
        '"image","a_x","a_y","b_x","b_y"\n"1","w.jpg",10.5,20,NA,NA\n',
        "image,a_x,a_y,a_visible,b_x,b_y,b_visible\nw.jpg,10.5,20,TRUE,44,55,FALSE\n",
        "image,x1,y1,v1,x2,y2,v2\nw.jpg,10.5,20,1,44,55,0\n",
        "image,part,x,y,visibility\nw.jpg,a,10.5,20,1\nw.jpg,b,44,55,0\n",
        "image,x_0,x_1,y_0,y_1,X,Y,Z\nw.jpg,10.5,,20,,0.1,0.2,5\n",
        "image,point,x,y,score\nw.jpg,a,10.5,20,good\nw.jpg,b,,,7\n",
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


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x_min,y_min,x_max,y_max", "5,6,75,86"),
        ("xmin,ymin,xmax,ymax", "5,6,75,86"),
        ("bbox_x1,bbox_y1,bbox_x2,bbox_y2", "5,6,75,86"),
        ("x1,y1,x2,y2", "5,6,75,86"),
        ("top_left_x,top_left_y,bottom_right_x,bottom_right_y", "5,6,75,86"),
        ("bbox_x,bbox_y,bbox_w,bbox_h", "5,6,70,80"),
        ("left,top,width,height", "5,6,70,80"),
    ],
)
def test_a_box_s_columns_are_not_landmarks(text, header, cells):
    labels = read_labels(text("a.csv", f"image,{header},tip_x,tip_y,base_x,base_y\nw.jpg,{cells},10,20,60,70\n"))
    assert (labels.names, labels[0].box) == (("tip", "base"), (5, 6, 70, 80))


def test_a_table_without_a_header_may_have_all_x_before_all_y(text):
    rng = np.random.default_rng(0)
    shapes = np.array([[10, 20], [60, 25], [35, 70]]) + rng.integers(0, 40, (8, 1, 2)) + rng.integers(0, 3, (8, 3, 2))
    for order in "CF":
        rows = [f"{i}.jpg " + " ".join(map(str, shape.ravel(order))) for i, shape in enumerate(shapes)]
        assert_allclose(read_labels(text("a.txt", "\n".join(rows))).points, shapes)


def test_numbered_columns_may_have_been_saved_as_decimals(text):
    labels = read_labels(text("a.csv", "image,0.0,1.0,2.0,3.0\nw.jpg,10,20,60,70\n"))
    assert labels.points.tolist() == [[[10, 20], [60, 70]]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w_landmarks.txt", "10.5\t20\n60\t70\n"),
        ("w.jpg.txt", "2\n10,5 20\n60 70\n"),
        ("points-w.csv", "1,10.5,20\n2,60,70\n"),
        ("w.txt", "0 0.5 0.5 1 1 0.11 0.25625 2 0.605 0.88125 1\n"),
        ("w.txt", "tip 10.5 20\nbase 60 70\n"),
        ("w.txt", "2 10.5 20 60 70\n"),
        ("w_det_0.pts", "version: 1\nnpoints: 2\n{\n11.5 21\n61 71\n}\npose: eul_x, eul_y, eul_z:\n{\n0 0 0\n}\n"),
    ],
)
def test_a_file_of_x_and_y_is_named_after_its_image(tmp_path, picture, text, name, content):
    image, _ = picture("w.jpg"), text(name, content)
    text("README.txt", "Digitised in March")
    [label] = read_labels(tmp_path)
    assert (label.image, label.points.round(6).tolist()) == (image, [[10.5, 20], [60, 70]])


def test_results_name_their_own_images_and_what_was_not_found_has_no_points(picture, text):
    image, _ = picture("photos/1.png"), picture("out/1.png")
    header = "image,found,confidence,a_x,a_y,a_likelihood,b_x,b_y,b_likelihood,path\n"
    rows = "1.png,1,0.9,10,20,0.75,60,70,0.5,../photos/1.png\n2.png,0,0.1,10,20,0.1,60,70,0.1,../photos/2.png\n"
    labels = read_labels(text("out/results.csv", header + rows))
    assert (labels[0].image, labels[0].likelihood.tolist(), labels[1].empty) == (image, [0.75, 0.5], True)


def test_a_deeplabcut_project_is_read_once_and_a_part_added_later_is_unknown(tmp_path, text):
    early = "scorer,me,me\nbodyparts,nose,nose\ncoords,x,y\nlabeled-data/one/a.png,10,20\n"
    late = "scorer,me,me,me,me\nbodyparts,nose,nose,tail,tail\ncoords,x,y,x,y\nlabeled-data/two/a.png,10,20,,\n"
    text("labeled-data/one/CollectedData_me.csv", early), text("labeled-data/two/CollectedData_me.csv", late)
    text("training-datasets/iteration-0/set/CollectedData_me.csv", late)
    first, second = read_labels(text("config.yaml", "Task: reach"))
    assert (first.unknown.tolist(), second.unknown) == ([False, True], None)
    with pytest.raises(LabelError, match=r"give CollectedData_me\.csv"):
        read_labels(text("labeled-data/one/CollectedData_me.h5", "HDF"))


def test_one_bad_edge_does_not_stop_a_file(text):
    kind = {"id": 1, "keypoints": ["a", "b"], "skeleton": [[1, 2], [8, 9]]}
    with pytest.warns(AamkitWarning, match="edges"):
        labels = read_labels(
            text("a.json", json.dumps({"images": [{"id": 1, "file_name": "a"}], "categories": [kind]}))
        )
    assert labels.edges == ((0, 1),)


def test_dlib_s_names_are_bytes_whatever_it_declares(picture, text):
    image = picture("flügel 翅.png")
    document = "<?xml version='1.0' encoding='ISO-8859-1'?><dataset><image file='flügel 翅.png'/></dataset>"
    assert read_labels(text("a.xml", document))[0].image == image


def test_boxes_tell_labelme_s_objects_apart_only_where_one_way_fits(text):
    def drawing(*tips):
        boxes = [{"label": "k", "points": [[x, 0], [x + 60, 50]], "shape_type": "rectangle"} for x in (0, 40)]
        marks = [{"label": "tip", "points": [[x + 0.5, 9.5]], "shape_type": "point"} for x in tips]
        return text("a.json", json.dumps({"shapes": boxes + marks, "imagePath": "a.png"}))

    assert [(label.box[0], label.points[0, 0]) for label in read_labels(drawing(50, 10))] == [(-0.5, 10), (39.5, 50)]
    with pytest.raises(LabelError, match="do not tell"):
        read_labels(drawing(50, 52))


def test_polylines_of_any_length_are_curves(tmp_path, text):
    for name, line in {"a": [10, 20, 70], "b": [10, 11, 12, 70], "c": [10, 30, 40, 50, 70]}.items():
        shapes = [{"label": "tip", "points": [[5.5, 5.5]], "shape_type": "point"}]
        shapes += [{"label": "rim", "points": [[x + 0.5, 9.5] for x in line], "shape_type": "linestrip"}]
        text(f"{name}.json", json.dumps({"shapes": shapes, "imagePath": f"{name}.png"}))
    labels = read_labels(tmp_path)
    assert (labels.names[:3], labels.curves) == (("tip", "rim_1", "rim_2"), (((1, 2, 3, 4), False, "rim"),))
    assert_allclose(labels.points[:, 1:, 0], [[10, 30, 50, 70], [10, 11, 12, 70], [10, 30, 50, 70]])


def test_any_word_that_all_the_files_end_in_is_a_tag(tmp_path, picture, text):
    images = [picture(f"{name}.png") for name in "ab"]
    text("a_second.txt", "10 20\n60 70"), text("b_second.txt", "10 20\n60 70")
    assert [label.image for label in read_labels(tmp_path)] == images
