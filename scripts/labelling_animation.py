"""Make docs/labelling.webp: the real page in Chromium, driven over drawn heads.

python scripts/labelling_animation.py
"""

import io
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from msgspec import structs
from PIL import Image, ImageDraw
from playwright.sync_api import Page, sync_playwright

import aamkit
from aamkit.demo import draw_heads
from aamkit.labelling.app import labelling
from aamkit.labelling.labelfile import LabelFile
from aamkit.labelling.records import Edit, Line

OUTPUT = Path(__file__).resolve().parents[1] / "docs" / "labelling.webp"
WINDOW, WIDTH, QUALITY = (1200, 680), 900, 55
LANDMARKS = [0, 2, 4, 6, 8, 17, 15, 19, 21, 24, 28, 32]
LINES = [(0, 1, 2, 3, 4), (5, 6), (7, 8), (10, 11)]
ARROW = np.array([(0, 0), (0, 19), (5, 15), (8, 22), (11, 21), (8, 14), (14, 14)])
HEADS, CORRECTED, NEAR = 24, 2, 0.035
STATE = "async () => { window.state = (await import('./state.js')).state }"


class Film:
    """Screenshots with the mouse pointer drawn in."""

    def __init__(self, page: Page) -> None:
        self.page, self.frames, self.durations, self.pointer = page, [], [], None

    def shoot(self, milliseconds: int) -> None:
        self.page.wait_for_function("() => !state.unsaved")
        self.page.wait_for_timeout(500)
        frame = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
        if self.pointer is not None:
            ImageDraw.Draw(frame).polygon((ARROW + self.pointer + 3).ravel().tolist(), "white", "black")
        self.frames.append(frame.resize((WIDTH, WIDTH * WINDOW[1] // WINDOW[0]), Image.Resampling.LANCZOS))
        self.durations.append(milliseconds)

    def move(self, point: np.ndarray) -> None:
        stage = self.page.locator("#stage")
        box, camera = stage.bounding_box(), json.loads(stage.get_attribute("data-camera"))
        self.pointer = point * camera["scale"] + (camera["x"] + box["x"], camera["y"] + box["y"])
        self.page.mouse.move(*self.pointer.tolist())

    def points(self) -> np.ndarray:
        return np.array(
            self.page.evaluate("state.schema.landmarks.map(({ id }) => state.image.objects[0].points[id].at)")
        )


def correct(film: Film, truth: np.ndarray) -> None:
    """Drag the worst points to their places."""
    while (gaps := np.linalg.norm(film.points() - truth, axis=1)).max() > NEAR * np.ptp(truth, axis=0).max():
        start, end = film.points()[gaps.argmax()], truth[gaps.argmax()]
        film.move(start)
        film.shoot(350)
        film.page.mouse.down()
        film.move(end)
        film.page.mouse.up()
        film.shoot(350)


def perform(film: Film, truths: dict[str, np.ndarray]) -> None:
    page = film.page
    page.wait_for_function("() => state.image && state.status")
    film.shoot(900)
    for point in truths[page.evaluate("state.image.name")]:
        film.move(point)
        page.mouse.down()
        page.mouse.up()
        film.shoot(230)
    for number in range(CORRECTED):
        page.keyboard.press("Enter")
        page.wait_for_function("(n) => state.status.model.labels > n && !state.status.model.doing", arg=number)
        page.wait_for_function("() => state.image.objects.length")
        film.shoot(1100)
        correct(film, truths[page.evaluate("state.image.name")])
    page.keyboard.press("Enter")
    page.click("text=Fit the rest")
    film.pointer = None
    page.wait_for_selector("#accept-page")
    page.wait_for_selector("#message", state="hidden")
    film.shoot(3500)


def main() -> None:
    heads = draw_heads(HEADS, seed=1, turn=25, size=512)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        folder, truths = Path(name), {}
        for number, head in enumerate(heads, 1):
            aamkit.write_image(folder / f"head-{number:02}.png", head.image)
            truths[f"head-{number:02}.png"] = head.points[LANDMARKS]
        names = [heads.names[index] for index in LANDMARKS]
        with labelling(LabelFile(folder / "heads.json"), [folder], names=names) as (session, address):
            schema = session.store.notes.schema
            lines = tuple(Line(tuple(schema.ids[i] for i in line)) for line in LINES)
            session.edit(Edit({}, structs.replace(schema, lines=lines)))
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport=dict(zip(("width", "height"), WINDOW, strict=True)))
            page.set_default_timeout(600_000)
            page.goto(address)
            page.evaluate(STATE)
            perform(film := Film(page), truths)
    first, *rest = film.frames
    first.save(OUTPUT, save_all=True, append_images=rest, duration=film.durations, quality=QUALITY, minimize_size=True)
    print(f"{OUTPUT}: {len(film.frames)} frames, {OUTPUT.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
