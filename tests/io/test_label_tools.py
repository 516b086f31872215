"""The formats of SLEAP, Ultralytics, ImageJ, StereoMorph, VIA, Label Studio, OpenFace and spreadsheets."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import yaml
from numpy import nan
from numpy.testing import assert_allclose
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from aamkit.core.errors import AamkitWarning, LabelError, LimitError
from aamkit.core.labels import Labels
from aamkit.io.images import read_image
from aamkit.io.labels import read_labels, read_table, write_labels

POINTS = np.array([[[10, 20], [60.5, 70]], [[30, 40], [nan, nan]]])


def test_yolo_is_in_fractions_from_the_corner_and_its_test_split_is_apart(tmp_path, picture, text):
    images = [picture(f"{split}/images/a.jpg") for split in ("train", "valid", "test")]
    picture("train/images/ground.jpg"), text("train/labels/ground.txt", "")
    for split in "train", "valid", "test":
        text(f"{split}/labels/a.txt", "0 0.5 0.5 0.8 0.5 0.1 0.25 1 0.3 0.3 0\n")
    splits = "path: /content/set\ntrain: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    text("data.yaml", splits + "kpt_shape: [2, 3]\nnames: [kite]\nkpt_names: {0: [tip, base]}\n")
    labels = read_labels(tmp_path)
    assert (labels.names, labels.titles[1]) == (("tip", "base"), "train/images/ground.jpg")
    assert [label.image for label in labels.labelled()] == images[:2]
    assert_allclose(labels[0].points, [[9.5, 19.5], [nan, nan]])
    assert_allclose(labels[0].box, (9.5, 19.5, 80, 40))
    assert labels[0].occluded.tolist() == [True, False]
    assert [label.image for label in read_labels(tmp_path / "test/labels")] == images[2:]


def test_a_written_yolo_set_is_whole(tmp_path, picture):
    labels = Labels.from_arrays([picture("a/1.png"), picture("b/1.png")], POINTS, ["tip", "no"], [(0, 1)])
    write_labels(labels, tmp_path / "set/data.yaml")
    settings = yaml.safe_load((tmp_path / "set/data.yaml").read_text())
    assert (settings["kpt_shape"], settings["val"], settings["names"]) == ([2, 3], "train/images", {0: "object"})
    assert (tmp_path / "set/train/labels/b/1.txt").read_text().endswith(" 0.305 0.50625 2 0 0 0\n")
    read = read_labels(tmp_path / "set")
    assert (read.names, read.edges, read[0].image) == (
        labels.names,
        labels.edges,
        tmp_path / "set/train/images/a/1.png",
    )
    assert_allclose(read.points, POINTS, atol=1e-6)


def test_a_yolo_set_takes_in_no_other_images_and_none_that_await_their_points(tmp_path, picture):
    labels = Labels.from_arrays(map(picture, ["1.png", "2.png", "3.png"]), [*POINTS, np.full((2, 2), np.nan)])
    with pytest.warns(AamkitWarning, match="without points are left out"):
        write_labels(labels, tmp_path / "set/data.yaml")
    with pytest.raises(LabelError, match=r"2\.png as well"):
        write_labels(labels[:1], tmp_path / "set/some.yaml")
    (tmp_path / "set/train/labels/1.txt").rename(tmp_path / "set/train/labels/1.TXT")
    assert_allclose(read_labels(tmp_path / "set").points, POINTS, atol=1e-6)


def test_sleap_keeps_tracks_and_reads_predictions_only_without_manual_labels(tmp_path, picture):
    pytest.importorskip("sleap_io")
    labels = Labels.from_arrays([picture("a.png"), picture("b.png", (90, 90))], POINTS, ["tip", "base"], [(0, 1)])
    fits = replace(labels, items=tuple(replace(x, likelihood=np.array([0.5, 0.25]), individual="f") for x in labels))
    for written in labels, fits:
        write_labels(written, tmp_path / "a.slp")
        read = read_labels(tmp_path / "a.slp")
        assert (read.names, read.edges, read.titles) == (labels.names, labels.edges, labels.titles)
        assert_allclose(read.points, POINTS)
    assert (read[0].individual, read[0].likelihood.tolist()) == ("f", [0.5, 0.25])
    write_labels(replace(labels, items=(labels[0], fits[1])), tmp_path / "a.slp")
    with pytest.warns(AamkitWarning, match="1 predicted"):
        assert len(read_labels(tmp_path / "a.slp")) == 1


def test_sleap_s_packages_hold_their_frames(tmp_path, picture):
    sleap = pytest.importorskip("sleap_io")
    write_labels(Labels.from_arrays([picture("a.png")], POINTS[:1]), tmp_path / "a.slp")
    sleap.load_slp(str(tmp_path / "a.slp")).save(str(tmp_path / "a.pkg.slp"), embed="all", verbose=False)
    assert np.array_equal(read_labels(tmp_path / "a.pkg.slp")[0].image, read_image(tmp_path / "a.png"))


def selection(kind, points, name):
    roi = ImagejRoi.frompoints(np.array(points, float) + 1e-9, name=name)
    roi.roitype = kind
    return roi


def test_imagej_s_selections_are_landmarks_and_curves(tmp_path, picture):
    images = [picture("a.tif"), picture("b.tif")]
    line = selection(ROI_TYPE.POLYLINE, [[5, 5], [9, 5], [30, 5]], "0005-0017")
    roiwrite(tmp_path / "a_RoiSet.zip", [selection(ROI_TYPE.POINT, POINTS[0], "0045-0035"), line])
    roiwrite(
        tmp_path / "b.zip", [*(selection(ROI_TYPE.POINT, [p], f"0020-001{i}") for i, p in enumerate(POINTS[0])), line]
    )
    labels = read_labels(tmp_path)
    assert ([label.image for label in labels], labels.names) == (images, tuple("12345"))
    assert_allclose(labels.points, [[*POINTS[0], [5, 5], [9, 5], [30, 5]]] * 2)


def test_stereomorph_gives_landmarks_curves_and_scale(tmp_path, picture, text):
    def matrix(tag, rows, named):
        traits = f"type=matrix rownames={named} colnames=FALSE nrow={len(rows)} ncol=2 as.numeric=TRUE "
        return f"<{tag} {traits}>\n" + "".join(f"\t\t{row}\n" for row in rows) + f"</{tag}>\n"

    for name, xs in {"a": [10, 11, 12, 50], "b": [10, 50], "c": [10, 30, 50]}.items():
        picture(f"Images/{name}.JPG")
        content = "<scaling.units type=vector >cm</scaling.units>\n<scaling type=vector length=1 >0.5</scaling>\n"
        content += matrix("landmarks.pixel", ["cup rim\t10\t20", "base\tNA\tNA"], "TRUE")
        content += matrix("landmarks.scaled", ["cup rim\t5\t-10", "base\tNA\tNA"], "TRUE")
        content += f"<curves.control type=list>\n{matrix('edge', ['1 1', '2 2', '3 3'], 'FALSE')}</curves.control>\n"
        content += f"<curves.pixel type=list>\n{matrix('edge', [f'{x} 9' for x in xs], 'FALSE')}</curves.pixel>\n"
        text(f"Shapes/{name}.txt", f"<shapes type=list>\n{content}</shapes>\n")
    labels = read_labels(tmp_path)
    assert (labels.names[:3], labels[0].spacing) == (("cup rim", "base", "edge_1"), (0.5, 0.5, "cm"))
    assert_allclose(labels.points, [[[10, 20], [nan, nan], [10, 9], [30, 9], [50, 9]]] * 3)
    assert labels[2].image.exists()


@pytest.mark.parametrize("layout", ["project", "annotations", "version 1", "csv"])
def test_via_names_points_by_the_attribute_that_differs(text, layout):
    def region(name, x, y):
        return {"shape_attributes": {"name": "point", "cx": x, "cy": y}, "region_attributes": {"by": "me", "n": name}}

    images = {"a.jpg": [region("tip", 10, 20), region("base", 60.5, 70)], "b.jpg": [region("tip", 30, 40)]}
    images["c.jpg"] = images["a.jpg"][::-1]
    if layout == "csv":
        lines = ["#filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes"]
        for name, regions in images.items():
            for index, each in enumerate(regions):
                cells = ['"' + json.dumps(part).replace('"', '""') + '"' for part in each.values()]
                lines.append(f'{name},9,"{{}}",{len(regions)},{index},{",".join(cells)}')
        path = text("a.csv", "\n".join(lines))
    else:
        listing = (lambda each: dict(enumerate(each))) if layout == "version 1" else list
        entries = {f"{name}9": {"filename": name, "regions": listing(each)} for name, each in images.items()}
        path = text("a.json", json.dumps({"_via_img_metadata": entries} if layout == "project" else entries))
    assert_allclose(read_labels(path).in_order(["tip", "base"]).points, POINTS[[0, 1, 0]])


@pytest.mark.parametrize("address", ["/data/upload/3/0a1b2c3d-a_b.png", "/data/local-files/?d=set%2Fa%20b.png"])
def test_label_studio_groups_by_parent_and_reads_the_last_annotation(picture, text, address):
    def result(key, parent, **value):
        return {"id": key, "parentID": parent, "original_width": 100, "original_height": 80, "value": value}

    boxes = [result(key, None, x=1, y=1, width=90, height=90, rectanglelabels=["k"]) for key in "AB"]
    tips = [result(f"p{x}", key, x=x, y=25, width=0.3, keypointlabels=["tip"]) for x, key in [(40, "B"), (10, "A")]]
    annotations = [{"result": tips[:1]}, {"result": boxes + tips}, {"result": [], "was_cancelled": True}]
    image = picture("set/a b.png")
    labels = read_labels(text("a.json", json.dumps([{"data": {"img": address}, "annotations": annotations}])))
    assert (labels[0].image, labels.points.tolist()) == (image, [[[9.5, 19.5]], [[39.5, 19.5]]])


def test_openface_s_table_is_on_its_input_and_not_its_own_picture(picture, text):
    image, _ = picture("photos/a.jpg"), picture("processed/a.jpg")
    text("processed/a_of_details.txt", f"Input:a.jpg\nInput full path:{image}\n")
    header = (
        "face, confidence, gaze_0_x, gaze_0_y, gaze_0_z, eye_lmk_x_0, eye_lmk_y_0, x_0, x_1, y_0, y_1, X_0, Y_0, Z_0"
    )
    [label] = read_labels(text("processed/a.csv", header + "\n0, 0.98, 0, 0, 1, 4, 4, 10, 60.5, 20, 70, -3, 8, 400\n"))
    assert (label.image, label.points.tolist()) == (image, POINTS[0].tolist())


def workbook(path, *sheets):
    """The least that is an .xlsx file, from each sheet's cells by their places."""
    main, office = "http://schemas.openxmlformats.org/", "officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as archive:
        names = "".join(f'<sheet name="s{i}" sheetId="{i + 1}" r:id="r{i}"/>' for i in range(len(sheets)))
        archive.writestr("xl/workbook.xml", f'<workbook xmlns:r="{main}{office}"><sheets>{names}</sheets></workbook>')
        links = (
            f'<Relationship Id="r{i}" Type="{main}{office}/worksheet" Target="worksheets/{i}.xml"/>' for i in range(9)
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{''.join(links)}</Relationships>")
        book = f'<Relationship Id="r" Type="{main}{office}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{book}</Relationships>")
        for index, cells in enumerate(sheets):
            kinds = {str: "str", int: "n", float: "n"}
            row = "".join(
                f'<c r="{place}" t="{kinds[type(value)]}"><v>{value}</v></c>' for place, value in cells.items()
            )
            archive.writestr(
                f"xl/worksheets/{index}.xml", f"<worksheet><sheetData><row>{row}</row></sheetData></worksheet>"
            )
    return path


def test_a_workbook_s_one_sheet_of_landmarks_is_read(tmp_path):
    cells = {"B1": "Wings", "B3": "specimen", "C3": "a_x", "D3": "a_y", "B4": 17, "C4": 10.125, "D4": 20}
    [label] = read_labels(workbook(tmp_path / "a.xlsx", {"A1": "Notes"}, cells))
    assert (label.image.name, label.points.tolist()) == ("17", [[10.125, 20]])
    assert read_table(tmp_path / "a.xlsx").rows[-1].cells == ["17", "10.125", "20"]
    with pytest.raises(LabelError, match=r"several sheets.*s0, s1"):
        read_labels(workbook(tmp_path / "b.xlsx", cells, cells))
    with pytest.raises(LimitError, match="cells"):
        read_labels(workbook(tmp_path / "c.xlsx", cells | {"XFD1048576": 1}))
