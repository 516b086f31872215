import json
import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aamkit
from aamkit.labelling.worker import Stopped, Worker

# Spread over the head, so that a few clicks make a whole object.
FEW = [0, 4, 8, 17, 21, 24]


@pytest.fixture
def in_process(monkeypatch):
    """Workers run on the thread that waits for them, which spares starting processes."""

    def run(self, function, *arguments, progress=lambda doing, share: None, unwanted=lambda: False):
        def report(doing, share):
            if self._closed or unwanted():
                raise Stopped
            progress(doing, share)

        report("", 0)
        return function(*arguments, progress=report)

    monkeypatch.setattr(Worker, "run", run)


@pytest.fixture
def photos(tmp_path, new_heads):
    """Six drawn heads as `photos/1.png` and so on, with a few of their true points."""
    items = []
    for number, label in enumerate(new_heads[:6], 1):
        aamkit.write_image(path := tmp_path / "photos" / f"{number}.png", label.image)
        items.append(replace(label, image=path, points=label.points[FEW].round(2), box=None))
    return aamkit.Labels(tuple(items), tuple("abcdef"), ((0, 1), (1, 2)))


@pytest.fixture(scope="session")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    return playwright, program


@pytest.fixture(scope="module")
def browser(chromium):
    with chromium[0].sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium[1], args=["--disable-gpu"])


class Tab:
    """The labelling page, driven by real mouse and key events."""

    def __init__(self, page):
        self.page = page

    def settle(self):
        """Wait until every edit is saved and drawn."""
        self.page.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        self.see("#saved", "Saved")

    def see(self, selector, text):
        self.page.locator(selector, has_text=text).first.wait_for()

    @property
    def name(self):
        return self.page.inner_text("#name")

    def screen(self, point):
        """Where a point of the image is in the window."""
        self.settle()
        stage = self.page.locator("#stage[data-camera]")
        camera, box = json.loads(stage.get_attribute("data-camera")), stage.bounding_box()
        return (
            np.multiply(point, camera["scale"]) + np.array([camera["x"] + box["x"], camera["y"] + box["y"]])
        ).tolist()

    def click(self, point, **options):
        self.page.mouse.click(*self.screen(point), **options)

    def drag(self, start, end):
        start, end = self.screen(start), self.screen(end)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(start[0] + 6, start[1])
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def points(self):
        """(objects, L, 2) as the page has them."""
        self.settle()
        script = """async () => {
            const {state} = await import("./state.js");
            const places = (object) => state.schema.landmarks.map(({id}) => object.points[id]?.at ?? [null, null]);
            return state.image.objects.map(places);
        }"""
        return np.array(self.page.evaluate(script), float)

    def photograph(self, name):
        """With SCREENSHOTS naming a folder, save the screen there, light and dark."""
        for scheme in ("dark", "light") if (folder := os.environ.get("SCREENSHOTS")) else ():
            self.page.emulate_media(color_scheme=scheme)
            self.page.wait_for_timeout(400)
            self.page.screenshot(path=Path(folder, f"{name}-{scheme}.png"))


@pytest.fixture
def visit(browser):
    """Opens an address at laptop size. No script may fail, and no request may go elsewhere."""
    troubles = []

    def visit(address):
        page = stack.enter_context(browser.new_context(viewport={"width": 1366, "height": 700})).new_page()
        page.set_default_timeout(240_000)  # Long enough to compile the kernels on a busy machine.
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: request.url.startswith(address) or troubles.append(request.url))
        page.goto(address)
        return Tab(page)

    with ExitStack() as stack:
        yield visit
    assert not troubles
