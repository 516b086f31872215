"""Reading photographs, and the frames of a video in order and at random."""

import numpy as np
from harness import DATA, Rows, best_ms, timed

import aamkit
from aamkit.core.frames import frame_path
from aamkit.core.pixels import to_grey
from aamkit.io.images import read_reduced
from aamkit.io.video import count_frames


def measure() -> Rows:
    photo = aamkit.read_labels(DATA / "butterflies" / "test.json")[0].image
    yield "a colour JPEG, decoded and made grey", best_ms(lambda: to_grey(aamkit.read_image(photo))), "ms"
    for shrink in (2, 8):
        yield (
            f"the same, decoded in grey at 1/{shrink} of its size",
            best_ms(read_reduced, photo, lambda _, times=shrink: times),
            "ms",
        )
    video = DATA / "footage" / "flies.mp4"
    count, seconds = timed(count_frames, video)
    yield f"counting the {count:,} frames of a video", 1e3 * seconds, "ms"
    _, seconds = timed(sum, (1 for _ in aamkit.read_frames(video)))
    yield "a grey frame, in order", 1e3 * seconds / count, "ms"
    for order, frames in ("in order", range(200)), ("at random", np.random.default_rng(0).choice(count, 20)):
        seconds = [timed(aamkit.read_image, frame_path(video, frame))[1] for frame in frames]
        yield f"a colour frame by its number, {order}", 1e3 * np.mean(seconds), "ms"
