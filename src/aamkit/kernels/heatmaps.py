"""What the wide search's network sees of a crop, what it is taught, and the peaks of what it says."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.cells import CELL, CHANNELS, pool
from aamkit.kernels.posterior import Prior, fuse, turn_form
from aamkit.kernels.simd import WIDTH, kernel, load, maximum, splat, store, total

# A crop has this many samples beyond its cells, on each side.
BORDER = 3
# Added to the variance of a peak, in cells.
LEAST_VARIANCE = 0.1
# Degrees of freedom of the Student-t by which the other points judge a peak. Few, as limbs do stray.
FREEDOM = 3.0


@kernel
def cell_features(crop: Array, rows: int, columns: int, out: Array) -> None:
    """Describe each cell of a crop in a row of `out` (P, 32): its 16 samples, its gradients, and where it is."""
    amount = square = splat(0)
    height, width = rows * CELL, columns * CELL // WIDTH * WIDTH
    for r in range(BORDER, BORDER + height):
        for i in range(BORDER, BORDER + width, WIDTH):
            amount, square = amount + load(crop, (r, i)), square + load(crop, (r, i)) * load(crop, (r, i))
    mean = total(amount) / np.float32(height * width)
    gain = np.float32(1 / np.sqrt(max(total(square) / (height * width) - mean * mean, 0) + 4))
    grid, samples = pool(crop, rows, columns), np.empty(WIDTH, np.float32)
    for row in range(rows):
        for column in range(columns):
            p = row * columns + column
            for i in range(CELL):
                for j in range(CELL):
                    samples[i * CELL + j] = crop[
                        np.uintp(BORDER + row * CELL + i), np.uintp(BORDER + column * CELL + j)
                    ]
            level = total(load(samples, 0)) * np.float32(1 / WIDTH)
            detail = load(samples, 0) - level
            energy = np.sqrt(total(detail * detail) * np.float32(1 / WIDTH))
            store(out, (p, 0), detail * (np.float32(1) / (energy + np.float32(2) + np.float32(0.1) / gain)))
            store(out, (p, WIDTH), splat(0))
            line = out[p]
            for k in range(CHANNELS):
                line[WIDTH + k] = 2 * grid[k, np.uintp(p)]
            line[WIDTH] -= 2
            line[WIDTH + 9], line[WIDTH + 10] = (level - mean) * gain, np.sqrt(energy * gain) * 3 - 1
            line[WIDTH + 11], line[WIDTH + 12] = 4 * column / columns - 2, 4 * row / rows - 2


@kernel
def subtract_targets(chances: Array, columns: int, places: Array, taught: Array, spread: float) -> None:
    """Turn (P, C) probabilities into the cross-entropy's gradient, against Gaussians at (E, 2) places in cells.

    A NaN place is a point that is not there. Channels past E, and those that are not `taught`, learn nothing.
    """
    rows, shares, weights = len(chances) // columns, np.empty((5, 5)), np.zeros(chances.shape[1], np.float32)
    for e in range(len(places)):
        (x, y), weights[e] = places[e], taught[e]
        if taught[e] and np.isfinite(x + y):
            left, top, amount = min(max(round(x) - 2, 0), columns - 5), min(max(round(y) - 2, 0), rows - 5), 1e-300
            for i in range(5):
                for j in range(5):
                    shares[i, j] = np.exp(-((left + j - x) ** 2 + (top + i - y) ** 2) / (2 * spread**2))
                    amount += shares[i, j]
            for i in range(5):
                for j in range(5):
                    chances[(top + i) * columns + left + j, e] -= shares[i, j] / amount
    for p in range(len(chances)):
        for j in range(0, chances.shape[1], WIDTH):
            store(chances, (p, j), load(chances, (p, j)) * load(weights, j))


@kernel
def peaks(chances: Array, rows: int, columns: int, count: int, most: int) -> Array:
    """For the first `count` channels of (P, C) probabilities, the `most` highest peaks. The chances are used up.

    The result is (count, most, 6): the probability round a peak, its mean x and y in cells, and their covariance's
    xx, xy and yy.
    """
    found, tops = np.empty((count, most, 6)), np.empty((rows, chances.shape[1]), np.float32)
    for row in range(rows):
        for j in range(0, chances.shape[1], WIDTH):
            highest = splat(0)
            for p in range(row * columns, (row + 1) * columns):
                highest = maximum(load(chances, (p, j)), highest)
            store(tops, (row, j), highest)
    for e in range(count):
        for k in range(most):
            row = column = 0
            for r in range(rows):
                row = r if tops[r, e] > tops[row, e] else row
            for c in range(columns):
                column = c if chances[row * columns + c, e] > chances[row * columns + column, e] else column
            mass, x, y, xx, xy, yy = 1e-12, 0.0, 0.0, 0.0, 0.0, 0.0
            for r in range(max(row - 2, 0), min(row + 3, rows)):
                for c in range(max(column - 2, 0), min(column + 3, columns)):
                    share, u, v = chances[r * columns + c, e], c - column, r - row
                    if u * u + v * v < 8:
                        mass, x, y = mass + share, x + share * u, y + share * v
                        xx, xy, yy = xx + share * u * u, xy + share * u * v, yy + share * v * v
                        chances[r * columns + c, e] = 0
                tops[r, e] = 0
                for c in range(columns):
                    tops[r, e] = max(tops[r, e], chances[r * columns + c, e])
            x, y, peak = x / mass, y / mass, found[e, k]
            peak[0], peak[1], peak[2] = mass, column + x, row + y
            peak[3], peak[4], peak[5] = xx / mass - x * x, xy / mass - x * y, yy / mass - y * y
    return found


@kernel
def choose(
    prior: Prior,
    found: Array,
    sites: Array,
    cell: complex,
    origin: complex,
    stiffness: float,
    coupling: float,
    trust: Array,
    known: Array,
    known_claims: Array,
    points: Array,
) -> tuple[Array, Array, Array]:
    """Choose among the peaks that were `found` in cells, which lie at `origin + cell * (x + iy)` in the image.

    Each landmark takes its highest peak. It then takes the one that is most probable given also where the others put
    it, twice over. A peak that has rivals counts for less. `points` move to the posterior of the chosen ones.

    Returns:
        Their (L, 2) points and (L, 2, 2) precisions, and their (L,) probabilities.
    """
    count, inverse = len(points), 1 / cell.conjugate()
    votes, claims, support = np.zeros((count, 2)), np.zeros((count, 2, 2)), np.full(count, np.nan)
    precision, spread = np.empty((count, 2, 2)), np.empty(found.shape[1])
    for turn in range(3):
        for e, i in enumerate(sites):
            # What all other evidence says of this point: the posterior with its own vote divided out.
            own, whole, xx, xy, yy, hx, hy = claims[i], precision[i], 0.0, 0.0, 0.0, 0.0, 0.0
            if turn:
                xx, xy, yy = whole[0, 0] - own[0, 0], whole[0, 1] - own[0, 1], whole[1, 1] - own[1, 1]
                u, v = points[i, 0] - votes[i, 0], points[i, 1] - votes[i, 1]
                hx, hy = own[0, 0] * u + own[0, 1] * v, own[0, 1] * u + own[1, 1] * v
            volume, best, amount = xx * yy - xy * xy, 0, 0.0
            for k in range(len(spread)):
                spread[k], place = found[e, k, 0], origin + cell * complex(found[e, k, 1], found[e, k, 2])
                if volume > 0 and xx > 0:
                    u = place.real - points[i, 0] - (yy * hx - xy * hy) / volume
                    v = place.imag - points[i, 1] - (xx * hy - xy * hx) / volume
                    distance = xx * u * u + 2 * xy * u * v + yy * v * v
                    spread[k] *= (1 + distance / FREEDOM) ** (-coupling * (FREEDOM + 2) / 2)
                best, amount = k if spread[k] > spread[best] else best, amount + spread[k]
            support[i], x, y, xx, xy, yy = found[e, best]
            place, xx, yy = origin + cell * complex(x, y), xx + LEAST_VARIANCE, yy + LEAST_VARIANCE
            weight = (spread[best] / amount) ** 4 * (trust[i] if i < len(trust) else 1.0) / stiffness
            weight /= xx * yy - xy * xy
            xx, xy, yy = turn_form(inverse.real, inverse.imag, yy * weight, -xy * weight, xx * weight)
            votes[i, 0], votes[i, 1], own[0, 0], own[0, 1], own[1, 0], own[1, 1] = (
                place.real,
                place.imag,
                xx,
                xy,
                xy,
                yy,
            )
        fuse(prior, votes, claims, known, known_claims, points, precision[: count * (turn < 2)])
    return votes, claims, support
