"""The folder of an export, which appears all at once or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from demoprep.errors import DatasetError, DemoprepError, UsageError
from demoprep.pipeline.output.lock import claimed
from demoprep.store.files import flush_file, flush_folder


@contextmanager
def finished_folder(out: Path) -> Iterator[Path]:
    """Yield an empty, hidden folder beside `out`, which becomes `out` if the block succeeds.

    What a killed export has left there is removed by the next one to the same place.
    """
    out = Path(os.path.realpath(out))  # A rename would replace a link, so follow that first.
    _check_free(out)
    hidden = out.with_name(f".{out.name}.unfinished")
    is_taken = DemoprepError(f"another export to {out} is running; wait, or choose another name")
    with ExitStack() as held:
        try:
            claim = held.enter_context(claimed(hidden))
        except DatasetError:
            raise is_taken from None
        shutil.rmtree(claim.work, ignore_errors=True)
        unfinished = claim.work / claim.token
        try:
            unfinished.mkdir(parents=True)
            yield unfinished
            _flush(unfinished)
            if not claim.is_held:
                raise is_taken
            _rename(unfinished, out)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
            with suppress(OSError):
                claim.work.rmdir()
    with suppress(OSError):
        hidden.rmdir()


def _check_free(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DemoprepError(f"{out} already exists; remove it, or choose another name")
    if os.path.ismount(out) or out == Path.cwd():
        raise UsageError(
            f"{out} is a mount point or the current folder, which an export cannot replace; "
            "name a new folder inside it"
        )


def _flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_dir():
            flush_folder(path)
        else:
            flush_file(path)
    flush_folder(folder)


def _rename(unfinished: Path, out: Path) -> None:
    _check_free(out)  # Something may have come there meanwhile.
    if out.exists():
        out.rmdir()  # Windows does not rename over a folder, even an empty one.
    unfinished.rename(out)
    flush_folder(out.parent)
