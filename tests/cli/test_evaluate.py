import csv
import json
from pathlib import Path

import pytest

import aamkit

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


def test_labels_of_another_object_are_refused(run, project):
    aamkit.write_labels(aamkit.Labels.from_arrays([project[0].image], [project[0].points[:5]]), "five.json")
    result = run("evaluate", "heads.aam", "five.json")
    assert result.status == 1 and "5 landmarks" in result.err
