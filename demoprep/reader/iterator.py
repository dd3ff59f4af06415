"""The one iterator over batches, whose position can be saved and restored."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from sys import maxsize
from typing import Any, Self, TypeVar

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.reader.locking import Guarded

T = TypeVar("T")

_MOST_PREFETCHED = 1024


def check_state(state: Any, settings: Mapping[str, Any], keys: tuple[str, ...]) -> None:
    """Refuse a state that was saved under other settings, for it would give other batches.

    `keys` are what the state must have beside its "settings".
    """
    has_keys = isinstance(state, Mapping) and state.keys() >= {"settings", *keys}
    if not has_keys or not isinstance(state["settings"], Mapping):
        raise UsageError("this is no saved state; pass what state_dict() returned")
    saved = state["settings"]
    for key in [*settings, *saved]:
        if _meaning(saved.get(key)) != _meaning(settings.get(key)):
            raise UsageError(
                f"the state was saved with {key} = {saved.get(key)!r}, and here it is "
                f"{settings.get(key)!r}; resume with the same {key}"
            )


def _meaning(setting: Any) -> Any:
    """A flag that a state lacks is off, and "transitions" is the shuffle that True is."""
    if setting is None:
        return False
    return True if setting == "transitions" else setting


class Batches(Guarded, Iterator[T]):
    """Yields `total` batches, or goes on for ever. All its state is one position.

    Threads may share it: each batch goes to exactly one of them.

    Args:
        start: Returns the batches from a position on. A position always has the same batch, so
            after an error, in a copy and in a forked process, the iterator just starts again.
        total: The number of batches in all epochs, or None for an endless iterator.
        settings: All that decides which batch a position has. A saved state must agree with it.
        prefetch: How many batches a thread builds ahead.
    """

    def __init__(
        self,
        start: Callable[[int], Iterator[T]],
        total: int | None,
        settings: dict[str, Any],
        prefetch: int,
    ) -> None:
        super().__init__()
        self._start = start
        self._total = total
        self._settings = settings
        self._prefetch = checks.integer("prefetch", prefetch, 0, _MOST_PREFETCHED)
        self._position = 0
        self._is_used_up = False
        self._stream: Iterator[T] | None = None
        self._stream_process: int | None = None  # The id of the process whose stream it is.

    def __iter__(self) -> Self:
        if self._is_used_up:
            logging.getLogger("demoprep").warning(
                "warning: these batches are used up, so this loop gets none; pass epochs=, or "
                "ask for new batches with another seed"
            )
        return self

    def __next__(self) -> T:
        with self._lock:
            if self._total is not None and self._position >= self._total:
                self._is_used_up = True
                self.close()
                raise StopIteration
            try:
                batch = next(self._running_stream())
            except BaseException:
                self.close()
                raise
            self._position += 1
            return batch

    def __len__(self) -> int:
        """The number of batches in all epochs."""
        if self._total is None:
            raise TypeError("an endless iterator has no length; give a number of epochs")
        return self._total

    def __bool__(self) -> bool:
        """Without this, `if batches:` would ask an endless iterator for its length."""
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return the position, as plain values. Batches that were only read ahead do not count."""
        with self._lock:
            return {"position": self._position, "settings": dict(self._settings)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a position that an iterator with the same settings saved."""
        with self._lock:
            check_state(state, self._settings, keys=("position",))
            position = checks.integer("the saved position", state["position"], 0)
            self.close()
            self._position = position
            self._is_used_up = False

    def close(self) -> None:
        """End the thread that reads ahead. Dropping the iterator does so too."""
        with self._lock:
            # A thread does not come along into a forked process.
            if isinstance(self._stream, _ReadAhead) and self._stream_process == os.getpid():
                self._stream.stop()
            self._stream = None

    def _uncopied(self) -> list[Any]:
        return [self._start]

    def _members(self) -> dict[str, Any]:
        return super()._members() | {"_stream": None}

    def _running_stream(self) -> Iterator[T]:
        if self._stream is None or self._stream_process != os.getpid():
            self._stream_process = os.getpid()
            self._stream = self._start(self._position)
            if self._prefetch:
                left = None if self._total is None else min(self._total - self._position, maxsize)
                self._stream = _ReadAhead(islice(self._stream, left), self._prefetch)
        return self._stream


class _ReadAhead(Iterator[T]):
    """A thread that stays `depth` batches ahead. It must not be asked for more than there are."""

    def __init__(self, stream: Iterator[T], depth: int) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="demoprep-prefetch")
        self._stream = stream
        self._ordered = deque(self._thread.submit(self._stream.__next__) for _ in range(depth))

    def __next__(self) -> T:
        self._ordered.append(self._thread.submit(self._stream.__next__))
        return self._ordered.popleft().result()

    def stop(self) -> None:
        self._thread.shutdown(cancel_futures=True)
