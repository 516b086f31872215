import pytest
from PIL import Image

import aamkit
from aamkit.demo.project import write_heads


@pytest.fixture(autouse=True)
def model_file(model, tmp_path):
    model.save(tmp_path / "model.aam")


def test_the_page_and_the_template_are_written_and_not_replaced_unasked(run, new_heads, tmp_path):
    write_heads(tmp_path, "test", new_heads[:2])
    arguments = ("report", "model.aam", "--labels", "test.json", "-o", "report.html", "--template", "template.png")
    assert run(*arguments).status == 0
    assert "test-02.jpg" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with Image.open(tmp_path / "template.png") as template:
        assert template.getchannel("A").getextrema() == (0, 255)
    assert "--force" in run(*arguments).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "-o report.html"),
        (("-o", "model.aam", "--force"), ".html"),
        (("--template", "model.aam", "--force"), "also an input"),
        (("--template", "template.jpg"), ".png"),
        (("-o", "a.html", "--y-up"), "--labels"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(run, tmp_path, arguments, cause):
    result = run("report", "model.aam", *arguments)
    assert result.status == 1
    assert cause in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["model.aam"]
    assert aamkit.load("model.aam").method == "cascade"
