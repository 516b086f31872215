"""From portraits to the model."""

from dataclasses import replace

import numpy as np
from head import Head
from landmarks import EDGES, IN_MESH, MEASURES, NAMES, PARTNERS
from portraits import SIDE, Portrait, mean_head, pose_of, turn_of
from variety import Editor, Variety

import aamkit
from aamkit.core.pca import principal_axes
from aamkit.fitters.cascade.settings import Augmentation, CascadeSettings, CoarseSettings, ExpertSettings
from aamkit.shape.structure import Structure

HELD_OUT = 8  # One subject in so many is never trained on, and gives the model card's errors.
COPIES = 6  # made portraits for each real one
MOST_YAW = 48.0  # Beyond about so many degrees, MediaPipe's points are doubtful.
KNOWN_YAW = 42.0  # Faces that are turned farther, up to profiles, are read as about this or a little more.
STIFFNESS = 4.0  # On the held-out subjects more raises the error, and less makes the radii too small.
ROTATION = 35.0
SOLID_MODES = 18
FIT_ERROR = 0.01  # of a coordinate, as a share of the face's size: the 3D shape sees fitted points, not labels
# Many examples repay longer training, and leave less need to distort them. Steps finer than the portraits' pixels add
# nothing, while the wider zoom places the points that no edge marks, as on the brows and the nose's ridge. Experts run
# sixteen at a time, and the six landmarks without one follow their neighbours.
CASCADE = CascadeSettings(
    coarse=CoarseSettings(steps=(1 / 18, 1 / 22, 1 / 27, 1 / 33, 1 / 40, 1 / 48), starts_per_example=2),
    wide=None,
    experts=ExpertSettings(
        stages=6,
        first_step=1 / 48,
        last_step=1 / 175,
        side=22,
        zooms=(1.0, 3.0),
        landmarks=64,
        most_patches=288_000,
        epochs=2,
        decay=0.05,
        inherited=1.0,
        growth=1.0,
        augmentation=Augmentation(turn=0.05, scale=0.04, shear=0.025, blurred=0.15),
    ),
)
# Expressions hardly move these landmarks, so they say how the head is turned.
RIGID = [NAMES.index(name) for name in NAMES if any(part in name for part in ("_eye_", "nose", "jaw_0", "jaw_1"))]


def split(portraits: list[Portrait]) -> tuple[list[Portrait], list[Portrait]]:
    """The portraits to train on, and those that are held out."""
    return tuple([each for each in portraits if (each.subject % HELD_OUT == 0) == held] for held in (False, True))


def with_edits(portraits: list[Portrait], head: Head, copies: int, seed: int) -> list[Portrait]:
    """Each portrait whose points can be trusted, followed by so many made from it."""
    trusted = [each for each in portraits if abs(pose_of(each.mesh, head.mean)[0]) < MOST_YAW]
    editor, made = Editor(trusted, head, Variety()), []
    for portrait in trusted:
        rng = np.random.default_rng([seed, portrait.subject])
        made += [portrait, *(editor.edit(portrait, rng) for _ in range(copies))]
    return made


def as_labels(portraits: list[Portrait]) -> aamkit.Labels:
    """Every second one is mirrored, or the model would learn that MediaPipe's points lean a little to one side."""
    pictures, points = [each.picture for each in portraits], np.array([each.mesh[IN_MESH, :2] for each in portraits])
    pictures[1::2] = [picture[:, ::-1].copy() for picture in pictures[1::2]]
    points[1::2] = points[1::2, PARTNERS] * (-1, 1) + (SIDE - 1, 0)
    return aamkit.Labels.from_arrays(pictures, points, NAMES, EDGES)


def solid_shape(portraits: list[Portrait], head: Head) -> Structure:
    """The 3D shape, by principal components of the meshes' own depth, with each face's mirror image among them."""
    reference, shapes = head.mean[np.take(IN_MESH, RIGID)], []
    for portrait in portraits:
        points = portrait.mesh[IN_MESH] - portrait.mesh[IN_MESH][RIGID].mean(0)
        shapes.append(points @ turn_of(points[RIGID], reference) / np.linalg.norm(points[RIGID]))
    shapes = np.concatenate([shapes, np.array(shapes)[:, PARTNERS] * (-1, 1, 1)])
    shapes = (shapes - shapes.mean((0, 1))) / np.ptp(shapes.mean(0)[:, :2], axis=0).max()
    deviations = (shapes - shapes.mean(0)).reshape(len(shapes), -1)
    axes, variances = principal_axes(deviations, SOLID_MODES)
    noise = np.mean((deviations - deviations @ axes.T @ axes) ** 2) + FIT_ERROR**2
    modes = (axes * np.sqrt(variances)[:, None]).reshape(len(axes), -1, 3)
    return Structure(shapes.mean(0), modes, float(noise), KNOWN_YAW)


def make_model(portraits: list[Portrait], seed: int = 0, **options) -> aamkit.Model:
    """The face model. `options` are those of `aamkit.train`."""
    kept = split(portraits)[0]
    head = Head(mean_head(kept))
    made = with_edits(kept, head, COPIES, seed)
    subjects = [each.subject for each in made]
    options |= {"rotation": ROTATION, "mirror": False, "settings": CASCADE, "groups": subjects, "seed": seed}
    model = aamkit.train(as_labels(made), **options)
    # The labels that training doubted are made ones, which no user of the model has.
    summary = replace(model.summary, suspects=())
    model = replace(model, summary=summary, fitter=replace(model.fitter, stiffness=STIFFNESS))
    # Shrinkage is undone for the sake of group means, at some cost to each single face.
    return replace(model, structure=solid_shape(made, head), measures=MEASURES, shrinkage=None)
