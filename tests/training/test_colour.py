import numpy as np
import pytest

import aamkit
from aamkit.core.pixels import to_grey


def in_colour_alone(labels):
    """The same pictures as red against green, with no difference in brightness but noise."""
    rng = np.random.default_rng(0)
    images = [
        128 + (to_grey(label.image)[..., None] - 128.0) * (0.587, -0.299, 0) + rng.normal(0, 2, label.image.shape)
        for label in labels
    ]
    return aamkit.Labels.from_arrays([image.round().astype(np.uint8) for image in images], labels.points)


def error(model, labels):
    return np.linalg.norm([model.fit(label.image).points for label in labels] - labels.points, axis=2).mean()


@pytest.fixture(scope="module")
def coloured(heads):
    return aamkit.train(in_colour_alone(heads[:16]), preset="fast")


def test_an_object_that_differs_only_in_colour_is_found_and_fitted(coloured, new_heads):
    assert error(aamkit.Model.from_bytes(coloured.to_bytes()), in_colour_alone(new_heads)) < 2.0


def test_it_is_tracked(coloured, new_heads):
    label, tracker = in_colour_alone(new_heads)[0], aamkit.Tracker(coloured)
    states = [tracker.update(np.roll(label.image, 2 * k, 1)) for k in range(5)]
    assert np.abs(states[-1].points - label.points - (8, 0)).mean() < 2.0


@pytest.mark.parametrize("options", [{"texture": "rgb"}, {"method": "aam"}])
def test_other_textures_and_methods_see_the_same_colour(heads, new_heads, options):
    model = aamkit.train(in_colour_alone(heads[:10]), preset="fast", **options)
    assert error(model, in_colour_alone(new_heads[:4])) < 4.0


def test_a_model_that_needs_colour_refuses_a_grey_image(coloured, new_heads):
    for use in (coloured.fit, coloured.find, aamkit.Tracker(coloured).update):
        with pytest.raises(aamkit.AamkitError, match="by colour"):
            use(to_grey(new_heads[0].image))


def test_brightness_is_kept_where_it_does_about_as_well_or_is_asked_for(model, heads):
    assert model.mix is None
    assert aamkit.train(in_colour_alone(heads[:6]), preset="fast", colour=False).mix is None
