"""From portraits to the model."""

from dataclasses import replace

import numpy as np
from head import Head
from landmarks import EDGES, IN_MESH, MEASURES, NAMES
from portraits import Portrait, mean_head, pose_of, turn_of
from variety import Editor, Variety

import aamkit
from aamkit.core.pca import principal_axes
from aamkit.fitters.cascade.settings import Augmentation, CascadeSettings, CoarseSettings, ExpertSettings
from aamkit.shape.structure import Structure

HELD_OUT = 8  # One subject in so many is never trained on, and gives the model card's errors.
COPIES = 5  # made portraits for each real one
MOST_YAW = 48.0  # Beyond about so many degrees, MediaPipe's points are doubtful.
ROTATION = 35.0
SOLID_MODES = 18
FIT_ERROR = 0.01  # of a coordinate, as a share of the face's size: the 3D shape sees fitted points, not labels
# Many examples repay longer training, and leave less need to distort them. Steps finer than the portraits' pixels add
# nothing, while the widest zoom helps to place the points that no edge marks, as on the brows and the nose's ridge.
CASCADE = CascadeSettings(
    coarse=CoarseSettings(steps=(1 / 18, 1 / 22, 1 / 27, 1 / 33, 1 / 40, 1 / 48)),
    experts=ExpertSettings(
        stages=6,
        first_step=1 / 45,
        last_step=1 / 200,
        zooms=(1.0, 2.5, 6.0),
        most_patches=96_000,
        epochs=2,
        augmentation=Augmentation(turn=0.05, scale=0.04, shear=0.025),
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
    pictures, points = zip(*((each.picture, each.mesh[IN_MESH, :2]) for each in portraits), strict=True)
    return aamkit.Labels.from_arrays(pictures, points, NAMES, EDGES)


def solid_shape(portraits: list[Portrait], head: Head) -> Structure:
    """The 3D shape, by principal components of the meshes' own depth, with each face's mirror image among them."""
    reference, shapes = head.mean[np.take(IN_MESH, RIGID)], []
    for portrait in portraits:
        points = portrait.mesh[IN_MESH] - portrait.mesh[IN_MESH][RIGID].mean(0)
        shapes.append(points @ turn_of(points[RIGID], reference) / np.linalg.norm(points[RIGID]))
    other = {"right": "left", "left": "right"}
    partners = [NAMES.index("_".join(other.get(word, word) for word in name.split("_"))) for name in NAMES]
    shapes = np.concatenate([shapes, np.array(shapes)[:, partners] * (-1, 1, 1)])
    shapes = (shapes - shapes.mean((0, 1))) / np.ptp(shapes.mean(0)[:, :2], axis=0).max()
    deviations = (shapes - shapes.mean(0)).reshape(len(shapes), -1)
    axes, variances = principal_axes(deviations, SOLID_MODES)
    noise = np.mean((deviations - deviations @ axes.T @ axes) ** 2) + FIT_ERROR**2
    return Structure(shapes.mean(0), (axes * np.sqrt(variances)[:, None]).reshape(len(axes), -1, 3), float(noise))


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
    return replace(model, structure=solid_shape(made, head), measures=MEASURES, summary=summary)
