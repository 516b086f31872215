"""The one long job that a project runs at a time."""

import threading
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from aamkit.core.errors import AamkitError, OptionError
from aamkit.labelling.worker import Stopped, Worker


class Job(Struct):
    """What the page shows of a job."""

    name: str
    doing: str = "Starting"
    share: float = 0.0
    running: bool = True
    result: str = ""
    failed: bool = False


class Jobs:
    def __init__(self, then: Callable[[], None]) -> None:
        """`then` is called after each job, however it ended."""
        self.job: Job | None = None
        self._then, self._worker, self._lock = then, Worker(), threading.Lock()

    def start(self, name: str, function: Callable[..., str], *arguments: Any) -> None:
        with self._lock:
            if self.job and self.job.running:
                raise OptionError("Another job is running. Wait for it, or stop it.")
            self.job = Job(name)
            threading.Thread(target=self._run, args=(self.job, self._worker, function, arguments), daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._worker.close()
            self._worker = Worker()

    def _run(self, job: Job, worker: Worker, function: Callable[..., str], arguments: tuple[Any, ...]) -> None:
        def progress(doing: str, share: float) -> None:
            job.doing, job.share = doing, float(share)

        try:
            job.result = worker.run(function, *arguments, progress=progress)
        except (AamkitError, Stopped) as error:
            job.result, job.failed = f"It failed: {error}" if isinstance(error, AamkitError) else "Stopped.", True
        finally:
            self._then()
            job.running = False
