"""How long the labelling page keeps a user waiting, in Chromium, while the model trains on all cores.

Times run from the mouse or key event to the first frame that is drawn with the answer. The project has 5,000 images,
which are links to the photographs of one set, and 30 labels.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from harness import DATA, Rows
from playwright.sync_api import Page, sync_playwright

import aamkit

IMAGES, LABELS, ROUNDS, DRAGS = 5000, 30, 6, 4
# Each set, and the pixels to which its images are enlarged.
PROJECTS = (("wild-faces", None), ("chests", None), ("otoliths", 24e6))
WATCH = """async () => {
    const { state, onUpdate } = await import("./state.js");
    const others = () => JSON.stringify({ ...(state.dragged ?? state.image.objects[0])?.points, [state.selected]: 0 });
    window.state = state;
    window.waits = [];
    let watched = null;
    const watch = (read) => ({ timeStamp }) => (watched = { read, before: read(), timeStamp });
    addEventListener("pointermove", (event) => event.buttons && watch(others)(event), true);
    addEventListener("keydown", watch(() => state.image.key), true);
    onUpdate(() => {
        if (!watched || watched.read() === watched.before) return;
        waits.push(performance.now() - watched.timeStamp);
        watched = null;
    });
}"""


def write_project(folder: Path, name: str, pixels: float | None) -> None:
    labels, items = aamkit.read_labels(DATA / name / "train.json")[: 2 * LABELS], []
    (folder / "photos").mkdir()
    for number, label in enumerate(labels):
        image, path = aamkit.read_image(label.image), folder / "photos" / f"{number}.jpg"
        zoom = np.sqrt(pixels / image.shape[0] / image.shape[1]) if pixels else 1.0
        aamkit.write_image(path, cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC))
        items.append(aamkit.Label(path, (label.points + 0.5) * zoom - 0.5))
    for number in range(len(items), IMAGES):
        os.link(items[number % len(items)].image, folder / "photos" / f"{number}.jpg")
    aamkit.write_labels(replace(labels, items=tuple(items[: LABELS - ROUNDS // 2])), folder / "labels.json")


@contextmanager
def served(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-c", "from aamkit.cli import main; main()", "label", "photos", "-o", "labels.json"]
    cores = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    with subprocess.Popen([*command, "--no-browser"], cwd=folder, env=cores, stdout=subprocess.PIPE, text=True) as run:
        try:
            yield run.stdout.readline().split()[-1]
        finally:
            run.terminate()
            run.communicate()


def waited(page: Page, action: object, *arguments: object) -> float:
    action(*arguments)
    page.wait_for_function("() => waits.length", polling=20)
    return page.evaluate("waits.splice(0)[0]")


def drag(page: Page, index: int) -> float:
    stage = page.locator("#stage")
    box, camera = stage.bounding_box(), json.loads(stage.get_attribute("data-camera"))
    at = page.evaluate("(i) => state.image.objects[0].points[state.schema.landmarks[i].id].at", index)
    x, y = np.multiply(at, camera["scale"]) + np.array([camera["x"] + box["x"], camera["y"] + box["y"]])
    page.mouse.move(x, y)
    page.mouse.down()
    wait = waited(page, page.mouse.move, x + 4, y)
    page.mouse.up()
    page.wait_for_function("() => !state.unsaved", polling=20)
    return wait


def measure() -> Rows:
    for name, pixels in PROJECTS:
        with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
            write_project(Path(folder), name, pixels)
            page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(300_000)
            refits, images, learning = [], [], []
            with served(Path(folder)) as address:
                page.goto(address)
                page.evaluate(WATCH)
                page.wait_for_function("() => state.image?.objects.length && state.status.model.labels", polling=50)
                for _ in range(ROUNDS):
                    page.wait_for_timeout(3000)  # A user looks at an image for longer than this.
                    count, start = page.evaluate("state.status.model.labels"), time.perf_counter()
                    images.append(waited(page, page.keyboard.press, "Enter"))
                    refits += [drag(page, index) for index in range(DRAGS)]
                    while page.request.get(f"{address}status").json()["model"]["labels"] == count:
                        time.sleep(0.05)
                    learning.append(time.perf_counter() - start)
        title = f"{name}{f' at {pixels / 1e6:.0f} megapixels' if pixels else ''}"
        for what, values, unit in (
            ("refit", refits, "ms"),
            ("next image", images, "ms"),
            ("new label learned", learning, "s"),
        ):
            yield f"{title}: {what}, median", np.median(values), unit
            yield f"{title}: {what}, slowest", max(values), unit
