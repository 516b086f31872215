"""A Gauss-Newton step on a texture, as a vote for each landmark.

The gradient of the squared residual is exact for the warp. Its Hessian is lumped: each pixel's 2 x 2 block is shared
out among the landmarks that move it, and what couples two landmarks is dropped. That is the true Hessian for a smooth
motion and too large for any other, so a step never overshoots, and the shape's posterior can take it as votes.
"""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.patch import Grid, Mesh, explain, gradient
from aamkit.kernels.posterior import pose_of, turn_form
from aamkit.kernels.simd import WIDTH, kernel, load, maximum, splat, store, total

# A landmark is held in every direction by this share of the mean precision, so that its vote is always finite.
DAMPING = 0.01
# A pixel counts half when its squared residual is this many times the usual.
OUTLIER = 4.0


@kernel
def lump(mesh: Mesh, field: Array, points: Array) -> tuple[Array, Array]:
    """The points and precisions, in the image, that the pixels of a patch vote for.

    A column of float32 `field` (5, P) is a pixel's precision W as xx, xy, yy, then `W @ d`, where d is how many pixels
    of the patch it should move.
    """
    mean, starts, landmarks, weights, offsets, step = mesh
    sums = np.zeros((len(mean), 5 * WIDTH), np.float32)
    grow = turn = splat(0)
    for block in range(len(starts) - 1):
        i = block * WIDTH
        xx, xy, yy = load(field, (0, i)), load(field, (1, i)), load(field, (2, i))
        fx, fy, u, v = load(field, (3, i)), load(field, (4, i)), load(offsets, (0, i)), load(offsets, (1, i))
        grow, turn = grow + u * fx + v * fy, turn + u * fy - v * fx
        for entry in range(starts[block], starts[block + 1]):
            share, k = load(weights, (entry, 0)), landmarks[np.uintp(entry)]
            size = maximum(share, 0 - share)
            store(sums, (k, 0), load(sums, (k, 0)) + size * xx)
            store(sums, (k, WIDTH), load(sums, (k, WIDTH)) + size * xy)
            store(sums, (k, 2 * WIDTH), load(sums, (k, 2 * WIDTH)) + size * yy)
            store(sums, (k, 3 * WIDTH), load(sums, (k, 3 * WIDTH)) + share * fx)
            store(sums, (k, 4 * WIDTH), load(sums, (k, 4 * WIDTH)) + share * fy)

    norm, trace = 0.0, splat(0)
    for k in range(len(mean)):
        norm += mean[k, 0] ** 2 + mean[k, 1] ** 2
        trace += load(sums, (k, 0)) + load(sums, (k, 2 * WIDTH))
    damping = DAMPING * total(trace) / (2 * len(mean)) + 1e-9
    # Offsets follow the pose, so the pull on them is a pull on every landmark.
    along, across = total(grow) / norm, total(turn) / norm
    a, b, _, _ = pose_of(mean, points)
    a, b = a * step, b * step
    area = a * a + b * b
    votes, precision = np.empty((len(mean), 2)), np.empty((len(mean), 2, 2))
    for k in range(len(mean)):
        p, q = total(load(sums, (k, 0))) + damping, float(total(load(sums, (k, WIDTH))))
        r = total(load(sums, (k, 2 * WIDTH))) + damping
        hx = total(load(sums, (k, 3 * WIDTH))) + along * mean[k, 0] - across * mean[k, 1]
        hy = total(load(sums, (k, 4 * WIDTH))) + along * mean[k, 1] + across * mean[k, 0]
        dx, dy = (r * hx - q * hy) / (p * r - q * q), (p * hy - q * hx) / (p * r - q * q)
        votes[k, 0], votes[k, 1] = points[k, 0] + a * dx - b * dy, points[k, 1] + b * dx + a * dy
        p, q, r = turn_form(a / area, b / area, p, q, r)
        precision[k, 0, 0], precision[k, 0, 1], precision[k, 1, 0], precision[k, 1, 1] = p, q, q, r
    return votes, precision


@kernel
def blend(mean: Array, template: Array, texture: Array) -> Array:
    """The texture whose gradient best stands for the true one: the mean lacks detail, and the others hold noise."""
    out = np.empty(len(mean), np.float32)
    for i in range(0, len(mean), WIDTH):
        store(out, i, 0.4 * load(mean, i) + 0.4 * load(template, i) + 0.2 * load(texture, i))
    return out


@kernel
def slopes_of(grid: Grid, template: Array) -> Array:
    """The (2, D) gradient of each channel of a texture."""
    count = grid[2].shape[1]
    slopes = np.empty((2, len(template)), np.float32)
    for channel in range(0, len(template), count):
        slope = gradient(grid, template[channel : channel + count])
        for i in range(0, count, WIDTH):
            store(slopes, (0, channel + i), load(slope, (0, i))), store(slopes, (1, channel + i), load(slope, (1, i)))
    return slopes


@kernel
def votes_for(
    mesh: Mesh, slopes: Array, residual: Array, precision: Array, points: Array, length: float
) -> tuple[Array, Array]:
    """The step that lessens `residual` (D,), the texture under `points` less a template that has these `slopes`.

    `precision` (P,) is each pixel's weight over its variance, and `length` multiplies the step. The result is
    points (L, 2) and precisions (L, 2, 2).
    """
    count = len(precision)
    field = np.empty((5, count), np.float32)
    for i in range(0, count, WIDTH):
        xx = xy = yy = fx = fy = splat(0)
        for j in range(i, len(residual), count):
            gx, gy, r = load(slopes, (0, j)), load(slopes, (1, j)), load(residual, j)
            xx, xy, yy, fx, fy = xx + gx * gx, xy + gx * gy, yy + gy * gy, fx - gx * r, fy - gy * r
        w = load(precision, i)
        store(field, (0, i), w * xx), store(field, (1, i), w * xy), store(field, (2, i), w * yy)
        store(field, (3, i), w * length * fx), store(field, (4, i), w * length * fy)
    return lump(mesh, field, points)


@kernel
def match(
    basis: Array,
    kept: Array,
    noise: Array,
    trust: Array,
    outlier: float,
    texture: Array,
    parameters: Array,
    template: Array,
) -> tuple[Array, Array, float]:
    """Bring `parameters` and their `template` (D,) nearer to a texture, in place, under Cauchy's robust loss.

    A pixel counts half where its squared residual is `outlier` times its `noise` (P,). The results are the residual
    (D,), each pixel's precision (P,), and the mean bounded loss under `trust` (P,).
    """
    count = len(noise)
    residual, precision = np.empty(len(texture), np.float32), np.empty(count, np.float32)
    for i in range(0, len(texture), WIDTH):
        store(residual, i, load(texture, i) - load(template, i))
    explain(basis, kept, trust, parameters, residual)
    loss = weight = splat(0)
    for i in range(0, count, WIDTH):
        square = splat(0)
        for j in range(i, len(texture), count):
            store(template, j, load(texture, j) - load(residual, j))
            square += load(residual, j) * load(residual, j)
        square = square * (count / len(texture))
        share = load(trust, i) / (load(noise, i) + square * (1 / outlier))
        store(precision, i, share)
        loss, weight = loss + share * square, weight + load(trust, i)
    return residual, precision, (total(loss) + 1e-6) / (total(weight) + 1e-6)
