"""Whole jobs in a real browser."""

import csv
import io
import queue
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

import aamkit
from aamkit.cli import main
from aamkit.demo.video import draw_video
from aamkit.labelling import live
from aamkit.labelling.app import labelling
from aamkit.labelling.labelfile import LabelFile

pytestmark = pytest.mark.filterwarnings("ignore::aamkit.AamkitWarning")

ODD = "<img src=x onerror=alert(1)> 翼"


def screenshot(tab):
    return np.array(Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB"), int)


def exported(tab, what):
    """Press one of the buttons of the export dialog, and give the path that it names."""
    before = tab.page.inner_text("#exported")
    tab.page.click(f"#export-{what}")
    tab.page.locator("#exported", has_text=re.compile(f"^(?!{re.escape(before)}$)(Wrote|It failed)")).wait_for()
    return re.match("Wrote (.*)", tab.page.inner_text("#exported"))[1]


def test_photographs_become_labels_a_table_and_a_model(in_process, visit, photos, tmp_path):
    truth = {label.image.name: label.points for label in photos}
    with labelling(LabelFile(tmp_path / "heads.json"), [tmp_path / "photos"]) as (_, address):
        tab = visit(address)
        tab.see("#hint", "Click each landmark")
        tab.photograph("empty")
        for point in truth["1.png"]:
            tab.click(point)
        tab.page.dblclick("#landmarks li")
        for name in (ODD, *"bcdef"):
            tab.page.keyboard.type(name)
            tab.press("Enter")
        tab.press("j")
        for index in (0, 1, 2, 0):
            tab.click(truth["1.png"][index])
        tab.see("#lines", "Outline 1")
        tab.press("m")
        tab.click((20, 230))
        tab.click((220, 230))
        tab.page.keyboard.type("50")
        tab.photograph("ruler")
        tab.press("Enter")
        tab.see("#scale", "0.25 mm, measured here")
        tab.photograph("first")
        tab.press("Enter")

        tab.see("#standing", "Proposed")
        tab.see("#scale", "from 1.png")
        tab.photograph("proposed")
        second, proposed = tab.name, tab.points()[0]
        assert np.median(np.linalg.norm(proposed - truth[second], axis=1)) < 15
        tab.drag(proposed[0], truth[second][0])
        assert (tab.points()[0, 1:] != proposed[1:]).any()
        for index in range(1, 5):
            tab.drag(tab.points()[0, index], truth[second][index])
        tab.press("ArrowRight", "ArrowRight", "ArrowUp")
        assert tab.points()[0, 4] == pytest.approx(truth[second][4] + (2, -1), abs=0.5)
        tab.press("Control+z", "n", "h")
        tab.see("#landmarks li.hidden", "not visible")
        tab.photograph("corrected")
        tab.press("Enter")

        skipped = tab.name
        tab.press("s")
        tab.see("#standing", "Proposed")
        drafted = tab.name
        tab.press("x")
        tab.see("#standing", "In progress")
        tab.page.mouse.move(5, 5)
        tab.press("Shift+R")
        tab.see("#list-fitted[aria-pressed=true]", "Fitted 2")
        tab.page.wait_for_selector("#accept-page")
        tab.photograph("gallery")
        tab.press("e")
        tab.page.select_option("#format", "dlc")
        labels, table, model = (exported(tab, what) for what in ("labels", "table", "model"))
        tab.photograph("export")
        tab.press("Escape", "?")
        tab.photograph("help")
        assert not tab.page.locator("img[src=x]").count()

    truth[second][5] = np.nan
    own = aamkit.read_labels(tmp_path / "heads.json")
    for written in (own.labelled(), aamkit.read_labels(labels)):
        assert written.names == (ODD, *"bcdef")
        assert [label.image.name for label in written] == ["1.png", second]
        np.testing.assert_allclose(written.points, [truth["1.png"], truth[second]], atol=0.5)
    assert own.edges == ((0, 1), (1, 2), (2, 0))
    assert [label.spacing.x for label in own.labelled()] == pytest.approx([0.25, 0.25], rel=0.01)
    assert [negative.image.name for negative in own.negatives] == [drafted]
    with open(table, encoding="utf-8") as file:  # noqa: PTH123
        rows = {row["image"]: row for row in csv.DictReader(file)}
    assert rows.keys() == truth.keys() - {skipped}
    assert {name for name, row in rows.items() if row["accepted"] == "1"} == {"1.png", second}
    assert rows[drafted]["found"] == "0"
    assert aamkit.load(model).summary.examples == 2


def test_a_click_lands_on_its_pixel_at_any_zoom_in_a_rotated_jpeg(in_process, visit, tmp_path):
    """The spots are found in screenshots, so nothing here relies on the page's own arithmetic."""
    upright, spots = np.zeros((2600, 1500, 3), np.uint8), [(701, 1233), (903, 1431), (640, 1500)]
    for (x, y), reach, channel in zip(spots, (30, 6, 1), range(3), strict=True):
        upright[y - reach : y + reach + 1, x - reach : x + reach + 1, channel] = 255
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.jpg", exif=tags, quality=98, subsampling=0)

    def centre(channel):
        pixels = screenshot(tab)[50:640, 180:1080]
        weights = (pixels[..., channel] - np.delete(pixels, channel, 2).max(2) - 60).clip(0)
        rows, columns = np.indices(weights.shape)
        return np.average(columns, weights=weights) + 180.5, np.average(rows, weights=weights) + 50.5

    with labelling(LabelFile(tmp_path / "spots.json"), [tmp_path / "turned.jpg"], names="rgb") as (session, address):
        session.learner.close()
        tab = visit(address)
        tab.see("#hint", "Click landmark 1 (r)")
        tab.press("v", "q")
        for channel, turns in enumerate((1, 4, 8)):
            tab.press("0")
            tab.page.mouse.move(*tab.screen(spots[channel]))
            for _ in range(turns):
                tab.page.mouse.wheel(0, -300)
            tab.settle()
            while tab.page.evaluate("import('./picture.js').then((picture) => picture.isLoading())"):
                tab.settle()
            tab.settle()
            tab.page.mouse.click(*centre(channel))
        tab.press("v", "q")
        tab.photograph("zoomed")
        tab.press("Enter")
    np.testing.assert_allclose(aamkit.read_labels(tmp_path / "spots.json").points[0], spots, atol=0.5)


def test_a_video_becomes_a_track(in_process, visit, model, tmp_path):
    frames = list(draw_video(24, 5, size=(240, 200)))
    with aamkit.write_video(tmp_path / "clip.mp4") as write:
        for frame in frames:
            write(frame.image, frame.time)
    with labelling(LabelFile(tmp_path / "clip.json"), [tmp_path / "clip.mp4"], model) as (_, address):
        tab = visit(address)
        tab.see("#standing", "Proposed")
        tab.page.keyboard.press("Space")
        tab.see("#frame", "Frame 23 of")
        slider = tab.page.locator("#slider").bounding_box()
        tab.page.mouse.click(slider["x"] + slider["width"] * 0.44, slider["y"] + slider["height"] / 2)
        tab.see("#name", "clip.mp4#10")
        tab.press(".")
        tab.see("#name", "clip.mp4#11")
        pinned = frames[11].points[0] + (2, 3)
        tab.drag(tab.points()[0, 0], pinned)
        tab.press("2")
        tab.photograph("video")
        tab.press("Enter")
        tab.page.wait_for_selector("#ticks i")
        tab.press("e")
        table = exported(tab, "table")
    [label] = aamkit.read_labels(tmp_path / "clip.json")
    assert (label.image.name, label.individual) == ("clip.mp4#11", "2")
    with open(table, encoding="utf-8") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    points = np.array([[[row[f"{name}_{axis}"] for axis in "xy"] for name in model.names] for row in rows], float)
    assert points[11, 0] == pytest.approx(pinned, abs=0.5)
    assert np.linalg.norm(points - [frame.points for frame in frames], axis=2).mean() < 2


@contextmanager
def command(folder, *arguments):
    """`aamkit label` as a process, and the address that it prints."""
    line = [sys.executable, "-c", "from aamkit.cli import main; main()", "label", *arguments, "--no-browser"]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_a_kill_loses_nothing(visit, photos, tmp_path):
    points = photos[0].points
    with command(tmp_path, "photos", "-o", "heads.tps", "--names", "a,b,c,d,e,f") as (process, address):
        tab = visit(address)
        for point in points[:4]:
            tab.click(point)
        tab.settle()
        process.kill()
        tab.see("#banner", "cannot be reached")
        tab.photograph("stopped")
        tab.page.close()
    assert not (tmp_path / "heads.tps").exists()

    with command(tmp_path, "-o", "heads.tps") as (process, address):
        tab = visit(address)
        tab.see("#hint", "Click landmark 5 (e)")
        tab.click(points[4])
        tab.settle()
        tab.page.reload()
        tab.see("#hint", "Click landmark 6 (f)")
        tab.click(points[5])
        tab.press("Enter")
        process.terminate()
        assert "heads.tps has 1 accepted image" in process.stdout.read()
        assert process.wait() == 0
    np.testing.assert_allclose(aamkit.read_labels(tmp_path / "heads.tps").points, [points], atol=0.5)


def test_a_missing_object_is_pointed_out_and_unlikely_points_are_hidden(in_process, visit, photos, tmp_path):
    points, likelihood = photos[1].points, np.array([0.9, 0.2, 0.6, 0.4, 0.9, 0.9])
    pair = photos[0], replace(photos[0], points=photos[0].points / 2)
    aamkit.write_labels(replace(photos, items=pair), tmp_path / "heads.json")
    aamkit.write_labels(replace(photos, items=(replace(photos[1], likelihood=likelihood),)), tmp_path / "fits.json")
    with labelling(LabelFile(tmp_path / "heads.json"), [tmp_path / "fits.json"]) as (_, address):
        tab = visit(address)
        tab.see("#hint", "Your other images have 2 objects")
        tab.press("Shift+H", "Enter")
    written = aamkit.read_labels(tmp_path / "heads.json")[2].points
    np.testing.assert_allclose(written, np.where(likelihood[:, None] < 0.5, np.nan, points), atol=0.01)


def test_a_second_tab_and_a_full_disk_cost_one_drag_at_most(in_process, visit, photos, tmp_path):
    aamkit.write_labels(photos[:1], tmp_path / "heads.json")
    points = photos[0].points.copy()
    with ExitStack() as stack:
        session, address = stack.enter_context(labelling(LabelFile(tmp_path / "heads.json")))
        session.learner.close()
        first, second = (visit(address) for _ in range(2))
        for tab in (first, second):
            tab.page.click(".tile")
            tab.see("#standing", "Accepted")
        second.page.route("**/status*", lambda route: None)  # It hears of nothing, as when its laptop sleeps.
        first.drag(points[0], points[0] + 9)
        points[0] += 9
        first.settle()
        second.drag(points[1], points[1] + 9)
        second.see("#message", "changed in another tab")
        np.testing.assert_allclose(second.points()[0], points, atol=0.5)
        second.page.close()

        with session.store.lock:
            session.store._database.execute("PRAGMA query_only = 1")
        first.drag(points[2], points[2] - 9)
        points[2] -= 9
        first.see("#banner", "not saved yet")
        first.photograph("full")
        first.page.keyboard.press("Delete")
        with session.store.lock:
            session.store._database.execute("PRAGMA query_only = 0")
        first.settle()
        first.press("Control+z", "Control+y")
    np.testing.assert_allclose(aamkit.read_labels(tmp_path / "heads.json").points, [points], atol=0.5)


def test_a_camera_is_shown_live(visit, model, new_heads, tmp_path, monkeypatch):
    addresses, pictures = queue.Queue(), [new_heads[0].image[..., ::-1]]

    def read():
        time.sleep(0.2)
        return pictures[-1] is not None, pictures[-1]

    monkeypatch.setattr(cv2, "VideoCapture", lambda number: SimpleNamespace(read=read, release=lambda: None))
    monkeypatch.setattr(live, "open_browser", addresses.put)
    monkeypatch.chdir(tmp_path)
    model.save("heads.aam")
    with ThreadPoolExecutor() as pool:
        pool.submit(main, ["track", "heads.aam", "--camera", "0", "--show", "-o", "out.csv"])
        try:
            tab = visit(addresses.get(timeout=100))
            tab.see("#caption", "tracked")
            tab.photograph("live")
            pictures.append(np.full_like(pictures[0], 200))
            tab.see("#caption", "lost")
            assert screenshot(tab)[300, 683] == pytest.approx([200] * 3, abs=2)
        finally:
            pictures.append(None)
    tab.see("#caption", "ended")
