import cv2
import numpy as np
import pytest

from aamkit.core.errors import AamkitWarning
from aamkit.core.labels import Label, Labels
from aamkit.io.masks import mask_polygons
from aamkit.shape.correspondence import corresponding_outlines
from aamkit.shape.outlines import closed_outlines, dice, outline_distance, rasterise

SQUARE = np.array([[0.0, 0], [10, 0], [10, 10], [0, 10]])
SAIL = np.array([[0.0, -40], [15, -10], [35, 30], [0, 22], [-25, 35], [-20, -5]])


def circle(radius, centre=(50, 50), count=200):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])


def outlines_of(objects, count):
    items = [Label(np.zeros((1, 1)), np.empty((0, 2)), extra={"polygons": parts}) for parts in objects]
    return corresponding_outlines(Labels(tuple(items), ()), count)


def test_only_plain_loops_are_closed_outlines():
    edges = [(2, 0), (0, 1), (1, 2), (3, 4), (4, 5), (6, 7), (7, 8), (8, 6), (8, 9), (10, 12), (12, 11), (11, 10)]
    assert [loop.tolist() for loop in closed_outlines(edges)] == [[0, 1, 2], [10, 11, 12]]


def test_pixels_are_filled_by_their_centres():
    outline = (SAIL + np.array([20.3, 30.4])).astype(np.float32)
    inside = [[cv2.pointPolygonTest(outline, (x, y), False) > 0 for x in range(50)] for y in range(60)]
    assert (rasterise(outline, (50, 60)) != inside).sum() <= 1
    assert not rasterise(SQUARE + 1e12, (8, 8)).any()
    assert not rasterise(SQUARE * np.nan, (8, 8)).any()
    assert rasterise(SQUARE * 1e9 - 1, (8, 8)).all()


def test_dice_and_distance_of_known_shapes():
    assert dice(SQUARE, SQUARE + np.array([5, 0])) == pytest.approx(0.5)
    assert dice(SQUARE, SQUARE + 20) == pytest.approx(0, abs=1e-9)
    assert dice(circle(0.1), circle(0.2)) == pytest.approx(0.4, rel=1e-3)
    assert dice(SAIL, SAIL[::-1]) == pytest.approx(1)
    assert outline_distance(circle(10), circle(12, count=150)) == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("style", ["plain", "inverted", "colour", "soft"])
def test_a_mask_gives_back_its_outline_without_bias(style):
    mask = rasterise(circle(30), (100, 100)).astype(np.uint8) * 255
    mask[5, 5] = 255
    styles = {
        "inverted": 255 - mask,
        "colour": np.dstack([mask // 2, 0 * mask, 0 * mask]),
        "soft": cv2.blur(mask, (3, 3)),
    }
    [(_, outline)] = mask_polygons(styles.get(style, mask))
    assert np.linalg.norm(outline - 50, axis=1).mean() == pytest.approx(np.sqrt(mask.sum() / 255 / np.pi), abs=0.05)
    assert outline_distance(outline, circle(30)) < 0.2


def test_classes_and_holes_are_told_apart():
    mask = rasterise(circle(30), (150, 100)).astype(np.uint8) - rasterise(circle(10), (150, 100))
    mask[20:60, 100:140] = 2
    assert sorted(name for name, _ in mask_polygons(mask)) == ["class 1", "class 2", "hole in class 1"]


@pytest.mark.parametrize("turn", [0.2, np.pi])
def test_points_fall_on_the_same_corners_in_every_image(turn):
    rng = np.random.default_rng(0)
    truths = []
    for angle in rng.uniform(-turn, turn, 12):
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        truths.append((SAIL + rng.normal(0, 2, SAIL.shape)) @ rotation * rng.uniform(1, 1.5) + 100)
    drawn = [np.roll(truth, rng.integers(6), axis=0)[:: rng.choice([1, -1])] for truth in truths]
    labels = outlines_of([[("sail", outline)] for outline in drawn], 40)
    distances = np.linalg.norm(labels.points[:, :, None] - np.array(truths)[:, None, [0, 2, 4]], axis=-1)
    assert distances.mean(axis=0).min(axis=0).max() < 2.5
    assert min(dice(label.points, truth) for label, truth in zip(labels, truths, strict=True)) > 0.98


def test_parts_are_matched_and_an_odd_object_is_named():
    left, right = ("lung", circle(20, (30, 50)) * (1, 2)), ("lung", circle(10, (90, 50)) * (1, 2))
    with pytest.warns(AamkitWarning, match=r"most have 2 x lung: image 2 \(1 x lung\)"):
        labels = outlines_of([[left, right], [right, left], [left]], 30)
    assert np.allclose(labels[0].points, labels[1].points)
    assert labels[2].empty
    assert [len(loop) for loop in closed_outlines(labels.edges)] == [19, 11]
