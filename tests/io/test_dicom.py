import sys

import numpy as np
import pytest

from aamkit.core.errors import ImageError, LimitError
from aamkit.core.labels import Spacing
from aamkit.core.pixels import to_grey
from aamkit.io.images import image_size, list_images, read_image, read_spacing
from aamkit.io.labels import read_labels, write_labels
from aamkit.io.video import read_frames

pydicom = pytest.importorskip("pydicom")

GREY = np.linspace(0, 255, 48 * 64).round().astype(np.uint8).reshape(48, 64)
TWELVE = np.round(GREY / 255 * 4095).astype(np.uint16)


def save(path, pixels=TWELVE, kind="MONOCHROME2", compression=None, **fields):
    data = pydicom.Dataset()
    data.SOPClassUID, data.PatientName = pydicom.uid.SecondaryCaptureImageStorage, "Private^Name"
    data.set_pixel_data(pixels, kind, 8 if pixels.dtype == np.uint8 else 13 if pixels.min() < 0 else 12)
    if compression:
        data.compress(compression)
    data.update(fields)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    "stored",
    [
        {},
        {"pixels": 4095 - TWELVE, "kind": "MONOCHROME1"},
        {"pixels": TWELVE.astype(np.int16) - 2000},
        {"pixels": 4095 - TWELVE, "RescaleSlope": -2, "RescaleIntercept": 1024},
        {"compression": pydicom.uid.RLELossless},
        {"pixels": GREY[..., None].repeat(3, axis=2), "kind": "RGB"},
    ],
)
def test_however_it_is_stored_the_picture_is_the_same(tmp_path, stored):
    assert np.array_equal(to_grey(read_image(save(tmp_path / "scan.dcm", **stored))), GREY)


@pytest.mark.parametrize(("kind", "padding"), [("MONOCHROME2", [4095]), ("MONOCHROME1", [1500, 4095])])
def test_padding_is_black_and_does_not_set_the_scale(tmp_path, kind, padding):
    pixels = np.round((GREY if kind == "MONOCHROME2" else 255 - GREY) / 255 * 1023).astype(np.uint16)
    pixels[1:-1, :20] = np.resize(padding, 20)
    fields = dict(zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), padding, strict=False))
    grey = to_grey(read_image(save(tmp_path / "scan.dcm", pixels, kind, **fields)))
    assert np.array_equal(grey[:, 20:], GREY[:, 20:]) and not grey[1:-1, :20].any()


def test_a_burnt_in_marker_does_not_set_the_scale(tmp_path):
    pixels = TWELVE // 4
    pixels[20:26, 10:16] = 4095
    grey = to_grey(read_image(save(tmp_path / "scan.dcm", pixels)))
    assert np.abs(grey[:, 20:] - GREY[:, 20:].astype(int)).max() <= 1 and grey[22, 12] == 255


@pytest.mark.parametrize("compression", [None, pydicom.uid.RLELossless])
def test_a_cine_loop_is_a_video_whose_frames_share_one_scale(tmp_path, compression):
    loop = np.stack([TWELVE, TWELVE[::-1] // 3, TWELVE[:, ::-1]])
    path = save(tmp_path / "IM1", loop, compression=compression, FrameTime=40, PixelSpacing=[0.5, 0.5])
    frames = list(read_frames(path))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.08])
    assert np.abs([frame.grey for frame in frames] - loop / 4095 * 255).max() < 0.51
    assert np.array_equal(read_image(f"{path}#1"), frames[1].grey)
    assert read_spacing(f"{path}#1") == Spacing(0.5, 0.5, "mm")


def nested(sequence, **fields):
    item = pydicom.Dataset()
    item.update(fields)
    return {sequence: [item]}


MEASURES = nested("PixelMeasuresSequence", PixelSpacing=[0.4, 0.6])
MAGNIFIED = {"ImagerPixelSpacing": [0.25, 0.25], "EstimatedRadiographicMagnificationFactor": 1.25}


@pytest.mark.parametrize(
    ("fields", "spacing"),
    [
        (nested("SharedFunctionalGroupsSequence", **MEASURES), Spacing(0.6, 0.4, "mm")),
        (nested("PerFrameFunctionalGroupsSequence", **MEASURES), Spacing(0.6, 0.4, "mm")),
        (MAGNIFIED, Spacing(0.2, 0.2, "mm")),
        (MAGNIFIED | {"PixelSpacing": [0.25, 0.25]}, Spacing(0.2, 0.2, "mm")),
        (MAGNIFIED | {"PixelSpacing": [0.21, 0.21]}, Spacing(0.21, 0.21, "mm")),
        (
            nested(
                "SequenceOfUltrasoundRegions",
                PhysicalDeltaX=0.01,
                PhysicalDeltaY=0.02,
                PhysicalUnitsXDirection=3,
                PhysicalUnitsYDirection=3,
            ),
            Spacing(0.1, 0.2, "mm"),
        ),
        ({"PixelSpacing": [0.2, 0.1]}, Spacing(0.1, 0.2, "mm")),
        ({"ImagerPixelSpacing": [0.3, 0.3]}, Spacing(0.3, 0.3, "mm")),
        ({"PixelSpacing": [0.2, 0.2], "ImagerPixelSpacing": [0.3, 0.3]}, Spacing(0.2, 0.2, "mm")),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": None}, None),
    ],
)
def test_spacing_is_width_then_height(tmp_path, fields, spacing):
    assert read_spacing(save(tmp_path / "scan.dcm", **fields)) == spacing


def test_files_without_an_extension_are_listed_and_labelled(tmp_path, text):
    for name in ("IM0001", "1.2.840.7"):
        save(tmp_path / name, PixelSpacing=[0.5, 0.5])
    assert [image.name for image in list_images(tmp_path)] == ["1.2.840.7", "IM0001"]
    assert image_size(tmp_path / "IM0001") == (64, 48)
    labels = read_labels(text("points.csv", "image,X1,Y1,X2,Y2\nIM0001,10,10,40,30\n"))
    assert labels[0].spacing == Spacing(0.5, 0.5, "mm")
    write_labels(labels, tmp_path / "out.json")
    assert "Private" not in (tmp_path / "out.json").read_text()


def test_refusals_name_the_cause(tmp_path, monkeypatch):
    with pytest.raises(ImageError, match="3 frames"):
        read_image(save(tmp_path / "cine.dcm", np.stack([TWELVE] * 3)))
    with pytest.raises(LimitError):
        read_image(save(tmp_path / "huge.dcm", Rows=60_000, Columns=60_000))
    path = save(tmp_path / "cut.dcm")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ImageError, match="damaged"):
        read_image(path)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ImageError, match=r"aamkit\[dicom\]"):
        read_image(path)
