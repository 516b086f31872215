"""Numba's cache of compiled kernels, made quicker to load from and safe against damage."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first load its whole compiler, and SciPy with it. Compiled code needs only the runtime.
        rtsys.initialize(context)
        load = self._load_overload
        try:
            return load(signature, context)
        except Exception:  # A crash or a full disk leaves an empty or partial file, which fails in many ways.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, EOFError):  # The kernel runs all the same, and is compiled again next time.
            super().save_overload(signature, compiled)


def cached(dispatcher: Any) -> Any:
    """A Numba function that keeps its compiled code on disk, if the installation or the user's home can be written."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher
