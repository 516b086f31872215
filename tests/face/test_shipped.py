"""The face model that ships: what it is, and what it does on real faces that it was not made from."""

import csv

import numpy as np
import pytest
from head import Head
from landmarks import EDGES, IN_MESH, NAMES, PARTNERS
from portraits import mean_head
from recipe import split
from typer.testing import CliRunner

import aamkit
from aamkit.cli import app
from aamkit.model import FACE


@pytest.fixture(scope="module")
def face():
    return aamkit.load("face")


def test_it_is_small_named_solid_and_has_its_notice(face):
    assert FACE.stat().st_size < 8e6 and "CC BY 4.0" in FACE.with_name("NOTICE").read_text(encoding="utf-8")
    assert (face.names, face.edges) == (NAMES, EDGES) and face.structure.known_yaw
    assert [face.names[i] for i in (8, 30, 36, 68)] == ["chin", "nose_tip", "right_eye_outer", "right_iris"]


def test_a_file_named_face_comes_first(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("face")
    assert aamkit.load("face").names == model.names


def test_held_out_faces_are_found_and_their_mirror_images_give_mirrored_points(face, portraits):
    for portrait in split(portraits)[1]:
        fit, other = face.fit(portrait.picture), face.fit(portrait.picture[:, ::-1])
        assert np.linalg.norm(fit.points - portrait.mesh[IN_MESH, :2], axis=1)[17:].mean() < 2.5
        assert np.linalg.norm(other.points[PARTNERS] * (-1, 1) + (255, 0) - fit.points, axis=1)[17:].mean() < 1.5


@pytest.mark.parametrize("side", [-1, 1])
def test_a_face_that_turns_into_profile_is_not_followed_with_certainty(face, portraits, side):
    head, portrait, tracker = Head(mean_head(portraits)), split(portraits)[1][0], aamkit.Tracker(face)
    pictures = {yaw: head.posed(portrait, {}, (side * yaw, 0))[0].picture for yaw in range(0, 76, 3)}
    states = {yaw: tracker.update(picture) for yaw, picture in pictures.items()}
    assert side * states[27].pose.yaw == pytest.approx(27, abs=6) and states[27].likelihood.mean() > 0.8
    assert all(state.likelihood.max() < 0.5 for yaw, state in states.items() if yaw >= 57)
    assert face.fit(pictures[60], start=states[42].points).likelihood.max() < 0.5


def test_the_command_measures_a_real_blink_and_an_open_mouth(face, shared, tmp_path):
    clip, table = shared / "data" / "footage" / "talk-3.mp4", tmp_path / "talk.csv"
    result = CliRunner().invoke(app, ["track", "face", str(clip), "-o", str(table), "-j", "1"])
    assert result.exit_code == 0, result.output
    rows, truth = list(csv.DictReader(table.read_text().splitlines())), np.load(clip.with_suffix(".npz"))["points"]
    for measure in face.measures:
        said = [float(row[measure.name]) for row in rows]
        assert np.corrcoef(said, measure(truth.astype(float)))[0, 1] > 0.9, measure.name
