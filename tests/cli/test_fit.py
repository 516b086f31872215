import csv
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aamkit
from aamkit.io.images import read_image, write_image
from aamkit.io.output import locked
from aamkit.workflows import batch

pytestmark = pytest.mark.usefixtures("project")
FIT = ("fit", "heads.aam")
BLANK = np.full((200, 200), 128, np.uint8)


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def error(row, labels, index):
    points = [[float(row[f"{name}_{axis}"]) for axis in "xy"] for name in labels.names]
    return np.linalg.norm(points - labels[index].points, axis=1).mean()


def test_a_folder_gives_a_row_for_each_image_and_names_those_to_check(run, project):
    write_image("photos/more/0.png", BLANK)
    Path("photos/._0.png").write_text("system")
    result = run(*FIT, "photos", "-o", "out.csv")
    table = rows("out.csv")
    assert (result.status, result.err) == (0, "")
    assert [row["image"] for row in table] == [*(f"{i}.png" for i in range(6)), "more/0.png"]
    assert max(error(table[i], project, i) for i in range(6)) < 1.2
    assert table[6]["found"] == "0" and {cell for key, cell in table[6].items() if key.endswith("_x")} == {""}
    assert "more/0.png" in result.out.split("Check first")[1].splitlines()[1]


def test_boxes_start_the_fits(run, project, model):
    assert run(*FIT, "--boxes", "labels.json", "-o", "out.csv").status == 0
    expected = model.fit(project[2].image, box=project[2].box).points[0, 0]
    assert float(rows("out.csv")[2][f"{model.names[0]}_x"]) == pytest.approx(expected, abs=0.01)
    shutil.copytree("photos", "others")
    assert "a box for none" in run(*FIT, "others", "--boxes", "labels.json", "-o", "other.csv").err


@pytest.mark.parametrize(
    ("option", "part", "sign"), [("--max-radius", "radius", 1), ("--min-likelihood", "likelihood", -1)]
)
def test_unsure_points_are_written_as_missing(run, project, model, option, part, sign):
    values = getattr(model.fit(project[0].image), part)
    limit = np.median(values)
    run(*FIT, "photos/0.png", "-o", "sure.json", option, limit)
    np.testing.assert_array_equal(aamkit.read_labels("sure.json")[0].present, sign * values <= sign * limit)
    assert [float(rows("sure.csv")[0][f"{name}_{part}"]) for name in model.names] == pytest.approx(values, abs=1e-3)


def test_a_measure_is_a_column_in_real_units(run, project):
    a, b = project.names[0], project.names[8]
    assert (
        run(*FIT, "photos/0.png", "-o", "out.csv", "--spacing", "2mm", "--measure", f"span=distance:{a},{b}").status
        == 0
    )
    truth = 2 * np.linalg.norm(project[0].points[0] - project[0].points[8])
    assert float(rows("out.csv")[0]["span"]) == pytest.approx(truth, abs=8)


def test_a_bad_image_is_named_and_the_batch_goes_on(run):
    Path("photos/2.png").write_bytes(Path("photos/2.png").read_bytes()[:200])
    result = run(*FIT, "photos", "-o", "out.json")
    assert result.status == 1 and "2.png is damaged" in result.err and "1 of 6 images failed" in result.err
    assert len(rows("out.csv")) == 5 == len(aamkit.read_labels("out.json"))


def test_a_shell_pattern_may_catch_other_files(run):
    for name in ("Thumbs.db", "notes.docx"):
        Path("photos", name).write_text("no image")
    result = run(*FIT, *Path("photos").iterdir(), "-o", "out.csv")
    assert "1 of 7 images failed: notes.docx" in result.err and len(rows("out.csv")) == 6


def test_a_run_in_which_every_image_fails_keeps_the_earlier_result(run):
    Path("bad.png").write_text("no image")
    Path("out.csv").write_text("earlier")
    assert run(*FIT, "bad.png", "-o", "out.csv", "--force").status == 1
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("photos -o notes.csv", "exists already"),
        ("photos -o notes.csv --resume", "other columns"),
        ("photos -o notes.tps --force", "would replace notes.csv"),
        ("labels.json -o labels.json --force", "also an input"),
        ("photos -o heads.aam --to coco --force", "also an input"),
        ("photos -o out.csv --shapes photos/1.png --force", "also an input"),
        ("photos -o out.csv --shapes out.csv", "two outputs"),
        ("photos -o out.csv --overlays photos --force", "also an input"),
        ("photos -o out.csv --overlays photos/drawn", "the images to fit"),
        ("photos -o out.xyz", "which format"),
        ("photos -o out.csv --worst-to check.json", "needs --worst"),
        ("photos -o out.csv --spacing wide", "size of a pixel"),
        ("photos -o out.csv --spacing scales.csv", "scales.csv"),
        ("photos -o out.csv --report out.pdf", ".html"),
        ("photos -o out.csv --measure found=distance:a,b", "no landmark"),
        ("photos -o out.csv --y-up", "apply to label files"),
        ("[red]nowhere[/] -o out.csv", "[red]nowhere[/] does not exist"),
        ("notes.h5 -o out.csv", "give notes.csv"),
        ("notes.nts -o out.csv", "no image (for a video, use `aamkit track`). As labels, its format is not read"),
        ("-o out.csv", "nothing to fit"),
    ],
)
def test_refusals_take_one_line_and_change_nothing(run, tmp_path, arguments, cause):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    for name in ("notes.csv", "notes.h5", "notes.nts"):
        Path(name).write_text("my,notes\n")
    before, result = files(), run(*FIT, *arguments.split())
    assert result.status == 1 and cause in result.err and len(result.err.splitlines()) == 1
    assert files() == before


def test_ctrl_c_keeps_the_rows_and_resume_gives_what_one_run_would(run, monkeypatch):
    def load(model, path, *others, fit_objects=batch.fit_objects):
        if path.name == "4.png":
            raise KeyboardInterrupt
        return fit_objects(model, path, *others)

    options = ("--shapes", "shapes.csv", "--spacing", "0.1mm")
    with monkeypatch.context() as patch:
        patch.setattr(batch, "fit_objects", load)
        result = run(*FIT, "photos", "-o", "out.json", *options)
    assert result.status == 130 and "out.csv" in result.err and "--resume" in result.err
    assert len(rows("out.csv")) == 4 and not Path("out.json").exists()
    assert "Resumed after 3 images" in run(*FIT, "photos", "-o", "out.json", *options, "--resume").out
    resumed = [Path(name).read_bytes() for name in ("out.csv", "out.json", "shapes.csv")]
    assert run(*FIT, "photos", "-o", "out.json", *options, "--force").status == 0
    assert resumed == [Path(name).read_bytes() for name in ("out.csv", "out.json", "shapes.csv")]


def test_resume_puts_a_mended_image_in_its_place_and_drops_a_torn_row(run):
    run(*FIT, "photos", "-o", "whole.csv")
    lines = Path("whole.csv").read_text().splitlines(keepends=True)
    Path("out.csv").write_text("".join(lines[:2] + lines[3:6]) + lines[6][:40])
    assert run(*FIT, "photos", "-o", "out.csv", "--resume").status == 0
    assert Path("out.csv").read_text() == "".join(lines)


def test_resume_fits_a_replaced_image_again_and_draws_the_overlays_that_are_missing(run, project):
    run(*FIT, "photos", "-o", "out.csv")
    dates = Path("photos/1.png").stat()
    shutil.copy("photos/2.png", "photos/1.png")
    os.utime("photos/1.png", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert "Resumed after 4 images" in run(*FIT, "photos", "-o", "out.csv", "--resume").out
    assert error(rows("out.csv")[1], project, 2) < 1.2
    assert run(*FIT, "photos", "-o", "out.csv", "--resume", "--overlays", "drawn").status == 0
    assert len(list(Path("drawn").iterdir())) == 6
    Path("photos/1.png").write_text("no image")
    assert run(*FIT, "photos", "-o", "out.csv", "--resume").status == 1 and len(rows("out.csv")) == 5


@pytest.mark.parametrize("held", ["out.csv", "out.tps", "drawn"])
def test_a_second_run_on_an_output_is_refused(run, held):
    with locked(held):
        result = run(*FIT, "photos", "-o", "out.tps", "--overlays", "drawn", "--force")
    assert result.status == 1 and "another run" in result.err and not Path("out.csv").exists()


def test_a_table_reads_back_as_its_own_images_and_only_what_was_found(run, project):
    write_image("photos/6.png", BLANK)
    boxes = replace(project, items=(*project[:2], replace(project[0], image=Path("photos/6.png"))))
    aamkit.write_labels(boxes, "boxes.json")
    run(*FIT, "--boxes", "boxes.json", "-o", "results/out.csv", "--overlays", "results/drawn")
    labels = aamkit.read_labels("results/out.csv")
    assert rows("results/out.csv")[2][f"{project.names[0]}_x"] and [x.empty for x in labels] == [False, False, True]
    assert [label.image.resolve() for label in labels] == [label.image.resolve() for label in boxes]


def test_resume_refuses_another_model_other_options_and_other_images(run, model):
    replace(model, rotation=model.rotation + 1).save("other.aam")
    run(*FIT, "photos", "-o", "out.csv")
    before = Path("out.csv").read_text()
    write_image("elsewhere/new.png", BLANK)
    write_image("namesakes/0.png", BLANK)
    for arguments in ("other.aam photos", "heads.aam photos --pick top", "heads.aam elsewhere", "heads.aam namesakes"):
        result = run("fit", *arguments.split(), "-o", "out.csv", "--resume")
        assert result.status == 1 and ("other options" if "photos" in arguments else "other images") in result.err
    assert Path("out.csv").read_text() == before


def test_filling_a_tps_project_keeps_all_that_was_there(run, project):
    points = "".join(f"{x:.0f}. {256 - y:.0f}.\n" for x, y in project[1].points)
    manual = f"LM={len(project.names)}\n{points}IMAGE=1.png\nID=by hand\nSCALE=0.0125\n"
    rest = "CURVES=1\nPOINTS=2\n1 2\n3 4\nIMAGE=3.png\nID=third\nSCALE=0.02\n"
    Path("photos/project.tps").write_text(f"LM=0\n{rest}{manual}LM=0\nIMAGE=blank.png\nID=none\n")
    write_image("photos/blank.png", BLANK)
    Path("scales.csv").write_text("image,scale\nblank,0.03\n5.png,0.04\n")
    result = run(
        *FIT, "photos/project.tps", "photos/5.png", "photos/1.png", "-o", "photos/done.tps", "--spacing", "scales.csv"
    )
    text, done = Path("photos/done.tps").read_text(), aamkit.read_labels("photos/done.tps")
    assert result.status == 0 and rest + manual in text and text.endswith("IMAGE=5.png\nID=5\nSCALE=0.04\n")
    assert done.image_names == ("3.png", "1.png", "blank.png", "5.png") and done[2].empty
    assert np.abs(done[0].points - project[3].points).mean() < 1.2
    assert [row["confidence"] == "" for row in rows("photos/done.csv")] == [False, True, False, False]


def test_a_project_with_scales_on_some_records_is_refused_until_they_agree(run):
    Path("project.tps").write_text("LM=0\nIMAGE=photos/0.png\nID=a\nSCALE=0.004\nLM=0\nIMAGE=photos/1.png\nID=b\n")
    for outputs in ("-o done.tps", "-o done.csv --shapes shapes.csv"):
        result = run(*FIT, "project.tps", *outputs.split())
        assert result.status == 1 and "1.png. Give --spacing" in result.err and not Path("done.csv").exists()
    assert run(*FIT, "project.tps", "-o", "done.tps", "--spacing", "pixels").status == 0
    assert "SCALE" not in Path("done.tps").read_text()
    Path("scales.csv").write_text("0.png,0.004mm\n1.png,4um\n")
    assert run(*FIT, "photos/0.png", "photos/1.png", "-o", "both.tps", "--spacing", "scales.csv").status == 0
    assert Path("both.tps").read_text().count("SCALE=0.004\n") == 2


@pytest.mark.parametrize("output", ["done.tps", "done.json", "done.xml"])
def test_a_project_keeps_the_record_of_an_image_that_is_gone(run, output):
    Path("project.tps").write_text("LM=0\nIMAGE=photos/gone.png\nID=7\nLM=0\nIMAGE=photos/0.png\nID=8\n")
    assert run(*FIT, "project.tps", "-o", output).status == 1
    assert [label.empty for label in aamkit.read_labels(output)] == [True, False]


def test_curves_that_were_drawn_before_any_landmark_stay_curves(run, project):
    curve = "CURVES=1\nPOINTS=3\n10 20\n30 40\n50 90\nIMAGE=photos/0.png\nID=8\n"
    Path("project.tps").write_text(f"LM=0\n{curve}")
    assert run(*FIT, "project.tps", "-o", "done.tps").status == 0 and Path("done.tps").read_text().endswith(curve)
    assert np.abs(aamkit.read_labels("done.tps", format="tps").points - project[:1].points).mean() < 1.2


def test_an_empty_record_gets_the_object_that_has_no_label_yet(run, new_heads):
    write_image("pair.png", np.hstack([new_heads[0].image, new_heads[1].image]))
    both = np.array([new_heads[0].points, new_heads[1].points + np.array([256, 0])])
    for known in (0, 1):
        aamkit.write_labels(aamkit.Labels.from_arrays(["pair.png"] * 2, [both[0] * np.nan, both[known]]), "pair.tps")
        run(*FIT, "pair.tps", "-o", "done.tps", "--force")
        assert np.abs(aamkit.read_labels("done.tps").points - both[[1 - known, known]]).mean() < 1


def test_a_filled_coco_project_keeps_what_aamkit_does_not_model_and_its_worst_keep_their_ids(run, project):
    names = project.names[::-1]
    manual = np.column_stack([project[0].points[::-1], [2] * len(names)]).ravel().tolist()
    coco = {
        "info": {"description": "mine"},
        "images": [{"id": 70 + i, "file_name": f"photos/{i}.png", "license": 3} for i in range(3)],
        "categories": [{"id": 5, "name": "head", "keypoints": names}, {"id": 6, "name": "ruler"}],
        "annotations": [
            {"id": 901, "image_id": 70, "category_id": 5, "keypoints": manual},
            {"id": 902, "image_id": 71, "category_id": 5, "keypoints": [0] * len(manual), "tag": "b"},
            {"id": 903, "image_id": 71, "category_id": 6, "bbox": [1, 2, 3, 4]},
        ],
    }
    Path("project.json").write_text(json.dumps(coco))
    assert run(*FIT, "project.json", "-o", "done.json", "--worst", 2).status == 0
    done, worst = (json.loads(Path(name).read_text()) for name in ("done.json", "done-worst.json"))
    by_id = {entry["id"]: entry for entry in done["annotations"]}
    assert done["info"] == coco["info"] and done["categories"][0]["keypoints"] == list(names)
    assert by_id[901]["keypoints"] == manual and by_id[902]["tag"] == "b" and by_id[903] == coco["annotations"][2]
    assert np.abs(np.reshape(by_id[902]["keypoints"], (-1, 3))[::-1, :2] - project[1].points).mean() < 1.2
    fitted = [entry for entry in worst["annotations"] if "keypoints" in entry]
    assert len(fitted) == 2 and all(entry == by_id[entry["id"]] for entry in fitted)


def test_a_filled_deeplabcut_project_keeps_its_individuals(run, project):
    items = [replace(project[0], individual="zoe"), replace(project[1], points=project[1].points * np.nan, box=None)]
    aamkit.write_labels(replace(project, items=tuple(items)), "CollectedData_me.csv")
    assert run(*FIT, "CollectedData_me.csv", "-o", "CollectedData_done.csv").status == 0
    done = aamkit.read_labels("CollectedData_done.csv")
    assert [label.individual for label in done] == ["zoe"] * 2 and np.abs(done.points - project[:2].points).mean() < 1.2


@pytest.mark.parametrize("sources", [["photos", "--format", "labelme"], ["marks", "photos"]])
def test_a_folder_with_a_label_file_for_some_images_is_filled_in(run, project, sources):
    aamkit.write_labels(project[:2], sources[0], "labelme")
    assert run(*FIT, *sources, "-o", "done.json").status == 0
    done = aamkit.read_labels("done.json")
    assert [label.likelihood is None for label in done] == [True] * 2 + [False] * 4
    np.testing.assert_allclose(done.points[:2], project.points[:2], atol=1e-5)


def test_the_worst_of_a_cvat_project_keep_their_frames(run, project):
    items = (
        replace(label, points=label.points * np.nan, box=None) if i == 4 else label for i, label in enumerate(project)
    )
    aamkit.write_labels(replace(project, items=tuple(items)), "project.xml", "cvat")
    assert run(*FIT, "project.xml", "-o", "done.xml", "--to", "cvat", "--worst", 1).status == 0
    frames = [
        re.findall(r"<image id=.*? name=\S+", Path(name).read_text()) for name in ("project.xml", "done-worst.xml")
    ]
    assert frames[1] == frames[0][4:5]


def test_a_table_whose_y_points_up_is_read_as_the_images_show(run, project):
    flipped = (replace(label, points=(0, 256) + label.points * (1, -1), box=None) for label in project)
    aamkit.write_labels(replace(project, items=tuple(flipped), edges=()), "up.csv")
    assert run(*FIT, "up.csv", "-o", "done.json").status == 0
    assert np.abs(aamkit.read_labels("done.json").points - project.points).max() < 1.5


def test_the_worst_fits_are_written_as_labels_to_correct(run, new_heads):
    noisy = new_heads[3].image + np.random.default_rng(0).normal(0, 60, new_heads[3].image.shape)
    write_image("photos/3.png", noisy.clip(0, 255).astype(np.uint8))
    assert run(*FIT, "photos", "-o", "out.csv", "--worst", 2).status == 0
    worst = aamkit.read_labels("out-worst.json")
    least = {
        row["image"]: min(float(row[key]) for key in row if key.endswith("_likelihood")) for row in rows("out.csv")
    }
    assert worst[0].image.name == "3.png" and [least[label.image.name] for label in worst] == sorted(least.values())[:2]


def test_the_worst_of_a_yolo_set_are_a_set_of_their_own_and_its_labels_are_inputs(run):
    assert run(*FIT, "photos", "-o", "set/data.yaml", "--worst", 2).status == 0
    assert [len(aamkit.read_labels(name)) for name in ("set", "set/data-worst")] == [6, 2]
    assert "also an input" in run(*FIT, "set/data.yaml", "-o", "set/again.yaml", "--force").err


@pytest.mark.parametrize("output", ["out.xml", "out.xml --to cvat", "out.csv --to dlc", "photos --to labelme"])
def test_results_are_labels_for_other_tools(run, project, output):
    assert run(*FIT, "photos", "-o", *output.split()).status == 0
    labels = aamkit.read_labels(output.split()[0]).in_order(project.names)
    assert np.abs(labels.points - project.points).mean() < 1.2


def test_overlays_and_masks_mirror_the_folder(run, model, project):
    replace(model, edges=((0, 1), (1, 2), (2, 0))).save("ring.aam")
    shutil.copy("photos/0.png", "photos/0.jpg")
    write_image("photos/more/0.png", BLANK)
    assert run("fit", "ring.aam", "photos", "-o", "out.csv", "--overlays", "drawn", "--masks", "masks").status == 0
    assert read_image("drawn/1.jpg").shape == (256, 256, 3) and len(list(Path("drawn").rglob("*.jpg"))) == 8
    centre = np.argwhere(read_image("masks/0.png.png") == 255).mean(0)[::-1]
    assert np.linalg.norm(centre - project[0].points[:3].mean(0)) < 4 and not read_image("masks/more/0.png").any()
    replace(model, edges=((0, 1),)).save("open.aam")
    assert "no closed outline" in run("fit", "open.aam", "photos", "-o", "b.csv", "--masks", "b").err
