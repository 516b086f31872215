import json
from pathlib import Path

import numpy as np
import pytest

from aamkit.io.images import write_image
from aamkit.io.labels import read_labels
from aamkit.shape.outlines import dice, rasterise

KITE = np.array([[40.0, 8], [70, 30], [45, 70], [15, 35]])


def test_convert_writes_by_extension_or_name_and_replaces_nothing_unasked(run):
    write_image("a.png", np.zeros((80, 100), np.uint8))
    Path("in.csv").write_text("image,tip_x,tip_y,base_x,base_y\na.png,10,20,60,70\n")
    result = run("convert", "in.csv", "out.tps")
    assert (result.status, "no place for names" in result.err) == (0, True)
    assert Path("out.tps").read_text() == "LM=2\n10 60\n60 10\nIMAGE=a.png\nID=a\n"
    assert "--force" in run("convert", "in.csv", "out.tps").err
    assert "also an input" in run("convert", "in.csv", "in.csv", "--force").err
    assert run("convert", "in.csv", "out.xml", "--to", "cvat").status == 0
    assert read_labels("out.xml", format="cvat").names == ("tip", "base")


@pytest.mark.parametrize(
    ("mask", "image", "options"),
    [
        ("masks/{}.png", "photos/{}.jpg", ["--images", "photos"]),
        ("masks/{}.png", "images/{}.png", []),
        ("masks/{}_mask.png", "masks/{}.png", []),
    ],
)
def test_masks_become_outlines_on_their_images(run, mask, image, options):
    for index in range(4):
        pixels = rasterise(KITE + index, (100, 80)).astype(np.uint8)
        pixels[30:40, 35:45] = index != 2
        write_image(mask.format(index), pixels)
        write_image(image.format(index), np.zeros((80, 100), np.uint8))
    result = run("convert", "masks", "labels.json", "--points", "24", *options)
    assert (result.status, mask.format(2) in result.err, "hole" in result.err) == (0, True, True)
    labels = read_labels("labels.json")
    assert [label.empty for label in labels] == [False, False, True, False]
    assert labels[3].image == Path(image.format(3))
    assert dice(labels[3].points, KITE + 3) > 0.97


@pytest.mark.parametrize("tool", ["labelme", "cvat", "coco"])
def test_polygons_become_outlines(run, tool):
    corners = (KITE + 0.5).tolist()
    drawn = ";".join(f"{x},{y}" for x, y in corners)
    name, content = {
        "labelme": ("a.json", {"imagePath": "a.png", "shapes": [{"label": "kite", "points": corners}]}),
        "cvat": (
            "a.xml",
            f"<annotations><image name='a.png'><polygon label='k' points='{drawn}'/></image></annotations>",
        ),
        "coco": (
            "a.json",
            {
                "images": [{"id": 1, "file_name": "a.png"}],
                "annotations": [{"image_id": 1, "segmentation": [np.ravel(corners).tolist()]}],
            },
        ),
    }[tool]
    Path(name).write_text(content if tool == "cvat" else json.dumps(content))
    assert "--points" in run("convert", name, "labels.json").err
    assert run("convert", name, "labels.json", "--points", "60").status == 0
    assert dice(read_labels("labels.json")[0].points, KITE) > 0.995


def test_training_on_polygons_or_masks_says_how_to_make_landmarks_of_them(run):
    square = {"label": "leaf", "points": [[1, 1], [9, 1], [9, 9], [1, 9]], "shape_type": "polygon"}
    Path("a.json").write_text(json.dumps({"shapes": [square], "imagePath": "a.png"}))
    Path("masks").mkdir()
    assert all("aamkit convert --points" in run("train", each, "-o", "m.aam").err for each in ("a.json", "masks"))


def test_advice_does_not_lead_in_a_circle(run):
    Path("boxes.xml").write_text(
        "<dataset><image file='a'><box top='2' left='1' width='9' height='9'/></image></dataset>"
    )
    for options in [], ["--points", "9"]:
        result = run("convert", "boxes.xml", "out.json", *options)
        assert (result.status != 0, "no landmarks" in result.err, "--points" in result.err) == (True, True, False)


def test_curves_take_the_number_of_points_that_is_asked_for(run):
    write_image("a.png", np.zeros((80, 100), np.uint8))
    Path("in.tps").write_text("LM=1\n5 5\nCURVES=1\nPOINTS=2\n10 20\n70 20\nIMAGE=a.png\n")
    assert run("convert", "in.tps", "out.tps", "--points", "4").status == 0
    assert Path("out.tps").read_text() == "LM=1\n5 5\nCURVES=1\nPOINTS=4\n10 20\n30 20\n50 20\n70 20\nIMAGE=a.png\n"
