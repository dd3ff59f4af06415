"""What a user asks for, checked and put into one form.

The command and `demoprep.convert` both call `make_request`, and pass its result to `run`.
"""

import os
import pickle
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from demoprep.base.paths import output_path
from demoprep.errors import DatasetError, UsageError
from demoprep.pipeline.lock import Claim
from demoprep.pipeline.processes import PICKLING_ERRORS
from demoprep.pipeline.settings import Options, check_agreement
from demoprep.pipeline.waiting import WaitingRoom
from demoprep.sources.find import FoundSources, Sources, find
from demoprep.sources.trajectories import OwnRecording
from demoprep.store.manifest import Manifest, is_ours


@dataclass(frozen=True, kw_only=True)
class Request:
    """A conversion's sources, folder and options.

    Attributes:
        found: The recordings in the sources.
        folder: The absolute path of the output folder.
        options: All else that the user gave.
        claim: The hold on the folder, if trajectories that wait in it have needed one already.
    """

    found: FoundSources
    folder: Path
    options: Options
    claim: Claim | None

    @cached_property
    def datasets(self) -> dict[Path, Manifest]:
        """The datasets that are sources, or that trajectories among the sources come from."""
        folders = [*self.found.paths, *self.found.datasets_read]
        return {folder: Manifest.read(folder) for folder in folders if is_ours(folder)}

    @property
    def needs_threads(self) -> bool:
        """Whether the jobs cannot go to other processes, or only by copying all their frames."""
        for recording in self.found.recordings.values():
            if isinstance(recording, OwnRecording) and recording.holds_frames:
                return True
        try:
            pickle.dumps(self.options.macro_reward)
        except PICKLING_ERRORS:
            return True
        return False


def make_request(
    sources: Sources,
    out: str | os.PathLike[str],
    options: Options,
    waiting_room: WaitingRoom | None = None,
) -> Request:
    """Find the sources, or raise `UsageError`.

    A generator's trajectories go into the `waiting_room`, which must stay open for the run.
    """
    # A generator may work for hours, so what can be refused without its sources is refused first.
    folder = _output_folder(out)
    if options.append:
        with suppress(DatasetError):  # The plan judges a folder that holds no dataset.
            check_agreement(Manifest.read(folder), options, folder=folder)

    found = find(sources, partial(waiting_room.folder_in, folder) if waiting_room else None)
    _check_is_no_source(folder, found, options)
    if options.accept_unchecked:
        accepted = {name: recording.accepted() for name, recording in found.recordings.items()}
        found = replace(found, recordings=accepted)
    claim = waiting_room.claim if waiting_room else None
    return Request(found=found, folder=folder, options=options, claim=claim)


def _output_folder(out: str | os.PathLike[str]) -> Path:
    if not os.fspath(out):
        raise UsageError("OUT is empty; name the folder for the dataset")
    folder = output_path(out).absolute()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; OUT must be a folder, so choose another name")
    return folder


def _check_is_no_source(folder: Path, found: FoundSources, options: Options) -> None:
    """A dataset can be changed from itself, because it stays whole until the new one is."""
    sources = [path.resolve() for path in [*found.paths, *found.datasets_read]]
    if folder.resolve() not in sources:
        return
    if not is_ours(folder):
        raise UsageError(f"{folder} is also a source; choose another folder for the output")
    if not (options.overwrite or options.append):
        raise UsageError(
            f"{folder} is also a source; choose another folder for the output, or pass "
            "--overwrite to replace the dataset with what is made from it"
        )
