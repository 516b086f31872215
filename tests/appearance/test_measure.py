import numpy as np
import pytest

from aamkit.appearance.measure import train_measure
from aamkit.appearance.model import train_appearance
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import build_warp
from aamkit.kernels import edges


@pytest.fixture(scope="module")
def measure(examples, shape):
    return train_measure(examples[8:], train_appearance(examples[8:], shape, pixels=1024))


@pytest.fixture(scope="module")
def stripe(shape):
    """A patch that brightens at x = 14.3, and the pixels of its middle row."""
    warp = build_warp(shape.mean, 1024, 0.1)
    rows, columns = np.nonzero(warp.mask)
    grey = 100 + 50 * np.tanh((columns - 14.3) / 1.5)
    return warp, grey.astype(np.float32), {columns[i]: i for i in np.flatnonzero(rows == len(warp.mask) // 2)}


def matched(stripe, columns, lane):
    warp, grey, row = stripe
    sites = np.array([(row[x], warp.on_canvas[row[x]], lane) for x in columns], np.int32)
    details = np.tile([0.0, 0.0, 1.0], (len(sites), 1))
    return edges.correspond(warp.grid, grey, sites, details, np.ones_like(grey))[0]


def test_a_point_finds_its_edge_to_a_fraction_of_a_pixel(stripe):
    np.testing.assert_allclose(matched(stripe, [12], 0), [[1, 0, 2.3]], atol=0.05)


def test_no_match_is_made_too_far_away_or_with_the_wrong_direction(stripe):
    assert not matched(stripe, [8], 0).any()
    for lane, (x, _, signed) in enumerate(edges.DIRECTIONS.T):
        cosine = x if signed > 0 else abs(x)
        if abs(cosine - 0.5) > 0.1:
            assert matched(stripe, [14], lane).any() == (cosine > 0.5)


def test_only_the_nearest_of_several_points_takes_an_edge(stripe):
    assert matched(stripe, [12, 15, 16], 0).any(1).tolist() == [False, True, False]


def test_the_distance_transform_matches_a_full_search(measure, examples):
    warp = measure.appearance.warp
    found = edges.find_edges(warp.grid, measure.appearance.sample(examples[0].pyramid, examples[0].points).grey)
    apart = np.sort(
        abs(
            np.array(np.divmod(warp.on_canvas[:, None], warp.grid[1]))
            - np.array(np.divmod(found[:, 0], warp.grid[1]))[:, None]
        ),
        0,
    )
    chamfer = edges.DIAGONAL * apart[0] + edges.STRAIGHT * (apart[1] - apart[0])
    cosine = found[:, 3:5] @ edges.DIRECTIONS[:2]
    cost = edges.TURN_COST * (1 - np.maximum(cosine, cosine * edges.DIRECTIONS[2])) + edges.FAINT_COST * found[:, 5:]
    expected = (chamfer[..., None] + edges.STRAIGHT * cost).min(1).clip(max=edges.CAP)
    np.testing.assert_allclose(
        edges.distance_transform(warp.grid, found)[warp.on_canvas] // edges.LABELS, expected, atol=0.6
    )


def test_both_parts_are_least_at_the_true_shape(measure, examples):
    for example in examples[:8]:
        right, wrong = (measure.compare(example.pyramid, example.points + shift) for shift in (0, 8))
        assert right.structure < 0.6 * wrong.structure and right.texture < 0.5 * wrong.texture


def test_a_blank_image_has_no_structure(measure, examples):
    assert measure.compare(Pyramid.of(np.zeros((9, 9), np.uint8)), examples[0].points).structure == pytest.approx(1)
