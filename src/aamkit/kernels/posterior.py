"""The Gaussian posterior over shapes, given a point and a precision for each landmark.

In the model's frame a shape is `mean + basis @ p + e`, with `p` standard normal and `e` independent noise of variance
`floor`. Evidence is held in information form, so that votes add: a row `(wxx, wxy, wyy, hx, hy)` for each landmark,
where W is the precision and `h = W @ (vote - mean)`. A pose `(a, b, x, y)` takes the model's frame to the image, as
the complex product `(a + ib) * point + (x + iy)`.
"""

from typing import TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.linear import BLOCK_COLUMNS, back_substitute, eliminate, multiply
from aamkit.kernels.simd import WIDTH, kernel, load, splat, store, total

Similarity: TypeAlias = tuple[float, float, float, float]
Prior: TypeAlias = tuple[Array, Array, float]
"""The mean (L, 2), the basis as float32 (2 L, K) with K a multiple of BLOCK_COLUMNS, and the floor."""


@kernel
def pose_of(mean: Array, points: Array) -> Similarity:
    """The least-squares pose that takes a centred (L, 2) `mean` onto `points`."""
    a = b = x = y = norm = 0.0
    for i in range(len(mean)):
        u, v = mean[i, 0], mean[i, 1]
        a, b = a + u * points[i, 0] + v * points[i, 1], b + u * points[i, 1] - v * points[i, 0]
        x, y, norm = x + points[i, 0], y + points[i, 1], norm + u * u + v * v
    return a / norm, b / norm, x / len(mean), y / len(mean)


@kernel
def to_model(pose: Similarity, x: float, y: float) -> tuple[float, float]:
    """An image point in the model's frame."""
    a, b, x, y = pose[0], pose[1], x - pose[2], y - pose[3]
    return (a * x + b * y) / (a * a + b * b), (a * y - b * x) / (a * a + b * b)


@kernel
def turn_form(a: float, b: float, xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """`M @ S @ M.T` for a symmetric S and `M = [[a, -b], [b, a]]`."""
    aa, ab, bb = a * a, a * b, b * b
    return aa * xx - 2 * ab * xy + bb * yy, ab * (xx - yy) + (aa - bb) * xy, bb * xx + 2 * ab * xy + aa * yy


@kernel
def add_vote(evidence: Array, i: int, x: float, y: float, xx: float, xy: float, yy: float) -> None:
    """Add a vote that landmark `i` lies at `(x, y)` from its mean. One that is not finite counts for nothing."""
    if np.isfinite(x + y + xx + xy + yy):
        evidence[i, 0] += xx
        evidence[i, 1] += xy
        evidence[i, 2] += yy
        evidence[i, 3] += xx * x + xy * y
        evidence[i, 4] += xy * x + yy * y


@kernel
def add_votes(evidence: Array, mean: Array, pose: Similarity, points: Array, precision: Array) -> None:
    """Add any number of sets of votes, given in the image as (n L, 2) points and (n L, 2, 2) precisions."""
    for k in range(len(points)):
        i, (x, y) = k % len(mean), to_model(pose, points[k, 0], points[k, 1])
        xx, xy, yy = turn_form(pose[0], -pose[1], precision[k, 0, 0], precision[k, 0, 1], precision[k, 1, 1])
        add_vote(evidence, i, x - mean[i, 0], y - mean[i, 1], xx, xy, yy)


@kernel
def solve(prior: Prior, pose: Similarity, evidence: Array, points: Array, precision: Array) -> float:
    """Move `points` to the posterior's mean and, unless it is empty, write each point's precision into `precision`.

    Both are in the image's frame. The result is the root mean square move, as a share of the size.
    """
    (mean, basis, floor), moved = prior, 0.0
    count, rank = len(mean), basis.shape[1]
    used = min(rank, (2 * count + 3) // 4 * 4)
    # The independent noise is integrated out point by point: W and h become A W and A h, with A = inv(I + floor W).
    shrink = np.empty((count, 3))
    # The rows of B and of WB for the points that have evidence.
    rows, weighted = np.empty((2 * count, rank), np.float32), np.empty((2 * count, rank), np.float32)
    solution, filled = np.zeros(rank, np.float32), 0
    for i in range(count):
        xx, xy, yy, hx, hy = evidence[i, 0], evidence[i, 1], evidence[i, 2], evidence[i, 3], evidence[i, 4]
        scale = 1 / ((1 + floor * xx) * (1 + floor * yy) - floor * floor * xy * xy)
        p, q, r = (1 + floor * yy) * scale, -floor * xy * scale, (1 + floor * xx) * scale
        shrink[i, 0], shrink[i, 1], shrink[i, 2] = p, q, r
        if not xx + yy:
            continue
        xx, xy, yy, hx, hy = p * xx + q * xy, p * xy + q * yy, q * xy + r * yy, p * hx + q * hy, q * hx + r * hy
        for j in range(0, rank, WIDTH):
            u, v = load(basis, (2 * i, j)), load(basis, (2 * i + 1, j))
            store(rows, (filled, j), u), store(weighted, (filled, j), xx * u + xy * v)
            store(rows, (filled + 1, j), v), store(weighted, (filled + 1, j), xy * u + yy * v)
            store(solution, j, load(solution, j) + hx * u + hy * v)
        filled += 2

    # Rows of [I + B'WB | B' | B'h]. B' is there only for the precisions, and B'h takes the last column.
    extra = (2 * len(precision) + WIDTH) // BLOCK_COLUMNS * BLOCK_COLUMNS + BLOCK_COLUMNS
    system = np.zeros((used, rank + extra), np.float32)
    multiply(rows, weighted[:filled], system, True)
    for k in range(used):
        system[k, k] += 1
        system[k, -1] = solution[k]
        for i in range(len(precision)):
            system[k, rank + i], system[k, rank + count + i] = basis[2 * i, k], basis[2 * i + 1, k]
    eliminate(system, used)
    back_substitute(system, used, rank + extra - 1, solution)

    for i in range(count):
        u = v = splat(0)
        for j in range(0, rank, WIDTH):
            u += load(basis, (2 * i, j)) * load(solution, j)
            v += load(basis, (2 * i + 1, j)) * load(solution, j)
        hx, hy = total(u) + floor * evidence[i, 3], total(v) + floor * evidence[i, 4]
        x = mean[i, 0] + shrink[i, 0] * hx + shrink[i, 1] * hy
        y = mean[i, 1] + shrink[i, 1] * hx + shrink[i, 2] * hy
        x, y = pose[0] * x - pose[1] * y + pose[2], pose[1] * x + pose[0] * y + pose[3]
        moved += (x - points[i, 0]) ** 2 + (y - points[i, 1]) ** 2
        points[i, 0], points[i, 1] = x, y

    # A point's covariance is A C A + floor A, where C is that of `basis @ p`.
    products = np.empty((3, count + WIDTH), np.float32)
    for i in range(0, len(precision), WIDTH):
        uu = uv = vv = splat(0)
        for k in range(used):
            u, v = load(system, (k, rank + i)), load(system, (k, rank + count + i))
            uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
        store(products, (0, i), uu)
        store(products, (1, i), uv)
        store(products, (2, i), vv)
    for i in range(len(precision)):
        cx, cxy, cy = products[0, i], products[1, i], products[2, i]
        p, q, r = shrink[i, 0], shrink[i, 1], shrink[i, 2]
        xx = p * p * cx + 2 * p * q * cxy + q * q * cy + floor * p
        xy = p * q * cx + (p * r + q * q) * cxy + q * r * cy + floor * q
        yy = q * q * cx + 2 * q * r * cxy + r * r * cy + floor * r
        xx, xy, yy = turn_form(pose[0], pose[1], xx, xy, yy)
        scale = 1 / (xx * yy - xy * xy)
        precision[i, 0, 0], precision[i, 1, 1] = yy * scale, xx * scale
        precision[i, 0, 1] = precision[i, 1, 0] = -xy * scale
    return float(np.sqrt(moved / count / (pose[0] ** 2 + pose[1] ** 2)))


@kernel
def fuse(
    prior: Prior, votes: Array, claims: Array, known: Array, known_claims: Array, points: Array, precision: Array
) -> float:
    """`solve` in the pose of `points`, for two lots of votes, each given as its points and their precisions."""
    mean = prior[0]
    pose, evidence = pose_of(mean, points), np.zeros((len(mean), 5))
    add_votes(evidence, mean, pose, votes, claims)
    add_votes(evidence, mean, pose, known, known_claims)
    return solve(prior, pose, evidence, points, precision)


@kernel
def strangeness(prior: Prior, points: Array, out: Array) -> float:
    """The squared Mahalanobis distance of a shape from the mean, within the span of the prior's basis.

    `out` (L,) gets each point's squared distance from its mean.
    """
    mean, basis, floor = prior
    pose, deviations = pose_of(mean, points), np.empty(2 * len(mean), np.float32)
    for i in range(len(mean)):
        x, y = to_model(pose, points[i, 0], points[i, 1])
        deviations[2 * i], deviations[2 * i + 1] = x - mean[i, 0], y - mean[i, 1]
        out[i] = deviations[2 * i] ** 2 + deviations[2 * i + 1] ** 2
    distance = 0.0
    for j in range(0, basis.shape[1], WIDTH):
        along = variance = splat(0)
        for i in range(len(deviations)):
            column = load(basis, (i, j))
            along, variance = along + deviations[i] * column, variance + column * column
        distance += total(along * along / ((variance + 1e-20) * (variance + floor)))
    return distance
