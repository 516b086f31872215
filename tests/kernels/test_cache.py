import subprocess
import sys

import numba
import pytest

from aamkit.kernels.cache import cached

SOURCE = "import numpy as np\ndef ramp(count):\n    return np.ones(count)\n"


def fresh(folder):
    """A kernel as a new process has it, with its cache in the folder."""
    if not (file := folder / "ramp.py").exists():
        file.write_text(SOURCE)
    exec(compile(SOURCE, file, "exec"), names := {"__name__": "builtins"})
    return cached(numba.njit(names["ramp"]))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")


@pytest.mark.parametrize(("pattern", "kept"), [("*.nbi", 0), ("*.nbc", 99)])
def test_a_damaged_cache_is_made_again(tmp_path, pattern, kept):
    fresh(tmp_path)(1)
    [file] = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:kept])
    for hits in (0, 1):
        kernel = fresh(tmp_path)
        assert (kernel(3).sum(), len(kernel.stats.cache_hits)) == (3, hits)


def test_a_cached_kernel_runs_without_the_compiler(tmp_path):
    fresh(tmp_path)(1)
    code = "import sys, numba, ramp; from aamkit.kernels.cache import cached; "
    code += "print(cached(numba.njit(ramp.ramp))(3).sum(), 'numba.np.arraymath' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split() == ["3.0", "False"]
