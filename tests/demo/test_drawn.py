import numpy as np

from aamkit.demo import draw_heads, draw_portraits, draw_video, draw_walkers
from aamkit.demo.face import Expression, Person
from aamkit.demo.head import NAMES, Lamp, View, draw_portrait
from aamkit.shape.camera import rotation


def test_a_seed_gives_the_same_set_and_a_longer_set_starts_with_it():
    for draw in (draw_heads, draw_walkers):
        short, long, other = draw(2), draw(3), draw(2, seed=1)
        np.testing.assert_array_equal(short[1].image, long[1].image)
        np.testing.assert_array_equal(short.points, long.points[:2])
        assert short[1].box == long[1].box
        assert not np.array_equal(short[1].image, other[1].image)


def test_points_lie_in_their_pictures():
    for labels in (draw_heads(10, turn=60), draw_walkers(30)):
        assert (labels.points > 0).all()
        assert (labels.points < labels[0].image.shape[1::-1]).all()


def test_the_landmarks_lie_on_what_is_painted_however_the_head_turns():
    person, mood = Person.random(np.random.default_rng(4)), Expression(0, 1, 0, 0, 0)
    for angles in ((0, 0, 0), (25, 10, -12), (-30, -12, 20)):
        portrait = draw_portrait(np.zeros((400, 400, 3), np.uint8), person, mood, View(200, 200, 150, angles), Lamp())
        for side in ("left", "right"):
            x, y = np.rint(portrait.points[[f"{side}_eye" in name for name in NAMES]].mean(0)).astype(int)
            assert portrait.image[y, x].max() < 40  # the pupil


def test_the_angles_undo_the_turn():
    for portrait in draw_portraits(4, turn=60, size=64):
        upright = portrait.points3d @ rotation(*portrait.angles)
        np.testing.assert_allclose(upright[0, 1:], upright[8, 1:], atol=1e-9)


def test_the_mask_is_where_the_occluder_changes_the_picture():
    plain, covered = (draw_video(3, occluder=occluder)[1] for occluder in (False, True))
    changed = np.abs(plain.image.astype(int) - covered.image).max(axis=2) > 8
    assert (changed & covered.mask).sum() > 0.9 * (changed | covered.mask).sum()
    assert 0 < covered.occluded.sum() < len(NAMES)
    assert not plain.mask.any()


def test_the_head_leaves_and_returns_and_can_hold_still():
    assert [frame.inside for frame in draw_video(3, leave=True)] == [1, 0, 1]
    first, *_, last = draw_video(12, size=(96, 96), speed=0, lamp=True)
    np.testing.assert_array_equal(first.points, last.points)
    assert np.abs(first.image.astype(int) - last.image).mean() > 3
