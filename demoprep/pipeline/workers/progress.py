"""Progress bars and messages on standard error. If it is closed, full or gone, the work goes on."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_STDERR_DESCRIPTOR = 2
_TERMINAL_REDRAW_SECONDS = 0.1
_LOG_REDRAW_SECONDS = 10  # In a log file every redraw stays.
_QUICK_PASS_SECONDS = 1.5  # A pass that ends sooner shows no bar.


class _ForgivingStream:
    """A stream that writes to whatever `sys.stderr` is at the time, and drops what it refuses."""

    @property
    def encoding(self) -> str:
        return getattr(sys.stderr, "encoding", None) or "ascii"

    def fileno(self) -> int:
        return sys.stderr.fileno()

    def write(self, text: str) -> None:
        if sys.stderr is None:
            return
        with suppress(OSError, ValueError):
            if sys.stderr is sys.__stderr__:
                self._write_to_descriptor(text)
            else:  # A notebook or a test has put its own stream there.
                sys.stderr.write(text)
                sys.stderr.flush()

    def flush(self) -> None:
        """Do nothing, because every write is flushed already."""

    def _write_to_descriptor(self, text: str) -> None:
        """Write past the buffer of `sys.stderr`.

        Text that stuck in that buffer would fail the next fork, and Python's exit.
        """
        with open(
            self.fileno(), "w", encoding=self.encoding, errors="backslashreplace", closefd=False
        ) as stream:
            stream.write(text)


STDERR = _ForgivingStream()


@cache
def bar_class() -> Any:
    """Return tqdm's bar, without its monitor thread and without its lock between processes.

    The thread would keep the workers from being forked, and only one process ever draws a bar.
    """
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0

    Bar.set_lock(threading.RLock())
    return Bar


def new_bar(**options: Any) -> Any:
    is_terminal = os.isatty(_STDERR_DESCRIPTOR)
    return bar_class()(
        file=STDERR,
        dynamic_ncols=is_terminal,
        mininterval=_TERMINAL_REDRAW_SECONDS if is_terminal else _LOG_REDRAW_SECONDS,
        **options,
    )


def with_progress_bar(items: Iterable[T], total: int, label: str, shown: bool) -> Iterator[T]:
    """Yield the items. If `shown`, a bar counts them once the pass has taken a while."""
    if not shown:
        yield from items
        return
    with new_bar(total=total, desc=label, unit="", delay=_QUICK_PASS_SECONDS, leave=False) as bar:
        for item in items:
            yield item
            bar.update()
