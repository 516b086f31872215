"""One share of work done, for steps that run side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from operator import call
from typing import Any

from aamkit.core.types import Progress


class Steps:
    """Runs steps on up to `jobs` threads, and tells `progress` how much of the whole is done."""

    def __init__(self, progress: Progress | None, jobs: int) -> None:
        self.jobs, self._progress, self._stopped = jobs, progress, False
        self._done: dict[object, float] = {}
        self._lock, self._scale = threading.Lock(), 1.0

    def begin(self, what: str, weight: float) -> Callable[[float], None]:
        """Announce a step that is this share of the whole. Call the result with the share of the step that is done."""
        report = partial(self._report, object(), what, weight * self._scale)
        report(0.0)
        return report

    def make_room(self, weight: float) -> None:
        """Fit further steps of this weight into what is left."""
        left = max(1 - sum(self._done.values()), 0.01)
        self._scale *= left / (left + weight * self._scale)

    def finish(self) -> None:
        """Announce the end."""
        if self._progress:
            self._progress("Done", 1.0)

    def together(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        """The results of tasks. After an error or Ctrl-C, the others end when they next report."""
        if self.jobs == 1:
            return [task() for task in tasks]
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                return list(pool.map(call, tasks))
            except BaseException:
                self._stopped = True
                raise

    def _report(self, step: object, what: str, weight: float, share: float) -> None:
        if self._stopped:
            raise CancelledError
        with self._lock:
            self._done[step] = weight * share
            if self._progress:
                self._progress(what, min(sum(self._done.values()), 1.0))
