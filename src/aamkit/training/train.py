"""Training a model."""

import json
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from aamkit.appearance.combined import train_combined
from aamkit.appearance.example import Example
from aamkit.appearance.model import Texture, thinned, train_appearance
from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Labels, listed
from aamkit.core.summary import Summary
from aamkit.core.threads import cores
from aamkit.core.types import Array, Progress
from aamkit.finding.learning import train_finder
from aamkit.finding.verifier import Verifier
from aamkit.fitters import METHODS, MethodName
from aamkit.fitters.protocol import MANY_LANDMARKS, START_REACH, Fitter, Preset, TrainingSet
from aamkit.model import Model
from aamkit.shape.model import ShapeModel, train_shape
from aamkit.shape.procrustes import similarity
from aamkit.shape.structure import train_structure
from aamkit.shape.symmetry import reflected
from aamkit.training import heldout
from aamkit.training.calibration import calibrate
from aamkit.training.examples import load_examples, symmetric_partners
from aamkit.training.options import check_options, method_options
from aamkit.training.suspects import suspects

# The columns of the shape prior's basis. Dense outlines get twice as many.
RANKS: dict[Preset, int] = {"fast": 32, "default": 64, "accurate": 96}
# Degrees added to the widest turn that the labels show. Past the second, an object is taken to face any way.
ROTATION_MARGIN, ANY_WAY = 15.0, 120.0
# Where the steps of training end, as shares of the whole.
LOADED, DRAFTED, TRAINED = 0.1, 0.4, 0.95


def train(
    labels: Labels,
    *,
    method: MethodName = "cascade",
    preset: Preset = "default",
    rotation: float | None = None,
    mirror: bool | None = None,
    texture: Texture = "normalised",
    wavelet_ratio: float | None = None,
    shape3d: bool = False,
    groups: Sequence[Hashable] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learn a model from labelled images.

    Args:
        labels: Images without points are passed over.
        method: "cascade", "asm", "aam", "regression" or "ftsm".
        preset: "fast", "default" or "accurate".
        rotation: Degrees either way to cope with, up to 180. By default, what the labels show plus a margin.
        mirror: Also look for the object's mirror image. By default, if the labels mix both.
        texture: What the appearance model sees: "normalised", "intensity", "rgb" or "gradient".
        wavelet_ratio: Hold the texture modes in one of this many wavelet coefficients.
        shape3d: Learn a 3D shape too, which constrains fits and gives them a pose.
        groups: The subject of each label, so that subjects are held out whole. By default, runs of neighbours are.
        seed: The same labels, options and seed give the same model.
        jobs: Threads to use. By default, one for each core.
        progress: Called with what is being done and the share that is finished.
        **options: The method's own options.
    """
    recipe = {"method": method, "preset": preset, "rotation": rotation, "mirror": mirror, "texture": texture}
    recipe |= {"wavelet_ratio": wavelet_ratio, "shape3d": shape3d, "seed": seed}
    check_options(labels, jobs=jobs, **recipe)
    settings, jobs = method_options(method, options), jobs or cores()

    def stage(what: str, start: float, end: float) -> Callable[[float], None]:
        def report(share: float) -> None:
            if progress:
                progress(what, start + share * (end - start))

        report(0.0)
        return report

    usable = _usable(labels)
    subjects = None if groups is None else heldout.number_groups(labels, groups)[usable].tolist()
    numbers = heldout.number_groups(labels[usable], subjects)
    # BLAS on one thread gives the same model on any number of cores, and leaves them to our own threads.
    with threadpool_limits(1):
        examples, partners, mixed = _prepare(
            labels[usable], numbers, mirror, texture == "rgb", jobs, stage("Reading images", 0, LOADED)
        )

        def doubled(some: list[Example]) -> list[Example]:
            return some if partners is None else some + [example.mirrored(partners) for example in some]

        everything, mirror = doubled(examples), mixed if mirror is None else bool(mirror)
        shapes = np.array([example.points for example in everything])
        rank = RANKS[preset] * (1 + (len(labels.names) > MANY_LANDMARKS))
        shape = train_shape(shapes, rank)
        structure = (
            train_structure(np.where([e.known[:, None] for e in everything], shapes, np.nan)) if shape3d else None
        )
        rotation = _rotation_of(shape, shapes) if rotation is None else float(rotation)
        turn = min(max(rotation, ROTATION_MARGIN), START_REACH)
        finder = train_finder(everything, shape, rotation, mirror, seed, preset)
        summary = Summary(
            len(examples), symmetric=partners is not None, recipe=json.dumps(recipe | options, default=np.generic.item)
        )

        def build(some: list[Example], draft: bool, tuned: Fitter | None, report: Callable[[float], None]) -> Model:
            own = train_shape(np.array([example.points for example in some]), rank) if draft else shape
            appearance = train_appearance(some, own, texture, wavelet_ratio)
            training = TrainingSet(
                some, own, appearance, labels.edges, turn, preset, seed, 0.4 if draft else 1.0, tuned, jobs, report
            )
            return Model(
                names=labels.names,
                edges=labels.edges,
                shape=own,
                appearance=appearance,
                combined=train_combined(some, own, appearance),
                fitter=METHODS[method].train(training, settings),
                finder=finder,
                verifier=Verifier.cautious(finder),
                structure=structure,
                rotation=rotation,
                mirror=mirror,
                method=method,
                preset=preset,
                summary=summary,
            )

        folds, parts = [], heldout.parts_to_hold(numbers)
        marks = np.linspace(LOADED, DRAFTED, len(parts) + 1)
        for i, held in enumerate(parts):
            kept = doubled([example for example in examples if not held[example.index]])
            draft = build(kept, True, None, stage("Holding images out", marks[i], marks[i + 1]))
            folds.append((draft, thinned([example for example in examples if held[example.index]], heldout.MOST_HELD)))
        folds = heldout.tune(folds, turn, seed) if folds else []
        model = build(everything, False, folds[0][0].fitter if folds else None, stage("Training", DRAFTED, TRAINED))

        stage("Calibrating", TRAINED, 1.0)
        if folds:
            error, size = heldout.errors(folds, [draft.fitter for draft, _ in folds], turn, seed)
            summary = replace(summary, held_out=len(error), error=error.mean(), relative_error=(error / size).mean())
            model = replace(model, verifier=calibrate(folds, seed))
        else:
            message = "too few images to hold any out: confidence and radius are cautious guesses, not calibrated"
            warnings.warn(message, AamkitWarning, stacklevel=2)
        doubts = tuple(replace(each, index=int(usable[each.index])) for each in suspects(folds, model, examples))
        stage("Done", 1.0, 1.0)
        return replace(model, summary=replace(summary, suspects=doubts))


def _usable(labels: Labels) -> Array:
    """The indices of the labels with two different points or more. Labels that cannot be trained on are refused."""
    points = labels.points
    usable = (np.fmax.reduce(points, 1, initial=-np.inf) > np.fmin.reduce(points, 1, initial=np.inf)).any(1)
    if not usable.any():
        raise LabelError("no image has two different points: label at least one image, with two landmarks or more")
    if left_out := [labels.titles[i] for i in np.flatnonzero(~usable).tolist() if not labels[i].empty]:
        warnings.warn(f"passing over labels with a single point: {listed(left_out)}", AamkitWarning, stacklevel=3)
    if unseen := [labels.names[i] for i in np.flatnonzero(np.isnan(points[usable, :, 0]).all(0))]:
        raise LabelError(f"no image has the landmarks {listed(unseen)}: label them in some images, or remove them")
    labels[usable].require_images()
    labels[usable].require_pixels()
    return np.flatnonzero(usable)


def _prepare(
    labels: Labels, groups: Array, mirror: bool | None, colour: bool, jobs: int, report: Callable[[float], None]
) -> tuple[list[Example], Array | None, bool]:
    """The examples, all of one hand; each landmark's counterpart if they are symmetric; whether hands were mixed."""
    flips = reflected(labels.points) & (mirror is not False)
    shapes = labels.points * np.where(flips[:, None, None], (-1, 1), 1)
    shape = train_shape(shapes)
    examples = load_examples(labels, np.array([shape.complete(s) for s in shapes]), flips, groups, colour, jobs, report)
    partners = symmetric_partners(examples, shape)
    if partners is not None and flips.any() and mirror is None:
        # A symmetric object has no other hand: such labels have left and right exchanged, and are named as suspects.
        return [example.mirrored() if flips[example.index] else example for example in examples], partners, False
    return examples, partners, bool(flips.any())


def _rotation_of(shape: ShapeModel, shapes: Array) -> float:
    """The range of rotation that the shapes show, a rare one aside, with a margin."""
    widest = np.quantile(abs(np.angle(similarity(shape.mean, shapes)[0], deg=True)), 0.98) + ROTATION_MARGIN
    return 180.0 if widest > ANY_WAY else float(round(widest))
