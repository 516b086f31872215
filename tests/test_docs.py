"""The manual and the docstrings are true: their Python runs, commands and links exist, and nothing is left out."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

import aamkit
from aamkit.cli import app
from aamkit.demo.project import write_project

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SOURCE = Path(aamkit.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(("aamkit", *path.relative_to(SOURCE).with_suffix("").parts))
    for path in sorted(SOURCE.rglob("*.py"))
    if b">>> " in path.read_bytes()
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONS = {
    name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")}
    for name, command in typer.main.get_command(app).commands.items()
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    """Each block, after as many empty lines as make a traceback point into the page."""
    blocks = (block for block in BLOCK.finditer(text(page)) if block[1] == "python")
    return ["\n" * text(page).count("\n", 0, block.start(2)) + block[2] for block in blocks]


@pytest.fixture(scope="module")
def demo_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_project(folder, examples=20, tests=4, frames=20)
    return folder


@pytest.fixture
def in_demo_project(demo_project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo_project, tmp_path / "project"))
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name)
def test_python_blocks_run(page, in_demo_project):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples_run(module, in_demo_project):
    """Each sees only what a user has after the first lines of docs/api.md, and nothing of its own module."""
    scope = {"aamkit": aamkit, "np": np, "labels": aamkit.read_labels("train.json"), "model": aamkit.load("model.aam")}
    result = doctest.testmod(importlib.import_module(module), globs=scope, optionflags=doctest.ELLIPSIS)
    assert result.attempted and not result.failed


def test_every_public_name_has_an_example_and_is_in_the_reference():
    listed = set(re.findall(r"`(\w+)", text(ROOT / "docs" / "api.md")))
    assert [name for name in aamkit.__all__ if ">>> " not in getattr(aamkit, name).__doc__] == []
    assert [name for name in aamkit.__all__ if name not in listed] == []


@each_page
def test_the_manual_takes_every_name_from_aamkit_itself(page):
    assert re.findall(r"(?:from|import) aamkit\.[\w.]+", "".join(python_blocks(page))) == []


@each_page
def test_commands_and_their_options_exist(page):
    for line in re.findall(r"(?:^(?:\$ )?|`|/bin/)aamkit ([a-z][^`\n]*)", "\n".join(_shell_text(page)), re.MULTILINE):
        command, *words = shlex.split(line, comments=True)
        used = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
        assert command in OPTIONS and used <= OPTIONS[command] | {"--help"}, line


def _shell_text(page):
    yield from (code.replace("\\\n", " ") for language, code in BLOCK.findall(text(page)) if language != "python")
    yield from re.findall(r"`[^`\n]+`", BLOCK.sub("", text(page)))


@each_page
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]+))?\)", BLOCK.sub("", text(page))):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings], anchor


def test_every_option_is_mentioned():
    words = set(re.findall(r"[\w-]+", "".join(map(text, PAGES))))
    missing = sorted(set().union(*OPTIONS.values()) - words)
    assert missing == []
