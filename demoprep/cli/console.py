"""Warnings and errors on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from demoprep.text import printable


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(printable(record.getMessage()), sys.stderr)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("demoprep"), _AboveTheBar()
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def fail(message: str, status: int) -> int:
    print(f"error: {printable(message)}", file=sys.stderr)
    return status
