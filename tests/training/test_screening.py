import warnings

import numpy as np
import pytest
from PIL import Image

import aamkit
from aamkit import Labels
from aamkit.appearance.pyramid import Pyramid
from aamkit.training.description import describe_training
from aamkit.training.readings import as_images_show
from aamkit.training.screening import wrong_labels
from aamkit.training.templates import Templates

MISTAKES = {
    2: ("shifted", lambda points: points + 9),
    7: ("flipped", lambda points: points * (1, -1) + (0, 159)),
    11: ("order", lambda points: np.roll(points, 1, 0)),
    16: ("order", lambda points: points[::-1]),
    21: ("scaled", lambda points: points / 2),
}


def test_wholly_wrong_labels_are_named_and_leave_no_trace(drawn):
    labels = drawn(24)
    points = labels.points
    for i, (_, mistake) in MISTAKES.items():
        points[i] = mistake(points[i])
    spoilt = Labels.from_arrays([label.image for label in labels], points)
    model = aamkit.train(spoilt, preset="fast")
    clean = aamkit.train(labels[[i for i in range(24) if i not in MISTAKES]], preset="fast")

    assert {s.index: s.reason for s in model.summary.suspects} == {i: why for i, (why, _) in MISTAKES.items()}
    assert (model.mirror, model.rotation, model.summary.examples) == (False, clean.rotation, 19)
    image = drawn(1, seed=1)[0].image
    np.testing.assert_array_equal(model.fit(image).points, clean.fit(image).points)
    assert "image 7: the points seem to be upside down or mirrored (left out" in describe_training(model, spoilt)


def test_a_label_that_is_one_step_out_on_dense_outlines_is_left_out(shared):
    chests = aamkit.read_labels(shared / "data/chests/train.json")[:12]
    points, scenes = chests.points, [Pyramid.of(aamkit.read_image(label.image)) for label in chests]
    points[4] = np.roll(points[4], 1, 0)
    wrong = wrong_labels(Templates(scenes, points), points, np.full((12, 2), 512), scenes.__getitem__)
    assert [(suspect.index, suspect.reason) for suspect in wrong] == [(4, "order")]


def test_right_labels_on_unusual_images_are_kept(drawn):
    labels = drawn(12)
    images = [label.image.copy() for label in labels]
    images[3], images[8][:, :70] = 255 - images[3], 50
    summary = aamkit.train(Labels.from_arrays(images, labels.points), preset="fast").summary
    assert summary.examples == 12 and not any(suspect.left_out for suspect in summary.suspects)


def write_table(folder, labels, points):
    for i, label in enumerate(labels):
        aamkit.write_image(folder / f"{i}.png", label.image)
    header = ["id", *(f"{axis}{i}" for i in range(len(labels.names)) for axis in "XY")]
    rows = [header, *([f"{i}.png", *map(str, shape.ravel())] for i, shape in enumerate(points))]
    (folder / "labels.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    return aamkit.read_labels(folder / "labels.csv")


@pytest.mark.parametrize("count", [2, 12])
def test_a_table_with_y_up_is_seen_to_be_one(drawn, tmp_path, count):
    labels = drawn(count)
    with pytest.warns(aamkit.AamkitWarning, match="y counted from the bottom"):
        read = as_images_show(write_table(tmp_path, labels, labels.points * (1, -1) + (0, 160)))
    np.testing.assert_allclose(read.points, labels.points)
    with warnings.catch_warnings(action="error"):
        for right in (read, write_table(tmp_path, labels, labels.points)):
            assert as_images_show(right) is right


def test_labels_on_the_unrotated_pixels_of_some_jpegs_are_turned_upright(drawn, tmp_path):
    labels, records = drawn(8), []
    for i, label in enumerate(labels):
        exif, (image, points) = Image.Exif(), (label.image, label.points)
        if i % 4 == 1:
            exif[274], image, points = 6, np.rot90(image), points[:, ::-1] * (1, -1) + (0, 159)
        Image.fromarray(image).save(tmp_path / f"{i}.jpg", exif=exif, quality=95)
        records += ["LM=5", *(f"{x} {160 - y}" for x, y in points), f"IMAGE={i}.jpg"]
    (tmp_path / "labels.tps").write_text("\n".join(records))
    with pytest.warns(aamkit.AamkitWarning, match="2 labels .* EXIF"):
        read = as_images_show(aamkit.read_labels(tmp_path / "labels.tps"))
    np.testing.assert_allclose(read.points, labels.points, atol=1e-6)


def test_real_wings_with_y_up_train_as_they_were_meant(shared):
    folder = shared / "data/native/wings-tps"
    table, tps = (
        aamkit.read_labels(next(folder.glob(f"landmark-examples/*.{kind}")), folder / "image-examples")
        for kind in ("csv", "tps")
    )
    with pytest.warns(aamkit.AamkitWarning, match="y counted from the bottom"):
        model = aamkit.train(table[:8], preset="fast")
    assert np.linalg.norm(model.fit(tps[-1].image).points - tps[-1].points, axis=1).mean() < 4
