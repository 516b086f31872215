import csv
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import aamkit
from aamkit.cli.train import _typed
from aamkit.core.errors import OptionError
from aamkit.io.images import read_image


def test_later_label_files_win_and_wrong_labels_are_named(run, heads):
    aamkit.write_labels(heads[:16], "first.json")
    labels = aamkit.read_labels("first.json")
    points = labels[5].points.copy()
    points[[0, 20]] = points[[20, 0]]
    aamkit.write_labels(replace(labels, items=(replace(labels[5], points=points),)), "second.json")
    result = run("train", "first.json", "second.json", "-o", "heads.aam", "--preset", "fast", "--rotation", 20)
    model = aamkit.load("heads.aam")
    assert (result.status, model.summary.examples, model.preset, model.rotation) == (0, 16, "fast", 20)
    assert "Held-out error" in result.out and labels.titles[5] in result.out.split("look wrong")[1]


def test_a_3d_shape_gives_an_obj_and_poses_and_its_depth_can_be_flipped(run, heads, project):
    aamkit.write_labels(heads[:20], "train.json")
    options = ("--preset", "fast", "--shape3d", "--flip-depth", "--obj", "head.obj")
    assert run("train", "train.json", "-o", "flipped.aam", *options).status == 0
    assert Path("head.obj").read_text().count("v ") >= len(heads.names)
    model = aamkit.load("flipped.aam")
    usual = replace(model, structure=model.structure.flipped())
    run("fit", "flipped.aam", "photos", "-o", "out.csv")
    yaws = [float(row["yaw"]) for row in csv.DictReader(Path("out.csv").read_text().splitlines())]
    np.testing.assert_allclose(yaws, [-usual.fit(label.image).pose.yaw for label in project], atol=0.1)
    depths = usual.structure.mean[:, 2]
    assert depths[np.linalg.norm(model.shape.mean, axis=1).argmin()] < depths.mean()


def test_a_method_takes_its_options(run, project):
    options = ("--method", "aam", "--option", "form=project-out", "--option", "robust=false", "--texture", "gradient")
    assert run("train", "labels.json", "-o", "classic.aam", *options).status == 0
    expected = {"method": "aam", "form": "project-out", "robust": False, "texture": "gradient"}
    assert expected.items() <= aamkit.load("classic.aam").recipe.items()


def test_a_preview_needs_no_training(run, project):
    assert run("train", "labels.json", "--preview", "sheet.png").status == 0
    assert read_image("sheet.png").shape[1] > 500


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "add -o"),
        ("-o heads.aam", "exists already"),
        ("-o labels.json --force", "also an input"),
        ("--preview photos/0.png --force", "also an input"),
        ("-o new.aam --obj new.obj", "add --shape3d"),
        ("-o new.aam --option colour=red", "colour does not apply to the method cascade"),
        ("-o new.aam --method aam --option form=lk", "alternating"),
        ("-o new.aam --groups (", "not a regular expression"),
        ("-o new.aam --groups patient", "finds no subject"),
    ],
)
def test_refusals_come_before_training(run, project, arguments, cause):
    result = run("train", "labels.json", *arguments.split())
    assert result.status == 1 and cause in result.err and not Path("new.aam").exists()


def test_method_options_take_their_types():
    assert [_typed("x", "3", int), _typed("x", "0.5", float | None), _typed("x", "None", int | None)] == [3, 0.5, None]
    assert _typed("x", "false", bool) is False and _typed("x", "b", Literal["a", "b"] | None) == "b"
    with pytest.raises(OptionError, match="give a whole number or none"):
        _typed("x", "2.5", int | None)


@pytest.mark.parametrize(
    ("labels", "images"),
    [
        ("wings-tps/landmark-examples/tps-example.tps", "wings-tps/image-examples"),
        ("faces-asf", "faces-asf"),
        ("mouse-dlc/CollectedData.csv", "mouse-dlc/labeled-data"),
    ],
)
def test_real_projects_train_and_fit_as_they_are(run, shared, labels, images):
    labels, images = shared / "data/native" / labels, shared / "data/native" / images
    assert run("train", labels, "--images", images, "-o", "model.aam", "--preset", "fast").status == 0
    assert run("fit", "model.aam", images, "-o", "out.csv").status == 0
    found = [row["found"] == "1" for row in csv.DictReader(Path("out.csv").read_text().splitlines())]
    assert np.mean(found) > 0.9
