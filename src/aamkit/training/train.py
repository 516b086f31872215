"""Training a model."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg  # noqa: F401 - Its BLAS must be loaded before the threads are limited.
from threadpoolctl import threadpool_limits

from aamkit.appearance.combined import train_combined
from aamkit.appearance.example import Example
from aamkit.appearance.model import Texture, train_appearance
from aamkit.core.errors import AamkitWarning, OptionError
from aamkit.core.labels import Labels
from aamkit.core.summary import Summary
from aamkit.core.threads import cores
from aamkit.core.types import Array, Progress
from aamkit.finding.choice import learn_choice
from aamkit.finding.finder import Finder
from aamkit.finding.learning import train_finder
from aamkit.finding.verifier import Verifier
from aamkit.fitters import METHODS, AnyFitter, MethodName
from aamkit.fitters.protocol import MANY_LANDMARKS, START_REACH, Fitter, Preset, TrainingSet
from aamkit.model import Model
from aamkit.shape.model import ShapeModel, train_shape
from aamkit.shape.shrinkage import learn_shrinkage
from aamkit.shape.structure import Structure, train_structure
from aamkit.training.confidence import learn_confidence
from aamkit.training.examples import ROTATION_MARGIN, Dataset, prepare
from aamkit.training.heldout import Fold, folds_of, tune
from aamkit.training.lookalikes import with_lookalikes
from aamkit.training.options import Recipe, check_number, method_options
from aamkit.training.progress import Steps
from aamkit.training.suspects import suspects
from aamkit.training.trials import Trial, Trials, run_trials
from aamkit.training.uncertainty import for_final, learn_likelihood, learn_radii
from aamkit.training.widening import widened

# The columns of the shape prior's basis. Dense outlines get twice as many.
RANKS: dict[Preset, int] = {"fast": 32, "default": 64, "accurate": 96}
# A draft is trained on this share of the patches and starts that the final fitter gets.
DRAFT_EFFORT = 0.25
# An earlier model's calibration suits a new one whose mean shape is this near, as a share of the size.
SAME_MEAN = 0.05

Parts: TypeAlias = tuple[TrainingSet, AnyFitter]


def train(
    labels: Labels,
    *,
    method: MethodName = "cascade",
    preset: Preset = "default",
    rotation: float | None = None,
    mirror: bool | None = None,
    colour: bool = True,
    texture: Texture = "normalised",
    wavelet_ratio: float | None = None,
    shape3d: bool = False,
    flip_depth: bool = False,
    groups: Sequence[Hashable] | None = None,
    like: Model | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learn a model from labelled images.

    Labels that are wrong as a whole are left out. `model.summary` names them, and has the held-out error.

    Args:
        labels: Images without points are passed over.
        method: "cascade", "asm", "aam", "regression" or "ftsm".
        preset: "fast", "default", "accurate", or "deep", which needs aamkit[deep] and takes minutes.
        rotation: Degrees either way to cope with, up to 180. By default, what the labels show plus a margin.
        mirror: Also look for the object's mirror image. By default, if the labels mix both.
        colour: Use colour if the labels show that it is far better than brightness. Such a model refuses grey images.
        texture: What the appearance model sees: "normalised", "intensity", "rgb" or "gradient".
        wavelet_ratio: Hold the texture modes in one of this many wavelet coefficients.
        shape3d: Learn a 3D shape too, which constrains fits and gives them a pose.
        flip_depth: Take the middle of that shape to be farther away than its rim, as for a bowl.
        groups: The subject of each label, so that subjects are held out whole. By default, near-duplicates and runs of
            neighbours are.
        like: A model of nearly the same labels, with the same method and preset. Its settings and calibration are
            taken over in place of the held-out pass, which saves about half the time. One that differs is ignored.
        seed: The same labels, options and seed give the same model.
        jobs: Threads to use. By default, one for each core.
        progress: Called, from any of those threads, with what is being done and the share that is finished. It may
            raise an exception to stop the training.
        **options: The method's own options, such as the `weights` that the preset deep starts from.

    Example:
        >>> small = aamkit.train(labels[:8], preset="fast")
        >>> small.summary.held_out, small.fit(labels[9].image).found
        (8, True)
    """
    if not isinstance(labels, Labels):
        raise OptionError(
            f"a {type(labels).__name__} is not labels: give what read_labels or Labels.from_arrays returns"
        )
    recipe = Recipe(
        method=method,
        preset=preset,
        rotation=rotation,
        mirror=mirror,
        colour=colour,
        texture=texture,
        wavelet_ratio=wavelet_ratio,
        shape3d=shape3d,
        flip_depth=flip_depth,
        seed=seed,
        options=options,
    )
    steps = Steps(progress, cores() if jobs is None else jobs)
    check_number("jobs", steps.jobs, Integral, low=1, high=1024)
    # BLAS on one thread gives the same model on any number of cores, and leaves them to our own threads.
    with threadpool_limits(1):
        data = prepare(labels, recipe, groups, steps.jobs, steps.begin("Reading images", 0.1))
        trainer, held = _Trainer(data, recipe, steps), folds_of(np.array([each.group for each in data.examples]))
        if like is not None and trainer.suits(like):
            model = trainer.without_holding_out(like)
        elif held:
            model = trainer.holding_out(held)
        else:
            message = "too few images to hold any out: confidence and radius are cautious guesses, not calibrated"
            warnings.warn(message, AamkitWarning, stacklevel=2)
            model = trainer.without_holding_out(None)
        steps.begin("Looking for other objects", 0.05)
        model = with_lookalikes(model, data, seed, steps.jobs)
        if len(data.labels) > 1:
            model = replace(model, choice=learn_choice(data.labels, model.find))
    steps.finish()
    return model


@dataclass(frozen=True, eq=False)
class _Trainer:
    """The steps that make a model of a dataset."""

    data: Dataset
    recipe: Recipe
    steps: Steps

    def holding_out(self, held: list[Array]) -> Model:
        """Train a draft without each of these sets of examples, and the final fitter with their best settings."""
        examples, seed = self.data.examples, self.recipe.seed
        seen = [[example for example in examples if not mask[example.index]] for mask in held]
        drafting = (partial(self.draft, some, k, len(held)) for k, some in enumerate(seen))
        finder, *drafts = self.steps.together([self.finder, *drafting])
        folds = [
            Fold(self.model(parts, finder), [example for example in examples if mask[example.index]], some)
            for parts, mask, some in zip(drafts, held, seen, strict=True)
        ]
        folds = widened(folds, [training for training, _ in drafts], self.options, self.steps)
        folds = tune(folds, self.turn, seed, self.steps.jobs)
        tasks = partial(self.final, folds[0].draft.fitter, DRAFT_EFFORT), partial(self.calibrate, folds)
        parts, (trials, verifier) = self.steps.together(tasks)
        model = self.model(parts, finder)
        fits = [(trial.model.shape, trial.estimate.points, trial.label) for trial in trials.once]
        return replace(
            model,
            summary=self.summary(model.summary, trials.once, verifier),
            verifier=replace(verifier, radii=for_final(verifier.radii, folds, model, seed)),
            shrinkage=learn_shrinkage(self.shape, fits),
        )

    def without_holding_out(self, like: Model | None) -> Model:
        """A model with the settings and the calibration of an earlier one, or with cautious guesses."""
        parts, finder = self.steps.together([partial(self.final, like.fitter if like else None), self.finder])
        model = self.model(parts, finder)
        if like is None:
            return model
        return replace(model, verifier=replace(like.verifier, finder=finder, lookalikes=None), shrinkage=like.shrinkage)

    def suits(self, like: Model) -> bool:
        """Whether an earlier model's settings and calibration hold for this one."""
        own = self.data.labels.names, self.recipe.method, self.recipe.preset, self.recipe.texture, True
        same = own == (like.names, like.method, like.preset, like.appearance.texture, like.verifier.calibrated)
        same = same and bool(like.mix) == bool(self.data.mix)
        return same and bool(np.linalg.norm(like.shape.mean - self.shape.mean, axis=1).mean() < SAME_MEAN)

    def finder(self) -> Finder:
        """The one finder, which the drafts share."""
        report, data, recipe = self.steps.begin("Learning to find", 0.1), self.data, self.recipe
        examples = data.doubled(data.examples)
        finder = train_finder(
            examples, self.shape, self.rotation, self.mirror, recipe.seed, recipe.preset, data.negatives
        )
        report(1.0)
        return finder

    def draft(self, examples: list[Example], index: int, count: int) -> Parts:
        """The parts of one of so many drafts. Those that are left to run last share all the threads."""
        examples, jobs = self.data.doubled(examples), self.steps.jobs
        together = min(count - index // jobs * jobs, jobs)
        training = self.training_set(examples, self.shape_of(examples), "Holding images out", 0.3 / count)
        return self.fitter(replace(training, effort=DRAFT_EFFORT, jobs=jobs // together))

    def final(self, tuned: Fitter | None, effort: float = 1.0) -> Parts:
        """The parts of the final model, with the settings of a fitter that was trained with this effort."""
        training = self.training_set(self.data.doubled(self.data.examples), self.shape, "Training", 0.45)
        return self.fitter(replace(training, tuned=tuned, tuned_effort=effort, jobs=self.steps.jobs))

    def calibrate(self, folds: list[Fold]) -> tuple[Trials, Verifier]:
        """The drafts' held-out fits, and the verifier that they teach."""
        trials = run_trials(folds, self.recipe.seed)
        radii = learn_radii(trials)
        likelihood = learn_likelihood(trials, radii)
        alike = float((np.bincount(self.data.duplicates)[self.data.duplicates] > 1).mean())
        return trials, replace(learn_confidence(trials, alike), radii=radii, likelihood=likelihood)

    def summary(self, summary: Summary, trials: list[Trial], verifier: Verifier) -> Summary:
        """A summary with the error of these held-out fits, and with the labels that they speak against."""
        pixels = np.array([np.nanmean(trial.gaps) * trial.size for trial in trials])
        sizes = [self.shape.size(trial.example.points) for trial in trials]
        doubtful = suspects(trials, verifier, self.shape, self.data.partners)
        return replace(
            summary,
            held_out=len(trials),
            error=float(pixels.mean()),
            relative_error=float((pixels / sizes).mean()),
            suspects=(*summary.suspects, *(replace(s, index=int(self.data.positions[s.index])) for s in doubtful)),
        )

    def training_set(self, examples: list[Example], shape: ShapeModel, what: str, weight: float) -> TrainingSet:
        """What a fitter is trained from, in a step that is this share of the whole."""
        recipe, report = self.recipe, self.steps.begin(what, weight)
        appearance = train_appearance(examples, shape, recipe.texture, recipe.wavelet_ratio)
        edges = self.data.labels.edges
        return TrainingSet(examples, shape, appearance, edges, self.turn, recipe.preset, recipe.seed, progress=report)

    def fitter(self, training: TrainingSet) -> Parts:
        """A training set, and the fitter trained on it."""
        return training, METHODS[self.recipe.method].train(training, self.options)

    def model(self, parts: Parts, finder: Finder) -> Model:
        """A model that is not yet calibrated."""
        data, recipe, appearance, fitter = self.data, self.recipe, parts[0].appearance, parts[1]
        summary = Summary(
            len(data.examples),
            symmetric=data.partners is not None,
            recipe=recipe.to_json(),
            suspects=tuple(data.wrong),
            coverage=data.coverage,
        )
        return Model(
            names=data.labels.names,
            edges=data.labels.edges,
            curves=data.labels.curves,
            shape=fitter.shape,
            appearance=appearance,
            combined=train_combined(data.doubled(data.examples), fitter.shape, appearance),
            fitter=fitter,
            finder=finder,
            verifier=Verifier.cautious(finder),
            structure=self.structure,
            rotation=self.rotation,
            mirror=self.mirror,
            method=recipe.method,
            preset=recipe.preset,
            summary=summary,
            mix=data.mix,
        )

    def shape_of(self, examples: list[Example]) -> ShapeModel:
        """The shape model of some examples."""
        rank = RANKS.get(self.recipe.preset, RANKS["default"]) * (1 + (len(self.data.labels.names) > MANY_LANDMARKS))
        return train_shape(self.data.shapes(examples), rank)

    @cached_property
    def shape(self) -> ShapeModel:
        return self.shape_of(self.data.doubled(self.data.examples))

    @cached_property
    def structure(self) -> Structure | None:
        if not self.recipe.shape3d:
            return None
        examples = self.data.doubled(self.data.examples)
        solid = train_structure(np.where([e.known[:, None] for e in examples], self.data.shapes(examples), np.nan))
        return solid.flipped() if self.recipe.flip_depth else solid

    @property
    def options(self) -> object:
        return method_options(self.recipe.method, self.recipe.options)

    @property
    def rotation(self) -> float:
        return self.data.rotation if self.recipe.rotation is None else float(self.recipe.rotation)

    @property
    def mirror(self) -> bool:
        return self.data.mixed if self.recipe.mirror is None else bool(self.recipe.mirror)

    @property
    def turn(self) -> float:
        """The degrees either way by which an object may be turned from its start."""
        return min(max(self.rotation, ROTATION_MARGIN), START_REACH)
