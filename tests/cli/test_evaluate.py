import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aamkit
from aamkit.io.labels.deeplabcut import header_rows, prediction_row
from aamkit.io.table import format_row
from aamkit.workflows.table import Columns, results_table

EVALUATE = ("evaluate", "heads.aam", "labels.json")


def test_figures_are_printed_and_written(run, model, project):
    expected = aamkit.evaluate(model, project)
    result = run(*EVALUATE, "-o", "objects.csv", "--landmarks", "landmarks.csv")
    assert result.status == 0 and f"{expected.mean:#.3g}" in result.out and "6 from their boxes" in result.out
    for name, errors in (("objects.csv", expected.errors), ("landmarks.csv", expected.landmark_errors)):
        written = [float(row["error"]) for row in csv.DictReader(Path(name).read_text().splitlines())]
        assert written == pytest.approx(errors, abs=0.01)


def test_millimetres_bring_the_usual_distances(run, project):
    result = run(*EVALUATE, "--spacing", "0.5mm", "--search", "-o", "scores.json")
    scores = json.loads(Path("scores.json").read_text())
    assert "Points within 2.5 mm" in result.out and "6 by search" in result.out
    assert scores["unit"] == "mm" and list(scores["within"]) == ["2", "2.5", "3", "4"] and scores["within"]["4"] > 0.95


def test_folds_train_as_the_model_was(run, project, monkeypatch, model):
    recipes = []
    monkeypatch.setattr("aamkit.evaluation.fitting.train", lambda labels, **recipe: recipes.append(recipe) or model)
    assert "in 2 folds" in run(*EVALUATE, "--folds", 2, "--groups", r"\d").out
    assert len(recipes) == 2 and model.recipe.items() <= recipes[0].items()


def test_groups_are_compared_and_written(run, project):
    for label, name in zip(project, "aabbbc", strict=True):
        label.image.rename(label.image.with_stem(f"{name}_{label.image.stem}"))
    items = (
        replace(x, image=x.image.with_stem(f"{name}_{x.image.stem}")) for x, name in zip(project, "aabbbc", strict=True)
    )
    aamkit.write_labels(replace(project, items=tuple(items)), "labels.json")
    result = run(*EVALUATE, "--groups", "^[^_]+", "-o", "scores.json")
    scores = json.loads(Path("scores.json").read_text())
    assert "b to c" in result.out and [(x["name"], x["objects"]) for x in scores["groups"]] == [
        ("a", 2),
        ("b", 3),
        ("c", 1),
    ]
    assert 0.85 < scores["distance_ratio"] < 1.1 and scores["objects"][5]["group"] == "c"


def test_a_track_is_scored_on_its_labelled_frames_but_not_on_its_keyframes(run, project, model):
    left, right = project[0].points, project[0].points + np.array([300, 0])
    columns = Columns(model.names, ("frame", "time", "status", "object"))
    states = {
        0: [left, right],
        1: [left + 1],
        2: [left + np.array([3, 4]), right + np.array([3, 4])],
        3: [right + np.array([0, 1]), left + np.array([0, 900])],
    }
    with results_table("clip.csv", columns.header) as append:
        for frame, shapes in states.items():
            for number, points in enumerate(shapes):
                fit = replace(model.nothing(), points=points, found=True, confidence=1.0)
                append(columns.line((frame, frame / 30, "tracked", number), fit))
    items = [
        aamkit.Label(aamkit.frame_path("clip.mp4", frame), points, individual=name)
        for frame in (0, 2, 3, 9)
        for name, points in (("b", right), ("a", left))
    ]
    with pytest.warns(aamkit.AamkitWarning, match="2 that the table repeats, and 2 for which it has no row"):
        result = aamkit.evaluate_table("clip.csv", replace(project, items=tuple(items)))
    assert result.errors == pytest.approx([5, 5, 1, float("nan")], abs=0.01, nan_ok=True)
    assert (result.missed, result.extras, result.switches, result.objects) == (1, 1, 1, (2, 1, 2, 1))
    assert "name no frames" in run("evaluate", "clip.csv", "labels.json").err


def test_deeplabcut_s_predictions_are_scored_on_the_frames_that_its_project_saved(run, project, model):
    points, names = project[0].points, model.names
    rows = [prediction_row(frame, points[None] + frame, np.ones((1, len(names)))) for frame in range(5)]
    Path("clip2DLC_resnet.csv").write_text("".join([*map(format_row, header_rows(names)), *rows]))
    images = ["labeled-data/clip/img001.png", "labeled-data/clip2/img003.png", "labeled-data/clip2/img004.png"]
    aamkit.write_labels(aamkit.Labels.from_arrays(images, [points] * 3, names), "CollectedData_me.csv")
    result = run("evaluate", "clip2DLC_resnet.csv", "CollectedData_me.csv", "-o", "scores.json")
    assert result.status == 0 and "nan" not in result.out
    assert json.loads(Path("scores.json").read_text())["mean"] == pytest.approx(3.5 * np.sqrt(2), abs=0.001)
    assert "give one, or a model" in run("evaluate", "CollectedData_me.csv", "labels.json").err


def test_a_batch_is_scored_as_its_model_is(run, project, model):
    run("fit", "heads.aam", "photos", "-o", "results/out.csv")
    assert run("evaluate", "results/out.csv", "labels.json", "-o", "scores.json").status == 0
    expected = aamkit.evaluate(model, project, search=True).mean
    assert json.loads(Path("scores.json").read_text())["mean"] == pytest.approx(expected, abs=0.01)
    Path("notes.csv").write_text("my,notes\n")
    assert "is not a table as" in run("evaluate", "notes.csv", "labels.json").err


def test_labels_of_another_object_are_refused(run, project):
    aamkit.write_labels(aamkit.Labels.from_arrays([project[0].image], [project[0].points[:5]]), "five.json")
    result = run("evaluate", "heads.aam", "five.json")
    assert result.status == 1 and "5 landmarks" in result.err
