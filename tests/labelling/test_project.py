"""That no label is lost or brought back, whatever happens to the label file."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

import aamkit
from aamkit.core.errors import AamkitError, OutputError
from aamkit.labelling import labelfile
from aamkit.labelling.importing import new_schema
from aamkit.labelling.labelfile import LabelFile
from aamkit.labelling.project import Project
from aamkit.labelling.records import Edit, Instance, Landmark, Line, Point, Ruler
from aamkit.labelling.snapshot import Scales
from aamkit.labelling.store import ConflictError

pytestmark = [pytest.mark.usefixtures("in_process"), pytest.mark.filterwarnings("ignore::aamkit.AamkitWarning")]


@pytest.fixture
def opened(tmp_path, photos):
    def opened(name="heads.json", *sources, format=None):
        sources = [tmp_path / source for source in ("photos", *sources)]
        return closing(Project(LabelFile(tmp_path / name, format), sources, photos[:0]))

    return opened


def change(project, number, **fields):
    key = f"photos/{number}.png"
    project.edit(Edit({key: structs.replace(project.store[key], **fields)}))


def instance(project, points, state="pinned"):
    ids = project.store.notes.schema.ids
    return Instance({id: Point(tuple(at), state) for id, at in zip(ids, points.tolist(), strict=False)})


def accept(project, number, points):
    change(project, number, accepted=(instance(project, points),), draft=None)


def written(path, format=None):
    return {int(x.image.stem): x for x in aamkit.read_labels(path, path.parent / "photos", format).labelled()}


def test_only_what_was_accepted_reaches_the_label_file(opened, photos, tmp_path):
    with opened() as project:
        change(project, 2, draft=(instance(project, photos[1].points),))
        project.wait()
        assert not (tmp_path / "heads.json").exists()
        half = instance(project, photos[0].points, "proposed").points | instance(project, photos[0].points[:3]).points
        change(project, 1, accepted=(Instance(half),))
    [label] = written(tmp_path / "heads.json").values()
    assert label.present.tolist() == [True] * 3 + [False] * 3
    with opened() as project:
        assert project.store["photos/2.png"].draft == (instance(project, photos[1].points),)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("a.json", None),
        ("a.tps", None),
        ("a.csv", None),
        ("a.csv", "dlc"),
        ("a.xml", "dlib"),
        ("a.xml", "cvat"),
        ("a", "labelme"),
        ("a", "pts"),
    ],
)
def test_a_file_of_any_format_is_corrected_in_place(opened, photos, tmp_path, name, format):
    aamkit.write_labels(photos[:3], tmp_path / name, format)
    before = LabelFile(tmp_path / name).digest()
    with opened(name):
        pass
    assert LabelFile(tmp_path / name).digest() == before
    with opened(name) as project:
        accept(project, 1, photos[0].points + 3)
        change(project, 2, accepted=None)
        accept(project, 4, photos[3].points)
    assert not project.problem
    labels = written(tmp_path / name, format)
    assert list(labels) == [1, 3, 4]
    expected = photos.points[[0, 2, 3]] + np.reshape([3, 0, 0], (3, 1, 1))
    np.testing.assert_allclose([label.points for label in labels.values()], expected, atol=0.51)
    assert len(list(project.folder.glob("before-*.zip"))) == 1


def test_a_tps_project_keeps_its_records_and_finds_its_images(opened, photos, tmp_path):
    lines = "".join(f"{x} {256 - y}\n" for x, y in photos[1].points)
    (tmp_path / "a.tps").write_text(f"LM=0\nIMAGE=3.png\nID=moth 9\nLM=6\n{lines}IMAGE=2.png\nID=moth 7\n")
    with opened("a.tps") as project:
        accept(project, 3, photos[2].points)
    labels = written(tmp_path / "a.tps")
    assert [(number, label.extra["id"]) for number, label in labels.items()] == [(3, "moth 9"), (2, "moth 7")]


def test_landmarks_change_without_loss_and_a_new_one_is_not_hidden(opened, photos, tmp_path):
    aamkit.write_labels(photos[:2], tmp_path / "heads.json")
    with opened() as project:
        first = project.store.notes.schema
        kept = (Landmark(first.ids[0], "left"), *first.landmarks[2:], Landmark("new", "ear"))
        project.edit(Edit({}, structs.replace(first, landmarks=kept, lines=(Line(first.ids[2:5], curve=True),))))
        accept(project, 3, photos[2].points)
        project.wait()
        labels = aamkit.read_labels(tmp_path / "heads.json")
        assert (labels.names, labels.curves[0].indices) == (("left", *"cdef", "ear"), (1, 2, 3))
        np.testing.assert_allclose(labels[0].points[:5], photos[0].points[[0, 2, 3, 4, 5]])
        assert labels[0].unknown.tolist() == [False] * 5 + [True]
        project.edit(Edit({}, structs.replace(first, revision=project.store.notes.schema.revision)))
    np.testing.assert_allclose(written(tmp_path / "heads.json")[1].points, photos[0].points)


@pytest.mark.parametrize("while_open", [False, True])
def test_changes_by_another_program_are_kept(opened, photos, tmp_path, while_open):
    def elsewhere():
        moved = replace(photos[0], points=photos[0].points + 0.25)
        aamkit.write_labels(replace(photos, items=(moved, photos[4])), tmp_path / "heads.json")

    with opened() as project:
        for number in (1, 2):
            accept(project, number, photos[number - 1].points)
        project.wait()
        if while_open:
            elsewhere()
            accept(project, 3, photos[2].points)
    if not while_open:
        elsewhere()
        with opened() as project:
            accept(project, 3, photos[2].points)
    labels = written(tmp_path / "heads.json")
    assert sorted(labels) == [1, 3, 5]
    np.testing.assert_allclose(labels[1].points, photos[0].points + 0.25)
    assert project.store["photos/2.png"].draft


def test_a_deleted_file_does_not_come_back_but_its_points_remain(opened, photos, tmp_path):
    with opened() as project:
        accept(project, 1, photos[0].points)
    (tmp_path / "heads.json").unlink()
    with opened() as project:
        assert "back in progress" in project.note
        assert project.store["photos/1.png"].draft == (instance(project, photos[0].points),)
    assert not (tmp_path / "heads.json").exists()


def test_a_label_that_was_removed_is_not_imported_again(opened, photos, tmp_path):
    aamkit.write_labels(photos[:2], tmp_path / "old.xml", "cvat")
    with opened("heads.json", "old.xml") as project:
        change(project, 1, accepted=None)
    with opened("heads.json", "old.xml"):
        pass
    assert list(written(tmp_path / "heads.json")) == [2]


def test_a_models_fits_are_opened_as_drafts(opened, photos, tmp_path):
    fitted = replace(photos[1], likelihood=np.full(6, 0.5))
    aamkit.write_labels(replace(photos, items=(photos[0], fitted)), tmp_path / "fits.json")
    with pytest.raises(AamkitError, match="nobody has checked"), opened("fits.json"):
        pass
    assert not (tmp_path / "fits.json.aamkit").exists()
    with opened("heads.json", "fits.json") as project:
        assert project.store["photos/2.png"].draft[0].likelihoods == [0.5] * 6
    assert list(written(tmp_path / "heads.json")) == [1]


def test_an_edit_that_missed_the_label_file_reaches_it_at_the_next_start(opened, photos, tmp_path, monkeypatch):
    def full(*arguments):
        raise OutputError("no space left")

    with opened() as project, monkeypatch.context() as patch:
        accept(project, 1, photos[0].points)
        project.wait()
        patch.setattr(labelfile, "write_labels", full)
        accept(project, 1, photos[0].points + 5)
        project.wait()
        assert (project.problem, project.behind) == ("no space left", True)
        shutil.copytree(tmp_path, copy := tmp_path.with_name(f"{tmp_path.name}-killed"))
    with closing(Project(LabelFile(copy / "heads.json"))):
        pass
    np.testing.assert_allclose(written(copy / "heads.json")[1].points, photos[0].points + 5)


def test_a_full_disk_or_a_stale_edit_changes_nothing(opened, photos):
    with opened() as project:
        stale = Edit({"photos/1.png": structs.replace(project.store["photos/1.png"], skipped=True)})
        accept(project, 1, photos[0].points)
        project.wait()
        before = project.store.records
        with pytest.raises(ConflictError):
            project.edit(stale)
        project.store._database.execute("PRAGMA max_page_count = 1")
        with pytest.raises(OutputError, match="full"):
            change(project, 1, accepted=(instance(project, photos[1].points),) * 200)
        assert project.store.records == before
    with opened() as project:
        assert project.store.records == before


def test_a_ruler_holds_for_the_images_that_follow(opened, photos):
    with opened() as project:
        accept(project, 1, photos[0].points)
        for number, length in ((3, 10), (5, 20)):
            change(project, number, ruler=Ruler(((0, 0), (60, 80)), length, "mm"))
        accept(project, 2, photos[1].points)
        scales = Scales(project.catalogue, project.store.records)
        spacings = [scales.of(key)[0] for key in project.catalogue.entries]
    assert [spacing and spacing.x for spacing in spacings] == [None, 0.1, 0.1, 0.1, 0.2, 0.2]


def test_a_bad_fit_to_the_object_is_no_negative_once_the_object_is_labelled(opened, photos, tmp_path):
    low, high = photos[0].points.min(0), photos[0].points.max(0)
    with opened() as project:
        change(project, 1, negatives=((0, 0, 20, 20), (*(low + 4).tolist(), *(high - low).tolist())))
        accept(project, 1, photos[0].points)
    assert [each.box for each in aamkit.read_labels(tmp_path / "heads.json").negatives] == [(0, 0, 20, 20)]


def test_any_file_name_is_kept(photos, tmp_path):
    names = ["a#1.png", "50% 翼.png", os.fsdecode(b"caf\xe9.png")]
    for name in names:
        shutil.copy(photos[0].image, tmp_path / name)
    with closing(Project(LabelFile(tmp_path / "a.json"), [tmp_path / name for name in names], photos[:0])) as project:
        record = structs.replace(project.store[""], accepted=(instance(project, photos[0].points),))
        project.edit(Edit(dict.fromkeys(project.catalogue.entries, record)))
    assert {label.image.name for label in aamkit.read_labels(tmp_path / "a.json")} == set(names)


def test_edges_become_lines_and_come_back(new_heads):
    schema = new_schema(new_heads)
    assert len(schema.lines) < len(new_heads.edges) / 3
    assert schema.blank().edges == new_heads.edges


@pytest.mark.parametrize(
    ("output", "source", "cause"),
    [
        ("a.json", "nowhere", "does not exist"),
        ("a.json", "empty", "no images"),
        ("a.png", "photos", "which format"),
        ("photos/1.png", "photos/1.png", "also an input"),
        ("a.tps", "clip.mp4", "cannot name the frames"),
        ("notes.json", "photos", "not read"),
    ],
)
def test_a_bad_start_is_refused_and_leaves_nothing(photos, tmp_path, output, source, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "clip.mp4").touch()
    (tmp_path / "notes.json").write_text('{"mine": 1}')
    before = set(tmp_path.rglob("*"))
    with pytest.raises(AamkitError, match=cause):
        Project(LabelFile(tmp_path / output), [tmp_path / source])
    assert set(tmp_path.rglob("*")) == before


def test_a_store_that_is_damaged_or_newer_is_named(opened):
    with opened() as project:
        pass
    with closing(sqlite3.connect(project.store.path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(AamkitError, match="later aamkit"), opened():
        pass
    project.store.path.write_bytes(b"\1" * 5000)
    with pytest.raises(AamkitError, match="damaged"), opened():
        pass
