"""`manifest.json`: the catalogue of a dataset's shards and episodes.

It holds everything that can be known without opening a shard. A folder is a dataset exactly when
it has a manifest, and a file that the manifest does not name is no part of the dataset.

docs/format.md lists the keys. They are defined in `_File` and `_Plan` below, and in these modules:

    episodes, shards, skipped    store.catalogue
    a shard's tally              store.counts
    split                        store.rounds
    plan.appends                 store.appends
    plan.declared                data.declared
    recipe.fitted                recipe.fitted, data.schema
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from demoprep.data.declared import (
    UNDECLARED,
    Declaration,
    Declarations,
    declared_from_tables,
    declared_to_tables,
)
from demoprep.data.extras import Extras, extras_from_table, extras_to_table
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.rates import tick_rate
from demoprep.errors import DatasetError
from demoprep.recipe.recipe import Recipe, to_table
from demoprep.store.appends import Append
from demoprep.store.catalogue import EpisodeRecord, Record, ShardRecord, Skipped, Table
from demoprep.store.codecs import CODEC_NAMES, load_codec
from demoprep.store.codecs.protocol import Codec
from demoprep.store.counts import Counts
from demoprep.store.files import LOCK, MANIFEST, WORK, publish, shard_number
from demoprep.store.json_file import NEWEST_FORMAT, NewerFormatError, has_mark, read_as, table_text
from demoprep.store.old_formats import upgraded
from demoprep.store.shard_file import HDF_ERRORS

# A manifest is made of these records, so its users may take them from here.
__all__ = [
    "EpisodeRecord",
    "Manifest",
    "ShardLabel",
    "ShardRecord",
    "Skipped",
    "is_ours",
    "shard_label",
]

_CAMERAS = "recorded_cameras"
"""In the file, `recorded_frame` repeats the default camera. Older formats have only that key."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """How a dataset was made, and what is in its shards.

    Attributes:
        recipe: The fitted recipe.
        compression: The name of the codec.
        quality: The quality of a lossy codec. An exact one has none.
        extras: The extras that every episode has.
        declared: What the sources of its episodes declare.
        shard_size: The bytes that the first conversion was given for a shard, if any.
        records: A record for every shard in order, including those that got no episode.
        unreadable: The recordings that were skipped before any video was decoded.
        excluded: The recordings that a filter left out, of this dataset or of one before it.
        appends: The appends so far, the oldest first.
        split: The history of the split, in which the episodes have their seats.
        format_version: The version of the file that it was read from.
    """

    recipe: Recipe
    compression: str
    quality: int | None
    extras: Extras
    declared: Declarations
    shard_size: int | None
    records: list[ShardRecord] = field(default_factory=list)
    unreadable: list[Skipped] = field(default_factory=list)
    excluded: list[Skipped] = field(default_factory=list)
    appends: list[Append] = field(default_factory=list)
    split: Table = field(default_factory=dict)
    format_version: int = field(default=NEWEST_FORMAT, compare=False)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a dataset's manifest, or raise a `DatasetError` that says what the folder is."""
        _check_finished(folder)
        path = folder / MANIFEST
        manifest = read_as(path, cls._from_table)
        if manifest.compression not in CODEC_NAMES:
            raise NewerFormatError(
                f"{path} has the compression {manifest.compression!r}, which this demoprep does "
                "not know; upgrade to a newer demoprep"
            )
        return manifest

    @property
    def codec(self) -> Codec:
        return load_codec(self.compression, self.quality)

    @cached_property
    def shards(self) -> list[ShardRecord]:
        """The shards that have episodes, and so have a file."""
        return [record for record in self.records if record.episodes]

    @cached_property
    def episodes(self) -> list[EpisodeRecord]:
        """Every episode, in stored order."""
        return [episode for record in self.records for episode in record.episodes]

    @cached_property
    def counts(self) -> Counts:
        """What all episodes add up to."""
        return Counts.merged(shard.counts for shard in self.shards)

    @property
    def source_frame_skip(self) -> int:
        """How many of the game's ticks each stored tick stands for. It is 1 for recordings."""
        return max((episode.source_frame_skip or 1 for episode in self.episodes), default=1)

    @cached_property
    def tick_rates(self) -> list[float | None]:
        """For each episode, the ticks in a second, or None if that is unknown."""
        assert self.recipe.fitted
        actions = self.recipe.fitted.schema.actions
        return [
            tick_rate(
                episode.fps,
                task=episode.task,
                actions=[name for name in actions if f"actions/{name}" not in episode.filled],
                is_declared=bool(episode.declared),
                source_frame_skip=episode.source_frame_skip,
            )
            for episode in self.episodes
        ]

    @property
    def fps(self) -> float | None:
        """The steps in a second, or None unless that is known of every episode."""
        rate = self.tick_rates[0] if self.tick_rates and all(self.tick_rates) else None
        return rate and rate / self.recipe.frame_skip

    @property
    def skipped(self) -> list[Skipped]:
        """The recordings that could not be loaded, then those whose videos failed."""
        skipped = self.unreadable + [one for record in self.records for one in record.skipped]
        if not self.appends:
            return skipped
        # An append tries a recording again once it has changed, and may then have added it.
        episode_names = {episode.name for episode in self.episodes}
        latest = {one.name: one for one in skipped if one.name not in episode_names}
        return list(latest.values())

    def declaration_of(self, episode: EpisodeRecord) -> Declaration:
        """Return what the source of one of its episodes declares."""
        return next((one for one in self.declared if one.key == episode.declared), UNDECLARED)

    def with_seats(self, episodes: list[EpisodeRecord], split: Table) -> Self:
        """Return the manifest with what `store.splits` has made of its episodes."""
        remaining = iter(episodes)
        records = [
            record.replace(episodes=[next(remaining) for _ in record.episodes])
            for record in self.records
        ]
        return replace(self, records=records, split=split)

    def after_appends(self, count: int) -> Self:
        """Return the dataset with the shards and the recipe that it had after its first appends."""
        later_appends = self.appends[count:]
        if not later_appends:
            return self
        recipe = self.recipe
        for append in reversed(later_appends):
            recipe = append.recipe_before(recipe)
        first_later_shard = later_appends[0].first_shard
        records = [one for one in self.records if shard_number(one.file) < first_later_shard]
        return replace(self, recipe=recipe, records=records, appends=self.appends[:count])

    def recipe_of(self, shard: ShardRecord) -> Recipe:
        """Return the recipe as it was when the shard was first written.

        The shard has that recipe's fingerprint, even if an append has since added enum values.
        """
        number = shard_number(shard.file)
        earlier_appends = [append for append in self.appends if append.first_shard <= number]
        return self.after_appends(len(earlier_appends)).recipe

    def write(self, folder: Path) -> None:
        """Replace the folder's manifest, in one rename."""
        plan = _Plan(
            compression=self.compression,
            quality=self.quality,
            extras=extras_to_table(self.extras),
            declared=declared_to_tables(self.declared),
            shard_size=self.shard_size,
            skipped=self.unreadable,
            excluded=self.excluded,
            appends=self.appends,
        )
        file = _File(
            recipe=to_table(self.recipe),
            fingerprint=self.recipe.fingerprint,
            episodes=self.episodes,
            skipped=self.skipped,
            shards=[one.to_table() | {"episodes": len(one.episodes)} for one in self.shards],
            empty_shards=[one.to_table() for one in self.records if not one.episodes],
            split=self.split,
            plan=plan,
        )
        table = file.to_table()
        for episode in table["episodes"]:
            episode["recorded_frame"] = episode.get(_CAMERAS, {}).get(DEFAULT_CAMERA)
        temporary = folder / WORK / f"{MANIFEST}.tmp"
        temporary.parent.mkdir(exist_ok=True)
        temporary.write_text(table_text(table), encoding="utf-8")
        publish(temporary, folder / MANIFEST)

    @classmethod
    def _from_table(cls, version: int, table: Table) -> Self:
        for episode in table["episodes"]:
            if frame := episode.pop("recorded_frame"):
                episode.setdefault(_CAMERAS, {DEFAULT_CAMERA: frame})
        file = _File.from_table(upgraded(table, version))
        records = [ShardRecord.from_table(shard) for shard in file.empty_shards]
        start = 0
        for shard in file.shards:
            stop = start + shard["episodes"]
            records.append(ShardRecord.from_table(shard | {"episodes": file.episodes[start:stop]}))
            start = stop
        plan = file.plan
        return cls(
            recipe=Recipe(**file.recipe),
            compression=plan.compression,
            quality=plan.quality,
            extras=extras_from_table(plan.extras),
            declared=declared_from_tables(plan.declared),
            shard_size=plan.shard_size,
            records=sorted(records, key=lambda record: shard_number(record.file)),
            unreadable=plan.skipped,
            excluded=plan.excluded,
            appends=plan.appends,
            split=file.split,
            format_version=version,
        )


class _Plan(Record, frozen=True, kw_only=True):
    """The file's key `plan`. It holds attributes of `Manifest`, and `skipped` is `unreadable`."""

    compression: str
    quality: int | None = None
    extras: Table
    declared: Table = msgspec.field(default_factory=dict)
    shard_size: int | None
    skipped: list[Skipped]
    excluded: list[Skipped]
    appends: list[Append] = msgspec.field(default_factory=list)


class _File(Record, frozen=True):
    """The episodes stand at the file's top, where users look, and a shard only counts its own."""

    recipe: Table
    fingerprint: str
    episodes: list[EpisodeRecord]
    skipped: list[Skipped]
    shards: list[Table]
    empty_shards: list[Table]
    """The shards whose videos were all broken. Each has no file, and leaves its number unused."""
    split: Table
    plan: _Plan


def is_ours(folder: Path) -> bool:
    """Whether demoprep wrote here. The dataset may be finished, unfinished or damaged."""
    if not folder.is_dir():
        return False
    if has_mark(folder / MANIFEST) or (folder / WORK).is_dir():
        return True
    return any(shard_label(path) for path in folder.glob("shard-*.h5"))


@dataclass(frozen=True)
class ShardLabel:
    """What a shard says about itself, by which it is recognised when no manifest names it."""

    id: str
    fingerprint: str
    episode_names: set[str]


def shard_label(path: Path) -> ShardLabel | None:
    """The label inside a file, or None if the file is not a shard that can be read."""
    import h5py  # It is slow to import, and reading a dataset needs it for nothing else.

    try:
        with h5py.File(path, "r", locking=False) as hdf:
            return ShardLabel(
                id=hdf["id"][:].tobytes().hex(),
                fingerprint=hdf.attrs["fingerprint"],
                episode_names={name.decode() for name in hdf["episodes/name"][:]},
            )
    except HDF_ERRORS:
        return None


def _check_finished(folder: Path) -> None:
    if (folder / MANIFEST).is_file():
        return
    if not folder.exists():
        raise DatasetError(
            f"{folder} does not exist; give the folder that `demoprep convert` wrote"
        )
    if is_ours(folder) or (folder / LOCK).exists():
        raise DatasetError(
            f"{folder} is an unfinished conversion with no {MANIFEST} yet; run the same "
            "`demoprep convert` command again to finish it"
        )
    raise DatasetError(
        f"{folder} is not a dataset, for it has no {MANIFEST}; give the folder that "
        "`demoprep convert` wrote, or run that command first"
    )
