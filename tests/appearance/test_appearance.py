import numpy as np
import pytest

from aamkit.appearance.combined import train_combined
from aamkit.appearance.model import CHANNELS, LIGHTS, train_appearance
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.wavelets import train_wavelets
from aamkit.core.errors import OptionError
from aamkit.shape.model import train_shape

each_texture = pytest.mark.parametrize("texture", CHANNELS)


@pytest.fixture(scope="module")
def appearance(examples, shape):
    return train_appearance(examples, shape, "rgb", modes=40)


def texture_of(model, example):
    return model.sample(example.pyramid, example.points).texture


@each_texture
def test_all_the_modes_explain_the_examples(examples, shape, texture):
    model = train_appearance(examples[:10], shape, texture)
    np.testing.assert_allclose(model.basis @ model.basis.T, np.eye(LIGHTS + 9), atol=1e-4)
    parameters, residual = model.explain(texture_of(model, examples[3]))
    assert abs(residual).max() < 1e-3
    np.testing.assert_allclose(model.instance(parameters), texture_of(model, examples[3]), atol=1e-3)


@each_texture
def test_gain_and_offset_leave_the_texture_alone(heads, examples, shape, texture):
    model = train_appearance(examples[:1], shape, texture)
    dim = Pyramid.of((heads[0].image * 0.7 + 40).astype(np.uint8), colour=True)
    assert np.std(model.sample(dim, heads[0].points).texture - model.mean) < 0.2 * model.mean.std()


def test_a_slope_of_light_goes_to_the_lighting_parameters(heads, examples, shape):
    model = train_appearance(examples[:1], shape, "intensity")
    lit = Pyramid.of((heads[0].image * np.linspace(0.2, 1, 256)[:, None]).astype(np.uint8))
    texture = model.sample(lit, heads[0].points).texture
    assert model.explain(texture)[1].std() < 0.1 * np.std(texture - model.mean)


def test_hidden_pixels_do_not_sway_the_parameters(examples, shape):
    model = train_appearance(examples, shape, modes=5)
    truth, hidden = model.random(np.random.default_rng(0)), np.arange(len(model.warp)) % 5 == 0
    texture = np.where(hidden, 9, model.instance(truth))
    assert abs(model.explain(texture, ~hidden)[0] - truth).max() < 0.02 * abs(model.explain(texture)[0] - truth).max()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 0.0])
def test_wild_points_give_a_finite_texture(appearance, examples, value):
    assert np.isfinite(appearance.sample(examples[0].pyramid, np.full_like(examples[0].points, value)).texture).all()


@pytest.mark.parametrize("hand", [1, -1])
def test_a_rendering_looks_like_the_image(appearance, heads, examples, hand):
    points = examples[0].points * (hand, 1) + (255 * (hand < 0), 0)
    picture = appearance.render(appearance.project(examples[0].pyramid, examples[0].points), points, (256, 256))[
        :, ::hand
    ]
    drawn = picture[..., 3] > 0
    assert drawn[tuple(examples[0].points.round().astype(int).T[::-1])].all()
    assert np.corrcoef(picture[drawn, :3].ravel(), heads[0].image[drawn].ravel())[0, 1] > 0.95


def test_further_modes_explain_what_was_left(examples, shape):
    model = train_appearance(examples[1:], shape)
    texture = texture_of(model, examples[0])
    novelty = texture - model.mean
    assert abs(model.extended(novelty[None], np.ones(1)).explain(texture)[1]).max() < 1e-3


def test_all_the_wavelet_coefficients_give_the_texture_back(appearance, examples):
    textures = np.array([texture_of(appearance, example) for example in examples[:3]])
    wavelets = train_wavelets(textures, appearance.warp.mask, 0.1)
    np.testing.assert_allclose(wavelets.unpack(wavelets.pack(textures)), textures, atol=1e-4)


def test_a_tenth_of_the_coefficients_explain_nearly_as_much(examples, shape):
    plain, packed = (train_appearance(examples[8:], shape, "intensity", ratio, modes=10) for ratio in (None, 10))
    assert packed.modes.nbytes == pytest.approx(plain.modes.nbytes / 10, rel=0.01)
    left = [np.std([model.explain(texture_of(model, each))[1] for each in examples[:8]]) for model in (plain, packed)]
    assert left[1] < 1.25 * left[0]


def test_combined_parameters_give_shape_and_texture_back(appearance, examples, shape):
    combined, example = train_combined(examples, shape, appearance), examples[5]
    parameters = combined.project(example.pyramid, example.points)
    shapes, textures = combined.split(parameters)
    np.testing.assert_allclose(shapes, shape.project(example.points)[: len(shapes)], atol=1e-3)
    np.testing.assert_allclose(
        textures[LIGHTS:], appearance.project(example.pyramid, example.points)[LIGHTS:], atol=0.05
    )
    picture, points = combined.render(parameters, 200)
    again = combined.project(Pyramid.of(picture, colour=True), points)
    assert np.corrcoef(again, parameters)[0, 1] > 0.9


def test_random_instances_vary_as_the_examples_do(appearance, examples, shape):
    combined, rng = train_combined(examples, shape, appearance, 5), np.random.default_rng(0)
    projected = [combined.project(example.pyramid, example.points) for example in examples]
    drawn = [combined.random(rng) for _ in range(2000)]
    np.testing.assert_allclose(np.var(drawn, axis=0), np.var(projected, axis=0), rtol=0.1)
    with pytest.raises(OptionError, match="at most 5"):
        combined.render(np.zeros(6))


def test_likelihood_tells_two_classes_of_shape_apart():
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 12, endpoint=False)

    def outlines(lobes):
        radii = 1 + rng.uniform(0.1, 0.3, (40, 1)) * np.cos(lobes * angles) + rng.normal(0, 0.03, (40, 12))
        turned = angles + rng.uniform(-1, 1, (40, 1))
        return np.stack([np.cos(turned), np.sin(turned)], axis=2) * radii[..., None] * rng.uniform(20, 90, (40, 1, 1))

    classes = outlines(2), outlines(3)
    models = [train_shape(shapes[:20]) for shapes in classes]
    for truth, shapes in enumerate(classes):
        assert all(np.argmax([model.log_likelihood(shape) for model in models]) == truth for shape in shapes[20:])


def test_updating_one_texture_at_a_time_comes_near_to_training_on_all(examples, shape):
    whole, model = (train_appearance(some, shape) for some in (examples[:8], examples[:1]))
    for count, example in enumerate(examples[1:8], 2):
        model = model.updated(model.sample(example.pyramid, example.points).texture, 1 / count)
    np.testing.assert_allclose(model.basis @ model.basis.T, np.eye(len(model.basis)), atol=1e-3)
    texture = whole.sample(examples[3].pyramid, examples[3].points).texture
    assert len(model.modes) == len(whole.modes) and model.explain(texture)[1].std() < 0.1 * texture.std()
