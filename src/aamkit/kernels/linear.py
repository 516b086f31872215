"""Small dense linear algebra in float32, for sizes at which a call into BLAS costs more than the work."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.simd import WIDTH, kernel, load, splat, store, total

# `multiply` works on blocks of this many rows and columns.
BLOCK_ROWS, BLOCK_COLUMNS = 4, 2 * WIDTH


@kernel
def multiply(a: Array, b: Array, out: Array, upper: bool) -> None:
    """`out[:, :N] = a[:K].T @ b` for `b` (K, N) and `out` (M, N or more), with M and N made of whole blocks.

    With `upper`, the blocks that lie below the diagonal are left as they are.
    """
    for i in range(0, out.shape[0], BLOCK_ROWS):
        for j in range(upper * (i - i % BLOCK_COLUMNS), b.shape[1], BLOCK_COLUMNS):
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0)
            for k in range(len(b)):
                u, v = load(b, (k, j)), load(b, (k, j + WIDTH))
                row = np.uintp(k)
                a0, a1 = a[row, np.uintp(i)], a[row, np.uintp(i + 1)]
                a2, a3 = a[row, np.uintp(i + 2)], a[row, np.uintp(i + 3)]
                s0, s1, s2, s3 = s0 + a0 * u, s1 + a1 * u, s2 + a2 * u, s3 + a3 * u
                t0, t1, t2, t3 = t0 + a0 * v, t1 + a1 * v, t2 + a2 * v, t3 + a3 * v
            store(out, (i, j), s0), store(out, (i, j + WIDTH), t0)
            store(out, (i + 1, j), s1), store(out, (i + 1, j + WIDTH), t1)
            store(out, (i + 2, j), s2), store(out, (i + 2, j + WIDTH), t2)
            store(out, (i + 3, j), s3), store(out, (i + 3, j + WIDTH), t3)


@kernel
def eliminate(system: Array, count: int) -> None:
    """Cholesky elimination in place, on rows `[H | R]` whose length is a multiple of BLOCK_COLUMNS.

    H is positive definite and `count` square. Its upper triangle becomes U, with U.T @ U = H, and R becomes
    `inv(U.T) @ R`.
    """
    for i in range(count):
        scale = np.float32(0)
        for j in range(i - i % BLOCK_COLUMNS, system.shape[1], BLOCK_COLUMNS):
            s, t = load(system, (i, j)), load(system, (i, j + WIDTH))
            u = v = splat(0)
            for k in range(0, i - 1, 2):
                a, b = system[np.uintp(k), np.uintp(i)], system[np.uintp(k + 1), np.uintp(i)]
                s, t = s - a * load(system, (k, j)), t - a * load(system, (k, j + WIDTH))
                u, v = u - b * load(system, (k + 1, j)), v - b * load(system, (k + 1, j + WIDTH))
            if i % 2:
                a = system[i - 1, i]
                s, t = s - a * load(system, (i - 1, j)), t - a * load(system, (i - 1, j + WIDTH))
            s, t = s + u, t + v
            if j <= i:
                store(system, (i, j), s), store(system, (i, j + WIDTH), t)
                scale = np.float32(1) / np.sqrt(max(system[i, i], np.float32(1e-20)))
            store(system, (i, j), s * scale), store(system, (i, j + WIDTH), t * scale)


@kernel
def back_substitute(system: Array, count: int, column: int, out: Array) -> None:
    """After `eliminate`, solve `H @ out = R[:, column]`, with the column counted from the start of the row.

    The length of `out` is a multiple of WIDTH that holds `count`; the rest of it is set to zero.
    """
    for j in range(0, len(out), WIDTH):
        store(out, j, splat(0))
    for i in range(count - 1, -1, -1):
        known = splat(0)
        for j in range(i - i % WIDTH, len(out), WIDTH):
            known += load(system, (i, j)) * load(out, j)
        out[i] = (system[i, column] - total(known)) / system[i, i]
