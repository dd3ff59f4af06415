"""Reads the lines of a `.jsonl` log as JSON values, in bounded memory."""

import json
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from demoprep.base import limits
from demoprep.base.encodings import NOT_TEXT, SUBSTITUTE, open_text
from demoprep.base.sizes import format_limit
from demoprep.data.notices import Effect, Notice, Warn
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob

SCHEMA_ADVICE = (
    'each line must be a JSON object with "mouse" (dx, dy, buttons) and "keyboard" (keys), '
    "so rewrite the log in that form, or give its actions as a demoprep.Trajectory"
)
"""The end of a message about a log that another program wrote."""

_START_CHARACTERS = 1 << 16
# Files that are joined keep their byte-order marks, and DOS ends a file with a substitute.
_PADDING = f"\ufeff{SUBSTITUTE} \t\n"
# Typed text can hold control characters, which strict JSON forbids.
_DECODER = json.JSONDecoder(strict=False)


def looks_like_log(file: Blob) -> bool:
    """Return whether a `.jsonl` begins as a VPT log does, and is not a log of something else."""
    try:
        with file.open() as stream, open_text(stream) as text:
            return '"mouse"' in text.read(_START_CHARACTERS)
    except TrajectoryError:
        return False


def json_lines(file_name: str, text: IO[str], warn: Warn) -> Iterator[tuple[int, Any]]:
    """Yield the number and the JSON value of each line that is not blank.

    A broken last line is left out with a warning. Any other broken line is an error, because
    leaving it out would shift all later ticks against their frames.
    """
    broken_number = None
    is_first = True
    for number, line in _lines(file_name, text):
        if broken_number:
            advice = DOWNLOAD_AGAIN
            if is_first:
                advice = f"the log is damaged at its start or has another schema; {SCHEMA_ADVICE}"
            raise TrajectoryError(
                f"line {broken_number} of {file_name} is not valid JSON; {advice}"
            )
        if is_first and "\0" in line:
            raise TrajectoryError(f"{file_name}: {NOT_TEXT}")
        try:
            if "\0" in line:
                raise ValueError  # A hole in a download can join two lines into one that is valid.
            value = _DECODER.decode(line)
        except (ValueError, RecursionError):
            broken_number = number
        else:
            is_first = False
            yield number, value
    if broken_number:
        loss = f"the last line of {file_name} ({broken_number}) is cut short, so it is left out"
        warn(Notice(loss, Effect.LOST_END))


def _lines(file_name: str, text: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is not blank."""
    read_line = partial(text.readline, limits.LINE_BYTES + 1)
    for number, padded_line in enumerate(iter(read_line, ""), start=1):
        if len(padded_line) > limits.LINE_BYTES and not padded_line.endswith("\n"):
            raise TrajectoryError(
                f"{file_name} has a line past the limit of {format_limit(limits.LINE_BYTES)}, "
                f"so it is no VPT log; {SCHEMA_ADVICE}"
            )
        if line := padded_line.strip(_PADDING):
            yield number, line
