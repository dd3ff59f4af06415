"""`convert --scheduler`: a Dask cluster as a `concurrent.futures.Executor`."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from demoprep.errors import DemoprepError, MissingExtraError, UsageError

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 20


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise MissingExtraError("dask") from None
    # Dask logs a traceback for what is reported here in one line.
    for name in ("distributed", "distributed.client", "tornado", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise DemoprepError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`, and give "
            "the address that it prints"
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"--scheduler cannot be {address!r} ({error}); write it like tcp://HOST:8786"
        ) from None
    try:
        _check_workers(client, address)
        yield _Cluster(client, address)
    finally:
        with suppress(Exception):
            client.close(timeout=_CONNECT_SECONDS)


def _check_workers(client: Any, address: str) -> None:
    deadline = time.monotonic() + _WORKER_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise DemoprepError(
                f"the scheduler at {address} has no workers; run `dask worker {address}`"
            )
        time.sleep(0.2)

    def version() -> str:
        from importlib.metadata import version

        return version("demoprep")

    for worker, theirs in client.run(version, on_error="return").items():
        if theirs != version():
            raise DemoprepError(
                f"the worker {worker} does not have demoprep {version()}; install it there"
            )


class _Cluster(Executor):
    """Unlike Dask's own executor, this ends every task with a clear error if the cluster goes."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            remote = self._client.submit(function, *args, pure=False, **kwargs)
        except Exception as error:
            raise self._lost(error) from None
        local: Future[Any] = Future()
        # This callback also keeps `remote` alive; Dask drops a task that nobody refers to.
        local.add_done_callback(lambda _: remote.release())
        remote.add_done_callback(lambda _: self._hand_over(remote, local))
        return local

    def _hand_over(self, remote: Any, local: Future[Any]) -> None:
        with suppress(InvalidStateError):
            try:
                local.set_result(remote.result())
            except InvalidStateError:
                raise
            except BaseException as error:
                is_dasks = type(error).__module__.startswith(
                    ("distributed", "concurrent", "asyncio")
                )
                local.set_exception(self._lost(error) if is_dasks else error)

    def _lost(self, error: BaseException) -> DemoprepError:
        return DemoprepError(
            f"the cluster at {self._address} lost a task ({type(error).__name__}); finished shards "
            "are kept, so check the scheduler and its workers and run the same command again"
        )
