"""Learning the mix of red, green and blue in which the landmarks stand out best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.model import thinned, train_appearance
from aamkit.core.pixels import Mix, black_and_white, checked, scaled
from aamkit.core.types import Array
from aamkit.fitters.augmentation import loose_start
from aamkit.fitters.cascade.training import CascadeOptions, train_cascade
from aamkit.fitters.loop import refine
from aamkit.fitters.protocol import TrainingSet
from aamkit.shape.model import ShapeModel


@dataclass(frozen=True, kw_only=True)
class ColourSettings:
    """How mixes are compared.

    Attributes:
        examples: At most so many are looked at,
        landmarks: and at most so many of their landmarks.
        side: Of the patch round a landmark, in samples.
        step: Between those, as a share of the object's size.
        noise: Differences of fewer grey levels than this are not to be relied on.
        advantage: A mix is tried if its ratio of signal to noise is this many times that of brightness,
        gain: and used if it leaves this share of the held-out error. Brightness depends less on camera and light.
        effort: The share of the fast preset's training that is spent on that trial.
        deviation: The mix is scaled to have this deviation over the patches, in grey levels,
        most_gain: but by at most this factor.
    """

    examples: int = 100
    landmarks: int = 32
    side: int = 9
    step: float = 1 / 40
    noise: float = 2.0
    advantage: float = 3.0
    gain: float = 0.7
    effort: float = 0.25
    deviation: float = 35.0
    most_gain: float = 4.0


SETTINGS = ColourSettings()
BRIGHTNESS = np.array([0.299, 0.587, 0.114])


def colour_patches(image: Array, points: Array, axes: Array) -> Array | None:
    """Uint8 (E, side, side, 3) round some of (L, 2) points, or None for a grey image.

    The rows of `axes` are the object's own x and y, each as long as its size.
    """
    if (image := checked(image)).ndim == 2:
        return None
    steps = (np.indices((SETTINGS.side,) * 2)[::-1].T - SETTINGS.side // 2) * SETTINGS.step
    places = points[:: len(points) // SETTINGS.landmarks + 1, None, None] + steps @ axes
    # Each sample is the mean of four pixels, which spares shrinking a large photograph.
    corners = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) * SETTINGS.step / 4 @ axes
    x, y = np.clip(np.rint(places[..., None, :] + corners), 0, np.subtract(image.shape[1::-1], 1)).astype(int).T
    return np.asarray(scaled(image[y.T, x.T], *black_and_white(image)).mean(3).round(), np.uint8)


def learn_mix(patches: Sequence[Array | None]) -> Mix | None:
    """The mix whose edges round the landmarks are most alike from one example to the next, after Fisher (1936).

    There is none unless it is far better in that than brightness.
    """
    from scipy.linalg import eigh

    if len(patches) < 2 or any(each is None for each in patches):
        return None
    colours = np.array(patches[:: len(patches) // SETTINGS.examples + 1], float)
    count = len(colours)
    edges = np.hstack([np.diff(colours, axis=axis).reshape(count, -1, 3) for axis in (2, 3)])
    mean = edges.mean(0)
    scatter = np.einsum("npi,npj->ij", edges - mean, edges - mean) / ((count - 1) * len(mean))
    signal, noise = mean.T @ mean / len(mean) - scatter / count, scatter + SETTINGS.noise**2 * np.eye(3)
    ratios, mixes = eigh(signal, noise)
    grey = (BRIGHTNESS @ signal @ BRIGHTNESS) / (BRIGHTNESS @ noise @ BRIGHTNESS)
    if ratios[-1] <= SETTINGS.advantage * max(grey, 1 / count):
        return None
    weights = mixes[:, -1] / abs(mixes[:, -1]).sum() * (1 if mixes[:, -1] @ BRIGHTNESS > 0 else -1)
    weights *= min(SETTINGS.deviation / (colours @ weights).std(), SETTINGS.most_gain)
    red, green, blue = weights.tolist()
    return red, green, blue, float(128 - (colours @ weights).mean())


def colour_helps(grey: list[Example], mixed: list[Example], shape: ShapeModel) -> bool:
    """Whether a quick cascade, trained on half the examples, fits the rest far better in a mix than in brightness."""
    return _held_out_error(mixed, shape) < SETTINGS.gain * _held_out_error(grey, shape)


def _held_out_error(examples: list[Example], shape: ShapeModel) -> float:
    examples, rng = thinned(examples, SETTINGS.examples), np.random.default_rng(0)
    seen, held = examples[::2], examples[1::2]
    training = TrainingSet(seen, shape, train_appearance(seen, shape), (), 0.0, "fast", 0, SETTINGS.effort)
    fitter = train_cascade(training, CascadeOptions())
    fits = [refine(fitter, e.pyramid, loose_start(shape, e.points, 0.0, rng)).points for e in held]
    return float(
        np.median([abs(fit - e.points).mean() / shape.size(e.points) for fit, e in zip(fits, held, strict=True)])
    )
