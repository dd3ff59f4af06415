"""Where tasks run: in this process, in a pool of its own, or on the caller's executor."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from functools import partial
from itertools import islice
from multiprocessing import connection
from typing import Any, TypeVar

from demoprep.errors import DemoprepError

T = TypeVar("T")
R = TypeVar("R")
Submit = Callable[[Callable[[], Any]], Future[Any]]
_UNKNOWN_SIZE_WINDOW = 256


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Workers:
    """Without `submit`, every task runs in the calling thread. `check` runs before each task."""

    def __init__(self, submit: Submit | None = None, window: int = 1) -> None:
        self._submit, self._window = submit, window
        self.check: Callable[[], None] | None = None

    @property
    def is_inline(self) -> bool:
        return self._submit is None

    def map(self, function: Callable[[T], R], items: Iterable[T], chunk: int = 1) -> Iterator[R]:
        """Results in order. Only a few are in memory at a time."""
        if self._submit is None:
            yield from map(function, items)
            return
        source = iter(items)
        chunks = iter(lambda: list(islice(source, chunk)), [])
        futures = (self._start(function, part) for part in chunks)
        pending = deque(islice(futures, self._window))
        try:
            while pending:
                yield from pending.popleft().result()
                pending.extend(islice(futures, 1))
        finally:
            for future in pending:
                future.cancel()

    def as_finished(
        self, function: Callable[[T], R], items: Iterable[T], meanwhile: Callable[[], None]
    ) -> Generator[R, None, None]:
        """Results as they come, calling `meanwhile` several times a second."""
        if self._submit is None:
            yield from map(function, items)
            return
        pending = {self._start(function, [item]) for item in items}
        try:
            while pending:
                done, pending = wait(pending, 0.2, FIRST_COMPLETED)
                # Whatever has finished is handed over before a failure ends the run.
                for future in sorted(done, key=lambda one: one.exception() is not None):
                    yield from future.result()
                meanwhile()
        finally:
            for future in pending:
                future.cancel()

    def _start(self, function: Callable[[T], R], items: list[T]) -> Future[list[R]]:
        assert self._submit
        return self._submit(partial(_run_all, self.check, function, items))


def _run_all(
    check: Callable[[], None] | None, function: Callable[[T], R], items: list[T]
) -> list[R]:
    if check:
        check()
    return [function(item) for item in items]


@contextmanager
def start_workers(jobs: int, executor: Executor | None, threads: bool) -> Iterator[Workers]:
    """`threads` is for tasks that cannot go to another process, or only by copying frames."""
    try:
        if executor is not None:
            yield Workers(executor.submit, _UNKNOWN_SIZE_WINDOW)
        elif jobs == 1:
            yield Workers()
        elif threads:
            with ThreadPoolExecutor(jobs, "demoprep") as pool:
                yield Workers(pool.submit, 2 * jobs)
        else:
            with _process_pool(jobs) as submit:
                yield Workers(submit, 2 * jobs)
    except (BrokenExecutor, CancelledError):
        raise DemoprepError(
            "a worker died or was lost, perhaps for lack of memory; finished shards are kept, so "
            "run the same command again, with fewer --jobs if it happens twice"
        ) from None


@contextmanager
def _process_pool(jobs: int) -> Iterator[Submit]:
    stop_heard, stop = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(stop_heard,))
    try:
        # A forked child that collects the parent's garbage can hang in a threaded video decoder.
        gc.freeze()
        try:
            pool.submit(int)
        finally:
            gc.unfreeze()
        yield lambda task: pool.submit(_work, task)
    except BaseException:
        stop.send_bytes(b"")
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        stop.close()
        stop_heard.close()


_between_tasks = threading.Lock()


def _start_worker(stop: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _between_tasks.acquire()
    threading.Thread(target=_watch, args=(stop,), daemon=True).start()


def _work(task: Callable[[], Any]) -> Any:
    _between_tasks.release()
    try:
        return task()
    finally:
        _between_tasks.acquire()


def _watch(stop: Any) -> None:
    """End this worker when the command is stopped or killed."""
    parent = multiprocessing.parent_process()
    assert parent
    connection.wait([parent.sentinel, stop])
    # Between tasks a worker may be sending a result, and half a message hangs a living parent.
    while parent.is_alive() and not _between_tasks.acquire(blocking=False):
        time.sleep(0.01)
    os._exit(1)
