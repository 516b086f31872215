from dataclasses import replace
from typing import NamedTuple

import pytest

from aamkit.cli import main
from aamkit.io.images import write_image
from aamkit.io.labels import write_labels


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def project(tmp_path, model, new_heads):
    """Puts `heads.aam`, six images in `photos/` and their `labels.json` in `tmp_path`, and gives the labels."""
    model.save(tmp_path / "heads.aam")
    items = [replace(label, image=tmp_path / "photos" / f"{i}.png") for i, label in enumerate(new_heads[:6])]
    for label, drawn in zip(items, new_heads, strict=False):
        write_image(label.image, drawn.image)
    labels = replace(new_heads, items=tuple(items))
    write_labels(labels, tmp_path / "labels.json")
    return labels
