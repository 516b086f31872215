from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from aamkit.core.errors import ImageError, OptionError
from aamkit.demo import draw_video
from aamkit.report.graphics import Graphics
from aamkit.report.sticker import SPAN, draw_template
from aamkit.shape.camera import rotation
from aamkit.shape.mesh import tube

RED = (255, 0, 0)
BRIDGE = 23  # of the nose, where a turn stretches the mesh about equally on all sides


def black():
    return np.zeros((256, 256, 3), np.uint8)


def spot(model, landmark, side=400):
    """A sticker with one red spot, on a landmark."""
    mean, picture = model.shape.mean, np.zeros((side, side, 4), np.uint8)
    x, y = ((mean[landmark] - (mean.min(0) + mean.max(0)) / 2) / SPAN + 0.5) * side - 0.5
    picture[np.hypot(*(np.indices((side, side)) - [[[y]], [[x]]])) < side / 120] = (*RED, 255)
    return picture


def centre(picture):
    moments = cv2.moments(picture[..., 0])
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_spot_painted_on_a_landmark_stays_on_it(model, new_heads, state_of, mirrored):
    graphics = Graphics.load(model, spot(model, BRIDGE))
    for label in new_heads:
        points = np.abs(label.points - (255 * mirrored, 0))
        drawn = graphics.draw(black(), state_of(points, mirrored=mirrored))
        np.testing.assert_allclose(centre(drawn), points[BRIDGE], atol=0.7)


def test_the_template_covers_the_object_when_it_is_used_as_a_sticker(model, new_heads, state_of):
    drawn = Graphics.load(model, draw_template(model.appearance)).draw(black(), state_of(new_heads[0].points))
    x, y = np.rint(new_heads[0].points).astype(int).T
    assert drawn[y, x].any(axis=1).all()
    assert not drawn[:10].any()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_read_from_every_kind_of_png(model, new_heads, state_of, tmp_path, mode):
    picture = spot(model, BRIDGE)
    picture[..., :3] = 255
    Image.fromarray(picture).convert(mode).save(tmp_path / "spot.png")
    state = state_of(new_heads[0].points)
    drawn, expected = (Graphics.load(model, each).draw(black(), state) for each in (tmp_path / "spot.png", picture))
    np.testing.assert_allclose(drawn, expected, atol=3)


def test_graphics_pass_behind_the_occluder_with_a_soft_edge(solid_model, state_of):
    frame = draw_video(3, size=(256, 256), occluder=True)[1]
    graphics = Graphics.load(solid_model, np.full((8, 8, 3), 255, np.uint8), "glasses")
    whole, cropped = (graphics.draw(black(), state_of(frame.points, mask)) for mask in (None, frame.mask))
    deep, near = (change(frame.mask.astype(np.uint8), np.ones((7, 7))) > 0 for change in (cv2.erode, cv2.dilate))
    assert whole[deep].any(axis=1).all()
    assert not cropped[deep].any()
    np.testing.assert_array_equal(cropped[~near], whole[~near])
    assert ((cropped[near] > 60) & (cropped[near] < 200)).all(axis=1).sum() > 100


@pytest.mark.parametrize(("depth", "seen"), [(-0.5, True), (0.5, False)])
def test_a_mesh_follows_the_pose_and_is_hidden_behind_the_object(solid_model, state_of, depth, seen):
    turn = 120 * rotation(12, 5, 20)
    graphics = Graphics.load(solid_model, thing=tube([(-0.03, 0, depth), (0.03, 0, depth)], 0.03, RED))
    drawn = graphics.draw(black(), state_of(solid_model.structure.mean @ turn[:2].T + 128))
    assert drawn.any() == seen
    if seen:
        np.testing.assert_allclose(centre(drawn), turn[:2] @ (0, 0, depth) + 128, atol=1)


def test_nothing_is_drawn_for_an_object_that_is_lost_or_outside(solid_model, new_heads, state_of):
    graphics, points = Graphics.load(solid_model, spot(solid_model, 0), "axes"), new_heads[0].points
    assert graphics.draw(black(), state_of(points - 100)).any()
    for state in (solid_model.nothing(), state_of(points, found=False), state_of(points + 5000)):
        assert not graphics.draw(black(), state).any()


def test_what_cannot_work_is_refused(solid_model, new_heads, state_of, tmp_path):
    with pytest.raises(OptionError, match="shape3d"):
        Graphics.load(replace(solid_model, structure=None), thing="axes")
    with pytest.raises(OptionError, match=r"lacks \(nose_bridge\)"):
        Graphics.load(
            replace(solid_model, names=tuple(n.replace("bridge", "top") for n in solid_model.names)), thing="glasses"
        )
    with pytest.raises(OptionError, match="scale it"):
        Graphics.load(solid_model, thing=tube([(0, 0, 0), (140, 0, 0)], 1, RED))
    with pytest.raises(ImageError, match=r"absent\.png"):
        Graphics.load(solid_model, tmp_path / "absent.png")
    for frame in (black()[..., 0], black()[:100]):
        with pytest.raises(ImageError):
            Graphics.load(solid_model, thing="axes").draw(frame, state_of(new_heads[0].points))
