import numpy as np
import pytest

import aamkit
from aamkit.core.errors import LabelError
from aamkit.morphometrics.units import with_spacing

LABELS = aamkit.Labels.from_arrays(["day1/a.jpg", "day2/a.jpg", "day2/B.tif", "day2/c.jpg"], np.zeros((4, 2, 2)))


def scaled(tmp_path, text):
    (tmp_path / "scales.csv").write_text(text)
    return [label.spacing for label in with_spacing(LABELS, tmp_path / "scales.csv")]


@pytest.mark.parametrize(
    "text",
    [
        "image,spacing\nday1/a.jpg,0.02\nday2/a.jpg,0.04mm\nb.tif,50um\n",
        "day1/a,0.02\nday2\\a,0.04\nB,0.05\nc,\n",
        "Notes;File name;Scale (pixels per mm)\n;day1/a.jpg;50\ntorn;day2/a.jpg;25,0\n;B.tif;20\n;c.jpg;NA\n",
        "image;scale\nday1/a.jpg;0,02\nday2/a.jpg;0,04\nB.tif;0,05\n",
        "Scales of 2024\nimage;px per cm\nday1/a.jpg;5E+02\nday2/a.jpg;250,0\nB.tif;200\nelsewhere.jpg;1.250\n",
        "image;pixels per m\nday1/a.jpg;50.000\nday2/a.jpg;25.000,0\nB.tif;20.000\n",
        "image,um/px\nday1/a.jpg,20\nday2/a.jpg,40\nB.tif,50\nelsewhere.jpg,1\n",
        "image,pixel_width,pixel_height,unit\nday1/a.jpg,0.02,0.02,mm\nday2/a.jpg,0.04,0.04,mm\nB.tif,0.005,0.005,cm\n",
    ],
)
def test_tables_of_scales_as_people_keep_them(tmp_path, text):
    *spacings, unlisted = scaled(tmp_path, text)
    assert unlisted is None and len({spacing.unit for spacing in spacings}) == 1
    np.testing.assert_allclose([spacing.to("mm")[:2] for spacing in spacings], [[0.02] * 2, [0.04] * 2, [0.05] * 2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,scale\nB.tif,85.3\n", "does not say what it counts"),
        ("image,scale\na.jpg,0.1\n", "could be day1/a.jpg or day2/a.jpg"),
        ("image,scale\nB.tif,0.1\nb.tif,0.2\n", "two scales"),
        ("image,scale\nB.tif,0\n", "is not a scale"),
        ("image,scale\nother.jpg,0.1\n", "none of the images"),
        ("image,species\nB.tif,hake\n", "no column of scales"),
    ],
)
def test_a_table_that_is_not_clear_is_refused(tmp_path, text, cause):
    with pytest.raises(LabelError, match=cause):
        scaled(tmp_path, text)
