"""Stopping a conversion at one of its file operations, as `kill -9` or a full disk would."""

import contextlib
import itertools
import os
import re
import resource
import shutil
from unittest import mock

from demoprep import DatasetError


class Crash(BaseException):
    pass


@contextlib.contextmanager
def failing_from(step, error=Crash):
    """From this operation on, nothing is made, flushed, renamed or removed any more.

    The lock is let off, because the system would release that of a killed process.
    """
    calls = itertools.count()

    def fragile(function):
        def call(target, *args, **kwargs):
            if not str(target).endswith(".lock") and next(calls) >= step:
                raise error
            return function(target, *args, **kwargs)

        return call

    names = ("fsync", "replace", "unlink", "mkdir", "rmdir")
    with mock.patch.multiple(os, **{name: fragile(getattr(os, name)) for name in names}):
        yield


def stopped_copies(start, command, errors=(Crash,)):
    """Stop `command(copy)` at each of its file operations, and yield every copy that is new.

    A stop before a flush leaves the same files as one after it.
    """
    seen = []
    for step, error in enumerate(itertools.cycle(errors)):
        out = shutil.copytree(start, start.with_name(f"{start.name}-{step}"))
        try:
            with failing_from(step, error):
                command(out).close()
        except (Crash, DatasetError):
            if (files := _files_in(out)) not in seen:
                seen.append(files)
                yield out
        else:
            assert step > 6
            return


def _files_in(folder):
    """Each name with its content. A temporary file's name has a random part, which is left out."""
    return sorted(
        (
            re.sub(r"\.\w+\.tmp$", ".tmp", str(path.relative_to(folder))),
            path.read_bytes() if path.is_file() else b"",
        )
        for path in folder.rglob("*")
    )


@contextlib.contextmanager
def files_of_at_most(size):
    """The system refuses to let a file of this process, or of a new child, grow past the size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # An import would otherwise leave its bytecode cut short.
        with (
            mock.patch("sys.dont_write_bytecode", True),
            mock.patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="1"),
        ):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextlib.contextmanager
def stopping_before_the_manifest():
    """Every shard is finished, and the folder is still what it was."""
    replace = os.replace

    def crash_at_manifest(source, target):
        if os.path.basename(target) == "manifest.json" and source != target:
            raise Crash
        replace(source, target)

    with mock.patch("os.replace", crash_at_manifest):
        try:
            yield
        except Crash:
            return
    raise AssertionError("no manifest was written")


def finished_shards(folder):
    """What tells each finished shard from one that is written again, wherever it lies."""
    files = [path.stat() for path in folder.rglob("*.h5")]
    return {(status.st_ino, status.st_mtime_ns) for status in files}


def staged_shards(folder):
    """The same for those that an interrupted run has finished and noted."""
    noted = "".join(path.read_text() for path in folder.glob(".demoprep.work/*.json"))
    paths = [path for path in folder.glob(".demoprep.work/*.h5") if path.stem in noted]
    return {(path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}
