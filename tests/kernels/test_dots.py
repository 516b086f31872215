import os
import platform
import subprocess
import sys

import pytest
from llvmlite import binding as llvm

CHECK = """
import numba, numpy as np
from aamkit.kernels.dots import MOST_BYTE, add_dots, as_lanes, no_sums
from aamkit.kernels.simd import store

@numba.njit
def slide(words, weights, out):
    sums = no_sums()
    for t in range(len(weights)):
        sums = add_dots(sums, words, t, weights[t])
    store(out, 0, as_lanes(sums))

rng, out = np.random.default_rng(0), np.empty(16, np.float32)
values, weights = rng.integers(0, MOST_BYTE + 1, (40, 4), np.uint8), rng.integers(-127, 128, (25, 4), np.int8)
values[:4], weights[0], weights[1] = MOST_BYTE, 127, -127
slide(values.ravel().view(np.int32), weights.ravel().view(np.int32), out)
assert out.tolist() == [(values[i : i + 25].astype(int) * weights).sum() for i in range(16)]
"""


@pytest.mark.parametrize("features", ["own", "+avx2", ""])
def test_every_kind_of_processor_gives_the_exact_sums(features):
    if features == "+avx2" and not (platform.machine() == "x86_64" and llvm.get_host_cpu_features().get("avx2")):
        pytest.skip("this processor has no AVX2")
    other = {} if features == "own" else {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", CHECK], env=os.environ | other, check=True)
