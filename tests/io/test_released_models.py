"""Files that a release wrote must open in every later one, and fit where they did.

The models in `released/` were trained on drawn heads by the release whose format version begins their name.
`fits.json` has what that release made of the pictures there, and `2.json` the entries of each kind of component in
format version 2. After adding a kind or an entry, run this file as a script to record it.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import aamkit
import aamkit.model
from aamkit.core.component import COMPONENTS
from aamkit.io.images import load_image

RELEASED = Path(__file__).parent / "released"
FITS = json.loads((RELEASED / "fits.json").read_text())


def test_the_files_of_version_1_hold_every_class_that_it_could_store():
    content = b"".join(path.read_bytes() for path in RELEASED.glob("1*.aam"))
    classes = json.loads((RELEASED / "1.json").read_text())["fields"]
    assert [name for name in classes if f'\\"class\\":\\"{name}\\"'.encode() not in content] == []


def stored_entries():
    return {kind: sorted(entries) for kind, _, entries in sorted(COMPONENTS.values())}


def test_every_entry_that_a_file_of_version_2_may_hold_is_still_known():
    """A field that is renamed needs its old name given to `component`."""
    known, recorded = stored_entries(), json.loads((RELEASED / "2.json").read_text())
    assert [(kind, entry) for kind in recorded for entry in recorded[kind] if entry not in known.get(kind, ())] == []


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASED.glob("*.aam")))
def test_a_released_model_fits_where_it_did(name):
    model = aamkit.load(RELEASED / name)
    saved_again = aamkit.Model.from_bytes(model.to_bytes())
    for old in FITS[name]:
        image = load_image(RELEASED / old["image"])
        image = image[:, ::-1] if old["flipped"] else image
        fit = model.fit(image, old["box"])
        assert np.array_equal(saved_again.fit(image, old["box"]).points, fit.points)
        points = np.array(old["points"])
        moved = np.linalg.norm(fit.points - points, axis=1).mean() / np.ptp(points, axis=0).max()
        assert moved < (0.01 if "yaw" in old else 0.003)
        assert fit.confidence == pytest.approx(old["confidence"], abs=0.05)
        assert fit.mirrored == old["flipped"]
        if "yaw" in old:
            assert fit.pose.yaw == pytest.approx(old["yaw"], abs=3)


if __name__ == "__main__":
    lines = (f"  {json.dumps(kind)}: {json.dumps(entries)}" for kind, entries in stored_entries().items())
    (RELEASED / "2.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
