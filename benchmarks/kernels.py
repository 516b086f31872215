"""The hottest kernels of a fit against this machine's limits, and the width of their instructions."""

import re

import numpy as np
from harness import Rows, best_ms
from numba import njit

from aamkit.appearance.pyramid import Pyramid
from aamkit.kernels.cascade import _layer
from aamkit.kernels.descriptor import histograms, sample_grid
from aamkit.kernels.simd import WIDTH, kernel, splat, total

SIDE, CELLS, LENGTH, UNITS, CALLS = 18, 4, 256, 32, 1000


@kernel
def _peak(count: int, x: float) -> float:
    """Eight independent chains of fused multiplications and additions."""
    a, b, c, d, e, f, g, h = splat(1), splat(2), splat(3), splat(4), splat(5), splat(6), splat(7), splat(8)
    for _ in range(count):
        a, b, c, d, e, f, g, h = a * x + 1, b * x + 1, c * x + 1, d * x + 1, e * x + 1, f * x + 1, g * x + 1, h * x + 1
    return total(a + b + c + d + e + f + g + h)


def measure() -> Rows:
    rng = np.random.default_rng(0)
    pyramid = Pyramid.of(rng.integers(0, 256, (200, 200), np.uint8))
    frame = np.vstack([rng.uniform(20, 180, (2, WIDTH)), np.outer([1, 0.1, -0.1, 1], np.ones(WIDTH))]).astype("f")
    grid, features = np.empty((SIDE, SIDE, WIDTH), "f"), np.ones((LENGTH, WIDTH), "f")
    weights, bias = rng.integers(-127, 127, (1, LENGTH, UNITS), np.int8), np.zeros((1, UNITS), "f")
    yield "the machine's limit", 8 * WIDTH / best_ms(_peak, 10**6, 0.5), "G multiply-adds/s"
    for function, arguments, work, unit in (
        (sample_grid, (pyramid.pixels, pyramid.levels, frame, 1.0, 1.0, grid), grid.size, "G samples/s"),
        (histograms, (grid, CELLS, features, 0), grid.size, "G samples/s"),
        (_layer, (weights, bias, 0, features.ravel(), 0, WIDTH, bias[0].copy()), weights.size, "G multiply-adds/s"),
    ):
        repeated = _repeated(function)
        yield function.__name__, work * CALLS / best_ms(repeated, arguments) / 1e6, unit
        code = repeated.inspect_asm(repeated.signatures[0])
        packed, scalar = (
            len(re.findall(rf"\bv?(?:add|sub|mul|fn?m(?:add|sub)\d*|max|min){kind}\b", code)) for kind in ("ps", "ss")
        )
        yield (
            f"{function.__name__}: single-precision arithmetic that is vector code",
            100 * packed / (packed + scalar),
            "%",
        )


def _repeated(function):
    @njit
    def repeated(arguments):
        for _ in range(CALLS):
            function(*arguments)

    return repeated
