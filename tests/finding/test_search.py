from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import aamkit
from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.pixels import to_grey
from aamkit.demo import draw_walkers
from aamkit.finding.learning import train_finder
from aamkit.io import bitmap


def error(fit, points):
    return np.linalg.norm(fit.points - points, axis=1).mean() / np.ptp(points, axis=0).max()


def tray(labels, columns):
    """The labels' images in rows, and their points there."""
    images, side = [to_grey(label.image) for label in labels], len(labels[0].image)
    corners = [(i % columns * side, i // columns * side) for i in range(len(images))]
    rows = [images[i : i + columns] for i in range(0, len(images), columns)]
    return np.block(rows), [label.points + corner for label, corner in zip(labels, corners, strict=True)]


def assert_each_is_found_once(fits, shapes):
    errors = np.array([[error(fit, points) for points in shapes] for fit in fits])
    assert sorted(errors.argmin(1)) == list(range(len(shapes)))
    assert errors.min(1).max() < 0.015


def test_a_search_gives_the_fit_that_a_box_gives(model, new_heads):
    for label in new_heads:
        (fit,) = model.find(label.image)
        assert error(fit, model.fit(label.image, box=label.box).points) < 0.01
        assert error(model.fit(label.image), fit.points) < 0.005


def test_every_object_of_many_is_found_once_and_the_best_comes_first(model, new_heads):
    image, shapes = tray(list(new_heads) * 3, 6)
    fits = model.find(image)
    assert_each_is_found_once(fits, shapes)
    assert (np.diff([fit.confidence for fit in fits]) <= 0).all()


@pytest.mark.parametrize("scale", [0.4, 0.7, 1.6, 10])
def test_an_image_of_another_size_gives_scaled_points(model, new_heads, scale):
    label = new_heads[0]
    image = cv2.resize(label.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    assert error(model.fit(image), (label.points + 0.5) * scale - 0.5) < 0.01


def test_a_small_object_in_a_large_image_and_one_that_fills_its_image_are_found(model, new_heads):
    label = new_heads[1]
    wide = cv2.copyMakeBorder(label.image, 900, 400, 1500, 700, cv2.BORDER_REPLICATE)
    assert error(model.fit(wide), np.add(label.points, (1500, 900))) < 0.01
    (left, top), (right, bottom) = label.points.min(0).astype(int) - 3, label.points.max(0).astype(int) + 4
    assert error(model.fit(label.image[top:bottom, left:right]), label.points - (left, top)) < 0.01


@pytest.mark.parametrize("degrees", [50, 110, 180, 283])
def test_the_finder_searches_as_far_as_its_rotation_says(model, new_heads, degrees):
    label, move = new_heads[2], cv2.getRotationMatrix2D((128, 128), degrees, 1)
    image = cv2.warpAffine(label.image, move, (256, 256), borderMode=cv2.BORDER_REPLICATE)
    fit = replace(model, finder=replace(model.finder, rotation=180.0)).fit(image)
    assert error(fit, label.points @ move[:, :2].T + move[:, 2]) < 0.01


def test_both_sides_are_found_and_told_apart():
    rng, outline = np.random.default_rng(0), np.array([(30, 30), (95, 40), (60, 60), (70, 100), (35, 85)])
    shapes = outline + rng.normal(0, 1.5, (9, 5, 2)) + rng.uniform(-8, 8, (9, 1, 2))
    images = [cv2.fillPoly(np.full((128, 128), 200, np.uint8), [np.rint(s).astype(np.int32)], 60) for s in shapes]
    model = aamkit.train(aamkit.Labels.from_arrays(images[1:], shapes[1:]), preset="fast", mirror=True)
    fits = model.find(np.hstack([images[0], images[0][:, ::-1]]))
    assert_each_is_found_once(fits, [shapes[0], shapes[0] * (-1, 1) + (255, 0)])
    assert [fit.mirrored for fit in fits] == [fit.points[0, 0] > 128 for fit in fits]


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (20, 20), (300, 400)])
@pytest.mark.parametrize("noisy", [False, True])
def test_blank_tiny_and_noise_images_hold_nothing(model, shape, noisy):
    image = np.random.default_rng(0).integers(0, 256 if noisy else 1, shape, np.uint8)
    fit = model.fit(image)
    assert not fit.found and np.isnan(fit.points).all() and model.find(image) == []


def test_another_kind_of_object_is_not_found(model):
    assert [fit for label in draw_walkers(12) for fit in model.find(label.image)] == []


def test_unlabelled_objects_in_the_training_images_do_no_harm(model, heads, new_heads):
    trays = [tray(heads[i : i + 4], 2) for i in range(0, 40, 4)]
    scenes = [(Pyramid.of(image), shapes[0]) for image, shapes in trays]
    examples = [Example(scene, scene, points, np.ones(len(points), bool), 0, 0) for scene, points in scenes]
    image, shapes = tray(new_heads, 4)
    finder = train_finder(examples, model.shape, model.rotation, False, 0)
    assert_each_is_found_once(replace(model, finder=finder).find(image), shapes)


@pytest.fixture
def decoded(monkeypatch):
    """The width of each image that is decoded."""
    widths, decode = [], bitmap.decode

    def recorded(*arguments):
        widths.append((image := decode(*arguments)).shape[1])
        return image

    monkeypatch.setattr(bitmap, "decode", recorded)
    return widths


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_large_jpeg_is_searched_at_a_reduced_size_with_the_same_result(
    model, new_heads, tmp_path, decoded, orientation
):
    large = Image.fromarray(cv2.resize(new_heads[0].image, (3203, 3203), interpolation=cv2.INTER_CUBIC))
    large.getexif()[0x0112] = orientation
    large.rotate({1: 0, 3: 180, 6: 90}[orientation]).save(path := tmp_path / "a.jpg", exif=large.getexif())
    fit, (found,) = model.fit(path), model.find(path)
    assert max(decoded) <= 1602
    whole = model.fit(aamkit.read_image(path))
    assert max(error(fit, whole.points), error(found, whole.points)) < 0.002
    assert np.median(fit.radius / whole.radius) == pytest.approx(1, abs=0.1)


def test_a_small_object_in_a_large_jpeg_is_fitted_at_the_full_size(model, new_heads, tmp_path, decoded):
    wide = cv2.copyMakeBorder(new_heads[1].image, 1200, 400, 2000, 900, cv2.BORDER_REPLICATE)
    aamkit.write_image(path := tmp_path / "a.jpg", wide)
    fit = model.fit(path)
    assert decoded == [wide.shape[1] // 2, wide.shape[1]] and fit.found
    np.testing.assert_array_equal(fit.points, model.fit(aamkit.read_image(path)).points)


def test_a_search_fits_little_besides_the_objects(model, new_heads, monkeypatch):
    starts, refine = [], aamkit.Model.refine
    monkeypatch.setattr(aamkit.Model, "refine", lambda *given, **named: starts.append(1) or refine(*given, **named))
    assert all(model.fit(label.image).found for label in new_heads) and len(starts) <= len(new_heads) + 1
    starts.clear()
    assert len(model.find(tray(new_heads, 4)[0])) == len(new_heads) and len(starts) <= len(new_heads) + 3


def test_a_rival_may_be_smaller_than_any_object_in_training(model, new_heads):
    image, size = to_grey(new_heads[0].image), model.shape.size(new_heads[0].points)
    large, small = (cv2.resize(image, None, fx=share, fy=share) for share in (1, 0.75))
    pair = np.hstack([large, np.pad(small, ((0, len(large) - len(small)), (0, 0)), "edge")])
    strict = replace(model, finder=replace(model.finder, least_size=0.98 * size, least_share=0.1))
    assert len(strict.find(pair, rivals=True)) == 2
