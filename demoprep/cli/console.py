"""Results on standard output, and warnings and errors on standard error."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from demoprep.base.wording import printable
from demoprep.errors import DemoprepError, cannot_write
from demoprep.pipeline.workers.progress import STDERR, bar_class

FAILED = 1
"""The exit status of a command that could not do its work."""


class _AboveTheBar(logging.Handler):
    """Prints each message above the progress bar, which is then drawn again."""

    def emit(self, record: logging.LogRecord) -> None:
        bar_class().write(printable(record.getMessage()), STDERR)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Print the package's warnings for as long as the block runs."""
    log = logging.getLogger("demoprep")
    handler = _AboveTheBar()
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def fail(message: str, status: int) -> int:
    """Print an error, and return the exit status that it is given."""
    STDERR.write(f"error: {printable(message)}\n")
    return status


def say(result: str | bytes, newline: bool = True) -> None:
    """Print a command's result."""
    try:
        click.echo(result, nl=newline)
    except BrokenPipeError:
        raise  # the reader has seen enough, as `head` does, and click ends quietly
    except OSError as error:
        raise _lost_output(error) from error


def explain(error: OSError) -> str:
    """Return the message for an error that no command has explained."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:  # click prints the help and the version itself
        return str(_lost_output(error))
    cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return f"{cause}; mend that, and run the same command again"


def _lost_output(error: OSError) -> DemoprepError:
    """Give up standard output, which cannot be written, and return the error to report."""
    # What is left in the buffer would fail once more when Python exits.
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
    return cannot_write("standard output", error)
