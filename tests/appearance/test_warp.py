from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from aamkit.appearance.warp import build_warp
from aamkit.kernels import patch
from aamkit.shape.procrustes import as_complex, as_points, mean_shape

SHAPES = {
    "two points": [(0, 0), (3, 4)],
    "a line": [(0, 0), (5, 0), (2, 0), (9, 0)],
    "coinciding points": [(0, 0), (0, 0), (4, 1), (1, 5)],
    "a thousand points": np.random.default_rng(0).normal(size=(1000, 2)),
}


@pytest.mark.parametrize("kind", ["affine", "spline"])
@pytest.mark.parametrize("name", SHAPES)
def test_a_similarity_of_the_landmarks_moves_every_pixel_alike(name, kind):
    mean = mean_shape(np.array([SHAPES[name]], float))
    warp = build_warp(mean, 500, 0.1, kind)
    assert len(warp) == warp.mask.sum() == 512
    moved = warp.locate(as_points(as_complex(mean) * (60 + 80j) + 30))
    np.testing.assert_allclose(moved.T, as_points(as_complex(warp.pixels) * (60 + 80j) + 30), atol=2e-3)


@pytest.mark.parametrize("kind", ["affine", "spline"])
def test_pixels_follow_their_landmarks(shape, examples, kind):
    warp, points = build_warp(shape.mean, 20000, 0.05, kind), examples[0].points
    misses = np.linalg.norm(warp.locate(points).T[warp.nearest(shape.mean)] - points, axis=1)
    assert misses.max() < 2 * warp.step * shape.size(points)


def test_the_patch_reaches_its_margin_beyond_the_landmarks(shape):
    warp = build_warp(shape.mean, 4096, 0.1)
    np.testing.assert_allclose(np.ptp(warp.pixels, axis=0), np.ptp(shape.mean, axis=0) + 0.2, atol=2 * warp.step)


def test_filters_match_scipy(shape):
    warp = build_warp(shape.mean, 700, 0.1)
    values = np.random.default_rng(0).normal(size=len(warp)).astype(np.float32)
    taps = patch.REACH + 1.0 - abs(np.arange(-patch.REACH, patch.REACH + 1))
    sums, weights = (
        ndimage.convolve(warp.picture(each), np.outer(taps, taps), mode="constant")[warp.mask]
        for each in (values, np.ones_like(values))
    )
    np.testing.assert_allclose(patch.blur(warp.grid, values)[: len(warp)], sums / weights, atol=1e-5)
    slopes = np.array(np.gradient(warp.picture(values)))[::-1] * ndimage.binary_erosion(warp.mask)
    np.testing.assert_allclose(patch.gradient(warp.grid, values)[:, : len(warp)], slopes[:, warp.mask], atol=1e-5)


def test_arrays_that_disagree_are_refused(shape):
    warp = build_warp(shape.mean, 256, 0.1)
    for change in ({"corners": warp.corners + 1}, {"corners": None}, {"mask": warp.mask[1:]}):
        with pytest.raises(ValueError, match=r"warp|patch"):
            replace(warp, **change)
    with pytest.raises(ValueError, match="landmarks"):
        warp.locate(shape.mean[1:])
