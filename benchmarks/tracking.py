"""Tracking: what adaptation and prediction gain, what tells a bad fit, and a mouse from end to end."""

import json
from itertools import product
from pathlib import Path

import numpy as np
from harness import DATA, Rows, trained
from scipy.stats import mannwhitneyu

import aamkit
from aamkit.demo import draw_video
from aamkit.io.video import read_frames
from aamkit.shape.procrustes import as_complex, bounding_box
from aamkit.tracking.memory import Memory
from aamkit.tracking.region import Region

ADAPTING = {"frozen": False, "always": "always", "gated": True}
# Errors are in % of the face's size. A frame fails above the first, and counts as the second at most.
FAILED, WORST = 5, 20
# A bad fit is a good one moved by between these shares of the size.
MISPLACED = (0.02, 0.06)


class Clip:
    def __init__(self, path: Path) -> None:
        truth = json.loads(path.read_text())["frames"]
        self.frames = [frame.grey for frame in read_frames(path.with_suffix(".mp4"))]
        self.points = np.array([frame["points"] for frame in truth])
        self.whole = np.array([frame["inside"] == 1 for frame in truth])
        self.person = path.stem.partition("-")[2]

    def track(self, tracker: aamkit.Tracker) -> np.ndarray:
        """The error, the update and the iterations of each frame that has the whole face."""
        states = [tracker.update(frame) for frame in self.frames]
        gaps = np.linalg.norm([state.points for state in states] - self.points, axis=2).mean(1)
        errors = np.fmin(100 * gaps / np.ptp(self.points, axis=1).max(1), WORST)
        return np.column_stack([errors, [(state.updated, state.iterations) for state in states]])[self.whole]


def measure() -> Rows:
    kinds = ("calm", "light", "cover", "fast")
    clips = {kind: [Clip(path) for path in sorted(DATA.glob(f"videos/{kind}-*.json"))] for kind in kinds}
    model = trained("studio-faces")
    for (name, adapt), predict in product(ADAPTING.items(), (True, False)):
        row, results = f"{name}, {'predicted' if predict else 'unpredicted'}", []
        for kind in kinds:
            results += [clip.track(aamkit.Tracker(model, adapt=adapt, predict=predict)) for clip in clips[kind]]
            yield f"{row}: error on {kind}", np.vstack(results[-len(clips[kind]) :])[:, 0].mean(), "% of size"
        errors, updates, iterations = np.vstack(results).T
        yield f"{row}: failed frames", 100 * np.mean(errors > FAILED), "%"
        yield f"{row}: updates", updates.sum() / len(results), "a clip"
        yield f"{row}: iterations", iterations.mean(), "a frame"
    yield from _own_models(clips["light"])
    yield from _bad_fits(model, clips["light"])
    yield from _mouse()
    yield from _boxes()


def _own_models(clips: list[Clip]) -> Rows:
    """An AAM of raw intensity from the subject's evenly lit photographs, which the lamp takes far from its training."""
    photographs = aamkit.read_labels(DATA / "studio-faces" / "test.json")
    stems = [Path(name).stem for name in photographs.image_names]
    own = [[i for i, stem in enumerate(stems) if stem.startswith(clip.person) and "-5" not in stem] for clip in clips]
    models = [aamkit.train(photographs[indices], method="aam", texture="intensity") for indices in own]
    for name, adapt in ADAPTING.items():
        pairs = zip(clips, models, strict=True)
        errors = np.vstack([clip.track(aamkit.Tracker(model, clip.points[0], adapt)) for clip, model in pairs])[:, 0]
        yield f"own intensity AAM, {name}: error on light", errors.mean(), "% of size"


def _bad_fits(model: aamkit.Model, clips: list[Clip]) -> Rows:
    """Score each tracked fit and a misplaced copy of it, before the frame is learned."""
    rng, scores = np.random.default_rng(0), []
    for clip in clips:
        tracker, memory = aamkit.Tracker(model), None
        for frame in clip.frames:
            good = tracker.update(frame).points
            move = rng.uniform(*MISPLACED) * model.shape.size(good) * np.exp(2j * np.pi * rng.random())
            region = Region.of(model, frame, good, False)
            memory = memory or Memory(model, region, good, True)
            seen = [memory.compare(region, points) for points in (good, good + np.array([move.real, move.imag]))]
            textures = [model.appearance.sample(region.pyramid, each.points).texture for each in seen]
            left = [model.appearance.explain(texture)[1].std() for texture in textures]
            scores.append([[each.relief.outliers for each in seen], [each.relief.error for each in seen], left])
            memory.learn(seen[0], vouched=True)
    names = ("outlier pixels", "reconstruction error, adapted basis", "reconstruction error, trained basis")
    for name, (good, bad) in zip(names, np.moveaxis(scores, 0, 2), strict=True):
        yield f"AUROC of bad fits against good: {name}", mannwhitneyu(bad, good)[0] / len(good) / len(bad), ""


def _mouse() -> Rows:
    """A swap of head and tail would turn the body by more than a right angle between two frames."""
    tracker = aamkit.Tracker(trained("mice"))
    states = [tracker.update(frame.grey, frame.time) for frame in read_frames(DATA / "mice" / "unlabelled.mp4")]
    points = as_complex(np.array([state.points for state in states if state.found]))
    body = points[:, 0] - points[:, -1]
    yield "mouse: frames followed", 100 * len(points) / len(states), "%"
    yield "mouse: largest turn between two frames", abs(np.angle(body[1:] / body[:-1], deg=True)).max(), "degrees"


def _boxes() -> Rows:
    """Drawn heads that turn, half of them under a swinging lamp, with no model but a box in the first frame."""
    for title, grown in (("the face", (-0.08, -0.08, 0.16, 0.16)), ("the head", (-0.33, -0.7, 0.66, 0.9))):
        rows = []
        for seed in range(20, 32):
            frames = draw_video(150, seed, lamp=seed % 2 == 1, occluder=True)
            box = np.array(bounding_box(frames[0].points))
            tracker = aamkit.Tracker(*aamkit.model_from_box(frames[0].image, tuple(box + grown * np.tile(box[2:], 2))))
            rows += [(tracker.update(f.image).status == "occluded", f.mask.any(), f.occluded.mean()) for f in frames]
        said, book, hidden = np.transpose(rows)
        yield f"a box round {title}: occluded with no book in the frame", 100 * said[book == 0].mean(), "%"
        yield f"a box round {title}: occluded with a tenth of the points hidden", 100 * said[hidden > 0.1].mean(), "%"
