"""Files that a release wrote must open in every later one, and fit where they did.

The models in `released/` were trained on drawn heads by the release whose format version begins their name.
`fits.json` has what that release made of the pictures there.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import aamkit
from aamkit.io.images import load_image

RELEASED = Path(__file__).parent / "released"
FITS = json.loads((RELEASED / "fits.json").read_text())


def test_the_files_of_version_1_hold_every_class_that_it_could_store():
    content = b"".join(path.read_bytes() for path in RELEASED.glob("1*.aam"))
    classes = json.loads((RELEASED / "1.json").read_text())["fields"]
    assert [name for name in classes if f'\\"class\\":\\"{name}\\"'.encode() not in content] == []


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASED.glob("*.aam")))
def test_a_released_model_fits_where_it_did(name):
    model = aamkit.load(RELEASED / name)
    for old in FITS[name]:
        image = load_image(RELEASED / old["image"])
        fit = model.fit(image[:, ::-1].copy() if old["flipped"] else image, old["box"])
        points = np.array(old["points"])
        moved = np.linalg.norm(fit.points - points, axis=1).mean() / np.ptp(points, axis=0).max()
        # A search may start the fit from a slightly different place.
        assert moved < (0.01 if "yaw" in old or not old["box"] else 0.003)
        assert fit.confidence == pytest.approx(old["confidence"], abs=0.05)
        assert fit.mirrored == old["flipped"]
        if "yaw" in old:
            assert fit.pose.yaw == pytest.approx(old["yaw"], abs=3)
