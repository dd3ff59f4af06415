"""What a file's name says about the file. Letter case never matters."""

import os
from collections.abc import Iterable, Mapping, Sequence

from demoprep.errors import listing
from demoprep.media.blobs import VIDEO_SUFFIXES, Blob
from demoprep.store.catalogue import Skipped

LOG_SUFFIX = ".jsonl"


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def is_log(name: str) -> bool:
    return name.lower().endswith(LOG_SUFFIX)


def is_litter(name: str) -> bool:
    """Return whether this is something that macOS, Jupyter, Git or a waste basket left behind."""
    return name.startswith(".") or name.upper() in ("__MACOSX", "$RECYCLE.BIN")


def stem_of(name: str) -> str:
    """Return a name without its last suffix."""
    return name.rpartition(".")[0]


def printable(text: str) -> str:
    """Return text that can be printed and stored. Bytes that are not UTF-8 become escapes."""
    return os.fsencode(text).decode("utf-8", "backslashreplace")


def spellings(wanted: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the `names` that equal a wanted name in any letter case, sorted.

    `wanted` is in order of preference, and only the first that has any match counts.
    """
    names = sorted(names)
    for wanted_name in wanted:
        matches = [name for name in names if name.casefold() == wanted_name.casefold()]
        if matches:
            return matches
    return []


def choose_file(
    wanted: Sequence[str], files: Mapping[str, Blob], recording: str, skipped: list[Skipped]
) -> Blob | None:
    """Return the first wanted file that is there, or a `Blob` that says it is missing when read.

    Of names that differ only in letter case the wanted spelling wins, and the others are added to
    `skipped`. If none has that spelling, the whole recording is added, and the result is None.
    """
    names = spellings(wanted, files)
    if len(names) < 2:
        return files[names[0]] if names else Blob(wanted[0])
    usual = next((name for name in names if name in wanted), None)
    if usual is None:
        skipped.append(case_clash(recording, names))
        return None
    reason = (
        f"it differs only in letter case from {usual}, which {recording} uses; "
        "remove or rename one of the two"
    )
    skipped.extend(Skipped(name, reason) for name in names if name != usual)
    return files[usual]


def case_clash(recording: str, names: Iterable[str]) -> Skipped:
    """Say why a recording is skipped when all these files claim to belong to it."""
    return Skipped(
        recording,
        f"its files are ambiguous, because some of {listing(sorted(names))} differ only in "
        "letter case; remove or rename those that do not belong to it",
    )
