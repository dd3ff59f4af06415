"""`demoprep.open`, and the public `Dataset`."""

import copy
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.errors import UsageError, suggest
from demoprep.reader.batch import Batch
from demoprep.reader.events import Events, find_events
from demoprep.reader.items import Items
from demoprep.reader.options import Options
from demoprep.reader.reader import Reader
from demoprep.reader.statistics import FieldStatistics, statistics
from demoprep.reader.stored import Shards
from demoprep.reader.transitions import Transitions
from demoprep.reader.views import View
from demoprep.reader.whole_columns import column
from demoprep.reader.windows import Cut, Windows, clips
from demoprep.recipe import Recipe
from demoprep.store.manifest import Skipped
from demoprep.store.sides import held_out


@dataclass(frozen=True)
class Episode:
    """One converted trajectory. `task` is its environment's folder; `success` its own claim.

    Episodes of one `group` stay on one side of a split. `text` is the instruction, or "" if
    there is none, or if it changes and so is the observation `text`.
    """

    name: str
    task: str
    ticks: int
    steps: int
    transitions: int
    raw_return: float
    terminated: bool
    success: bool | None
    group: str | None = None
    text: str = ""


def open(
    path: str | os.PathLike[str],
    *,
    frame_stack: int | None = None,
    n_step: int | None = None,
    gamma: float | None = None,
    macros: bool = True,
    next_obs: bool = True,
    share_frames: bool = False,
    threads: int = 1,
    fields: Iterable[str] | None = None,
) -> "Dataset":
    """Open a converted dataset for reading. Every option is free: no file is written.

    Args:
        path: The folder that `convert` wrote.
        frame_stack: Another stack depth than the recipe's.
        n_step: Give each batch the targets over this many steps.
        gamma: Another discount than the recipe's.
        macros: False gives one primitive row for each labelled step, in both macro modes.
        next_obs: False leaves `Batch.next_obs` empty, which halves the bytes to copy.
        share_frames: Let a camera's `obs` and `next_obs` be overlapping views of K+1 frames, in
            batches without a macro. Fewer bytes are copied, but writing to one changes the other.
        threads: How many threads copy or unpack the frames of one batch.
        fields: Globs such as "obs/state" or "controls/*". Only the observations, controls and
            extras that match are read. The items and their orders stay the same.
    """
    shards = Shards(Path(path).expanduser().absolute())
    recipe = shards.manifest.recipe
    options = Options(
        frame_stack=recipe.frame_stack if frame_stack is None else frame_stack,
        padding=recipe.padding,
        gamma=recipe.gamma if gamma is None else gamma,
        n_step=n_step,
        macros=macros,
        next_obs=next_obs,
        threads=threads,
        share_frames=share_frames,
        fields=None if fields is None else checks.words("fields", fields),
    )
    options.check_gamma(recipe, has_macros=bool(shards.spec.macros))
    every_episode = np.arange(len(shards.manifest.episodes))
    return Dataset(Reader(shards, options, chosen=every_episode))


class Dataset(Items[Batch]):
    """Transitions on disk. Get one from `demoprep.open` or `demoprep.convert`.

    It can be pickled and forked, holds no open file, and starts no thread unless asked. Its mapped
    shards count as resident memory, but the system takes that back when it needs it. On Windows, or
    under a limit on address space, the shards stay open until `close`.
    """

    def __init__(self, reader: Reader) -> None:
        super().__init__(Transitions(reader))
        self._reader = reader

    @property
    def path(self) -> Path:
        """The dataset's folder."""
        return self._reader.folder

    @property
    def recipe(self) -> Recipe:
        """The recipe that made the dataset, with what was fitted."""
        return self._reader.manifest.recipe

    @property
    def cameras(self) -> tuple[str, ...]:
        """The sorted names of the cameras, each of which is in a batch's `obs`."""
        return tuple(sorted(self._reader.fields.cameras))

    @property
    def fps(self) -> float | None:
        """The steps in a second, after the frame skip, or None unless every episode has a rate."""
        return self._reader.manifest.fps

    @cached_property
    def episodes(self) -> tuple[Episode, ...]:
        """The episodes in stored order. `Batch.episode` is a position here."""
        row_counts = self._reader.row_counts.tolist()
        return tuple(
            Episode(
                name=record.name,
                task=record.task,
                ticks=record.ticks,
                steps=record.steps,
                transitions=row_count,
                raw_return=record.raw_return,
                terminated=record.terminated,
                success=record.success,
                group=record.group,
                text=record.text,
            )
            for record, row_count in zip(self._reader.records, row_counts, strict=True)
        )

    @property
    def skipped(self) -> list[Skipped]:
        """The `name` and `reason` of each trajectory that could not be read."""
        return self._reader.manifest.skipped

    @property
    def action_names(self) -> list[str]:
        """The name of each action id: primitives, then macros."""
        return [*self._reader.spec.primitives.names, *self.macros]

    @property
    def macros(self) -> dict[str, tuple[int, ...]]:
        """Each macro's primitive ids by its name. Empty if opened with `macros=False`."""
        if not self._reader.options.macros:
            return {}
        return dict(self._reader.spec.macros)

    @property
    def enums(self) -> dict[str, tuple[str, ...]]:
        """The names behind the codes of each enum field in `obs` and `controls`."""
        groups = self._reader.fields.groups
        fields = groups["obs"] | groups["controls"]
        return {name: field.names for name, field in fields.items() if field.names}

    def windows(
        self,
        obs: Iterable[int] = (0,),
        actions: Iterable[int] = (0,),
        *,
        stride: int = 1,
        pad: bool = True,
    ) -> Windows:
        """One window for each step, such as two observations and a chunk of 16 actions.

        Args:
            obs: The offsets of the observations, in steps and in any order, such as [-1, 0].
            actions: Those of the actions, rewards, end flags and extras, such as range(16).
            stride: Only the steps that are multiples of this have a window.
            pad: An offset outside the episode gives the nearest step's values, and is false in
                `obs_valid` or `action_valid`. False leaves such windows out.
        """
        return Windows(self._reader, Cut.checked(obs, actions, stride, pad))

    def clips(self, length: int, *, stride: int = 1, containing: str | None = None) -> Windows:
        """Every run of `length` consecutive steps inside one episode.

        Args:
            length: The steps in a clip. A clip is never padded, so shorter episodes have none.
            stride: The steps from one clip's start to the next.
            containing: A glob, as for `events`. Only the clips that hold such an event are kept.
        """
        return clips(self._reader, length, stride, containing)

    def events(self, pattern: str = "*") -> Events:
        """The `episode`, `step`, `name` and `amount` of every event whose name matches a glob.

        The names are "reward", "gain:ITEM", and VPT's counters such as "mine_block:oak_log". An
        event belongs to the step whose action comes just before the rise. No frame is read.
        """
        return find_events(self._reader, pattern)

    def column(self, key: str) -> Array:
        """One field, such as "controls/camera" or "action", as (steps, ...) in stored order."""
        return column(self._reader, key)

    def statistics(self) -> dict[str, FieldStatistics]:
        """The mean, spread, range and quantiles of each numeric field, such as "controls/camera".

        Every step counts once, whatever the macros, and so does a real closing observation. Enums
        and `action` are left out. Beyond a million steps, the quantiles come from a seeded sample.
        So do all figures for frames, which are for each channel and from 0 to 255.
        """
        return statistics(self._reader)

    def subset(self, episodes: Iterable[int | str]) -> "Dataset":
        """These episodes, by name or position, in stored order and numbered afresh."""
        position_of = {episode.name: position for position, episode in enumerate(self.episodes)}
        positions = []
        for episode in checks.items("episodes", episodes):
            key = episode.name if isinstance(episode, Episode) else episode
            if not isinstance(key, str):
                positions.append(key)
            elif key in position_of:
                positions.append(position_of[key])
            else:
                raise UsageError(f"there is no episode {key!r}; {suggest(key, position_of)}")
        checked = checks.positions("episodes", positions, len(position_of))
        return Dataset(self._reader.subset(checked))

    def split(self, validation: float = 0.1, *, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """(train, validation) by episode, neither of them empty.

        What is made from one recording stays on one side, so that validation holds nothing that
        training has seen. So do exact duplicates, a play session of MineRL or VPT, and a `group`.

        An episode keeps its side in every dataset that is made from its own. A new episode of a
        known session joins that session's side. A `subset` is split among its own episodes, and an
        append does not change that split if the subset keeps the same old episodes.

        Args:
            validation: A share of the sessions. VPT's differ widely in size, so in a dataset that
                has any, it is a share of the episodes, as nearly as whole sessions allow.
        """
        if checks.number("validation", validation, 0, 1) in (0, 1):
            raise UsageError(f"validation must be a share between 0 and 1, not {validation!r}")
        held = held_out(
            self._reader.records,
            self._reader.manifest.split,
            is_subset=len(self._reader.chosen) < len(self._reader.manifest.episodes),
            share=validation,
            seed=checks.integer("seed", seed, 0),
        )
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def close(self) -> None:
        """Let go of the files. Batches and subsets stay valid."""
        self._reader.close()
        self._view = Transitions(self._reader)  # The old one holds spare memory for batches.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        episodes = counted(len(self._reader.chosen), "episode")
        transitions = counted(len(self), "transition")
        return f"<Dataset {self.path}: {episodes}, {transitions}>"

    def __copy__(self) -> "Dataset":
        """A copy has a reader of its own, so that closing one leaves the other open."""
        return Dataset(copy.copy(self._reader))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._reader,)


def reader_of(dataset: object) -> Reader:
    """Return the reader inside a dataset that a user has passed in."""
    if not isinstance(dataset, Dataset):
        raise UsageError(f"dataset must be what demoprep.open returns, not {dataset!r:.60}")
    return dataset._reader  # noqa: SLF001


def view_of(data: object, name: str = "dataset") -> View[Any]:
    """Return the view behind a dataset, its windows or a mix that a user has passed in."""
    if not isinstance(data, Items):
        raise UsageError(
            f"{name} must be what demoprep.open returns, or its windows or clips, not {data!r:.60}"
        )
    return data._view  # noqa: SLF001
