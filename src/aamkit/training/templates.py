"""The mean descriptor of each landmark: a test of labels against their images that needs no trained model."""

from collections.abc import Sequence

import numpy as np

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.fit import REFLECT
from aamkit.core.types import Array
from aamkit.kernels.landmarks import describe_points
from aamkit.shape.procrustes import similarity
from aamkit.shape.symmetry import sides

# The descriptors' step as a share of the object's size. Each then sees a fifth of the object.
STEP = 1 / 80
MOST_LANDMARKS = 24


class Templates:
    """Descriptors at the landmarks of some labels, and their mean for each landmark.

    Attributes:
        mean: (L, 2) the mean shape, which gives the descriptors their angle and scale.
        descriptors: (N, K, D) of unit length, at K of the landmarks; zero for a point that is missing.
        likeness: (N,) the correlation of each label's descriptors with the mean of the others'.
    """

    def __init__(self, scenes: Sequence[Pyramid], shapes: Array) -> None:
        self.mean, flips, _ = sides(shapes)
        self._landmarks = np.unique(np.linspace(0, shapes.shape[1] - 1, MOST_LANDMARKS).round().astype(int))
        self.descriptors = np.array(
            [self._describe(*each)[0] for each in zip(scenes, shapes[:, None], flips, strict=True)]
        )
        self._total = self.descriptors.sum(0)
        self.likeness = _correlation(self.descriptors, self._total - self.descriptors)

    def score(self, index: int, scene: Pyramid, shapes: Array) -> Array:
        """(M,) the likeness that label `index` would have with each of (M, L, 2) shapes, on its better side."""
        others = self._total - self.descriptors[index]
        return np.asarray(np.maximum(*(_correlation(self._describe(scene, shapes, f), others) for f in (False, True))))

    def distances(self, indices: Array) -> Array:
        """(M, M) one less the correlation of the descriptors of each two of these labels."""
        flat = _unit(self.descriptors[indices].reshape(len(indices), -1))
        return np.asarray(1 - flat @ flat.T).clip(0)

    def _describe(self, scene: Pyramid, shapes: Array, flip: bool) -> Array:
        scene, shapes = (scene.mirrored(), shapes * REFLECT) if flip else (scene, shapes)
        steps, points = STEP * similarity(self.mean, shapes)[0][:, 0], shapes[:, self._landmarks]
        places = zip(np.ascontiguousarray(np.nan_to_num(points)), steps.real, steps.imag, strict=True)
        raw = np.array([describe_points(scene.pixels, scene.levels, *place) for place in places])
        return _unit(raw - raw.mean(-1, keepdims=True)) * ~np.isnan(points[..., :1])


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6))


def _correlation(descriptors: Array, sums: Array) -> Array:
    """The mean correlation with (K, D) or (N, K, D) sums, over the landmarks that both have."""
    shared = descriptors.any(-1) & sums.any(-1)
    return np.asarray((descriptors * _unit(sums)).sum((-1, -2)) / shared.sum(-1).clip(min=1))
