"""The time of a tracked frame, beside that of dlib's fit."""

import numpy as np
from harness import DATA, Rows, peer, timed, trained

import aamkit
from aamkit.io.video import read_frames

SETTLING = 5  # The first frames search, and load the kernels.


def measure() -> Rows:
    for clip in ("calm-31", "light-32", "cover-33"):
        frames = [frame.grey for frame in read_frames(DATA / "videos" / f"{clip}.mp4")]
        tracker = aamkit.Tracker(trained("studio-faces"))
        ms = 1e3 * np.mean([timed(tracker.update, frame)[1] for frame in frames][SETTLING:])
        yield f"{clip}: mean time of a frame", ms, "ms"
        if dlib := peer("dlib-clock", "studio-faces"):
            yield f"{clip}: over dlib's fit", ms / dlib["fit_ms"], "times"
