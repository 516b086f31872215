from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.special import log_softmax

import aamkit
from aamkit.fitters.cascade.network import Network
from aamkit.fitters.cascade.region import Region
from aamkit.fitters.cascade.settings import CascadeSettings, ExpertSettings, WideSettings
from aamkit.fitters.cascade.wide import WideSearch
from aamkit.kernels import convolution, heatmaps
from aamkit.kernels.convolution import CHANNELS, TAPS

SMALL = CascadeSettings(wide=WideSettings(cells=600, crops=2400), experts=ExpertSettings(stages=4, least_patches=1600))


def draw_crabs(count, seed):
    """A body with three marks, and two feet that are anywhere beside it, with no leg to lead there."""
    rng, images, shapes = np.random.default_rng(seed), [], []
    for _ in range(count):
        image = cv2.GaussianBlur(rng.normal(110, 60, (128, 128)), (0, 0), 1.5).astype(np.uint8)
        body = np.array([(0, -30), (-10, 28), (10, 28), (-10, -5), (10, -5)]) + rng.normal(0, 0.5, (5, 2))
        feet = np.array([(-1, 1), (1, 1)]) * rng.uniform((20, -30), (34, 30), (2, 2))
        points = np.rint(np.vstack([body, feet]) + rng.uniform(58, 70, 2)).astype(np.int32)
        cv2.fillConvexPoly(image, points[[0, 3, 1, 2, 4]], 220)
        for foot, shade in zip(points[5:].tolist(), (10, 250), strict=True):
            cv2.circle(image, foot, 3, shade, -1)
        images.append(image), shapes.append(points)
    return aamkit.Labels.from_arrays(images, np.array(shapes, float))


def foot_error(model, labels):
    fits = [model.fit(label.image, box=(30, 34, 68, 60)).points for label in labels]
    return np.linalg.norm(fits - labels.points, axis=2)[:, 5:].mean()


def test_loose_points_get_a_wide_search_that_finds_them():
    crabs, new = draw_crabs(24, 0), draw_crabs(30, 1)
    wide = aamkit.Model.from_bytes(aamkit.train(crabs, settings=SMALL).to_bytes())
    narrow = aamkit.train(crabs, settings=CascadeSettings(wide=None, experts=SMALL.experts))
    assert wide.fitter.wide and foot_error(wide, new) < min(1.5, foot_error(narrow, new) / 2)


def test_dropping_the_wide_search_skips_no_other_setting(model):
    region, weights = Region((0.0, 0.0), 0.1, 8, 8), np.zeros((TAPS + 1, CHANNELS, CHANNELS), np.float32)
    network = Network(region, (1,), weights, np.zeros((2, CHANNELS), np.float32))
    widened = replace(model.fitter, wide=WideSearch(network, np.arange(3)))
    with_it, without = ([len(list(values)) for values in each.variants()] for each in (widened, model.fitter))
    assert len(with_it) == len(without) and min(without[2:]) > 1


def test_a_stiff_object_gets_none(model):
    assert model.fitter.wide is None


def test_the_gradient_is_that_of_the_cross_entropy():
    rng, region = np.random.default_rng(0), Region((0.0, 0.0), 0.1, 8, 12)
    values = [rng.normal(0, 0.08, shape).astype(np.float32) for shape in ((2 * TAPS + 1, 32, 32), (3, CHANNELS))]
    samples, places = rng.uniform(0, 255, region._grid.shape[1:]).astype(np.float32), np.array([(5.0, 4.0)])
    network = Network(region, (1, 2), *values)
    maps, chances = network.layers(samples, True)
    first, before, margin = maps[0].astype(float), chances.copy(), network.shifts.max()
    heatmaps.subtract_targets(chances, region.columns, places, np.array([True]), 0.7)
    target, slopes = (before - chances)[:, 0], [np.zeros_like(each) for each in values]
    convolution.backward(maps, network.shifts, np.ascontiguousarray(values[0].swapaxes(1, 2)), margin, *slopes)

    def loss(weights, bias):
        cells = first[margin:-margin]
        for k in range(2):
            whole, taps = np.pad(cells, ((margin, margin), (0, 0))), range(k * TAPS, (k + 1) * TAPS)
            sums = sum(whole[margin + network.shifts[t] :][: len(cells)] @ weights[t] for t in taps)
            cells = np.maximum(sums + bias[k] + k * cells, 0)
        return -target @ log_softmax(np.append((cells @ weights[-1] + bias[-1])[:, 0], 0))[:-1]

    steps = [1e-6 * rng.normal(size=each.shape) for each in values]
    change = loss(*(a + b for a, b in zip(values, steps, strict=True))) - loss(*(a.astype(float) for a in values))
    assert sum(map(np.vdot, slopes, steps)) == pytest.approx(change, rel=0.03)


def test_peaks_come_highest_first_with_their_mass_and_middle():
    chances = np.zeros((8, 12, CHANNELS), np.float32)
    chances[2, 3:5, 0], chances[6, 10, 0] = (0.3, 0.3), 0.25
    found = heatmaps.peaks(chances.reshape(-1, CHANNELS), 8, 12, 1, 2)
    assert found[0, :, :4] == pytest.approx(np.array([(0.6, 3.5, 2, 0.25), (0.25, 10, 6, 0)]), abs=1e-5)
