"""Real files from each format's own tool."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from aamkit.core.errors import AamkitError
from aamkit.io.labels import read_labels, write_labels

pytestmark = pytest.mark.filterwarnings("ignore::aamkit.core.errors.AamkitWarning")


@pytest.mark.parametrize(
    ("name", "shape", "missing", "first"),
    [
        ("pts/tongue.pts", (1, 19), 0, (323.77, 672.85)),
        ("pts/einstein.pts", (1, 68), 0, (356.417253, 307.455774)),
        ("pts/300vw_000006.pts", (1, 68), 0, (742.224, 196.764)),
        ("ljson/lenna_v2.ljson", (1, 68), 0, (200.534483, 268.62069)),
        ("ljson/lenna_v3.ljson", (1, 68), 0, (200.534483, 268.62069)),
        ("dlib_xml/training_with_face_landmarks.xml", (18, 68), 0, (201, 107)),
        ("coco/horse10.json", (3, 22), 14, (126, 71.1)),
        ("coco/atrw_tiger.json", (2, 15), 0, (225, 215)),
        ("dlc/CollectedData_Mackenzie.csv", (55, 5), 42, (185.251735, 610.362276)),
        ("dlc/maudlc_testdata.csv", (6, 3), 5, (0, 1)),
        ("dlc/madlc_testdata_v2.csv", (6, 3), 5, (0, 1)),
        ("cvat/images_skeleton.xml", (2, 4), 2, (np.nan, np.nan)),
        ("labelme/primitives.json", (1, 4), 0, (344.5, 173.5)),
        ("imagej/artificial_reference.csv", (1, 12), 0, (144, 122)),
        ("imagej/Rat-Kidney_HE.csv", (1, 71), 0, (63, 309)),
    ],
)
def test_samples_are_read(shared, name, shape, missing, first):
    points = read_labels(shared / "formats" / name).points
    assert (points.shape[:2], np.isnan(points[..., 0]).sum()) == (shape, missing)
    assert_allclose(points[0, 0], first)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pts/elastix_artificial_reference.pts", "elastix"),
        ("ljson/bunny_v1_3d.ljson", "3D"),
        ("tps/lowercase_3d_phacops.tps", "3D"),
        ("tps/curves_crlf_mixed_counts.tps", "12 points where 10"),
        ("dlc_predictions/dlc3_single.csv", "frames of a video"),
        ("csv/ktch_long_mosquito.csv", "not pixels"),
    ],
)
def test_samples_are_refused(shared, name, cause):
    with pytest.raises(AamkitError, match=cause):
        read_labels(shared / "formats" / name)


def test_boxes_without_parts_have_no_landmarks(shared):
    labels = read_labels(shared / "formats/dlib_xml/boxes_only.xml")
    assert (len(labels), labels.names, labels[0].box) == (18, (), (194, 90, 37, 37))


def test_curves_are_written_back_byte_for_byte(shared, tmp_path, picture):
    for name in ("463", "464a", "585"):
        picture(f"{name}.jpg", (1280, 1024))
    labels = read_labels(source := shared / "formats/tps/lm0_curves_only.TPS", images=tmp_path)
    assert (labels.points.shape, labels[0].points[0].tolist()) == ((3, 64, 2), [271, 1024 - 730])
    write_labels(labels, tmp_path / "again.tps")
    assert (tmp_path / "again.tps").read_bytes().rstrip() == source.read_bytes().rstrip()


@pytest.mark.parametrize(
    ("project", "options", "converted"),
    [
        ("wings-tps", {}, "wings"),
        ("wings-tps/landmark-examples/csv-example.csv", {"y_up": True}, "wings"),
        ("faces-asf", {}, "studio-faces"),
    ],
)
def test_projects_agree_with_their_coco_copies(shared, project, options, converted):
    labels = read_labels(shared / "data/native" / project, images=shared / "data/native", **options)
    copies = {label.image.name: label.points for label in read_labels(shared / "data" / converted / "train.json")}
    both = labels[[label.image.name in copies for label in labels]]
    assert len(both) > 20
    assert_allclose(both.points, [copies[label.image.name] for label in both], atol=0.01)


def test_files_as_users_have_them(shared):
    for expected in sorted((shared / "data/cases").glob("*/expected.json")):
        case, folder = json.loads(expected.read_text()), expected.parent
        if "error" in case:
            with pytest.raises(AamkitError, match=case["error"]):
                read_labels(folder / case["file"])
            continue
        labels = read_labels(folder / case["file"])
        points = [[point or (np.nan, np.nan) for point in shape] for shape in case["points"]]
        assert [label.image for label in labels] == [folder / image for image in case["images"]]
        assert_allclose(labels.points, points, atol=1e-6, err_msg=folder.name)
