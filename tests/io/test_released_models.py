"""Files that a release wrote must open in every later one. The model here was trained on drawn heads."""

import json
import typing
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest

import aamkit
from aamkit.io.modelfile import FORMAT_VERSION

RELEASED = Path(__file__).parent / "released"


def stored_fields(hint):
    """The fields of every class that a file may hold."""
    found, parts = {}, typing.get_args(hint)
    if is_dataclass(hint):
        found[hint.__name__] = [field.name for field in fields(hint) if field.init]
        parts = [typing.get_type_hints(hint)[name] for name in found[hint.__name__]]
    for part in parts:
        found |= stored_fields(part)
    return found


def test_what_is_stored_changes_only_with_the_format_version():
    assert stored_fields(aamkit.Model) == json.loads((RELEASED / f"{FORMAT_VERSION}.json").read_text())["fields"]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.aam")), ids=lambda path: path.name)
def test_a_released_model_gives_the_points_that_it_gave(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    fit = aamkit.load(path).fit(RELEASED / "head.jpg")
    assert fit.points == pytest.approx(np.array(expected["points"]), abs=0.1)
    assert fit.confidence == pytest.approx(expected["confidence"], abs=0.02)
