"""The relief of a patch, and the mixture of three Gaussians that follows each of its pixels through time.

A mixture is float32 (7, P): the three mixing weights, the stable component's first and second moments, the last
accepted frame, and the variance that all components share.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.patch import Grid, Mesh, blur, locate
from aamkit.kernels.pyramid import level_for, sample_lanes
from aamkit.kernels.simd import WIDTH, Lanes, kernel, load, maximum, minimum, splat, sqrt, store, total, where_positive

STABLE, WANDERING, RECONSTRUCTED, FIRST_MOMENT, SECOND_MOMENT, LAST, VARIANCE = range(7)

# Grey levels added before the logarithm, so that the noise of dark pixels stays small.
DARK = 8.0
LOGARITHMS = np.log(np.arange(256) + DARK).astype(np.float32)
# A pixel this far from its surroundings, as a logarithm, has 0.7 of the greatest relief.
CONTRAST = 0.2
# Floors under a mixing weight, so that a component can come back, and under the variance.
LEAST_WEIGHT, LEAST_VARIANCE = 0.05, 0.008
# A pixel is an outlier beyond this many squared deviations from every component.
OUTLYING = 6.25


@kernel
def relief(
    pixels: Array, levels: Array, mesh: Mesh, grid: Grid, points: Array, bounds: Array
) -> tuple[Array, Array, Array, Array]:
    """The (P,) relief under a shape, the logarithm of its grey, 1 for pixels within `bounds`, and their (2, P) places.

    Light multiplies, so the logarithm less its local mean is the same under any smooth lighting. The relief is that,
    squashed into -1 to 1. `bounds` are the frame's left, top, right and bottom.
    """
    count = grid[2].shape[1]
    xy, out = np.empty((2, count), np.float32), np.empty((3, count), np.float32)
    level = level_for(levels, locate(mesh, points, xy))
    for i in range(0, count, WIDTH):
        x, y = load(xy, (0, i)), load(xy, (1, i))
        # n (v^(1/n) - 1) tends to log v.
        root = sqrt(sqrt(sqrt(sqrt(sqrt((sample_lanes(pixels, levels, level, x, y) + DARK) * (1 / 64))))))
        store(out, (1, i), 32 * (root - 1))
        room = minimum(minimum(x - bounds[0], y - bounds[1]), minimum(bounds[2] - x, bounds[3] - y))
        store(out, (2, i), where_positive(room, 1))
    local = blur(grid, out[1])
    for i in range(0, count, WIDTH):
        detail = load(out, (1, i)) - load(local, i)
        store(out, (0, i), detail / sqrt(detail * detail + CONTRAST * CONTRAST))
    return out[0], out[1], out[2], xy


@kernel
def hues(image: Array, xy: Array, side: float) -> Array:
    """Float32 (2, P): log red and log blue less log green, in an RGB image at (2, P) places with x times `side`."""
    out, rows, columns = np.empty(xy.shape, np.float32), image.shape[0], image.shape[1]
    for i in range(xy.shape[1]):
        x, y = min(max(int(side * xy[0, i] + 0.5), 0), columns - 1), min(max(int(xy[1, i] + 0.5), 0), rows - 1)
        green = LOGARITHMS[image[y, x, 1]]
        out[0, i], out[1, i] = LOGARITHMS[image[y, x, 0]] - green, LOGARITHMS[image[y, x, 2]] - green
    return out


@kernel
def follow(memory: Array, values: Array, weights: Array, rate: float) -> None:
    """Move (P,) `memory` towards `values`, in place: wholly in what all pixels share, and at `rate` in the rest."""
    change = counted = splat(0)
    for i in range(0, len(memory), WIDTH):
        change, counted = change + (load(values, i) - load(memory, i)) * load(weights, i), counted + load(weights, i)
    common = total(change) / max(total(counted), 1)
    for i in range(0, len(memory), WIDTH):
        known = load(memory, i) + common
        store(memory, i, known + rate * load(weights, i) * (load(values, i) - known))


@kernel
def striking(strange: Array, limit: float, colours: Array, known: Array, tint: float, weights: Array) -> float:
    """The sum of (P,) `weights` over pixels that are stranger than `limit`, or whose colours are `tint` off.

    `colours` and `known` are (2, P), or empty for grey. What all pixels' colours have changed by does not count.
    """
    red = blue = count = splat(0)
    for i in range(0, colours.shape[1], WIDTH):
        red, blue = (
            red + load(colours, (0, i)) - load(known, (0, i)),
            blue + load(colours, (1, i)) - load(known, (1, i)),
        )
    common_red, common_blue = total(red) / len(strange), total(blue) / len(strange)
    for i in range(0, len(strange), WIDTH):
        excess = load(strange, i) - limit
        if colours.shape[1]:
            red = load(colours, (0, i)) - load(known, (0, i)) - common_red
            blue = load(colours, (1, i)) - load(known, (1, i)) - common_blue
            excess = maximum(excess, red * red + blue * blue - tint * tint)
        count += where_positive(excess, load(weights, i))
    return float(total(count))


@kernel
def _distances(mixture: Array, i: int, value: Lanes, reconstructed: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Squared deviations from the stable, the wandering and the reconstructed component."""
    s = value - load(mixture, (FIRST_MOMENT, i)) / load(mixture, (STABLE, i))
    w, r, precision = value - load(mixture, (LAST, i)), value - reconstructed, 1 / load(mixture, (VARIANCE, i))
    return s * s * precision, w * w * precision, r * r * precision


@kernel
def outlier_share(mixture: Array, texture: Array, reconstructed: Array, weights: Array) -> float:
    """The share of pixels, under (P,) `weights`, that no component explains."""
    outliers = counted = splat(0)
    for i in range(0, len(texture), WIDTH):
        s, w, r = _distances(mixture, i, load(texture, i), load(reconstructed, i))
        weight = load(weights, i % len(weights))
        outliers, counted = outliers + where_positive(minimum(minimum(s, w), r) - OUTLYING, weight), counted + weight
    return float((total(outliers) + 1e-6) / (total(counted) + 1e-6))


@kernel
def strangeness(mixture: Array, texture: Array, reconstructed: Array) -> Array:
    """(P,) squared deviations from the nearer of the stable and the reconstructed component.

    The wandering one has no say, as it accepts anything that holds still for a frame.
    """
    out = np.empty(len(texture), np.float32)
    for i in range(0, len(texture), WIDTH):
        s, _, r = _distances(mixture, i, load(texture, i), load(reconstructed, i))
        store(out, i, minimum(s, r))
    return out


@kernel
def _density(square: Lanes) -> Lanes:
    """exp(-square / 2) as a Student density of 15 degrees of freedom, which is quicker and never underflows."""
    value = 1 / (1 + square * (1 / 16))
    value = value * value
    value = value * value
    return value * value


@kernel
def expect_maximise(mixture: Array, texture: Array, reconstructed: Array, weights: Array, rate: float) -> None:
    """One step of online EM, in place. Each pixel learns at `rate` times its weight in (P,) `weights`."""
    for i in range(0, len(texture), WIDTH):
        value, trust = load(texture, i), load(weights, i % len(weights))
        s, w, r = _distances(mixture, i, value, load(reconstructed, i))
        stable, wandering = load(mixture, (STABLE, i)), load(mixture, (WANDERING, i))
        # Ownership: o = m N(z) / sum(m N(z)). Then m <- (1 - a) m + a o, and the moments likewise.
        s, w, r = stable * _density(s), wandering * _density(w), load(mixture, (RECONSTRUCTED, i)) * _density(r)
        share, kept = rate * trust / (s + w + r), 1 - rate * trust
        stable = kept * stable + share * s
        mean = (kept * load(mixture, (FIRST_MOMENT, i)) + share * s * value) / stable
        square = (kept * load(mixture, (SECOND_MOMENT, i)) + share * s * value * value) / stable
        stable = maximum(stable, LEAST_WEIGHT)
        store(mixture, (STABLE, i), stable)
        store(mixture, (WANDERING, i), maximum(kept * wandering + share * w, LEAST_WEIGHT))
        store(mixture, (RECONSTRUCTED, i), maximum(kept * load(mixture, (RECONSTRUCTED, i)) + share * r, LEAST_WEIGHT))
        store(mixture, (FIRST_MOMENT, i), stable * mean), store(mixture, (SECOND_MOMENT, i), stable * square)
        store(mixture, (VARIANCE, i), maximum(square - mean * mean, LEAST_VARIANCE))
        store(mixture, (LAST, i), load(mixture, (LAST, i)) + trust * (value - load(mixture, (LAST, i))))


@kernel
def agreement(seen: Array, expected: Array, weights: Array) -> tuple[float, float]:
    """The correlation of two (D,) textures under (P,) `weights`, and their root mean square difference."""
    n = a = b = aa = ab = bb = splat(0)
    for channel in range(0, len(seen), len(weights)):
        for i in range(0, len(weights), WIDTH):
            u, v, w = load(seen, channel + i), load(expected, channel + i), load(weights, i)
            n, a, b, aa, ab, bb = n + w, a + w * u, b + w * v, aa + w * u * u, ab + w * u * v, bb + w * v * v
    count, first, second = total(n) + 1e-6, total(a), total(b)
    spread = max((total(aa) - first * first / count) * (total(bb) - second * second / count), 1e-6)
    difference = max(total(aa) - 2 * total(ab) + total(bb), 0.0) / count
    return (total(ab) - first * second / count) / np.sqrt(spread), np.sqrt(difference)
