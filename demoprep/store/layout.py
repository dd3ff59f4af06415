"""The columns of a shard: their paths, and how the redundant ones follow from the others.

A column's path is `GROUP/NAME`. docs/format.md lists them all. The codec decides how the frames
are stored. Every other column is contiguous and little-endian.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.closing import steps_in_rows
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.recipe import Recipe
from demoprep.shaping.rewards import discounts
from demoprep.shaping.shaper import ROW_TYPES, ShapedEpisode
from demoprep.shaping.stacks import ZEROS, stack_steps

EVENT_NAMES = "events/names"
RECORDED_EVENTS = "ticks/events"
"""The group that keeps the events which the other tick columns do not show."""
IDENTITY = "id"
IDENTITY_BYTES = 16
ALIGNMENT = 64
"""Every column starts at a multiple of this many bytes, so it can be read in place."""

# A column under the first prefix often equals the one of the same name under the second: ticks
# equal steps without a frame skip, and primitives equal transitions without macros.
_TWIN_PREFIXES = {
    "ticks/actions/": "controls/",
    "ticks/obs/": "obs/",
    "ticks/extras/": "extras/",
    "primitives/": "transitions/",
}
_HAS_CLOSING = "episodes/has_closing"
_BLOCK_INDICES = 1 << 18  # This bounds the memory for deriving the stacks of a large shard.


def frames_path(camera: str) -> str:
    """The column that has a row for each of a camera's frames, unless they are video."""
    return f"obs/{camera}"


def codec_path(camera: str, column: str) -> str:
    """Where a camera has one of its codec's own columns, such as `video/data`."""
    return column if camera == DEFAULT_CAMERA else f"cameras/{camera}/{column}"


def as_utf8(texts: Sequence[str]) -> Array:
    """Return texts as the (N,) column of UTF-8 bytes that a shard stores."""
    return np.array([text.encode(errors="replace") for text in texts], np.bytes_)


def episode_columns(episode: ShapedEpisode) -> Columns:
    """An episode's part of each column that is simply concatenated over episodes, by path."""
    groups: dict[str, Mapping[str, Array]] = {
        "obs": episode.observations,
        "controls": episode.controls,
        "extras": episode.extras,
        "steps": episode.steps,
        "transitions": episode.transitions,
        "primitives": episode.primitives,
        "ticks": {"reward": episode.tick_rewards},
        "ticks/actions": episode.tick_actions,
        "ticks/obs": episode.tick_observations,
        "ticks/extras": episode.tick_extras,
    }
    columns = {}
    for group, fields in groups.items():
        for name, values in fields.items():
            columns[f"{group}/{name}"] = values
    return columns


def twin_of(path: str) -> str | None:
    """The earlier column that this one may equal. If it does, it is stored as a link to that."""
    for prefix, twin_prefix in _TWIN_PREFIXES.items():
        if path.startswith(prefix):
            return twin_prefix + path.removeprefix(prefix)
    return None


def is_mapped(path: str) -> bool:
    """Whether the manifest gives this column's offset, so that it can be read without h5py."""
    return not path.startswith(("ticks/", "episodes/")) and path != EVENT_NAMES


def pack_path(group: str, value_bytes: int) -> str:
    return f"packed/{group}.{value_bytes}"


def group_of(path: str) -> str:
    """The group whose length a column has. For `packed/obs.8`, that is `obs`."""
    group, _, name = path.partition("/")
    if group == "packed":
        return name.partition(".")[0]
    return group


def packs(group: str, scalar_types: Mapping[str, np.dtype[Any]]) -> dict[str, list[str]]:
    """Sort a group's scalar columns into packs, and return each pack's path and members.

    A shuffled row costs a cache miss, or a disk read, in every column. So the scalars of one size
    are stored a second time side by side, where together they cost one:

        controls/attack     a0 a1 a2
        controls/jump       j0 j1 j2
        packed/controls.1   a0 j0 | a1 j1 | a2 j2

    Members keep the order of `scalar_types`.
    """
    members: dict[str, list[str]] = {}
    for name, dtype in scalar_types.items():
        members.setdefault(pack_path(group, dtype.itemsize), []).append(name)
    return members


def packs_of(columns: Mapping[str, Array]) -> dict[str, list[str]]:
    """The path of every pack in a shard with these columns, and its members' paths.

    No value is read, so h5py's datasets serve as well.
    """
    paths_by_group = {
        "obs": sorted(path for path in columns if path.startswith("obs/")),
        "controls": sorted(path for path in columns if path.startswith("controls/")),
        "transitions": [f"transitions/{name}" for name in ROW_TYPES],
        "primitives": [f"primitives/{name}" for name in ROW_TYPES],
    }
    members: dict[str, list[str]] = {}
    for group, paths in paths_by_group.items():
        scalar_types = {path: columns[path].dtype for path in paths if columns[path].ndim == 1}
        members |= packs(group, scalar_types)
    return members


def packed(members: Sequence[Array]) -> Array:
    """Put (N,) columns of one size side by side, as (N, members) integers with the same bits."""
    return np.column_stack([member.view(f"<i{member.itemsize}") for member in members])


def closing_column(has_closing: Sequence[bool]) -> Columns:
    """Return the column that says which of a shard's episodes have a closing, unless all do."""
    return {} if all(has_closing) else {_HAS_CLOSING: np.array(has_closing)}


def derived_columns(
    recipe: Recipe, step: Array, duration: Array, episodes: Columns
) -> Iterator[tuple[slice, Columns]]:
    """Yield the columns that spare a user of plain h5py from knowing the rules for stacks and ends.

    demoprep's reader works these out for itself. The writer stores them, and `verify` checks them.
    They come as ranges of rows with their values by path. There is at least one range, so that a
    shard without rows still gets its columns.

    Args:
        step, duration: (rows,), of the shard's transitions.
        episodes: The columns under `episodes/`, by path.
    """
    steps = episodes["episodes/steps"]
    episode_of_row = np.arange(len(steps), dtype="<i4").repeat(episodes["episodes/transitions"])
    is_terminated = episodes["episodes/terminated"]
    has_closing = episodes.get(_HAS_CLOSING, True)
    rows_end = steps_in_rows(steps, has_closing=has_closing, terminated=is_terminated)
    first_observations = np.cumsum(steps + 1) - (steps + 1)

    def stacks(episode: Array, last_step: Array) -> Array:
        """Return the (rows, K) int32 positions in `obs/*` of the stacks that end at these steps."""
        in_episode = stack_steps(last_step, recipe.frame_stack, recipe.padding)
        in_shard = in_episode + first_observations[episode, None]
        return np.where(in_episode == ZEROS, ZEROS, in_shard).astype("<i4")

    block_rows = max(1, _BLOCK_INDICES // recipe.frame_stack)
    for start in range(0, max(len(step), 1), block_rows):
        rows = slice(start, start + block_rows)
        episode = episode_of_row[rows]
        next_step = step[rows] + duration[rows]
        done = next_step == rows_end[episode]
        terminated = done & is_terminated[episode]
        columns = {
            "transitions/episode": episode,
            "transitions/terminated": terminated,
            "transitions/truncated": done & ~terminated,
            "transitions/discount": discounts(recipe.gamma, duration[rows], terminated),
            "transitions/obs_index": stacks(episode, step[rows]),
            "transitions/next_obs_index": stacks(episode, next_step),
        }
        yield rows, columns
