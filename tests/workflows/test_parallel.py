import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import aamkit
from aamkit.cli import app
from aamkit.core.errors import AamkitError, AamkitWarning, ImageError, OptionError
from aamkit.demo import draw_video
from aamkit.io.images import write_image
from aamkit.io.video import write_video
from aamkit.workflows import cluster as clusters
from aamkit.workflows import parallel
from aamkit.workflows.batch import fit_batch
from aamkit.workflows.outputs import Outputs
from aamkit.workflows.parallel import check_stop, run_each
from aamkit.workflows.sources import gather


def test_results_come_in_order_and_errors_as_values():
    def task(model, number):
        time.sleep(0.002 * (number % 3))
        if number == 4:
            raise ImageError("bad")
        return number

    results = list(run_each(task, None, range(20), jobs=3))
    assert str(results.pop(4)) == "bad" and results == [n for n in range(20) if n != 4]


def test_items_are_drawn_only_as_they_are_needed():
    items = iter(range(1000))
    with closing(run_each(lambda model, number: number, None, items, jobs=2)) as results:
        assert next(results) == 0
    assert next(items) <= 2 * parallel.BACKLOG


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_generator_may_fill_one_array_again_and_again(jobs):
    def frames(buffer):
        for number in range(40):
            buffer[:] = number
            yield buffer

    assert list(run_each(lambda model, frame: frame[0], None, frames(np.zeros(3)), jobs)) == list(range(40))


def test_long_tasks_end_when_their_results_are_no_longer_wanted():
    def task(model, seconds):
        for _ in range(100 * seconds):
            check_stop()
            time.sleep(0.01)
        finished.append(seconds)

    finished, before = [], set(threading.enumerate())
    with closing(run_each(task, None, [0, 60, 60], jobs=2)) as results:
        next(results)
    assert finished == [0] and set(threading.enumerate()) <= before


def test_fit_many_equals_one_fit_after_another(model, new_heads, tmp_path):
    images = [label.image for label in new_heads[:4]]
    with pytest.warns(AamkitWarning, match="gone.png"):
        *fits, gone = aamkit.fit_many(model, [*images, tmp_path / "gone.png"], jobs=2)
    np.testing.assert_allclose([fit.points for fit in fits], [model.fit(image).points for image in images], atol=1e-3)
    assert not gone.found and np.isnan(gone.confidence)


def test_a_scheduler_that_does_not_answer_is_named(model, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        for scheme in ("tcp", "tpc", "tls"):
            with pytest.raises(OptionError, match=r"no Dask scheduler answers|needs certificates"):
                list(run_each(aamkit.Model.fit, model, [1], scheduler=f"{scheme}://127.0.0.1:{ours.getsockname()[1]}"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes on loopback. One that dies is started again."""
    distributed = pytest.importorskip("distributed")
    places = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path_factory.mktemp("dask"),
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **places) as cluster:
        yield cluster


def test_a_cluster_tracks_whole_videos_as_threads_do(cluster, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("heads.aam")
    for seed in (0, 1):
        with write_video(f"{seed}.mp4", 30) as write:
            for frame in draw_video(8, seed):
                write(frame.image, frame.time)
    for folder, options in (("here", ["--jobs", "2"]), ("there", ["--scheduler", cluster.scheduler_address])):
        assert not app(["track", "heads.aam", "0.mp4", "1.mp4", "-o", folder, *options], standalone_mode=False)
    here, there = ({path.name: path.read_bytes() for path in Path(folder).iterdir()} for folder in ("here", "there"))
    assert len(here) == 2 and here == there


def test_a_cluster_that_loses_a_worker_writes_the_same_table(cluster, model, new_heads, tmp_path):
    for number in range(90):
        write_image(tmp_path / "photos" / f"{number}.jpg", new_heads[number % len(new_heads)].image)
    (tmp_path / "photos" / "40.jpg").write_text("not an image")
    batch, victims = gather(model, tmp_path / "photos"), [cluster.workers[0].pid]

    def kill_one(doing, share):
        while victims:
            os.kill(victims.pop(), signal.SIGTERM)

    for name, options in (
        ("here", {"jobs": 2}),
        ("there", {"scheduler": cluster.scheduler_address, "progress": kill_one}),
    ):
        with pytest.warns(AamkitWarning, match="40.jpg"):
            outcome = fit_batch(model, batch, Outputs(tmp_path / f"{name}.csv"), **options)
        assert list(outcome.failures) == ["40.jpg"]
    assert not victims and (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


def test_workers_with_another_aamkit_or_dask_are_refused(cluster, model, monkeypatch):
    monkeypatch.setattr(clusters, "edition", lambda: 0)
    with pytest.raises(AamkitError, match="another version of aamkit"):
        list(run_each(aamkit.Model.fit, model, ["a.png"], scheduler=cluster.scheduler_address))
    asked = iter(range(9))
    monkeypatch.setattr(clusters, "_versions", lambda packages: f"Dask {next(asked)}")
    with pytest.raises(OptionError, match=r"scheduler .* has Dask 1, and this machine Dask 0"):
        list(run_each(aamkit.Model.fit, model, ["a.png"], scheduler=cluster.scheduler_address))


BARE_CLUSTER = """
import sys
sys.modules["aamkit"] = None
from distributed import LocalCluster
places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "local_directory": sys.argv[1]}
with LocalCluster(n_workers=1, processes=False, silence_logs=50, **places) as cluster:
    print(cluster.scheduler_address, flush=True)
    input()
    cluster.scale(0)
    sys.stdin.read()
"""


def test_a_cluster_without_aamkit_and_then_without_workers_is_named(model, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(clusters, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 0.2)
    command = [sys.executable, "-c", BARE_CLUSTER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        address = process.stdout.readline().strip()
        with pytest.raises(AamkitError, match=r"a worker .* cannot import aamkit"):
            list(run_each(aamkit.Model.fit, model, ["a.png"], scheduler=address))
        with closing(clusters.Cluster(address, model)) as cluster:
            print(file=process.stdin, flush=True)
            while cluster.client.nthreads():
                time.sleep(0.02)
            with pytest.warns(AamkitWarning, match="no workers"), pytest.raises(AamkitError, match="lost all its"):
                cluster.start(aamkit.Model.fit, "a.png")()
