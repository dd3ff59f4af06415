"""The events of a dataset's episodes. Only the shards' small tables are read."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.errors import UsageError, suggest
from demoprep.reader.named_arrays import NamedArrays
from demoprep.reader.reader import Reader
from demoprep.store.events import EventTable

_NOT_CHOSEN = -1
_RESULT_TYPES = {"episode": np.int64, "step": np.int64, "name": np.int32, "amount": np.float64}


@dataclass(frozen=True, eq=False)
class Events(NamedArrays):
    """N events in stored order: by episode, then by tick, then by name.

    With a frame skip, one step can have several events of one name. Events after an episode's cut
    are left out.

    Attributes:
        episode: (N,) int64, a position in `Dataset.episodes`.
        step: (N,) int64, the step whose action comes just before the rise.
        name: (N,) strings, such as "reward", "gain:log" or "mine_block:oak_log".
        amount: (N,) float64, the raw reward or the size of the rise.
    """

    episode: Array
    step: Array
    name: Array
    amount: Array

    def __len__(self) -> int:
        return len(self.step)


def find_events(reader: Reader, pattern: str) -> Events:
    """Return the events of the reader's episodes whose name matches a glob."""
    _check_pattern("pattern", pattern)
    table = _matching(reader, pattern)
    return Events(
        episode=table.columns["episode"],
        step=table.columns["step"],
        name=np.array(table.names, np.str_).take(table.columns["name"]),
        amount=table.columns["amount"],
    )


def steps_containing(reader: Reader, pattern: str) -> tuple[Array, Array]:
    """Return the (N,) episodes and steps of the matching events, for a choice of clips.

    A pattern that matches nothing in the whole dataset is taken for a mistake. A subset may well
    have no such event.
    """
    _check_pattern("containing", pattern)
    table = _matching(reader, pattern)
    if not table.names:
        tables = map(reader.stored.shards.events, range(len(reader.manifest.shards)))
        names = {name for table in tables for name in table.names}
        if not any(fnmatchcase(name, pattern) for name in names):
            raise UsageError(
                f"no event of {reader.folder} matches {pattern!r}; "
                f"{suggest(pattern, sorted(names))}"
            )
    return table.columns["episode"], table.columns["step"]


def _check_pattern(argument: str, pattern: object) -> None:
    if not isinstance(pattern, str):
        raise UsageError(f"{argument} must be a glob such as 'gain:*', not {pattern!r:.60}")


def _matching(reader: Reader, pattern: str) -> EventTable:
    """Join the matching rows of all shards, with the episodes numbered as the reader has them."""
    manifest = reader.manifest
    episode_numbers = np.full(len(manifest.episodes), _NOT_CHOSEN)
    episode_numbers[reader.chosen] = np.arange(len(reader.chosen))
    shard_ends = np.cumsum([len(shard.episodes) for shard in manifest.shards])

    codes: dict[str, int] = {}  # The code that each matching name has in the result.
    parts: list[Columns] = []
    for number, own_episodes in enumerate(np.split(episode_numbers, shard_ends[:-1])):
        if (own_episodes == _NOT_CHOSEN).all():
            continue
        table = reader.stored.shards.events(number)
        own_codes = np.full(len(table.names), _NOT_CHOSEN, np.int32)
        for position, name in enumerate(table.names):
            if name in codes or fnmatchcase(name, pattern):
                own_codes[position] = codes.setdefault(name, len(codes))
        if (own_codes != _NOT_CHOSEN).any():
            parts.append(_renumbered(table, episodes=own_episodes, codes=own_codes))

    columns = {}
    for name, dtype in _RESULT_TYPES.items():
        columns[name] = np.concatenate([np.zeros(0, dtype), *(part[name] for part in parts)])
    return EventTable(names=list(codes), columns=columns)


def _renumbered(table: EventTable, *, episodes: Array, codes: Array) -> Columns:
    """Give a shard's episodes and names their new numbers, and drop the rows that get none."""
    episode = episodes.take(table.columns["episode"], mode="clip")
    name = codes.take(table.columns["name"], mode="clip")
    columns = table.columns | {"episode": episode, "name": name}
    is_kept = (episode != _NOT_CHOSEN) & (name != _NOT_CHOSEN)
    if is_kept.all():
        return columns
    return {key: values[is_kept] for key, values in columns.items()}
