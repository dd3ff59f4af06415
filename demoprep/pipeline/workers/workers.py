"""Where a conversion's work runs: in the calling thread, in a pool, or on the user's executor.

`start_workers` makes that choice. The rest of the pipeline sees only `Workers`.
"""

import os
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterator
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
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from demoprep.errors import DemoprepError, UsageError
from demoprep.pipeline.workers.processes import PICKLING_ERRORS, Call, Submit, process_pool
from demoprep.pipeline.workers.progress import with_progress_bar
from demoprep.pipeline.workers.script import ADD_GUARD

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


@dataclass(frozen=True, kw_only=True)
class Workers:
    """Applies a function to many items, wherever the workers are.

    Attributes:
        submit: Starts a call on a worker. Without it, all work is done in the calling thread.
        max_pending: How many calls `map` starts ahead of the result that it is waiting for.
        check: Runs on the worker before each call, and raises if the call should not be made.
        progress: Whether a slow `map` shows a bar.
    """

    submit: Submit | None = None
    max_pending: int = _PENDING_ON_EXECUTOR
    check: Check | None = None
    progress: bool = False

    def map(
        self, function: Callable[[T], R], items: list[T], *, label: str = "", chunk: int = 1
    ) -> Iterator[R]:
        """Yield the results in the order of the items. Only a few are in memory at a time.

        `chunk` items go to a worker in one call, which pays when each takes little time.
        """
        results = self._in_order(function, items, chunk) if self.submit else map(function, items)
        return with_progress_bar(results, total=len(items), label=label, shown=self.progress)

    def as_finished(
        self, function: Callable[[T], R], items: list[T], meanwhile: Callable[[], None]
    ) -> Generator[R, None, None]:
        """Yield the results as they come, and call `meanwhile` several times a second."""
        if not self.submit:
            yield from map(function, items)
            return
        pending = {self._start(function, [item]) for item in items}
        try:
            while pending:
                done, pending = wait(pending, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED)
                # Whatever has succeeded is handed over before a failure ends the run.
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    yield from future.result()
                meanwhile()
        finally:
            for future in pending:
                future.cancel()

    def _in_order(self, function: Callable[[T], R], items: list[T], chunk: int) -> Iterator[R]:
        # This generator is lazy: a call starts only when its future is taken from it.
        starts = range(0, len(items), chunk)
        futures = (self._start(function, items[start : start + chunk]) for start in starts)
        pending = deque(islice(futures, self.max_pending))
        try:
            while pending:
                yield from pending.popleft().result()
                pending.extend(islice(futures, 1))
        finally:
            for future in pending:
                future.cancel()

    def _start(self, function: Callable[[T], R], items: list[T]) -> Future[list[R]]:
        assert self.submit
        return self.submit(partial(_apply_to_all, self.check, function, items))


def _apply_to_all(check: Check | None, function: Callable[[T], R], items: list[T]) -> list[R]:
    if check:
        check()
    return [function(item) for item in items]


@contextmanager
def start_workers(
    jobs: int,
    executor: Executor | None = None,
    *,
    threads: bool = False,
    check: Check | None = None,
    progress: bool = False,
) -> Iterator[Workers]:
    """Start `jobs` workers and stop them at the end, or else use the user's `executor`.

    For one job nothing is started. `threads` are for work whose frames a process would have to
    copy. `Workers` has the other arguments.
    """
    workers = Workers(check=check, progress=progress)
    max_pending = _PENDING_PER_WORKER * jobs
    try:
        if isinstance(executor, ProcessPoolExecutor):
            _check_workers_start(executor)
            yield replace(workers, submit=partial(_submit_pickled, executor))
        elif executor is not None:
            yield replace(workers, submit=executor.submit)
        elif jobs == 1:
            yield workers
        elif threads:
            with ThreadPoolExecutor(jobs, thread_name_prefix="demoprep") as pool:
                yield replace(workers, submit=pool.submit, max_pending=max_pending)
        else:
            with process_pool(jobs) as submit:
                yield replace(workers, submit=submit, max_pending=max_pending)
    except (BrokenExecutor, CancelledError):
        raise DemoprepError(
            "a worker died or was lost, perhaps for lack of memory; finished shards are kept, so "
            "run the same command again, with fewer --jobs if it happens twice"
        ) from None


# The user's own processes, which import the script unless they are forked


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
