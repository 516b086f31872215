import numpy as np
import pytest

from aamkit.core.errors import OptionError
from aamkit.core.labels import Spacing
from aamkit.core.measures import Measure, parse_measures

NAMES = ("a", "b", "Wing tip", "d")
BOX = np.array([[1.0, 1], [5, 1], [5, 4], [1, 4]])


@pytest.mark.parametrize(
    ("formula", "value", "power"),
    [
        ("distance:a,Wing tip", 5, 1),
        ("distance: a .. d", 11, 1),
        ("distance:d..b", 7, 1),
        ("angle:b,a,wing TIP", np.degrees(np.arctan(3 / 4)), 0),
        ("angle:a,b,Wing tip,d", 180, 0),
        ("ratio:a,d,a,b", 3 / 4, 0),
        ("ratio:a,d,a,Wing tip,a,b", 1, 0),
        ("area:a..d", 12, 2),
        ("area:d,b,a", 6, 2),
    ],
)
def test_a_measure_keeps_its_value_when_the_object_is_moved_turned_mirrored_and_scaled(formula, value, power):
    measure = Measure.parse(f"m={formula}", NAMES)
    moved = 2 * BOX @ [[0.6, 0.8], [0.8, -0.6]] + (70, -9)
    np.testing.assert_allclose(measure([BOX, moved]), [value, value * 2**power])


def test_pixels_that_are_not_square_change_lengths_and_angles():
    spacing = Spacing(0.3, 0.4, "mm")
    assert Measure.parse("m=area:a..d", NAMES)(BOX, spacing) == pytest.approx(1.44)
    assert Measure.parse("m=angle:b,a,Wing tip", NAMES)(BOX, spacing) == pytest.approx(45)


@pytest.mark.parametrize("formula", ["distance:a,b", "angle:a,b,d", "ratio:a,b,b,d", "area:a..d"])
def test_a_missing_point_gives_no_value(formula):
    assert np.isnan(Measure.parse(f"m={formula}", NAMES)(np.vstack([[np.nan] * 2, BOX[1:]])))


@pytest.mark.parametrize("formula", ["angle:a,a,b", "ratio:a,b,d,d"])
def test_a_line_without_length_gives_no_value(formula):
    assert np.isnan(Measure.parse(f"m={formula}", NAMES)(BOX))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["a,b"], "write NAME=KIND"),
        (["m=volume:a,b"], "one of distance, angle, ratio, area"),
        (["m=distance:a,z"], "'z', which is no landmark"),
        (["m=angle:a,b"], "corner in the middle"),
        (["m=ratio:a,b,d,a,b"], "has 5 landmarks"),
        (["found=distance:a,b"], "already has a column found"),
        (["m=distance:a,b", "m=distance:a,d"], "already has a column m"),
        ([Measure("m", "distance", (0, 4))], "do not exist"),
    ],
)
def test_a_wrong_measure_is_refused_with_its_cause(given, message):
    with pytest.raises(OptionError, match=message):
        parse_measures(given, NAMES, taken=["found"])


def test_a_given_measure_replaces_the_models_own_of_that_name():
    own = Measure("m", "distance", (0, 1)), Measure("n", "distance", (0, 2))
    assert parse_measures(["m=area:a..d"], NAMES, own) == (Measure("m", "area", (0, 1, 2, 3)), own[1])
