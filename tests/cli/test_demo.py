import re
from functools import partial

import aamkit
from aamkit.demo import project
from aamkit.io.video import video_info


def test_the_demo_learns_fits_and_tracks_and_keeps_other_files(run, tmp_path, monkeypatch):
    monkeypatch.setattr(project, "write_project", partial(project.write_project, examples=20, tests=4, frames=40))
    folder = tmp_path / "aamkit-demo"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    assert "--force" in run("demo").err
    assert len(list(folder.iterdir())) == 1

    result = run("demo", "--force")
    assert result.status == 0
    assert float(re.search(r"Found 4 of 4 new heads, with a mean error of (\S+) pixels", result.out)[1]) < 1.5
    assert int(re.search(r"through (\d+) of 40 frames", result.out)[1]) >= 36
    assert (folder / "notes.txt").read_text() == "mine"
    assert (folder / "fits.png").is_file()
    assert video_info(folder / "tracked.mp4").frames == 40
    assert aamkit.read_labels(folder / "train.json").names == aamkit.load(folder / "model.aam").names
