"""One task for each of many items, in order and in bounded memory, on threads or on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from aamkit.core.errors import AamkitError, OptionError
from aamkit.core.threads import cores
from aamkit.model import Model

Item = TypeVar("Item")
Result = TypeVar("Result")
Task: TypeAlias = Callable[[Model, Item], Result]

# Tasks in hand for each thread, so that none waits while a slow item holds up the results behind it.
BACKLOG = 4

_thread = threading.local()


class _Pool(NamedTuple):
    """`start(item)` begins a task, and gives a function that waits for its result."""

    start: Callable[[Any], Callable[[], Any]]
    backlog: int


def run_each(
    task: Task[Item, Result], model: Model, items: Iterable[Item], jobs: int | None = None, scheduler: str | None = None
) -> Generator[Result | AamkitError, None, None]:
    """Yield `task(model, item)` for each item, or the AamkitError that it raised.

    Items are drawn only as threads come free. Each task has one thread, so results do not depend on where it runs.

    Args:
        task: For a cluster, a module-level function or a `functools.partial` of one.
        model: A cluster gets the bytes of its file, once.
        items: For a cluster, paths must be absolute and the same on every worker.
        jobs: The number of threads; one for each core by default.
        scheduler: The address of a Dask scheduler, to use in place of threads.
    """
    if jobs is not None and (jobs < 1 or scheduler):
        raise OptionError("jobs must be 1 or more, and cannot be given with a scheduler, whose cluster has its own")
    # Items are drawn ahead of their tasks, and a generator may fill the same array again and again.
    items = (cast(Item, item.copy()) if isinstance(item, np.ndarray) else item for item in items)
    first = list(islice(items, 2))
    threads = 1 if len(first) < 2 else jobs or cores()
    with _cluster(task, model, scheduler) if scheduler else _threads(task, model, threads) as pool:
        waiting: deque[Callable[[], Any]] = deque()
        for item in chain(first, items):
            waiting.append(pool.start(item))
            if len(waiting) >= pool.backlog:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()


def check_stop() -> None:
    """End a long task whose results are no longer wanted, as after Ctrl-C. Call it now and then from the task."""
    if (stop := getattr(_thread, "stop", None)) and stop.is_set():
        raise CancelledError


def _attempt(task: Task[Item, Result], model: Model, item: Item) -> Result | AamkitError:
    try:
        return task(model, item)
    except AamkitError as error:
        error.__cause__ = error.__context__ = None  # Their frames would keep the image alive.
        return error.with_traceback(None)


@contextmanager
def _threads(task: Task[Item, Result], model: Model, count: int) -> Iterator[_Pool]:
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        if count == 1:
            yield _Pool(lambda item: partial(_attempt, task, model, item), 1)
            return
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        stop = threading.Event()
        executor = ThreadPoolExecutor(count, initializer=setattr, initargs=(_thread, "stop", stop))
        stack.callback(executor.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        yield _Pool(lambda item: executor.submit(_attempt, task, model, item).result, BACKLOG * count)


@contextmanager
def _cluster(task: Task[Item, Result], model: Model, address: str) -> Iterator[_Pool]:
    from aamkit.workflows.cluster import Cluster

    with closing(Cluster(address, model)) as cluster:
        yield _Pool(partial(cluster.start, partial(_attempt, task)), BACKLOG * cluster.threads)
