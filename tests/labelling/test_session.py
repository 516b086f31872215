"""The loop behind the page: proposals, pins, training and what is served."""

import csv
import os
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import cv2
import httpx
import numpy as np
import pytest
from msgspec import structs

import aamkit
from aamkit.core.errors import AamkitError
from aamkit.labelling import learning
from aamkit.labelling.app import labelling
from aamkit.labelling.labelfile import LabelFile
from aamkit.labelling.pictures import Part, Picture
from aamkit.labelling.proposals import Proposer, Trained
from aamkit.labelling.records import Edit, Instance, Landmark, Point, Record
from aamkit.labelling.results import Results
from aamkit.labelling.worker import Stopped, Worker

pytestmark = pytest.mark.filterwarnings("ignore::aamkit.AamkitWarning")


@pytest.fixture
def start(in_process, tmp_path, photos):
    """Opens the photographs, and waits for the model."""

    def start(model=None, sources=("photos",)):
        file = LabelFile(tmp_path / "heads.json")
        session, address = stack.enter_context(labelling(file, [tmp_path / each for each in sources], model))
        session.learner.learning.wait()
        return session, address

    with ExitStack() as stack:
        yield start


@pytest.fixture
def proposer(model):
    return Proposer((Trained(model, model.names),))


def error(instance, label, ids):
    return np.linalg.norm(instance.array(ids) - label.points, axis=1).mean()


def test_a_pin_stays_and_brings_a_lost_object_with_it(proposer, model, new_heads):
    label, ids = new_heads[0], model.names
    canvas = np.pad(label.image, ((0, 0), (0, 300), (0, 0)), "edge")
    lost = {id: Point((x + 280, y), "proposed") for id, (x, y) in zip(ids, label.points.tolist(), strict=True)}
    mine = {"chin": Point(tuple(label.points[4].tolist()), "pinned"), "nose_tip": Point(None, "hidden")}
    fitted = proposer.refit(canvas, Instance(lost | mine))
    assert fitted.points.items() >= mine.items()
    assert np.nanmean(np.linalg.norm(fitted.array(ids) - label.points, axis=1)) < 2


@pytest.mark.parametrize("move", ["mirror", "turn"])
def test_an_object_is_flipped_or_turned(proposer, model, new_heads, move):
    label, ids = new_heads[1], model.names
    image = np.ascontiguousarray(label.image[:, ::-1] if move == "mirror" else label.image[::-1, ::-1])
    truth = replace(label, points=abs(label.points - (255, 0 if move == "mirror" else 255)))
    wrong = label.points - label.points.mean(0) + truth.points.mean(0)
    start = Instance({id: Point(tuple(at), "pinned") for id, at in zip(ids, wrong.tolist(), strict=True)})
    moved = proposer.refit(image, start, move=move)
    assert moved.mirrored == (move == "mirror")
    assert error(proposer.refit(image, moved), truth, ids) < 2


def test_training_sees_accepted_labels_and_negatives_only(start, photos, tmp_path, monkeypatch):
    seen, train = [], learning.train
    monkeypatch.setattr(learning, "train", lambda labels, **options: seen.append(labels) or train(labels, **options))
    aamkit.write_labels(photos[:2], tmp_path / "heads.json")
    session, _ = start()
    image = session.next()
    assert len(image["objects"][0].likelihoods) == 6
    session.edit(Edit({image["key"]: Record(draft=tuple(image["objects"]), negatives=((0, 0, 40, 40),))}))
    session.learner.learning.wait()
    assert [(len(labels), len(labels.negatives)) for labels in seen] == [(2, 0), (2, 1)]


def test_large_images_are_learned_from_small_copies(photos, tmp_path):
    large = np.zeros((6000, 9000), np.uint8)
    points = np.array([[7000.0, 4000], [7700, 4100], [7300, 4600]])
    for x, y in points.astype(int):
        large[y - 8 : y + 9, x - 8 : x + 9] = 255
    aamkit.write_image(path := tmp_path / "large.bmp", large)
    small, [step] = learning._in_memory(aamkit.Labels.from_arrays([path], [points]), lambda *_: None)
    image = small[0].image
    assert step == 2
    assert image.size < large.size / 20
    rows, columns = np.indices(image.shape)
    centre = np.average(columns, weights=image), np.average(rows, weights=image)
    assert small[0].points.mean(0) == pytest.approx(centre, abs=0.02)


def test_a_given_model_proposes_and_the_own_one_adds_a_new_landmark(start, model, new_heads):
    session, _ = start(model)
    schema, first = session.store.notes.schema, session.image("photos/1.png")
    [proposal] = first["objects"]
    assert error(proposal, new_heads[0], schema.ids) < 2
    cheek = tuple(new_heads[0].points[[2, 24]].mean(0).tolist())
    points = {id: Point(point.at, "pinned") for id, point in proposal.points.items()} | {"new": Point(cheek, "pinned")}
    wider = structs.replace(schema, landmarks=(*schema.landmarks, Landmark("new", "cheek")))
    session.edit(Edit({first["key"]: Record(accepted=(Instance(points),))}, wider))
    session.learner.learning.wait()
    [proposal] = session.image("photos/2.png")["objects"]
    assert error(proposal, new_heads[1], schema.ids) < 2
    assert proposal.points["new"].at == pytest.approx(new_heads[1].points[[2, 24]].mean(0), abs=8)


def test_a_model_of_colour_lets_a_grey_image_be_labelled(start, model, new_heads, tmp_path):
    aamkit.write_image(tmp_path / "photos" / "2.png", new_heads[1].image[..., 1].copy())
    session, _ = start(replace(model, mix=(0.3, 0.6, 0.1, 0.0)))
    assert not session.learner.problem
    [proposal] = session.image("photos/2.png")["objects"]
    assert error(session.refit("photos/2.png", proposal), new_heads[1], session.store.notes.schema.ids) < 2


def test_the_most_doubtful_image_comes_next_but_empty_ones_not_in_a_row(start, model, new_heads, tmp_path):
    covered = new_heads[3].image.copy()
    covered[165:] = covered[165:].mean((0, 1))
    aamkit.write_image(tmp_path / "photos" / "4.png", covered)
    for name in ("7.png", "8.png"):
        aamkit.write_image(tmp_path / "photos" / name, np.full((99, 99), 90, np.uint8))
    session, _ = start(model)
    while len(session.order.doubts) < 8:  # Scouting is limited in time.
        session.order.doubts |= learning.scout(
            session.learner.proposer,
            {k: tmp_path / k for k in session.order.candidates() if k not in session.order.doubts},
            lambda *_: None,
        )
    assert session.order.after("") == "photos/7.png"
    session.project.edit(Edit({"photos/7.png": Record(skipped=True)}))
    assert session.order.after("photos/7.png") == "photos/4.png"


def test_a_track_is_reviewed_through_the_worst_frame_of_each_stretch(tmp_path):
    results, likelihoods = Results(tmp_path, "a"), np.full(45, 0.9)
    likelihoods[[20, 21, 22, 40]] = 0.3, 0.1, 0.2, 0.5
    objects = ([Instance({"a": Point((0, 0), "proposed", p)})] for p in likelihoods.tolist())
    results.add(((f"v#{frame}", each) for frame, each in enumerate(objects)), 1)
    assert results.ranked()[:2] == ["v#21", "v#40"]
    assert len(results.ranked()) == 3
    assert not Results(tmp_path, "ab").ranked()


def test_tracks_keep_their_objects_whatever_order_they_were_labelled_in(start, model, new_heads, tmp_path):
    left, right = new_heads[:2]
    with aamkit.write_video(tmp_path / "pair.mp4") as write:
        for frame in range(8):
            write(np.hstack([left.image, right.image]), frame / 25)
    session, _ = start(model, ["pair.mp4"])
    session.learner.close()
    ids = session.store.notes.schema.ids

    def labelled(points, **changes):
        own = {id: Point(tuple(at), "pinned") for id, at in zip(ids, points.tolist(), strict=True)}
        return Instance(own | {ids[0]: Point(None, "hidden")}, **changes)

    places = left.points, right.points + np.array([256, 0])
    first, later = (labelled(places[0]), labelled(places[1], individual="male")), tuple(map(labelled, places[::-1]))
    session.project.edit(Edit({"pair.mp4#0": Record(first), "pair.mp4#5": Record(later), "pair.mp4#7": Record(())}))
    session.export("table", "coco", False)
    while session.jobs.job.running:
        time.sleep(0.05)
    rows = list(csv.DictReader((tmp_path / "heads-export" / "pair-track.csv").read_text().splitlines()))
    assert {(row["object"], float(row["chin_x"]) > 256) for row in rows[:14]} == {("1", False), ("male", True)}
    hidden = [row["frame"] for row in rows if not row[f"{model.names[0]}_x"]]
    assert hidden == [row["frame"] for row in rows if row["accepted"] == "1"] == [*"005577"]
    assert [row["status"] for row in rows[14:]] == ["lost", "lost"]


def test_only_the_projects_images_are_served_and_bad_requests_are_refused(start, tmp_path):
    (tmp_path / "photos" / "2.png").write_bytes(b"\x89PNG broken")
    session, address = start(sources=["photos/1.png", "photos/2.png"])
    with httpx.Client(base_url=address, trust_env=False) as client:
        assert client.get("picture", params={"key": "photos/1.png"}).headers["content-type"] == "image/jpeg"
        assert "2.png" in client.get("image", params={"key": "photos/2.png"}).json()["problem"]
        for key in ("photos/3.png", "photos/../photos/3.png", str(tmp_path / "photos/3.png"), "photos/1.png#0", ""):
            for path in ("picture", "image"):
                assert "not part of this project" in client.get(path, params={"key": key}).text
            assert client.post("edit", json={"records": {key: {"skipped": True}}}).status_code == 400
        twins = {"landmarks": [{"id": "a", "name": "x"}, {"id": "b", "name": "x"}]}
        far = {"draft": [{"points": {"a": {"at": [1e99, 0], "state": "pinned"}}}]}
        for body in ({"records": {}, "schema": twins}, {"records": {"photos/1.png": far}}, [], {"records": 1}):
            assert client.post("edit", json=body).status_code == 400
        assert client.post("export", json={"what": "labels", "format": "../x"}).status_code == 400
    assert not session.store.revision


def test_a_second_run_on_the_same_labels_is_refused(start):
    start()
    with pytest.raises(AamkitError, match="another run"):
        start()


def test_contrast_reaches_all_of_sixteen_bits():
    pixels = np.full((64, 4100), 30_000, np.uint16)
    pixels[:, 2048:] += 20
    pixels[0, :2] = 0, 65_535
    picture = Picture(pixels)
    part = Part("", step=picture.step, black=picture.automatic[0], white=picture.automatic[1])
    shown = cv2.imdecode(np.frombuffer(picture.encode(part), np.uint8), 0)
    assert shown.shape == (16, 1025)
    assert shown[8, [511, 512]] == pytest.approx([0, 255], abs=8)


def test_a_worker_is_another_process_that_can_be_stopped_and_may_die(tmp_path, monkeypatch):
    (tmp_path / "tasks.py").write_text(
        "import os\n"
        "def who(progress): return os.getpid()\n"
        "def die(progress): os._exit(1)\n"
        "def endless(progress):\n"
        "    while True: progress('waiting', 0.5)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import tasks

    with closing(Worker(0)) as worker:
        told, first = [], worker.run(tasks.who)
        with pytest.raises(Stopped):
            worker.run(tasks.endless, progress=lambda *news: told.append(news), unwanted=lambda: bool(told))
        assert told[0] == ("waiting", 0.5)
        assert worker.run(tasks.who) == first != os.getpid()
        with pytest.raises(AamkitError, match="was ended"):
            worker.run(tasks.die)
        assert worker.run(tasks.who) != first
