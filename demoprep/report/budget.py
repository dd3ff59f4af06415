"""Keeps the page under 15 MB, whatever the data.

Every part that grows with the data has a number of bytes, and says so if it leaves anything out:

    players and transitions     10.4 MB
    timelines                    0.8 MB   at most 12, with a fixed number of lanes and columns
    table of episodes            2.2 MB
    warnings                     0.4 MB
    eight other lists            0.8 MB
    the rest                     0.3 MB   the style, the scripts, and texts of a limited length
"""

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from markupsafe import Markup

from demoprep.base.frames import Cameras

PICTURE_BYTES = 10_400_000
EPISODE_TABLE_BYTES = 2_200_000
WARNING_BYTES = 400_000
LIST_BYTES = 100_000

MOST_PLAYERS = 12

_MOST_STEPS = 6000
_MOST_STEPS_OF_LARGE_FRAMES = 2400
_LARGEST_SMALL_FRAME = 64 * 64
_MOST_ROWS = 10_000  # A browser is slow to sort more.
_ELLIPSIS = "…"
_ESCAPED_SIGNS = "<>&'\""
_BYTES_PER_ESCAPE = 6  # The longest is JSON's, such as \u003c.


def most_steps(cameras: Cameras) -> int:
    """How many steps all players of a page may hold together. Each camera needs its pictures."""
    is_large = any(height * width > _LARGEST_SMALL_FRAME for height, width, _ in cameras.values())
    return (_MOST_STEPS_OF_LARGE_FRAMES if is_large else _MOST_STEPS) // max(len(cameras), 1)


class FittedRows(NamedTuple):
    """The markup of the rows that fit, and the number of those that do not."""

    rows: list[Markup]
    left_out: int


def fit_rows(items: Sequence[Any], render: Callable[[Any], str], most_bytes: int) -> FittedRows:
    """Renders items in order with a template's macro, and keeps each one that still fits."""
    rows = []
    free_bytes = most_bytes
    for item in items[:_MOST_ROWS]:
        # Thousands of rows would repeat the template's indentation.
        lines = [line.lstrip(" ") for line in render(item).strip().split("\n")]
        row = "\n".join(lines)
        size = len(page_bytes(row))
        if size <= free_bytes:
            rows.append(Markup(row))
            free_bytes -= size
    return FittedRows(rows=rows, left_out=len(items) - len(rows))


def page_bytes(html: str) -> bytes:
    """Encodes markup as the file has it. A file's name may hold bytes that are not UTF-8."""
    return html.encode(errors="backslashreplace")


def shortened(text: str, most_bytes: int = 400) -> str:
    """Cuts a text so that it fits, whether it is escaped for HTML or for JSON."""
    size = 0
    for position, character in enumerate(text):
        size += _escaped_bytes(character)
        if size > most_bytes:
            return text[:position] + _ELLIPSIS
    return text


@cache
def _escaped_bytes(character: str) -> int:
    if character in _ESCAPED_SIGNS:
        return _BYTES_PER_ESCAPE
    return len(json.dumps(character)) - len('""')
