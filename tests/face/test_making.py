"""The script that makes the face model: its edits must move the pixels and the labels together."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from eyes import eyes_show, move_lids
from head import Head
from landmarks import IN_MESH, MEASURES, NAMES
from portraits import X, Y, mean_head, pose_of
from recipe import solid_shape, split, with_edits


@pytest.fixture(scope="module")
def head(portraits):
    return Head(mean_head(portraits))


def at(portrait, name):
    return portrait.mesh[IN_MESH[NAMES.index(name)], :2]


@pytest.mark.parametrize("name", ["nose_tip", "right_eye_inner", "lower_lip_bottom", "right_brow_middle"])
def test_a_spot_on_a_landmark_stays_on_it_through_an_expression_and_a_turn(portraits, head, name):
    x, y = at(portraits[0], name)
    spotted = replace(portraits[0], picture=np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 2).astype(np.float32))
    made, _ = head.posed(spotted, {"jaw": 0.3, "pout": 0.05, "right_brow": 0.08}, view=(25, -10))
    spot = cv2.moments(made.picture.clip(0))
    assert np.linalg.norm(at(made, name) - (x, y)) > 2.5
    np.testing.assert_allclose(np.array([spot["m10"], spot["m01"]]) / spot["m00"], at(made, name), atol=0.6)


def test_a_shut_eye_loses_its_opening_and_its_pupil(portraits):
    for portrait in filter(eyes_show, portraits[:10]):
        before = replace(portrait, picture=portrait.picture.astype(np.float32))
        after = move_lids(before, 0, 1.0, 0.0, np.random.default_rng(0))
        right, left = (measure(after.mesh[IN_MESH, :2]) / measure(before.mesh[IN_MESH, :2]) for measure in MEASURES[:2])
        x, y = np.rint(at(before, "right_iris")).astype(int)
        assert right < 0.3 and left == 1
        assert after.picture[y - 1, x] > before.picture[y - 1 : y + 2, x - 1 : x + 2].min() + 10


def test_the_same_seed_makes_the_same_portraits_and_no_subject_is_on_both_sides(portraits, head):
    kept, held = split(portraits)
    first, again, other = ([p.picture for p in with_edits(kept[:5], head, 2, seed)] for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert held and not {p.subject for p in held} & {p.subject for p in kept}


def test_the_3d_shape_reads_a_made_turn_whatever_the_jaw_does(portraits, head):
    structure = solid_shape(with_edits(portraits[1:], head, 2, 0), head)
    for jaw in (0.0, 0.35):
        made, _ = head.posed(portraits[0], {"jaw": jaw}, view=(30, 10))
        pose, _ = structure.locate(made.mesh[IN_MESH, :2])
        np.testing.assert_allclose([pose.yaw, pose.pitch], [30, 10], atol=4)
    assert pose_of(head.posed(portraits[0], {}, view=(30, 10))[0].mesh, head.mean)[0] == pytest.approx(30, abs=0.1)
