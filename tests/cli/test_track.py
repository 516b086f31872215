import csv
import signal
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import aamkit
from aamkit.demo import draw_video
from aamkit.io.images import write_image
from aamkit.io.output import locked
from aamkit.io.video import read_frames, write_video
from aamkit.tracking import keyframes


@pytest.fixture(scope="module")
def frames():
    return draw_video(24, 3, leave=True)


@pytest.fixture(autouse=True)
def clip(run, model, frames):
    model.save("heads.aam")
    with write_video("clip.mp4") as write:
        for frame in frames:
            write(frame.image, frame.time)


def rows(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def points(row):
    return np.reshape([float(row[key] or "nan") for key in row if key.endswith(("_x", "_y"))], (-1, 2))


def folder_of(frames):
    for i, frame in enumerate(frames):
        write_image(f"frames/{i}.png", frame.image)


def test_a_row_for_each_frame_and_every_other_output(run, frames):
    others = ("--overlay", "seen.mp4", "--report", "report.html", "--save-model", "adapted.aam")
    result = run("track", "heads.aam", "clip.mp4", "-o", "out.csv", *others)
    assert result.status == 0 and "24 frames" in result.out
    table = rows("out.csv")
    assert list(table[0])[:5] == ["frame", "time", "status", "found", "confidence"]
    for i, (row, frame) in enumerate(zip(table, frames, strict=True)):
        assert int(row["frame"]) == i and float(row["time"]) == pytest.approx(frame.time, abs=1e-4)
        if frame.inside == 0:
            assert row["status"] == "lost" and np.isnan(points(row)).all()
    assert abs(points(table[-1]) - frames[-1].points).mean() < 1.5
    assert len(list(read_frames("seen.mp4"))) == 24 and "Outliers" in Path("report.html").read_text()
    assert aamkit.load("adapted.aam").names == aamkit.load("heads.aam").names


def test_a_sticker_is_drawn(run, frames):
    write_image("red.png", np.full((32, 32, 3), (255, 0, 0), np.uint8))
    assert run("track", "heads.aam", "clip.mp4", "-o", "out.csv", "--overlay", "a.mp4", "--sticker", "red.png")[0] == 0
    x, y = frames[0].points.mean(0).astype(int)
    np.testing.assert_allclose(next(iter(read_frames("a.mp4"))).rgb[y, x], (255, 0, 0), atol=25)


def test_deeplabcut_predictions(run, model):
    assert run("track", "heads.aam", "clip.mp4", "-o", "one.csv", "--to", "dlc").status == 0
    lines = list(csv.reader(Path("one.csv").read_text().splitlines()))
    assert [line[0] for line in lines[:4]] == ["scorer", "bodyparts", "coords", "0"]
    assert lines[1][1:4] == [model.names[0]] * 3 and lines[2][1:4] == ["x", "y", "likelihood"]
    assert len(lines) == 27 and {len(line) for line in lines} == {1 + 3 * len(model.names)}
    assert float(lines[3][3]) > 0.6 and lines[3 + 12][1:4] == ["", "", "0"]
    assert run("track", "heads.aam", "clip.mp4", "-o", "two.csv", "--to", "dlc", "--count", 2).status == 0
    assert Path("two.csv").read_text().splitlines()[1].endswith("individual2")


def test_all_numbers_the_objects(run):
    assert run("track", "heads.aam", "clip.mp4", "-o", "out.csv", "--all").status == 0
    assert {(row["status"] == "lost", row["object"]) for row in rows("out.csv")} == {(False, "0"), (True, "")}


def test_a_count_gives_every_object_a_row(run):
    result = run("track", "heads.aam", "clip.mp4", "-o", "out.csv", "--count", 2, "--frames", ":4")
    expected = [(str(frame), *row) for frame in range(4) for row in (("0", "tracked"), ("1", "lost"))]
    assert [(row["frame"], row["object"], row["status"]) for row in rows("out.csv")] == expected
    assert "4 lost" in result.out


def test_the_worst_frames_are_corrected_and_given_back_as_keyframes(run, frames):
    assert run("track", "heads.aam", "clip.mp4", "-o", "a.csv", "--worst", 1).status == 0
    worst = aamkit.read_labels("a-worst.json")
    index = int(worst[0].image.name.removeprefix("clip.mp4#"))
    table = [row for row in rows("a.csv") if row["found"] == "1"]
    mean = {int(row["frame"]): np.mean([float(row[f"{name}_likelihood"]) for name in worst.names]) for row in table}
    assert len(worst) == 1 and mean[index] <= np.quantile(list(mean.values()), 0.2)
    corrected = frames[2].points + 1
    aamkit.write_labels(aamkit.Labels.from_arrays(["clip.mp4#2"], [corrected], worst.names), "keys.json")
    assert run("track", "heads.aam", "clip.mp4", "--keyframes", "keys.json", "--frames", "1:4", "-o", "b.csv")[0] == 0
    assert [row["frame"] for row in rows("b.csv")] == ["1", "2", "3"]
    np.testing.assert_allclose(points(rows("b.csv")[1]), corrected, atol=0.01)


def test_measures_and_unlikely_points(run, model):
    measure = f"gap=distance:{model.names[0]},{model.names[1]}"
    assert run("track", "heads.aam", "clip.mp4", "-o", "a.csv", "--measure", measure, "--min-likelihood", 0.7)[0] == 0
    first = rows("a.csv")[0]
    assert float(first["gap"]) == pytest.approx(np.linalg.norm(points(first)[0] - points(first)[1]), abs=0.01)
    cells = [(row[f"{name}_x"], float(row[f"{name}_likelihood"])) for row in rows("a.csv") for name in model.names]
    assert all(bool(x) == (likelihood >= 0.7) for x, likelihood in cells if abs(likelihood - 0.7) > 1e-3)


def test_a_second_run_on_one_output_is_refused(run):
    with locked("out.csv"):
        assert "another run" in run("track", "heads.aam", "clip.mp4", "-o", "out.csv").err


def test_a_terminated_run_keeps_every_output(run, monkeypatch):
    update = aamkit.MultiTracker.update

    def interrupted(self, image, time):
        if time > 0.15:
            signal.raise_signal(signal.SIGTERM)
        return update(self, image, time)

    monkeypatch.setattr(aamkit.MultiTracker, "update", interrupted)
    others = ("--overlay", "seen.mp4", "--report", "report.html", "--save-model", "adapted.aam")
    assert run("track", "heads.aam", "clip.mp4", "-o", "out.csv", *others).status == 128 + signal.SIGTERM
    assert len(rows("out.csv")) == len(list(read_frames("seen.mp4"))) == 5
    assert "Likelihood" in Path("report.html").read_text() and aamkit.load("adapted.aam")


def test_from_a_first_frame_or_a_box(run, frames, monkeypatch):
    monkeypatch.setattr(keyframes, "train", partial(aamkit.train, preset="fast"))
    folder_of(frames[:6])
    aamkit.write_labels(aamkit.Labels.from_arrays(["frames/0.png"], [frames[0].points]), "first.json")
    assert run("track", "--first-frame", "first.json", "frames", "-o", "a.csv", "--rate", 25).status == 0
    assert abs(points(rows("a.csv")[-1]) - frames[5].points).mean() < 2 and rows("a.csv")[-1]["time"] == "0.2"
    assert run("track", "--box", "120,80,80,100", "frames", "-o", "b.csv").status == 0
    np.testing.assert_allclose(points(rows("b.csv")[0])[[0, -1]], [(120, 80), (200, 180)], atol=0.5)
    assert {row["status"] for row in rows("b.csv")} == {"tracked"}
    assert run("track", "heads.aam", "--box", "100,70,120,120", "frames", "-o", "c.csv").status == 0
    assert abs(points(rows("c.csv")[-1]) - frames[5].points).mean() < 1


def test_several_videos_give_the_same_tables_and_a_bad_one_stops_no_other(run):
    Path("more").mkdir()
    Path("more/clip.mp4").write_bytes(Path("clip.mp4").read_bytes())
    Path("bad.mp4").write_text("not a video")
    run("track", "heads.aam", "clip.mp4", "-o", "alone.csv")
    result = run("track", "heads.aam", "bad.mp4", "clip.mp4", "more/clip.mp4", "-o", "out", "--jobs", 2)
    assert result.status == 1 and "bad.mp4" in result.err
    assert rows("out/clip.csv") == rows("out/more/clip.csv") == rows("alone.csv")


def test_a_damaged_frame_is_named_and_gets_a_lost_row(run, frames):
    folder_of(frames[:5])
    Path("frames/3.png").write_text("damaged")
    result = run("track", "heads.aam", "frames", "-o", "out.csv")
    assert result.status == 1 and "frame 3" in result.err
    assert [row["status"] for row in rows("out.csv")] == [*["tracked"] * 3, "lost", "tracked"]


def test_frames_that_break_off_keep_what_came_before(run, frames):
    folder_of(frames[:4])
    Path("frames/3.png").write_text("damaged")
    result = run("track", "heads.aam", "frames", "-o", "out.csv", "--overlay", "seen.mp4")
    assert result.status == 1 and "frame 3" in result.err and "out.csv" in result.err
    assert len(rows("out.csv")) == len(list(read_frames("seen.mp4"))) == 3


def test_watching_needs_no_table(run, model):
    shown, before = [], sorted(Path().iterdir())
    ((_, tally),) = aamkit.track_videos(model, ["clip.mp4"], None, show=lambda picture, caption: shown.append(caption))
    assert len(shown) == tally.frames and shown[0] == "frame 0: tracked" and sorted(Path().iterdir()) == before


def test_a_camera(run, frames, monkeypatch):
    class Camera:
        def __init__(self, number):
            self.images = (frame.image[..., ::-1] for frame in frames[:5])

        def read(self):
            image = next(self.images, None)
            return image is not None, image

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    result = run("track", "heads.aam", "--camera", 0, "-o", "out.csv")
    assert "camera 0 stopped" in result.err
    assert rows("out.csv")[-1]["frame"] == "4" and abs(points(rows("out.csv")[-1]) - frames[4].points).mean() < 1.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clip.mp4 -o out.csv", "give a model and a video"),
        ("heads.aam clip.mp4", "with -o"),
        ("heads.aam none.mp4 -o out.csv", "none.mp4 does not exist"),
        ("heads.aam clip.mp4 -o out.txt", "not a .csv"),
        ("heads.aam clip.mp4 -o out.csv --overlay clip.mp4 --force", "also an input"),
        ("heads.aam clip.mp4 -o out.csv --overlay out.gif", "video format"),
        ("heads.aam clip.mp4 -o out.csv --sticker a.png", "--overlay"),
        ("heads.aam clip.mp4 -o out.csv --overlay a.mp4 --object axes", "3D shape"),
        ("heads.aam clip.mp4 -o out.csv --all --to dlc", "--count"),
        ("heads.aam clip.mp4 -o out.csv --frames 5", "not a range"),
        ("heads.aam clip.mp4 -o out.csv --frames 5:2", "range of frames is empty"),
        ("heads.aam clip.mp4 -o out.csv --frames 90:", "no frames from 90"),
        ("clip.mp4 -o out.csv --box 1,2,3", "four numbers"),
        ("clip.mp4 -o out.csv --box 0,0,900,20", "not a part"),
    ],
)
def test_mistakes_are_named_and_write_nothing(run, arguments, message):
    result = run("track", *arguments.split())
    assert result.status == 1 and message in result.err
    assert sorted(path.name for path in Path().iterdir()) == ["clip.mp4", "heads.aam"]
