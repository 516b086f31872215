"""Tracking real video: jointed animals, talking faces from a model or from keyframes, and two classic clips."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import DATA, Rows, trained

import aamkit
from aamkit.shape.procrustes import bounding_box


def _footage(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """The frames that are scored, and the reference's points on them."""
    reference = np.load(path.with_suffix(".npz"))
    first = int(reference.get("first", 0))
    return [frame.rgb for frame in aamkit.read_frames(path, start=first)], reference["points"][first:].astype(float)


def _live(tracker: aamkit.MultiTracker, frames: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """(T, N, L, 2) points, and the percentage of rows that are `tracked`."""
    points, tracked = np.full((len(frames), tracker.count, len(tracker.model.names), 2), np.nan), 0
    for t, frame in enumerate(frames):
        for state in tracker.update(frame):
            points[t, state.identity], tracked = state.points, tracked + (state.status == "tracked")
    return points, 100 * tracked / len(frames) / tracker.count


def _gaps(points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each point's error, NaN if it has no label. One that is not given is off by the object's size."""
    size = (np.nanmax(truth, -2) - np.nanmin(truth, -2)).max(-1, keepdims=True)
    gaps = np.linalg.norm(points - truth, axis=-1)
    return np.where(np.isnan(gaps) & ~np.isnan(truth[..., 0]), size, gaps)


def _animals() -> Rows:
    model, (frames, truth) = trained("flies", rotation=180), _footage(DATA / "footage" / "flies.mp4")
    live, tracked = _live(aamkit.MultiTracker(model, 2), frames)
    alone = [[model.fit(f, bounding_box(fly)).points for fly in both] for f, both in zip(frames, truth, strict=True)]
    results = {
        "each frame from its true box": alone,
        "live": live,
        "looking ahead": aamkit.track(model, frames, count=2).points,
    }
    for name, points in results.items():
        # The pairing holds for the whole clip, so an exchange counts as error.
        yield f"flies, {name}", min(np.nanmean(_gaps(np.array(points)[:, ::way], truth)) for way in (1, -1)), "pixels"
    yield "flies: tracked", tracked, "%"
    frames = _footage(DATA / "footage" / "runner.mp4")[0]
    yield "runner: tracked", _live(aamkit.MultiTracker(trained("runner"), 1), frames)[1], "%"


def _talking() -> Rows:
    errors = defaultdict(list)
    for path in sorted(DATA.glob("footage/talk-*.mp4")):
        frames, truth = _footage(path)
        keyframes = {index: truth[index] for index in aamkit.pick_frames(frames, 12)}
        one = aamkit.MultiTracker(aamkit.model_from_frame(frames[0], truth[0]), 1, start=truth[0])
        results = {
            "the face model, live": _live(aamkit.MultiTracker(aamkit.load("face"), 1), frames)[0],
            "one labelled frame, live": _live(one, frames)[0],
            "12 keyframes": aamkit.track(None, frames, keyframes=keyframes).points,
        }
        eyes = np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1, keepdims=True)
        for name, points in results.items():
            errors[name].append(100 * np.mean(_gaps(points[:, 0, 17:68], truth[:, 17:]) / eyes))
    for name, each in errors.items():
        yield f"talking faces, {name}", np.mean(each), "% of eye distance"


def _boxed() -> Rows:
    for name in ("david", "faceocc2"):
        path = DATA / "videos" / f"{name}.mp4"
        frames = [frame.grey for frame in aamkit.read_frames(path)]
        boxes = json.loads(path.with_suffix(".json").read_text())["boxes"]
        points, tracked = _live(aamkit.MultiTracker(aamkit.load("face"), 1), frames)
        middles = (points.min(2) + points.max(2))[:, 0] / 2
        near = [np.hypot(*middles[int(t)] - (x + w / 2, y + h / 2)) < 0.35 * w for t, (x, y, w, h) in boxes.items()]
        yield f"{name}: labelled frames on the face", 100 * np.mean(near), "%"
        yield f"{name}: tracked", tracked, "%"


def measure() -> Rows:
    yield from _animals()
    yield from _talking()
    yield from _boxed()
