"""What a `MixInBuffer` holds for one policy, or for all policies in lockstep.

A unit is a run of consecutive steps of one call: a timestep, a sequence or an episode. Its id is
the number of its first step. With sequences of length 3 and a burn-in of 2:

    step number       0  1  2  3  4 | 5  6  7  8       ( | ends an episode)
    unit id           0        3      5        8
    duration          3        2      3        1
    burn_in           0        2      0        2

A batch has the units that are *waiting* since the last batch, and then *replayed* ones.
"""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.errors import UsageError, listing
from demoprep.reader.batch import map_arrays
from demoprep.reader.sequences import SequenceCut
from demoprep.reader.starts import ranges
from demoprep.replay.arguments import check_keys, row_count, sequence_errors
from demoprep.replay.mix_in.episodes import History, end_flags, find_sequences, find_whole_episodes
from demoprep.replay.mix_in.rollouts import Layout, Rollout, columns_named, columns_under
from demoprep.replay.ring import Ring
from demoprep.replay.sampling.draws import Sampler
from demoprep.replay.sampling.uniform import ActionBalanced
from demoprep.replay.units import NewUnits, Units

_RESERVED_KEYS = ("index", "weight", "valid", "learn")
_ROUNDING_SLACK = 1e-9
"""Keeps a count such as 2.9999999999999996, which stands for 3, from being rounded down."""


@dataclass(frozen=True)
class Settings:
    """The checked arguments of `MixInBuffer`. `cut` holds its `length` and `burn_in`."""

    capacity: int
    replay_ratio: float
    unit: str
    cut: SequenceCut
    sampler: Sampler
    zero_state: tuple[str, ...]
    mode: str


@dataclass(slots=True)
class NewSteps:
    """The steps of one call that a group keeps, which are `count` or N many.

    Attributes:
        columns: Each policy's (N, ...) columns, by policy id.
        units: The units that they make.
        history: What the next call needs to know of this one.
        dropped: How many steps of incomplete episodes were left out.
    """

    count: int
    columns: dict[str, Columns]
    units: NewUnits
    history: History
    dropped: int


class PolicyGroup:
    """The steps of policies that are sampled together. Each has a ring, and all share the units."""

    def __init__(self, settings: Settings, layouts: Mapping[str, Layout]) -> None:
        for layout in layouts.values():
            _check_layout(layout, settings)
        self._settings = settings
        self._layouts = dict(layouts)
        # The oldest sequence's burn-in reaches back beyond the capacity.
        self._rings = {policy: Ring(settings.capacity + settings.cut.burn_in) for policy in layouts}
        self._units = Units(settings.sampler, settings.capacity)
        self._history = History()
        self._waiting_ids: list[int] = []  # It stays empty if batches have replayed units only.
        self._units_since_batch = 0
        self._replays_owed = 0.0  # The fraction of a unit that earlier batches left over.

    def __len__(self) -> int:
        """Return the number of steps held."""
        return min(self._units.steps, self._settings.capacity)

    def check(self, rollouts: Mapping[str, Rollout]) -> NewSteps:
        """Return the steps for `add`, or raise if they cannot be added. It changes nothing."""
        if rollouts.keys() != self._rings.keys():
            raise UsageError(f"in lockstep every batch needs the policies {listing(self._rings)}")
        for policy, ring in self._rings.items():
            check_keys(rollouts[policy].columns, columns_under(self._layouts[policy]))
            ring.check(rollouts[policy].columns)
        steps = self._cut([rollouts[policy] for policy in self._rings])
        self._check_room(steps)
        return steps

    def add(self, steps: NewSteps) -> None:
        """Store the steps that `check` returned, and evict the units that they push out."""
        for policy, ring in self._rings.items():
            ring.write(steps.columns[policy])
        self._units.add(steps.count, steps.units)
        self._history = steps.history
        self._units_since_batch += len(steps.units.ids)
        if self._settings.replay_ratio < 1:
            self._waiting_ids += steps.units.ids.tolist()

    def can_sample(self) -> bool:
        """Say whether `sample` has what it needs."""
        return not self._settings.replay_ratio or self._units.can_draw()

    def sample(
        self, count: int | None, rng: np.random.Generator, beta: float | None
    ) -> dict[str, dict[str, Any]]:
        """Return each policy's batch of the waiting units and then replayed ones."""
        new_count = len(self._waiting_ids)
        (_, replayed), weights = self._units.draw(self._take_replay_count(count), rng, beta)
        ids = np.concatenate([np.array(self._waiting_ids, np.int64), replayed])
        self._waiting_ids = []
        self._units_since_batch = 0

        # A new unit is certain to be in the batch, so its weight and its probability are 1.
        added = {"index": ids, "weight": np.ones(len(ids), np.float32)}
        if weights is not None:
            added["probability"] = added["weight"].copy()
            added["weight"][new_count:], added["probability"][new_count:] = weights
        return {policy: self._read(policy, ids, added) for policy in self._rings}

    def update_priorities(self, index: ArrayLike, errors: ArrayLike) -> None:
        """A sequence or an episode gets the mean size of its learning steps' errors."""
        ids = self._units.check(index)
        if self._settings.unit == "sequences":
            _, _, learn = self._lay_out(ids)
            learn &= self._units.holds(ids)[:, None]
            values = sequence_errors(errors, learn, self._settings.cut.length)
        else:
            values = checks.finite_numbers("errors", errors, len(ids))
        if self._settings.unit == "episodes":
            values = _mean_by_episode(np.abs(values), ids, self._units.columns(ids)["duration"])
        self._units.update(ids, values)

    def state_dict(self) -> dict[str, Any]:
        return {
            "layouts": copy.deepcopy(self._layouts),
            "rings": {policy: ring.state_dict() for policy, ring in self._rings.items()},
            "units": self._units.state_dict(),
            "history": asdict(self._history),
            "waiting_ids": list(self._waiting_ids),
            "units_since_batch": self._units_since_batch,
            "replays_owed": self._replays_owed,
        }

    @classmethod
    def from_state_dict(cls, settings: Settings, state: Mapping[str, Any]) -> Self:
        group = cls(settings, copy.deepcopy(state["layouts"]))
        for policy, ring in group._rings.items():
            ring.load_state_dict(state["rings"][policy])
        group._units.load_state_dict(state["units"])
        group._history = History(**state["history"])
        group._waiting_ids = list(state["waiting_ids"])
        group._units_since_batch = state["units_since_batch"]
        group._replays_owed = state["replays_owed"]
        return group

    def _cut(self, rollouts: list[Rollout]) -> NewSteps:
        """Cut the steps into units. Policies in lockstep have the same, so the first tells."""
        unit = self._settings.unit
        first = rollouts[0]
        ends = end_flags(rollouts, unit)
        errors = _shared_errors(rollouts)
        columns = [rollout.columns for rollout in rollouts]
        history = self._history

        kept_for_units: Columns = {}
        if unit == "timesteps":
            starts = np.arange(len(ends))
        elif unit == "sequences":
            starts, burn_ins, history = find_sequences(first, ends, history, self._settings.cut)
            kept_for_units["burn_in"] = burn_ins
        else:
            is_kept, history = find_whole_episodes(first, ends, history)
            if not is_kept.all():
                columns = [{key: own[key][is_kept] for key in own} for own in columns]
                errors = errors[is_kept]
            starts = np.append(0, np.flatnonzero(ends[is_kept]) + 1)[:-1]
        step_count = len(errors)
        if unit != "timesteps":
            kept_for_units["duration"] = np.append(starts, step_count)[1:] - starts
            errors = np.add.reduceat(errors, starts) / kept_for_units["duration"]

        actions = starts  # Any numbers will do for a sampler that reads none.
        if isinstance(self._settings.sampler, ActionBalanced):
            actions = checks.integers("action", first.columns["action"])
        return NewSteps(
            count=step_count,
            columns=dict(zip(self._rings, columns, strict=True)),
            units=NewUnits(starts + self._units.steps, actions, errors, kept_for_units),
            history=history,
            dropped=len(ends) - step_count,
        )

    def _check_room(self, steps: NewSteps) -> None:
        """Refuse steps that would push out a waiting unit, or the start of their own episode."""
        capacity = self._settings.capacity
        waiting_steps = steps.count
        if self._waiting_ids:
            waiting_steps += self._units.steps - self._waiting_ids[0]
        if self._settings.replay_ratio < 1 and waiting_steps > capacity:
            raise UsageError(
                f"{waiting_steps:,} new steps would wait, and the capacity is {capacity:,}; "
                "sample more often, or raise it"
            )
        if self._settings.unit == "episodes" and (steps.units.columns["duration"] > capacity).any():
            raise UsageError(
                f"an episode is longer than the capacity of {capacity:,} steps; raise it"
            )

    def _take_replay_count(self, requested: int | None) -> int:
        """Return how many units the next batch replays."""
        ratio = self._settings.replay_ratio
        if ratio == 1:
            return requested or max(self._units_since_batch, 1)
        # The ratio is replayed / (new + replayed), so replayed = new * ratio / (1 - ratio).
        # The fraction that is left over is owed to the next batch, so the mean ratio is exact.
        self._replays_owed += self._units_since_batch * ratio / (1 - ratio)
        count = int(self._replays_owed + _ROUNDING_SLACK)
        self._replays_owed -= count
        return count

    def _read(self, policy: str, ids: Array, added: Columns) -> dict[str, Any]:
        """Return one policy's batch of these units, with the (B,) `added` as further columns."""
        ring = self._rings[policy]
        layout = self._layouts[policy]
        repeats: Array | int = 1
        masks = {}
        if self._settings.unit == "sequences":
            numbers, masks["valid"], masks["learn"] = self._lay_out(ids)
            columns = ring.take(numbers)
            zeroed = columns_named(layout, self._settings.zero_state)
            for key, values in columns.items():
                # For text, the zero is the empty string.
                values[... if key in zeroed else ~masks["valid"]] = np.zeros((), values.dtype)
        elif self._settings.unit == "episodes":
            repeats = self._units.columns(ids)["duration"]
            columns = ring.take(ranges(ids, repeats))
        else:
            columns = ring.take(ids)

        batch = map_arrays(columns.get, layout)
        for key, values in added.items():
            # The user may have a column named `probability`, and then gets that back.
            batch.setdefault(key, values.repeat(repeats))
        return batch | masks

    def _lay_out(self, ids: Array) -> tuple[Array, Array, Array]:
        """Return the (B, T) step numbers of sequences, and the masks `valid` and `learn`."""
        kept = self._units.columns(ids)
        burn_in = kept["burn_in"]
        # It is as if each one's episode began with its burn-in, and ended with it.
        cut = self._settings.cut
        steps, valid = cut.lay_out(burn_in, burn_in + kept["duration"])
        return (ids - burn_in)[:, None] + steps, valid, valid & (cut.offsets >= 0)


def _check_layout(layout: Layout, settings: Settings) -> None:
    for key in layout:
        if key in _RESERVED_KEYS:
            raise UsageError(f"the buffer adds the column {key!r} itself; rename yours")
    needed = ["action"] if isinstance(settings.sampler, ActionBalanced) else []
    for key in needed + columns_named(layout, settings.zero_state):
        if key not in columns_under(layout):
            raise UsageError(f"the batch has no column {key!r}, which this buffer reads")


def _shared_errors(rollouts: list[Rollout]) -> Array:
    """Policies in lockstep share one priority: the mean size of the errors that were given."""
    given = [np.abs(rollout.errors) for rollout in rollouts if rollout.errors is not None]
    if not given:
        return np.full(row_count(rollouts[0].columns), np.nan)
    mean: Array = np.mean(given, axis=0)
    return mean


def _mean_by_episode(errors: Array, ids: Array, durations: Array) -> Array:
    """Replace each step's error with the mean over its copy of its episode.

    A batch of episodes has an `index` for each step, and may hold an episode twice in a row. So a
    new copy begins where the id changes, or after all of the episode's steps:

        ids         4  4  4  4  9  9  9
        durations   2  2  2  2  3  3  3
        copy        0  0  1  1  2  2  2
    """
    run_starts = np.flatnonzero(np.diff(ids, prepend=-1))
    run_lengths = np.diff(run_starts, append=len(ids))
    in_run = np.arange(len(ids)) - run_starts.repeat(run_lengths)
    begins_copy = in_run % np.maximum(durations, 1) == 0
    copy = np.cumsum(begins_copy) - 1
    means = np.bincount(copy, weights=errors) / np.bincount(copy)
    by_step: Array = means[copy]
    return by_step
