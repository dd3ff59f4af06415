"""Where a conversion's work runs: in the calling thread, in a pool, or on the user's executor.

`start_workers` makes that choice. The rest of the pipeline sees only `Workers`.
"""

import os
import pickle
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
from typing import Any, TypeVar

from demoprep.errors import DemoprepError, UsageError
from demoprep.pipeline.main_guard import ADD_GUARD, is_script_rerun
from demoprep.pipeline.processes import PICKLING_ERRORS, Call, Submit, process_pool
from demoprep.pipeline.progress import with_progress_bar

T = TypeVar("T")
R = TypeVar("R")
Check = Callable[[], None]

# With one call running and one waiting, a worker is never idle.
_PENDING_PER_WORKER = 2
# An executor does not tell how many workers it has. This is enough for a large cluster.
_PENDING_ON_EXECUTOR = 256
_POLL_SECONDS = 0.2


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Applies a function to many items, wherever the workers are.

    Args:
        submit: Starts a call on a worker. Without it, all work is done in the calling thread.
        max_pending: How many calls `map` starts ahead of the result that it is waiting for.
        check: Runs on the worker before each call, and raises if the call should not be made.
    """

    def __init__(
        self,
        submit: Submit | None = None,
        max_pending: int = 1,
        check: Check | None = None,
        progress: bool = False,
    ) -> None:
        self.progress = progress
        self._submit = submit
        self._max_pending = max_pending
        self._check = check

    @property
    def is_inline(self) -> bool:
        """Whether the work is done in the calling thread."""
        return self._submit is None

    def map(
        self, function: Callable[[T], R], items: list[T], *, label: str = "", chunk: int = 1
    ) -> Iterator[R]:
        return self.map_with_bar(function, items, label=label, shown=self.progress, chunk=chunk)

    def _map(self, function: Callable[[T], R], items: Iterable[T], chunk: int = 1) -> Iterator[R]:
        """Yield the results in the order of the items. Only a few are in memory at a time.

        `chunk` items go to a worker in one call, which pays when each takes little time.
        """
        if self.is_inline:
            yield from map(function, items)
            return
        # This generator is lazy: a call starts only when its future is taken from it.
        futures = (self._start(function, part) for part in _chunks(items, chunk))
        pending = deque(islice(futures, self._max_pending))
        try:
            while pending:
                yield from pending.popleft().result()
                pending.extend(islice(futures, 1))
        finally:
            for future in pending:
                future.cancel()

    def map_with_bar(  # BRIDGE
        self,
        function: Callable[[T], R],
        items: list[T],
        *,
        label: str,
        shown: bool,
        chunk: int = 1,
    ) -> Iterator[R]:
        """Do as `map` does, with a progress bar that has this label if it is `shown`."""
        results = self._map(function, items, chunk)
        return with_progress_bar(results, total=len(items), label=label, shown=shown)

    def as_finished(
        self, function: Callable[[T], R], items: Iterable[T], meanwhile: Callable[[], None]
    ) -> Generator[R, None, None]:
        """Yield the results as they come, and call `meanwhile` several times a second."""
        if self.is_inline:
            yield from map(function, items)
            return
        pending = {self._start(function, [item]) for item in items}
        try:
            while pending:
                done, pending = wait(pending, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED)
                # Whatever has succeeded is handed over before a failure ends the run.
                for future in sorted(done, key=_has_failed):
                    yield from future.result()
                meanwhile()
        finally:
            for future in pending:
                future.cancel()

    def _start(self, function: Callable[[T], R], items: list[T]) -> Future[list[R]]:
        assert self._submit
        return self._submit(partial(_apply_to_all, self._check, function, items))


def _chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def _has_failed(future: Future[Any]) -> bool:
    return future.exception() is not None


def _apply_to_all(check: Check | None, function: Callable[[T], R], items: list[T]) -> list[R]:
    if check:
        check()
    return [function(item) for item in items]


@contextmanager
def start_workers(
    jobs: int,
    executor: Executor | None = None,
    threads: bool = False,
    check: Check | None = None,
    progress: bool = False,
) -> Iterator[Workers]:
    """Start the workers, and stop them at the end. The user's own executor is left running.

    Args:
        jobs: How many workers to start. With 1, no process or thread is started.
        executor: Use this, and start nothing.
        threads: Start threads in place of processes. This is for work that cannot go to another
            process, or only by copying frames.
        check: See `Workers`.
    """
    max_pending = _PENDING_PER_WORKER * jobs
    try:
        if isinstance(executor, ProcessPoolExecutor):
            _check_workers_start(executor)
            yield Workers(partial(_submit_pickled, executor), _PENDING_ON_EXECUTOR, check, progress)
        elif executor is not None:
            yield Workers(executor.submit, _PENDING_ON_EXECUTOR, check, progress)
        elif jobs == 1:
            yield Workers(progress=progress)
        elif threads or is_script_rerun():  # A process that is still starting cannot start others.
            with ThreadPoolExecutor(jobs, thread_name_prefix="demoprep") as pool:
                yield Workers(pool.submit, max_pending, check, progress)
        else:
            with process_pool(jobs) as submit:
                yield Workers(submit, max_pending, check, progress)
    except (BrokenExecutor, CancelledError):
        raise DemoprepError(
            "a worker died or was lost, perhaps for lack of memory; finished shards are kept, so "
            "run the same command again, with fewer --jobs if it happens twice"
        ) from None


def _check_workers_start(executor: ProcessPoolExecutor) -> None:
    """Make a trivial call, to tell workers that cannot start from one that dies at its work."""
    try:
        executor.submit(int).result()
    except BrokenExecutor:
        raise DemoprepError(
            "the executor's workers ended before they had any work; unless they are forked, each "
            f"imports the script again, so {ADD_GUARD}, or give jobs instead of an executor"
        ) from None


def _submit_pickled(executor: ProcessPoolExecutor, call: Call) -> Future[Any]:
    """Send the call as bytes, so that a failure to unpickle it comes back as an error.

    The pool's own unpickling would end a worker that lacks a function, and give no reason.
    """
    try:
        pickled = pickle.dumps(call)
    except PICKLING_ERRORS as error:
        raise _cannot_import(error) from None
    return executor.submit(_run_pickled, pickled)


def _run_pickled(pickled: bytes) -> Any:
    try:
        call = pickle.loads(pickled)
    except (AttributeError, ImportError) as error:
        raise _cannot_import(error) from None
    return call()


def _cannot_import(error: Exception) -> UsageError:
    return UsageError(
        f"the executor's workers cannot import macro_reward, or a class of the sources ({error}); "
        "define it at the top level of a module that they can import, not in __main__ or a "
        "notebook, or give jobs instead of an executor"
    )
