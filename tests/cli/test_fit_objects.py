"""Images with several objects, and projects with curves."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aamkit
from aamkit.core.curves import resample, space_evenly

FIT = ("fit", "heads.aam")
CORNERS = np.array([(0, 0), (256, 0), (0, 256), (256, 256)])


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def scan(run, project, new_heads):
    """Puts `scan.png`, of four heads, beside the project, and gives their points in reading order."""
    images = [label.image for label in new_heads[:4]]
    aamkit.write_image("scan.png", np.vstack([np.hstack(images[:2]), np.hstack(images[2:])]))
    aamkit.write_image("pair.png", np.hstack(images[:2]))
    return new_heads[:4].points + CORNERS[:, None]


def near(path, truth):
    return (np.abs(aamkit.read_labels(path).points - truth).mean((1, 2)) < 2).all()


def test_without_a_rule_the_images_with_rivals_are_named(run, scan):
    result = run(*FIT, "pair.png", "photos/0.png", "-o", "out.csv")
    assert (
        result.status == 0 and "as good in 1 of 2 images" in result.err and "pair.png. Choose with --pick" in result.err
    )
    assert [row["rivals"] for row in rows("out.csv")] == ["1", "0"] and "object" not in rows("out.csv")[0]


def test_the_learned_rule_chooses_unless_a_pick_overrules_it(run, scan, model):
    replace(model, choice=aamkit.Choice("right", agreed=9, contested=10)).save("right.aam")
    result = run("fit", "right.aam", "pair.png", "-o", "right.json")
    assert near("right.json", scan[1]) and "Took the rightmost, as in 9 of 10" in result.out and not result.err
    run("fit", "right.aam", "pair.png", "-o", "left.json", "--pick", "left")
    assert near("left.json", scan[0])


def test_all_numbers_the_objects_in_reading_order_in_every_table(run, scan):
    assert run(*FIT, "scan.png", "-o", "out.json", "--all", "--shapes", "shapes.csv")[::2] == (0, "")
    assert near("out.json", scan)
    assert [row["object"] for row in rows("out.csv")] == [row["object"] for row in rows("shapes.csv")] == list("1234")


def test_count_gives_each_image_that_many_rows(run, scan):
    run(*FIT, "scan.png", "photos/0.png", "-o", "out.json", "--count", 2, "--pick", "bottom")
    assert [(row["object"], row["found"]) for row in rows("out.csv")] == [
        ("1", "1"),
        ("2", "1"),
        ("1", "1"),
        ("2", "0"),
    ]
    assert np.abs(aamkit.read_labels("out.json").points[:2] - scan[2:]).mean() < 2


def test_empty_records_of_one_photograph_are_filled_in_reading_order(run, scan):
    Path("project.tps").write_text("".join(f"LM=0\nIMAGE=scan.png\nID={name}\n" for name in "wxyz"))
    assert run(*FIT, "project.tps", "-o", "done.tps").status == 0
    assert near("done.tps", scan) and Path("done.tps").read_text().count("ID=") == 4


def test_records_stay_empty_if_it_is_not_known_which_object_was_missed(run, scan):
    Path("project.tps").write_text("".join(f"LM=0\nIMAGE=pair.png\nID={name}\n" for name in "xyz"))
    assert "fewer objects were found" in run(*FIT, "project.tps", "-o", "done.tps").err
    assert [row["found"] for row in rows("done.csv")] == ["0"] * 3


def test_a_manual_object_keeps_its_place_among_the_numbers(run, scan, model):
    aamkit.write_labels(aamkit.Labels.from_arrays(["pair.png"], scan[1:2], model.names), "project.json")
    run(*FIT, "project.json", "-o", "done.json", "--all")
    assert near("done.json", scan[[1, 0]]) and [row["object"] for row in rows("done.csv")] == ["2", "1"]


def test_a_project_with_curves_is_completed_and_keeps_what_was_traced(run, project, model):
    """The jaw is a curve. One record is empty, one has only its landmarks, and one only a trace of another length."""
    jaw = 9
    names = tuple(map(str, range(1, 37)))
    curve = aamkit.Curve(tuple(range(jaw)))
    replace(model, names=names, curves=(curve,)).save("curved.aam")

    def lines(points):
        return "".join(f"{x:.1f} {256 - y:.1f}\n" for x, y in points)

    landmarks = f"LM={36 - jaw}\n{lines(project[1].points[jaw:])}"
    trace = f"CURVES=1\nPOINTS=20\n{lines(resample(project[2].points[:jaw], 20))}"
    records = ["LM=0\n", landmarks, f"LM=0\n{trace}"]
    Path("project.tps").write_text("".join(f"{text}IMAGE=photos/{i}.png\nID={i}\n" for i, text in enumerate(records)))
    assert run("fit", "curved.aam", "project.tps", "-o", "done.tps").status == 0
    text, done = Path("done.tps").read_text(), aamkit.read_labels("done.tps").in_order(names, [curve])
    assert landmarks in text and text.count(f"POINTS={jaw}\n") == 3
    assert np.abs(done.points - [space_evenly(label.points, [curve]) for label in project[:3]]).mean((1, 2)).max() < 2
    assert len(rows("done-sliders.csv")) == jaw - 2
