"""A pool of worker processes that never import the user's script, and that end with their parent.

Workers are forked where that is safe, because it is quick. Elsewhere each is a new interpreter.
Python would run the script again in those, so that it needed a `__main__` guard. These are not told
of the script, and in return cannot run the user's code, only that of libraries.

Workers ignore Ctrl-C. The parent takes it, and stops them through a pipe.
"""

import gc
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import connection
from types import FunctionType
from typing import Any

from demoprep.pipeline.workers.script import ScriptlessContext

Call = Callable[[], Any]
"""A function with its arguments bound, ready to run on a worker."""
Submit = Callable[[Call], Future[Any]]

PICKLING_ERRORS = (pickle.PicklingError, AttributeError, TypeError)
"""What `pickle` raises for a value that it cannot take, such as a lambda or an open file."""

_LIBRARIES = frozenset({"demoprep", "msgspec", "numpy", *sys.stdlib_module_names})
_MAX_WINDOWS_WORKERS = 61  # `ProcessPoolExecutor` refuses more there.
_STOP_POLL_SECONDS = 0.01


@contextmanager
def process_pool(jobs: int) -> Iterator[Submit]:
    """Start the workers. A call that cannot be sent to one of them runs in a thread instead."""
    if sys.platform == "win32":
        jobs = min(jobs, _MAX_WINDOWS_WORKERS)
    is_forked = _may_fork()
    context = multiprocessing.get_context("fork") if is_forked else ScriptlessContext()
    pickler = pickle.Pickler if is_forked else _LibraryPickler
    stop_receiver, stop_sender = multiprocessing.Pipe(duplex=False)
    threads = ThreadPoolExecutor(jobs, thread_name_prefix="demoprep")
    pool = ProcessPoolExecutor(jobs, context, initializer=_start_worker, initargs=(stop_receiver,))

    def submit(call: Call) -> Future[Any]:
        pickled = io.BytesIO()
        try:
            pickler(pickled).dump(call)
        except PICKLING_ERRORS:
            return threads.submit(call)
        return pool.submit(_run_call, pickled.getvalue())

    with stop_receiver, stop_sender, threads:
        try:
            with _interrupt_postponed():
                _start_all_workers(pool, jobs)
            yield submit
        except BaseException:
            stop_sender.send_bytes(b"")  # Otherwise the shutdown would wait for their calls.
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def _may_fork() -> bool:
    """Return whether a fork is safe, and in keeping with the program's start method.

    A child inherits the locks of the other threads, and nobody would release those.
    """
    if sys.platform != "linux" or threading.active_count() > 1:
        return False
    if chosen_method := multiprocessing.get_start_method(allow_none=True):
        return chosen_method == "fork"
    # From Python 3.14 on a fork is not the default, so the threads of C libraries count as well.
    return sys.version_info < (3, 14) or len(os.listdir("/proc/self/task")) == 1


def _start_all_workers(pool: ProcessPoolExecutor, jobs: int) -> None:
    """Give the pool one trivial call for each worker, because it starts them only on demand."""
    # This freeze is for correctness: a forked child that collects the parent's garbage can hang in
    # a threaded video decoder.
    gc.freeze()
    try:
        for _ in range(jobs):
            pool.submit(int)
    finally:
        gc.unfreeze()


@contextmanager
def _interrupt_postponed() -> Iterator[None]:
    """Hold back a Ctrl-C until the block ends. Python drops one that lands in a fork's hooks."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    interrupted = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupted.is_set():
            signal.raise_signal(signal.SIGINT)


class _LibraryPickler(pickle.Pickler):
    """Refuses the user's classes and functions, which a new interpreter lacks or has afresh."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            package, _, _ = str(value.__module__).partition(".")
            if package not in _LIBRARIES:
                raise pickle.PicklingError(f"{value!r} is the user's own")
        return NotImplemented  # This tells `pickle` to go on as usual.


# In a worker

# A worker holds this whenever it is not running a call. It may then be sending a result, and must
# not be ended, because half a message would hang the parent.
_between_calls = threading.Lock()


def _start_worker(stop_receiver: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _between_calls.acquire()
    threading.Thread(target=_exit_when_stopped, args=(stop_receiver,), daemon=True).start()


def _run_call(pickled: bytes) -> Any:
    _between_calls.release()
    try:
        call = pickle.loads(pickled)
        return call()
    finally:
        _between_calls.acquire()


def _exit_when_stopped(stop_receiver: Any) -> None:
    """End this worker when the parent says so, or dies."""
    parent = multiprocessing.parent_process()
    assert parent
    connection.wait([parent.sentinel, stop_receiver])
    while parent.is_alive() and not _between_calls.acquire(blocking=False):
        time.sleep(_STOP_POLL_SECONDS)
    os._exit(1)
