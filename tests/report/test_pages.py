import shutil
from dataclasses import replace

import numpy as np
import pytest

import aamkit
from aamkit.report.model import write_report
from aamkit.report.track import TrackLog

ODD = "</script><img src=x onerror=alert(1)> {{ 7 * 7 }} $\\frac$ 翼"
PICTURE = "canvas => canvas.toDataURL()"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards demands that the page made no error and no request."""
    page, troubles = browser.new_page(), []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def visit(path, width=1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield visit
    page.close()
    assert not troubles


@pytest.fixture(scope="module")
def report(solid_model, new_heads, tmp_path_factory):
    names, path = (ODD, *solid_model.names[1:]), tmp_path_factory.mktemp("report") / "report.html"
    model = replace(solid_model, names=names)
    write_report(path, model, aamkit.evaluate(model, replace(new_heads, names=names)), ODD)
    return path


def test_each_kind_of_slider_changes_the_picture(visit, report):
    page = visit(report)
    groups = page.locator("fieldset").all()
    assert page.locator("#modes legend").all_inner_texts() == ["Shape", "Appearance", "Combined"]
    page.uncheck("[type=checkbox]")
    for group in groups:
        canvas = group.locator("xpath=ancestor::form").locator("canvas")
        before = canvas.evaluate(PICTURE)
        group.locator("input").first.fill("2")
        assert canvas.evaluate(PICTURE) != before


def test_the_buttons_draw_a_random_object_and_the_mean_again(visit, report):
    page = visit(report)
    mean = page.locator("#modes canvas").evaluate(PICTURE)
    page.click("text=Random")
    assert page.locator("#modes canvas").evaluate(PICTURE) != mean
    page.click("[type=reset]")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.locator("#modes canvas").evaluate(PICTURE) == mean


def test_names_stay_text_and_the_page_fits_a_phone(visit, report):
    page = visit(report, width=360)
    assert page.inner_text("h1") == ODD
    assert ODD in page.locator("td").all_text_contents()
    assert page.locator("#worst img").count() == 8


def test_the_batch_page_ranks_the_fits_finds_a_wrong_label_and_shows_the_specimen_under_the_pointer(
    visit, model, heads, tmp_path
):
    items = [replace(label, image=tmp_path / f"<b>{i}.png", box=None) for i, label in enumerate(heads[:14])]
    for label, drawn in zip(items, heads, strict=False):
        aamkit.write_image(label.image, drawn.image)
    items[0] = replace(items[0], points=items[0].points + 90 * (np.arange(36) == 5)[:, None])
    aamkit.write_labels(replace(heads, items=tuple(items[:1])), tmp_path / "project.json")
    batch = aamkit.gather(model, [tmp_path / "project.json", *(label.image for label in items)])
    outcome = aamkit.fit_batch(model, batch, aamkit.Outputs(tmp_path / "out.csv"))
    aamkit.write_batch_report(tmp_path / "batch.html", model, outcome, ODD)
    page = visit(tmp_path / "batch.html", width=360)
    page.click("text=Show more")
    ranked = [outcome.names[index] for index in outcome.least_confident(13)]
    assert page.locator("#gallery figure b").all_inner_texts() == [*ranked, "<b>0.png"]
    assert page.locator("#outliers b").first.inner_text() == "<b>0.png" and model.names[5] in page.inner_text(
        "#outliers"
    )
    before = page.get_attribute(".grid .mesh", "d")
    page.hover(".scatter .manual", force=True)
    assert page.inner_text("#plane figure b") == "<b>0.png" and page.get_attribute(".grid .mesh", "d") != before


def test_a_model_of_one_example_and_two_points_has_a_page(visit, heads, tmp_path):
    with pytest.warns(aamkit.AamkitWarning):
        model = aamkit.train(aamkit.Labels.from_arrays([heads[0].image], [heads[0].points[[0, 8]]]), preset="fast")
    write_report(tmp_path / "one.html", model)
    assert visit(tmp_path / "one.html").locator("#errors, #solid").count() == 0


@pytest.mark.parametrize("objects", [0, 1, 2])
def test_the_tracking_page_plots_what_the_states_hold(visit, state_of, heads, tmp_path, objects):
    log = TrackLog()
    for frame, identity in np.ndindex(10, objects):
        status = "lost" if frame > 7 else "tracked"
        log.add(state_of(heads[frame].points, time=frame / 30, identity=identity, status=status, outliers=0.1))
    log.write(tmp_path / "track.html", ODD)
    page = visit(tmp_path / "track.html", width=360)
    titles = [title.split()[0] for title in page.locator("h2").all_inner_texts()]
    overall = ["Confidence", "Outliers", "Updates", "Pose"]
    assert titles == ["Paths", "Speed", "Likelihood"] * objects + overall * bool(objects)
    assert ("20.0%" in page.inner_text(".facts")) == bool(objects)
