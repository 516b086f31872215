from dataclasses import replace

import numpy as np
import pytest

from aamkit.core.errors import LabelError
from aamkit.demo import draw_portraits
from aamkit.io.labels import read_labels
from aamkit.shape.camera import angles_of, nearest_rotation, rotation
from aamkit.shape.mesh import read_obj
from aamkit.shape.structure import SETTINGS, Structure, train_structure


def noisy(portraits, seed=0):
    points = np.array([each.points for each in portraits])
    return points + np.random.default_rng(seed).normal(0, 1, points.shape)


@pytest.fixture(scope="module")
def portraits():
    return draw_portraits(80, turn=60)


@pytest.fixture(scope="module")
def structure(portraits):
    return train_structure(noisy(portraits[:60]))


def view(structure, *angles):
    return 150 * structure.mean @ rotation(*angles).T + (300, 200, 0)


def test_angles_follow_the_conventions_and_invert_the_rotation():
    nose, right = np.array([0, 0, -1]), np.array([1, 0, 0])
    assert (rotation(20, 0, 0) @ nose)[0] > 0
    assert (rotation(0, 20, 0) @ nose)[1] < 0
    assert (rotation(0, 0, 20) @ right)[1] > 0
    assert angles_of(rotation(50, -20, 170)) == pytest.approx((50, -20, 170))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_pose_and_shape_are_recovered_from_noisy_labels(portraits, missing):
    shapes = noisy(portraits[:60])
    shapes[np.random.default_rng(1).random(shapes.shape[:2]) < missing] = np.nan
    structure, unseen = train_structure(shapes), portraits[60:]
    poses, solids = zip(*map(structure.locate, noisy(unseen, 2)), strict=True)
    found = np.array([rotation(pose.yaw, pose.pitch, pose.roll) for pose in poses])
    true = np.array([rotation(*each.angles) for each in unseen])
    mean_view = nearest_rotation((found.swapaxes(1, 2) @ true).mean(0)[:2])
    assert np.abs(angles_of(mean_view)).max() < 8
    assert np.degrees(np.arccos(((found @ mean_view * true).sum((1, 2)) - 1) / 2)).mean() < 3
    for solid, each in zip(solids, unseen, strict=True):
        truth = each.points3d - (0, 0, each.points3d[:, 2].mean())
        assert np.linalg.norm(solid - truth, axis=1).mean() < 0.03 * np.ptp(truth, axis=0).max()


@pytest.mark.parametrize("angles", [(0, 0, 0), (65, 10, -15), (-40, -30, 160)])
def test_a_known_view_is_read_back(structure, angles):
    truth = view(structure, *angles)
    pose, solid = structure.locate(truth[:, :2])
    assert (pose.yaw, pose.pitch, pose.roll) == pytest.approx(angles, abs=0.1)
    np.testing.assert_allclose(solid, truth, atol=0.1)
    np.testing.assert_allclose(structure.mean @ pose.camera[:, :3].T + pose.camera[:, 3], truth[:, :2], atol=0.1)


def test_flipping_and_mirroring_change_the_signs_they_should(structure):
    points = view(structure, 30, 10, 5)[:, :2]
    flipped, mirrored = structure.flipped().locate(points)[0], structure.locate(points * (-1, 1))[0]
    assert (flipped.yaw, flipped.pitch, flipped.roll) == pytest.approx((-30, -10, 5), abs=0.1)
    assert (mirrored.yaw, mirrored.pitch, mirrored.roll) == pytest.approx((-30, 10, -5), abs=0.1)


def test_points_without_weight_and_missing_points_are_filled_in(structure):
    truth = view(structure, 35, 5, 0)
    points, weights = truth[:, :2].copy(), np.ones(36)
    points[:6], weights[:6], points[6] = 0, 0, np.nan
    np.testing.assert_allclose(structure.locate(points, weights)[1], truth, atol=0.3)


def test_a_vote_is_what_the_other_points_say(structure):
    truth = view(structure, 25, 0, 10)[:, :2]
    points = truth + 4 * (np.arange(36) == 20)[:, None]
    votes, without = structure.votes(points), structure.votes(points, np.arange(36) != 20)
    np.testing.assert_allclose(votes.points[20], truth[20], atol=0.1)
    np.testing.assert_allclose(votes.precision[20], without.precision[20], rtol=0.05, atol=1e-3)
    assert (np.linalg.eigvalsh(votes.precision) > 0).all()
    assert np.linalg.eigvalsh(votes.precision).max() < 1.01 / (SETTINGS.doubt * structure.noise * 150**2)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0, 1e300])
def test_void_points_give_no_votes(structure, value):
    votes = structure.votes(np.full((36, 2), value))
    assert np.isnan(votes.points).all() or not votes.precision.any()


def test_views_that_turn_too_little_are_refused():
    with pytest.raises(LabelError, match="turn too little"):
        train_structure(noisy(draw_portraits(40, turn=3, size=128)))


@pytest.mark.parametrize("name", ["wings", "skulls", "chests"])
def test_real_objects_that_only_change_shape_are_refused(shared, name):
    with pytest.raises(LabelError, match="turn too little"):
        train_structure(read_labels(shared / "data" / name / "train.json").points)


@pytest.mark.parametrize("part", [np.s_[:3], np.s_[:, :4], np.s_[:0]])
def test_too_few_views_or_points_are_refused(portraits, part):
    with pytest.raises(LabelError, match="needs 8 views with 5 points"):
        train_structure(noisy(portraits)[part])


def test_arrays_that_disagree_are_refused(structure):
    with pytest.raises(ValueError, match="modes"):
        Structure(structure.mean[:5], structure.modes, 1.0)
    with pytest.raises(ValueError, match="each landmark"):
        structure.locate(np.zeros((5, 2)))


def test_the_obj_file_holds_the_mean_shape_facing_the_viewer(structure, tmp_path):
    structure.write_obj(tmp_path / "head.obj")
    mesh = read_obj(tmp_path / "head.obj")
    np.testing.assert_allclose(mesh.vertices, structure.mean, atol=1e-6)
    a, b, c = mesh.vertices[mesh.triangles].swapaxes(0, 1)
    assert (np.cross(b - a, c - a)[:, 2] < 0).all()


def test_a_turn_is_familiar_until_the_known_yaw_on_either_side(structure):
    poses = [structure.locate(view(structure, yaw, 0, 0)[:, :2])[0] for yaw in (-55, -40, -20, 0, 20, 40, 55)]
    limited = replace(structure, known_yaw=40.0)
    np.testing.assert_allclose([limited.familiarity(pose) for pose in poses], [0, 0.5, 1, 1, 1, 0.5, 0], atol=0.1)
    assert {structure.familiarity(pose) for pose in poses} == {1}
