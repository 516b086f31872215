"""A long video: memory and error while one clip is played back and forth."""

import cv2
import numpy as np
import psutil
from harness import Rows

import aamkit
from aamkit.demo import draw_heads, draw_video

FRAMES, CLIP = 100_000, 250


def measure() -> Rows:
    clip = draw_video(CLIP, seed=1, lamp=True)
    loop = [(cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY), frame.points) for frame in clip]
    loop += loop[::-1]
    tracker, size = aamkit.Tracker(aamkit.train(draw_heads(60))), np.ptp(clip[0].points, axis=0).max()

    def play() -> float:
        gaps = [np.linalg.norm(tracker.update(image).points - points, axis=1).mean() for image, points in loop]
        return float(100 * np.mean(gaps) / size)

    first, before = play(), psutil.Process().memory_info().rss
    for _ in range(FRAMES // len(loop) - 1):
        last = play()
    yield f"error over the first {len(loop)} frames", first, "% of size"
    yield f"error over the last {len(loop)} of {FRAMES:,} frames", last, "% of size"
    yield "growth of resident memory between them", (psutil.Process().memory_info().rss - before) / 1e6, "MB"
