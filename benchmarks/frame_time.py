"""The time of a tracked frame: a face beside MediaPipe's, two flies, and synthetic clips beside dlib's fit."""

import json
import os
import subprocess
from collections.abc import Callable, Iterable

import numpy as np
from harness import DATA, SHARED, Rows, peer, timed, trained

import aamkit


def _milliseconds(make: Callable[[], aamkit.Tracker | aamkit.MultiTracker], frames: Iterable[np.ndarray]) -> np.ndarray:
    """Of each frame, the first search included. Another tracker has loaded the kernels."""
    frames, warm, tracker = list(frames), make(), make()
    for frame in frames[:100]:
        warm.update(frame)
    return 1e3 * np.array([timed(tracker.update, frame)[1] for frame in frames])


def measure() -> Rows:
    face = aamkit.load("face")
    for path in sorted(DATA.glob("footage/talk-*.mp4")):
        ms = _milliseconds(lambda: aamkit.Tracker(face), (frame.rgb for frame in aamkit.read_frames(path))).mean()
        yield f"{path.stem}: mean time of a frame", ms, "ms"
        if python := os.environ.get("MEDIAPIPE_PYTHON"):
            command = [python, SHARED / "judge" / "peers.py", "mediapipe-clock", path]
            theirs = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["fit_ms"]
            yield f"{path.stem}: over MediaPipe's", ms / theirs, "times"
    flies, frames = trained("flies", rotation=180), aamkit.read_frames(DATA / "footage" / "flies.mp4")
    ms = _milliseconds(lambda: aamkit.MultiTracker(flies), (frame.grey for frame in frames))
    yield "two flies with --all: mean time of a frame", ms.mean(), "ms"
    yield "two flies with --all: 99th percentile", np.quantile(ms, 0.99), "ms"
    for clip in ("calm-31", "light-32", "cover-33"):
        frames = aamkit.read_frames(DATA / "videos" / f"{clip}.mp4")
        ms = _milliseconds(lambda: aamkit.Tracker(trained("studio-faces")), (frame.grey for frame in frames)).mean()
        yield f"{clip}: mean time of a frame", ms, "ms"
        if dlib := peer("dlib-clock", "studio-faces"):
            yield f"{clip}: over dlib's fit", ms / dlib["fit_ms"], "times"
