"""The 3D shape: how exact pose and depth are, and what the constraint gains and costs."""

import time
import timeit
from dataclasses import replace

import numpy as np
from harness import DATA, Rows
from scipy.spatial.transform import Rotation

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.demo import draw_heads, draw_portraits
from aamkit.io.images import load_image
from aamkit.shape.camera import nearest_rotation, rotation
from aamkit.shape.structure import train_structure

FACES = DATA / "studio-faces"
COVER, COVERS = 0.44, 4  # a grey square's side, as a share of the object's size; and how many are tried on each image


def measure() -> Rows:
    yield from _recovery()
    sets = {"drawn heads": (draw_heads(60, turn=45), draw_heads(60, seed=1, turn=45))}
    if FACES.is_dir():
        sets["studio-faces"] = aamkit.read_labels(FACES / "train.json"), aamkit.read_labels(FACES / "test.json")
    for name, (train, test) in sets.items():
        for method in ("cascade", "aam"):
            yield from _constraint(f"{name}, {method}", aamkit.train(train, method=method, shape3d=True), test)


def _recovery() -> Rows:
    """Learned from 100 heads turned up to 60 degrees and read on 100 others, all with 1 pixel of noise."""
    portraits = draw_portraits(200, turn=60)
    truth = np.array([each.points3d for each in portraits])
    labelled = truth[..., :2] + np.random.default_rng(0).normal(0, 1, truth[..., :2].shape)
    poses, solids = zip(*map(train_structure(labelled[:100]).locate, labelled[100:]), strict=True)
    found = np.array([rotation(pose.yaw, pose.pitch, pose.roll) for pose in poses])
    true = np.array([rotation(*each.angles) for each in portraits[100:]])
    mean_view = nearest_rotation((found.swapaxes(1, 2) @ true).mean(0)[:2])
    angles = np.degrees(np.arccos(((found @ mean_view * true).sum((1, 2)) - 1) / 2))
    yield "drawn heads: pose error from the mean view", angles.mean(), "degrees"
    errors = []
    for solid, exact in zip(solids, truth[100:], strict=True):
        solid, exact = solid - solid.mean(0), exact - exact.mean(0)
        turned = Rotation.align_vectors(exact, solid)[0].apply(solid)
        aligned = turned * (turned * exact).sum() / (turned**2).sum()
        errors.append(np.linalg.norm(aligned - exact, axis=1).mean() / np.ptp(exact, axis=0).max())
    yield "drawn heads: 3D shape error after alignment", 100 * np.mean(errors), "% of size"


def _constraint(name: str, model: aamkit.Model, labels: aamkit.Labels) -> Rows:
    rng, models = np.random.default_rng(0), (model, replace(model, structure=None))
    plain = [(to_grey(load_image(label.image)), label) for label in labels]
    covered = [(_covered(image, label.points, rng), label) for image, label in plain * COVERS]
    for kind, cases in (("in full view", plain), ("partly hidden", covered)):
        with_, without = (
            np.mean([np.linalg.norm(each.fit(i, box=label.box).points - label.points, axis=1) for i, label in cases])
            for each in models
        )
        yield f"{name}: error with the 3D constraint over without, {kind}", with_ / without, "ratio"
    with_, without = np.min([[_seconds(each, plain) for each in models] for _ in range(5)], axis=0)
    yield f"{name}: time of a fit with the 3D constraint over without", with_ / without, "ratio"


def _covered(image: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    centre, half, image = rng.choice(points), COVER / 2 * np.ptp(points, axis=0).max(), image.copy()
    (left, top), (right, bottom) = np.maximum([centre - half, centre + half], 0).astype(int)
    image[top:bottom, left:right] = rng.integers(40, 220)
    return image


def _seconds(model: aamkit.Model, cases: list[tuple[np.ndarray, aamkit.Label]]) -> float:
    return timeit.timeit(lambda: [model.fit(i, box=label.box) for i, label in cases], timer=time.thread_time, number=1)
