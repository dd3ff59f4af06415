"""Keeps the page under 15 MB, whatever the data.

Every part that grows with the data has a number of bytes, and says so if it leaves anything out:

    players and transitions     10.4 MB   with their plots
    timelines                    0.8 MB   at most 12, with a fixed number of lanes and columns
    table of episodes            2.2 MB
    warnings                     0.4 MB
    nine other lists             0.9 MB
    the rest                     0.3 MB   the style, the scripts, and texts of a limited length
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jinja2.utils import htmlsafe_json_dumps

from demoprep.base.frames import Cameras

PICTURE_BYTES = 10_400_000
PLOT_BYTES = 4_000_000  # This is a part of the above.
EPISODE_TABLE_BYTES = 2_200_000
WARNING_BYTES = 400_000
LIST_BYTES = 100_000

MOST_PLAYERS = 12

_MOST_STEPS = 6000
_MOST_LARGE_STEPS = 2400
_LARGEST_SMALL_FRAME = 64 * 64


def most_steps(cameras: Cameras, *, has_plots: bool) -> int:
    """How many steps all players of a page may hold together. Each camera needs its pictures."""
    pixels = max((height * width for height, width, _ in cameras.values()), default=0)
    is_large = has_plots or pixels > _LARGEST_SMALL_FRAME
    return (_MOST_LARGE_STEPS if is_large else _MOST_STEPS) // max(len(cameras), 1)


class FittedRows(NamedTuple):
    """The markup of the first rows, and the number of those after them that do not fit."""

    rows: list[str]
    left_out: int


def fit_rows(items: Sequence[Any], render: Callable[[Any], str], most_bytes: int) -> FittedRows:
    """Renders items in order with a template's macro, for as long as they fit."""
    rows = []
    for row in map(render, items):
        most_bytes -= len(page_bytes(row))
        if most_bytes < 0:
            break
        rows.append(row)
    return FittedRows(rows=rows, left_out=len(items) - len(rows))


def page_bytes(html: str) -> bytes:
    """Encodes markup as the file has it. A file's name may hold bytes that are not UTF-8."""
    return html.encode(errors="backslashreplace")


def shortened(text: str, most_bytes: int = 400) -> str:
    """Cuts a text so that it fits, whether it is escaped for HTML or for JSON."""
    kept = text[:most_bytes]
    # JSON's escapes are the longer ones, but for a double quote, so that counts as a single one.
    while len(htmlsafe_json_dumps(kept.replace('"', "'"))) > most_bytes:
        kept = kept[: len(kept) * 9 // 10]
    return text if kept == text else f"{kept}…"
