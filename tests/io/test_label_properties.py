"""Write then read is the identity, and no damage to a file causes anything but our own error."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from roifile import ImagejRoi

from aamkit.core.errors import AamkitError, AamkitWarning, LabelError, OutputError
from aamkit.core.labels import Label, Labels, Spacing
from aamkit.io.images import read_image, write_image
from aamkit.io.labels import label_files, read_labels, write_labels
from aamkit.io.labels.formats import FORMATS, WRITERS

pytestmark = pytest.mark.filterwarnings("ignore::aamkit.core.errors.AamkitWarning")

IMAGES = ("-1.png", "=sum(1).png", "a/é, 'x' & y.png", "b/é, 'x' & y.png")
NAMES = st.text("abXxy1_=+-@é<&\",;' ", min_size=1, max_size=5).filter(lambda name: name == name.strip())
MUTATIONS = 80
JUNK = [b"", b"-", b"1e999", b"nan", b"null", b"[]", b"{}", b'"', b"\n", b",", b"<", b"9" * 30, b"\xff", b"0", b"x"]
OTHERS = {
    "asf": b"3\n0 0 0.1 0.25 0 2 1\n0 0 0.5 0.25 1 0 2\n0 0 0.5 0.75 2 1 0\n-1.png\n",
    "ljson": b'{"groups": {"a": {"landmarks": {"points": [[20, 10], [4, 30]], "connectivity": [[0, 1]]}}}}',
    "tps-curves": b"LM=0\nCURVES=1\nPOINTS=2\n10 20\n30 20\nIMAGE=-1.png\nSCALE=0.1\n",
    "label-studio": b'[{"data": {"i": "a.png"}, "annotations": [{"result": [{"original_width": 9, '
    b'"original_height": 9, "value": {"x": 5, "y": 50, "keypointlabels": ["a"]}}]}]}]',
    "via": b'{"a": {"filename": "a.png", "regions": [{"shape_attributes": {"name": "point", "cx": 5, "cy": 6}}]}}',
    "roi": ImagejRoi.frompoints([[5.5, 6], [30, 40], [9, 50]]).tobytes(),
    "stereomorph": b"<shapes type=list>\n<landmarks.pixel type=matrix rownames=TRUE nrow=2 >\na\t5\t6\nb\t70\t8\n"
    b"</landmarks.pixel>\n</shapes>",
    "openface": b"face, confidence, x_0, x_1, y_0, y_1\n0, 0.9, 5, 60, 7, 8\n",
    "yolo": b"train: a\nkpt_shape: [2, 3]\nnames: {0: kite}\nkpt_names: {0: [tip, base]}\nedges: [[0, 1]]\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for name in IMAGES:
        write_image(folder / name, np.zeros((80, 100), np.uint8))
    return folder


def some_labels(folder, format, names=("tip", "base", "side"), seed=0):
    rng, drops = np.random.default_rng(seed), FORMATS[format].drops
    items = []
    for image in IMAGES:
        for _ in range(1 if format == "pts" else rng.integers(1, 3)):
            points = rng.uniform(0, 80, (len(names), 2))
            points[:2] = (5, 5), (70, 60)
            points[2:] -= 20 * (rng.random((len(names) - 2, 1)) < 0.2)
            if format != "pts":
                points[2:][rng.random(len(names) - 2) < 0.3] = np.nan
            points = points.round() if "fractions of a pixel" in drops else points
            items.append(Label(folder / image, points, (1.0, 2.0, 70.0, 60.0), Spacing(0.25, 0.25, "units")))
    if format != "pts":
        write_image(folder / "waiting.png", np.zeros((80, 100), np.uint8))
        items.append(Label(folder / "waiting.png", np.full((len(names), 2), np.nan)))
    return Labels(tuple(items), tuple(names), ((1, 0),))


def target(folder, format):
    return folder / (format if FORMATS[format].folder else format + FORMATS[format].suffixes[0])


@pytest.mark.parametrize("format", [name for name in WRITERS if name not in ("sleap", "yolo")])
@settings(max_examples=10)
@given(names=st.lists(NAMES, min_size=2, max_size=12, unique=True), seed=st.integers(0, 999))
def test_write_then_read_is_the_identity(folder, format, names, seed):
    labels, drops = some_labels(folder, format, names, seed), FORMATS[format].drops
    write_labels(labels, target(folder, format), format)
    read = read_labels(target(folder, format), images=folder if format == "pts" else None)
    read = read[sorted(range(len(read)), key=lambda i: labels.image_names.index(read.image_names[i]))]
    assert [label.image for label in read] == [label.image for label in labels]
    assert_allclose(read.points, labels.points, atol=1e-6)
    assert "names" in drops or read.names == labels.names
    assert "edges" in drops or read.edges == labels.edges
    assert "boxes" in drops or read[0].box == labels[0].box
    assert "spacing" in drops or read[0].spacing == labels[0].spacing


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "sleap"])
def test_mutated_files_give_labels_or_our_error(folder, format):
    if format in OTHERS:
        (path := folder / f"mutated{FORMATS[format].suffixes[0]}").write_bytes(OTHERS[format])
    else:
        path = folder / f"mutated{FORMATS[format].suffixes[0]}"
        write_labels(some_labels(folder, format)[: 1 if FORMATS[format].folder else 3], path, format)
    sound, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(MUTATIONS):
        data = sound
        for _ in range(rng.integers(1, 3)):
            start = rng.integers(len(data))
            data = data[:start] + JUNK[rng.integers(len(JUNK))] + data[start + rng.choice([0, 1, 2, 5, 30]) :] or b" "
        path.write_bytes(data)
        try:
            labels = read_labels(path)
        except AamkitError as error:
            assert path.name in str(error)
            refused += 1
        else:
            assert labels.points.shape == (len(labels), len(labels.names), 2)
            assert not np.isinf(labels.points).any()
    assert 0 < refused < MUTATIONS


@pytest.mark.parametrize("format", ["csv", "dlc"])
def test_no_cell_is_a_formula(folder, format):
    write_labels(some_labels(folder, format, ["=a", "+b", "@c"]), path := target(folder, format), format)
    cells = [cell for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row]
    assert "'=sum(1).png" in cells
    assert not [cell for cell in cells if cell.startswith(tuple("=+@")) or cell.startswith("-1.png")]


def test_a_format_says_what_it_cannot_hold(folder, tmp_path):
    labels = some_labels(folder, "pts")
    with pytest.warns(AamkitWarning, match="no place for names, edges, boxes"):
        write_labels(labels, tmp_path / "a.tps")
    with pytest.raises(LabelError, match="one object"):
        write_labels(labels[[0, 1, 1]], tmp_path / "pts", "pts")
    gap = replace(labels[1], points=labels[1].points * [[1], [np.nan], [1]])
    with pytest.raises(LabelError, match="missing points"):
        write_labels(replace(labels, items=(labels[0], gap)), tmp_path / "pts", "pts")
    assert not (tmp_path / "pts").exists()


def test_no_file_of_a_folder_is_written_if_one_is_protected(folder, tmp_path):
    labels = some_labels(folder, "labelme")
    write_labels(labels, tmp_path, "labelme")
    first, *others = label_files(tmp_path)
    first.unlink()
    with pytest.raises(OutputError, match="input"):
        write_labels(labels, tmp_path, "labelme", inputs=others[-1:])
    with pytest.raises(OutputError, match="--force"):
        write_labels(labels, tmp_path, "labelme", force=False)
    assert not first.exists()


def test_images_that_are_arrays_are_saved_with_their_labels(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (2, 30, 40, 3), np.uint8)
    write_labels(Labels.from_arrays(images, [[[1, 2], [30, 20]]] * 2), tmp_path / "a.tps")
    read = read_labels(tmp_path / "a.tps")
    assert np.array_equal(read_image(read[1].image), images[1])
    assert read[1].points.tolist() == [[1, 2], [30, 20]]
