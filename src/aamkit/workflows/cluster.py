"""Tasks on a Dask cluster. Every worker needs this aamkit; the scheduler needs only the same Python and Dask."""

import pickle
import time
import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from aamkit.core.errors import AamkitError, AamkitWarning, OptionError
from aamkit.model import Model

LEAST_THREADS = 16  # A cluster may still be growing, so it is given work for this many at least.
CONNECT_SECONDS = 10
POLL_SECONDS = 2.0
PATIENCE_SECONDS = 300.0  # How long a cluster that has lost its last worker may take to start another.


class Cluster:
    """A connection to a Dask scheduler, whose workers get the bytes of a model's file once.

    Attributes:
        threads: How many tasks to reckon with at a time.
    """

    def __init__(self, address: str, model: Model) -> None:
        self.address, self.client = address, _connect(address)
        try:
            self._check_versions()
            threads = sum(self.client.nthreads().values())
            self.threads, self._had_workers = max(threads, LEAST_THREADS), bool(threads)
            # As a task rather than scattered data, the model can be made again when the workers that hold it die.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self._model = self.client.submit(bytes, model.to_bytes(), pure=False)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Drop the tasks that have not ended."""
        self.client.close()

    def start(self, task: Callable[[Model, Any], Any], item: object) -> Callable[[], Any]:
        """Begin `task(model, item)`, and give a function that waits for its result."""
        from distributed.protocol.pickle import dumps

        # Being local, this is sent as code. The rest stays bytes until it runs, so the scheduler never imports aamkit,
        # and a worker that lacks it fails the task, which Dask reports.
        def unpack(work: bytes, model: bytes) -> Any:
            return pickle.loads(work)(model)

        if self.client.status != "running":
            raise AamkitError(f"the cluster at {self.address} has gone: start it again")
        work = dumps(partial(_on_worker, edition(), dumps((task, item))))
        return partial(self._result, self.client.submit(unpack, work, self._model, pure=False), item)

    def _result(self, future: Any, item: object) -> Any:
        from distributed import KilledWorker

        try:
            self._wait(future)
            return future.result()
        except KilledWorker:
            return AamkitError(f"{item}: every worker that tried it died: give the workers more memory")
        except ImportError as error:
            raise AamkitError(
                f"a worker of {self.address} cannot import aamkit ({error}): install this version on every worker"
            ) from None
        except (CancelledError, OSError) as error:
            raise AamkitError(f"the cluster at {self.address} failed ({error!r}): check that it runs") from None

    def _wait(self, future: Any) -> None:
        """Wait for a task to end, but never in silence for a cluster without workers."""
        empty_since = None
        while not future.done():
            try:
                future.exception(POLL_SECONDS)
            except TimeoutError:
                if self.client.nthreads():
                    self._had_workers, empty_since = True, None
                elif empty_since is None:
                    empty_since = time.monotonic()
                    warnings.warn(f"the cluster at {self.address} has no workers: waiting for one", AamkitWarning, 2)
                elif self._had_workers and time.monotonic() - empty_since > PATIENCE_SECONDS:
                    raise AamkitError(
                        f"the cluster at {self.address} has lost all its workers: start them, and run this again"
                    ) from None

    def _check_versions(self) -> None:
        versions = self.client.get_versions()
        ours = _versions(versions["client"]["packages"])
        machines = [
            ("the scheduler", versions["scheduler"]),
            *(("a worker", each) for each in versions["workers"].values()),
        ]
        for name, machine in machines:
            if machine and (theirs := _versions(machine["packages"])) != ours:
                raise OptionError(f"{name} of {self.address} has {theirs}, and this machine {ours}: install the same")


@cache
def edition() -> int:
    """A checksum of aamkit's source. Workers with another could give other points."""
    files = Path(__file__).parents[1].rglob("*.py")
    return sum(zlib.crc32(file.read_text(encoding="utf-8").encode()) for file in files if not file.name.startswith("."))


def _connect(address: str) -> Any:
    try:
        from distributed import Client, Security
        from distributed.comm.addressing import get_address_host_port
        from distributed.versions import VersionMismatchWarning
    except ImportError:
        raise OptionError("a scheduler needs Dask: pip install 'aamkit[dask]'") from None
    if address.startswith(("tls:", "wss:")) and not Security().get_connection_args("client")["ssl_context"]:
        raise OptionError(f"{address} needs certificates: name them under distributed.comm.tls in Dask's configuration")
    try:
        get_address_host_port(address)  # A client that is given a malformed address hangs as it closes.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # A scheduler of another version fails in ways of its own.
        raise OptionError(
            f"no Dask scheduler answers at {address}: start it with this version of Dask, "
            f"and give it as tcp://HOST:PORT ({error})"
        ) from None


def _versions(packages: dict[str, str]) -> str:
    return f"Python {'.'.join(packages['python'].split('.')[:2])} and Dask {packages['distributed']}"


def _on_worker(client_edition: int, work: bytes, model: bytes) -> Any:
    if client_edition != edition():
        raise AamkitError("a worker of the cluster has another version of aamkit: install this one on every worker")
    task, item = pickle.loads(work)
    return task(_worker_model(model), item)


@lru_cache(maxsize=2)
def _worker_model(data: bytes) -> Model:
    threadpool_limits(1)
    return Model.from_bytes(data)
