"""Offers a Dask cluster as a `concurrent.futures.Executor`, for `convert --scheduler`."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from demoprep.errors import DemoprepError, MissingExtraError, UsageError

_CONNECT_SECONDS = 5
_WAIT_FOR_WORKERS_SECONDS = 20  # workers that were started with the scheduler may not be up yet

# These log a traceback for what is reported here in one line.
_NOISY_LOGGERS = ("distributed", "distributed.client", "tornado", "tornado.application", "asyncio")

# An exception from one of these packages is the cluster's own. Any other was raised by the job.
_CLUSTER_PACKAGES = ("distributed", "concurrent", "asyncio")


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """Connect to the scheduler at this address, check its workers, and disconnect afterwards."""
    client = _connect(address)
    try:
        _wait_for_a_worker(client, address)
        _check_worker_versions(client)
        yield _ClusterExecutor(client, address)
    finally:
        # A cluster that has gone fails to close, which must not hide the error that says so.
        with suppress(Exception):
            client.close(timeout=_CONNECT_SECONDS)


def _connect(address: str) -> Any:
    try:
        import dask
        import distributed
    except ImportError:
        raise MissingExtraError("dask") from None

    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # Dask's own default is long for a mistyped address. A user's setting still wins.
    timeouts = {"connect": f"{_CONNECT_SECONDS}s"}
    dask.config.update_defaults({"distributed": {"comm": {"timeouts": timeouts}}})
    try:
        return distributed.Client(address, set_as_default=False)
    except OSError:
        raise DemoprepError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`, and give "
            "the address that it prints"
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"--scheduler cannot be {address!r} ({error}); write it like tcp://HOST:8786"
        ) from None


def _wait_for_a_worker(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
    except TimeoutError:
        raise DemoprepError(
            f"the scheduler at {address} has no workers; run `dask worker {address}`"
        ) from None


def _check_worker_versions(client: Any) -> None:
    # Dask sends a nested function as code, so it also runs where demoprep cannot be imported.
    def installed_version() -> str:
        from importlib.metadata import version

        return version("demoprep")

    needed = installed_version()
    # A worker without demoprep answers with its exception.
    answers = client.run(installed_version, on_error="return")
    for worker, answer in answers.items():
        if answer != needed:
            raise DemoprepError(
                f"the worker {worker} does not have demoprep {needed}; install it there"
            )


class _ClusterExecutor(Executor):
    """Runs jobs on the cluster, and pairs each of Dask's futures with a standard one.

    Unlike Dask's own executor, it ends every job with a clear error if the cluster goes away.
    """

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            # A job writes files, so Dask must not answer it with the result of an equal one.
            remote = self._client.submit(function, *args, pure=False, **kwargs)
        except Exception as error:
            raise self._lost_job_error(error) from None

        local: Future[Any] = Future()
        # This callback also keeps `remote` alive; Dask drops a job that nobody refers to.
        local.add_done_callback(lambda _: remote.release())
        remote.add_done_callback(lambda _: self._copy_outcome(remote, local))
        return local

    def _copy_outcome(self, remote: Any, local: Future[Any]) -> None:
        """Give the local future the result or the exception of the finished remote one."""
        # A future that the caller has cancelled in the meantime refuses both.
        with suppress(InvalidStateError):
            try:
                result = remote.result()
            except BaseException as error:
                is_cluster_error = type(error).__module__.startswith(_CLUSTER_PACKAGES)
                local.set_exception(self._lost_job_error(error) if is_cluster_error else error)
            else:
                local.set_result(result)

    def _lost_job_error(self, cause: BaseException) -> DemoprepError:
        return DemoprepError(
            f"the cluster at {self._address} lost a task ({type(cause).__name__}); finished shards "
            "are kept, so check the scheduler and its workers and run the same command again"
        )
