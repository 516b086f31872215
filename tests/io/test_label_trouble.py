"""Labels that must be refused with their cause, and images that must be found."""

import json
import unicodedata

import numpy as np
import pytest
from PIL import Image

from aamkit.core import limits
from aamkit.core.errors import AamkitError, ImageError, LabelError, LimitError
from aamkit.io.images import write_image
from aamkit.io.labels import read_labels

ENTITIES = '<!DOCTYPE d [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><dataset>&b;</dataset>'


def table(*names, points="10,20,60,70"):
    return "image,X1,Y1,X2,Y2\n" + "".join(f"{name},{points}\n" for name in names)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.tps",
            "LM=1\n1 2\nIMAGE=a.jpg\nLM=2\n1 2\n3 4\nIMAGE=b.jpg\nLM=1\n1 2\nIMAGE=c.jpg",
            r"record 2.*b\.jpg has 2",
        ),
        ("a.tps", "LM=3\n1 2\n3 4\nIMAGE=a.jpg", "LM=3 is followed by 2"),
        ("a.tps", "LM3=1\n1 2 3\nID=a", "3D"),
        ("a.tps", "IMAGE=a.jpg\nLM=1\n1 2", "line 1.*keys follow"),
        ("a.tps", "LM=1\n1 2\n", "names no image"),
        ("a.tps", "LM=1\n1 2\nIMAGE=gone.jpg", r"not found.*gone\.jpg.*--images"),
        ("a.tps", "LM=2\n0.1 0.2\n1.7 0.9\nIMAGE=a.jpg", "not pixels"),
        ("a.pts", "point\n1\n144.0 122.0\n", "elastix"),
        ("a.pts", "version: 1\nn_points: 2\n{\n1 2\n3 four\n}", "line 5.*'four'"),
        ("a.pts", "version: 1\nn_points: 2\n{\n1 2\n3 4", "whole"),
        ("a.ljson", '{"landmarks": {"points": [[1, 2, 3]]}}', "3D"),
        ("a.csv", table("a.jpg", points="0.1,0.2,0.6,0.7"), "not pixels"),
        ("a.csv", table("a.jpg", points="10,5,20,5,60,5,70,5"), "line 2.*decimal comma"),
        ("a.csv", "image;X1;Y1\na.jpg;1.234;567\n", "line 2.*thousands or decimals"),
        ("a.csv", "image,a_x,a_y,b_x\na.jpg,1,2,3\n", "'b_x'"),
        ("a.csv", "image,x,y,z\na.jpg,1,2,3\n", "3D"),
        ("a.csv", "image,row1,col1,row2,col2\na.jpg,1,2,30,40\n", "header"),
        ("a.csv", "a.jpg,1,2,30,40,7\n", "5 numbers"),
        ("a.csv", "a.jpg,1,2,30,40\nb.jpg,30,40\n", "line 2.*fewer"),
        ("a.txt", "10 20 30\n40 50 60\n", "3D"),
        ("a.txt", "3\n10 20\n40 50\n", "announces 3"),
        ("a.csv", "a_x,a_y,Image\n10,20," + "30 " * 9216, "pixels, not its name"),
        ("a.csv", "track,frame_idx,a.x,a.y\nt,0,10,20\n", "frames of a video.*--images"),
        ("a.tps", "LM=0\nCURVES=1\nPOINTS=2\n1 2\n3 4\nID=a\nLM=0\nCURVES=2" + "\nPOINTS=2\n1 2\n3 4" * 2, "2 curves"),
        ("a.json", '{"shapes": [{"label": "a", "points": [[1, 2]], "shape_type": "pont"}]}', "shape 1.*'pont'"),
        ("a.mat", "MATLAB", "not read.*coco, .*yolo"),
        ("a.yaml", "bodyparts: [a, b]", "kpt_shape"),
        ("a.xlsx", "PK\x03\x04", "damaged"),
        ("a.csv", "X,Y,Slice\n1,2,1\n30,40,2\n", "slices"),
        ("a.csv", table("a.jpg").encode("utf-16"), "UTF-8"),
        ("a.csv", "image,é_x,é_y\na.jpg,1,2\n".encode("cp1252"), "UTF-8"),
        ("a.json", '{"images": [], "annotations": [{"image_id": 3}]}', "annotation 1.*image_id, 3"),
        ("a.json", '{"images": [\n{"id": 1,}]}', "line 2"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.xml", "", "empty"),
    ],
    ids=lambda value: value[:30],
)
def test_the_message_names_the_file_the_place_and_the_cause(text, name, content, cause):
    with pytest.raises(AamkitError, match=f"{name}.*{cause}") as error:
        read_labels(text(name, content))
    assert len(str(error.value)) < 400


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", ENTITIES, "entities"),
        ("a.xml", "<dataset>" * 100_000 + "</dataset>" * 100_000, "nested"),
        ("a.json", "[" * 100_000 + "]" * 100_000, "nested"),
        ("a.json", "[" * 65 + "]" * 65, "nested"),
        ("a.csv", "x,y" + ",a" * 20_000 + "\n1,2" * 20_000, "cells"),
        ("a.pts", "n_points: 2001\n{\n" + "1 2\n" * 2001 + "}", "landmarks"),
    ],
    ids=lambda value: value[:12],
)
def test_limits(text, name, content, cause):
    with pytest.raises(LimitError, match=cause):
        read_labels(text(name, content))


def test_a_file_past_the_size_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_LABEL_BYTES + 1)
    with pytest.raises(LimitError, match="size in bytes"):
        read_labels(tmp_path / "huge.csv")


def test_a_size_that_disagrees_with_the_upright_image_is_reported(tmp_path, text):
    image = Image.new("L", (100, 80))
    image.getexif()[0x0112] = 6
    image.save(tmp_path / "a.jpg", exif=image.getexif())
    document = {"images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}]}
    with pytest.raises(LabelError, match=r"a\.jpg is 80 x 100.*100 x 80.*EXIF"):
        read_labels(text("a.json", json.dumps(document)))


def test_millimetres_are_refused_but_an_object_in_a_corner_is_not(tmp_path, text):
    noise, image = np.random.default_rng(0).integers(0, 256, (80, 80)), np.zeros((400, 400), np.uint8)
    image[150:230, 150:230] = noise
    write_image(tmp_path / "a.png", image)
    with pytest.raises(LabelError, match="not pixels"):
        read_labels(path := text("a.csv", table("a.png")))
    image[:80, :80] = noise
    write_image(tmp_path / "a.png", image)
    assert len(read_labels(path)) == 1


def test_points_beyond_the_edge_are_kept_unless_most_are(picture, text):
    picture("a.png")
    assert read_labels(text("a.csv", table("a.png", points="-9,95,60,70")))[0].points[0].tolist() == [-9, 95]
    with pytest.raises(LabelError, match="outside their images"):
        read_labels(text("a.csv", table("a.png", points="-30,20,30,-20")))


@pytest.mark.parametrize(
    "stated",
    [
        "photos\\aile é.jpg",
        "D:\\2019\\aile é.jpg",
        "/home/someone/aile é.JPG",
        unicodedata.normalize("NFD", "AILE É.jpg"),
        "aile é",
    ],
)
def test_images_are_found_however_they_were_named(picture, text, stated):
    image = picture("photos/aile é.jpg")
    text("photos/._aile é.jpg", "junk")
    assert read_labels(text("a.csv", table(stated)))[0].image == image


def test_repeated_file_names_go_by_their_folders_and_are_never_guessed(picture, text):
    images = [picture("photos/left/1.png"), picture("photos/right/1.png"), picture("photos/right/2.png")]
    labels = read_labels(text("a.csv", table("C:\\left\\1.png", "C:\\right\\1.png")))
    assert ([label.image for label in labels], labels.titles) == (images[:2], ("left/1.png", "right/1.png"))
    with pytest.raises(LabelError, match="could be any of"):
        read_labels(text("a.csv", table("1.png")))
    with pytest.raises(ImageError, match=r"1 of 2 .*left"):
        read_labels(text("a.csv", table("photos/left/2.png", "photos/right/2.png"))).require_images()


@pytest.mark.parametrize(
    ("present", "stated"),
    [
        (["day1/1.png"], ["day2/1.png"]),
        (["left/1.png", "right/2.png"], ["right/1.png"]),
        (["left/1.png", "left/2.png"], ["C:\\right\\1.png", "C:\\left\\2.png"]),
        (["a/cam/1.png", "a/cam/2.png"], ["b/cam/1.png", "a/cam/2.png"]),
    ],
)
def test_an_absent_image_is_not_joined_to_its_namesake(picture, text, present, stated):
    images = [picture(name) for name in present]
    assert read_labels(text("a.csv", table(*stated)))[0].image not in images


def test_images_from_several_folders_may_have_been_put_into_one(picture, text):
    images = [picture(f"photos/{name}.png") for name in "abc"]
    labels = read_labels(text("a.csv", table("day1/a.png", "day2/b.png", "D:\\old\\c.png")))
    assert [label.image for label in labels] == images


def test_overlays_are_never_taken_for_the_images(tmp_path, picture, text):
    write_image(tmp_path / "overlays/1.png", np.zeros((80, 100), np.uint8), overlay=True)
    assert not read_labels(text("a.csv", table("1.png")))[0].image.exists()
    image = picture("photos/1.png")
    assert read_labels(text("a.csv", table("1.png")))[0].image == image


def test_the_named_folder_of_images_comes_first(tmp_path, picture, text):
    picture("1.png")
    chosen = picture("chosen/deep/1.jpg")
    assert read_labels(text("a.csv", table("1.png")), images=tmp_path / "chosen")[0].image == chosen


def test_all_absent_images_are_listed(picture, text):
    picture("b.png")
    with pytest.raises(ImageError, match=r"2 of 3 .*a\.png, c\.png"):
        read_labels(text("a.csv", table("a.png", "b.png", "c.png"))).require_images()


def test_a_folder_never_joins_whole_label_sets(tmp_path, text):
    text("train.csv", table("a.png", "b.png")), text("test.csv", table("c.png", "d.png"))
    with pytest.raises(LabelError, match="name the file"):
        read_labels(tmp_path)


def test_a_specimen_s_name_may_look_like_a_frame_s(picture, text):
    image = picture("photos/wing#12.png")
    assert read_labels(text("a.csv", table("wing#12")))[0].image == image
