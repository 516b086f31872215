"""The face model that ships, on real video and photographs that it was not made from.

The talking clips are model-labelled by MediaPipe, so figures on them are agreement, not truth.
"""

import numpy as np
from harness import DATA, Rows, cases

import aamkit

INNER = slice(17, 68)
SHUT, OPEN, CALLED_SHUT = 0.35, 0.85, 0.6  # an eye's opening, over its median in the clip
WIDE = 0.25  # a mouth's opening


def measure() -> Rows:
    model = aamkit.load("face")
    *eyes, mouth = model.measures
    errors, said, true = [], [], []
    for path in sorted(DATA.glob("footage/talk-*.mp4")):
        tracker, reference = aamkit.Tracker(model), np.load(path.with_suffix(".npz"))
        first = int(reference.get("first", 0))
        points = np.array([tracker.update(frame.rgb).points for frame in aamkit.read_frames(path, start=first)])
        truth = reference["points"][first:].astype(float)
        gaps = np.linalg.norm(points[:, INNER] - truth[:, INNER], axis=2).mean(1)
        errors.append(100 * np.nanmean(gaps / np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)))
        yield f"{path.stem}: error inside the jaw", errors[-1], "% of eye distance"
        for rows, shapes in ((said, points), (true, truth)):
            rows.append(np.column_stack([*(eye(shapes) / np.nanmedian(eye(shapes)) for eye in eyes), mouth(shapes)]))
    said, true = np.vstack(said), np.vstack(true)
    for what, hits in (
        ("shut eyes", said[:, :2][true[:, :2] < SHUT] < CALLED_SHUT),
        ("open eyes", said[:, :2][true[:, :2] > OPEN] >= CALLED_SHUT),
        ("wide mouths", (said[:, 2] > true[:, 2] / 2)[true[:, 2] > WIDE]),
    ):
        yield f"talking clips: {len(hits)} {what} seen as such", 100 * hits.mean(), "%"

    nearest = [
        min((np.linalg.norm(fit.points[INNER] - label.points[INNER], axis=1).mean() / unit for fit in fits), default=99)
        for fits, label, unit in ((model.find(case.image), case.label, case.unit) for case in cases("wild-faces"))
    ]
    yield "wild-faces: found within 10 % of eye distance", 100 * np.mean(np.less(nearest, 10)), "%"
    yield "wild-faces: median error inside the jaw", np.median(nearest), "% of eye distance"
    for name in ("wings", "chests", "mice", "rats"):
        false = np.mean([model.fit(case.image).found for case in cases(name)[:30]])
        yield f"{name}: images in which a face is found", 100 * false, "%"
