"""The steps and units behind a `MixInBuffer`."""

import copy
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep import checks
from demoprep.arrays import Array, Columns
from demoprep.errors import UsageError, listing
from demoprep.replay.ring import RingBuffer
from demoprep.replay.samplers import AGENT, ActionBalanced, Parts, Sampler, check_errors
from demoprep.replay.windows import Windows

_ADDED_KEYS = ("index", "weight", "valid", "learn")
_END_KEYS = ("done", "terminated", "truncated")
_PLAIN_STATE = ("_shape", "_new", "_added", "_into_episode", "_batches", "_unseen", "_owed")
Policies = dict[str, Columns]


@dataclass(frozen=True)
class Settings:
    capacity: int
    replay_ratio: float
    unit: str
    windows: Windows
    sampler: Sampler
    zero_state: tuple[str, ...]


class Store:
    """Steps of one policy, or of all in lockstep. A unit's id is the number of its first step."""

    def __init__(self, settings: Settings, policies: Mapping[str, Iterable[str]]) -> None:
        self._settings, capacity = settings, settings.capacity
        for keys in policies.values():
            if taken := [key for key in keys if key in _ADDED_KEYS]:
                raise UsageError(f"the buffer adds the column {taken[0]!r} itself; rename yours")
        size = capacity + settings.windows.burn_in
        self._rings = {policy: RingBuffer(keys, size) for policy, keys in policies.items()}
        self._draws = settings.sampler._start(Parts(0, lambda: np.zeros(0, int), capacity))
        # For the unit that starts in each slot: its steps (0 for no unit), and those before it.
        self._shape = np.zeros((capacity, 2), np.int64)
        self._new: deque[int] = deque()
        self._added = self._into_episode = self._batches = self._unseen = 0
        self._owed = 0.0

    def __len__(self) -> int:
        return min(self._added, self._settings.capacity)

    def check(self, policies: Policies) -> tuple[Policies, Array]:
        """The columns, and which steps end an episode."""
        if policies.keys() != self._rings.keys():
            raise UsageError(f"in lockstep every batch needs the policies {listing(self._rings)}")
        policies = {key: ring._checked(policies[key]) for key, ring in self._rings.items()}
        ends = [self._ends(columns) for columns in policies.values()]
        if any(not np.array_equal(ends[0], other) for other in ends):
            raise UsageError(
                "in lockstep all policies need equally many rows and the same episode ends"
            )
        count, capacity = len(ends[0]), self._settings.capacity
        if self._settings.unit == "episodes" and count and not ends[0][-1]:
            raise UsageError("the batch ends with an incomplete episode; add whole episodes only")
        waiting = self._added - self._new[0] if self._new else 0
        if self._settings.replay_ratio < 1 and waiting + count > capacity:
            raise UsageError(
                f"{waiting + count:,} new steps would wait, and the capacity is {capacity:,}; "
                "sample more often, or raise it"
            )
        if (
            self._settings.unit == "episodes"
            and np.diff(np.flatnonzero(ends[0]), prepend=-1).max(initial=0) > capacity
        ):
            raise UsageError(
                f"an episode is longer than the capacity of {capacity:,} steps; raise it"
            )
        return policies, ends[0]

    def _ends(self, columns: Columns) -> Array:
        ends = np.zeros(len(next(iter(columns.values()))), bool)
        needed = ["action"] * isinstance(self._settings.sampler, ActionBalanced)
        if missing := [key for key in [*needed, *self._settings.zero_state] if key not in columns]:
            raise UsageError(f"the batch has no column {missing[0]!r}, which this buffer reads")
        if needed:
            checks.integers("action", columns["action"])
        if self._settings.unit == "timesteps":
            return ends
        flags = [columns[key] for key in _END_KEYS if key in columns]
        if not flags or any(flag.ndim != 1 for flag in flags):
            raise UsageError(f"{self._settings.unit} need one flag per row in {listing(_END_KEYS)}")
        any_end: Array = np.any(flags, axis=0)
        return any_end

    def add(self, policies: Policies, ends: Array) -> None:
        capacity, count = self._settings.capacity, len(ends)
        if not count:
            return
        starts, shapes = self._units(ends)
        leaving = np.arange(self._oldest, min(max(self._added + count - capacity, 0), self._added))
        gone = (leaving % capacity)[self._shape[leaving % capacity, 0] > 0]
        if len(gone):
            self._draws.remove(gone)
            self._shape[gone] = 0
        for key, ring in self._rings.items():
            ring._write(policies[key])
        kept = starts >= count - capacity
        ids = self._added + starts[kept]
        actions = np.zeros(count, np.int64)
        if isinstance(self._settings.sampler, ActionBalanced):
            actions = next(iter(policies.values()))["action"]
        self._shape[ids % capacity] = shapes[kept]
        self._draws.add(ids % capacity, actions[starts[kept]], None)
        self._added, self._unseen = self._added + count, self._unseen + len(starts)
        if self._settings.replay_ratio < 1:
            self._new.extend(ids.tolist())

    def _units(self, ends: Array) -> tuple[Array, Array]:
        """Where units start in new steps, and their shapes. None spans two calls of `add`."""
        settings, count = self._settings, len(ends)
        if settings.unit == "timesteps":
            return np.arange(count), np.tile([1, 0], (count, 1))
        units, start = [], 0
        for stop in sorted({*(np.flatnonzero(ends) + 1).tolist(), count}):
            length = settings.windows.length if settings.unit == "sequences" else stop - start
            for first in range(start, stop, length):
                before = min(self._into_episode + first - start, settings.windows.burn_in)
                units.append((first, min(length, stop - first), before))
            self._into_episode = 0 if ends[stop - 1] else self._into_episode + stop - start
            start = stop
        table = np.array(units)
        return table[:, 0], table[:, 1:]

    @property
    def _oldest(self) -> int:
        return max(self._added - self._settings.capacity, 0)

    def can_sample(self) -> bool:
        return not len(self) or not self._settings.replay_ratio or self._draws.has(AGENT)

    def sample(self, count: int | None, rng: np.random.Generator) -> Policies:
        ratio, new = self._settings.replay_ratio, np.array(self._new, np.int64)
        if ratio < 1:
            # The fraction that is left over is owed to the next batch, so the mean is exact.
            self._owed += len(new) * ratio / (1 - ratio)
            replayed = int(self._owed + 1e-9)
            self._owed -= replayed
        else:
            replayed = count or max(self._unseen, 1)
        weights, ids = np.ones(len(new) + replayed, np.float32), new
        if replayed:
            _, slots, drawn = self._draws.draw(replayed, None, rng, self._batches)
            ids = np.concatenate([new, self._oldest + (slots - self._oldest) % len(self._shape)])
            weights[len(new) :] = 1 if drawn is None else drawn
        self._new.clear()
        self._batches, self._unseen = self._batches + 1, 0
        return {policy: self._read(ring, ids, weights) for policy, ring in self._rings.items()}

    def _read(self, ring: RingBuffer, ids: Array, weights: Array) -> Columns:
        steps, before = self._shape[ids % len(self._shape)].T
        if self._settings.unit != "sequences":
            within = np.arange(steps.sum()) - np.repeat(np.cumsum(steps) - steps, steps)
            batch = ring.get_batch((ids.repeat(steps) + within) % ring.capacity)
            return batch | {"index": ids.repeat(steps), "weight": weights.repeat(steps)}
        offsets, valid, learn = self._settings.windows.steps(before, before + steps)
        batch = ring.get_batch(((ids - before)[:, None] + offsets).ravel() % ring.capacity)
        for key, flat in batch.items():
            batch[key] = values = flat.reshape(*valid.shape, *flat.shape[1:])
            values[~valid | (key in self._settings.zero_state)] = np.zeros((), values.dtype)
        return batch | {
            "index": ids.copy(),
            "weight": weights.copy(),
            "valid": valid,
            "learn": learn,
        }

    def update(self, index: ArrayLike, errors: ArrayLike) -> None:
        ids = checks.positions("index", index, self._added)
        steps, before = self._shape[ids % len(self._shape)].T * (ids >= self._oldest)
        if self._settings.unit == "sequences":
            learn = self._settings.windows.steps(before, before + steps)[2]
            values = self._settings.windows.mean_errors(errors, learn)
        else:
            values = np.abs(check_errors("errors", errors, len(ids)))
        if self._settings.unit == "episodes":
            # A new copy of an episode begins with another id, or after all of its steps.
            run = np.flatnonzero(np.diff(ids, prepend=-1))
            within = np.arange(len(ids)) - run.repeat(np.diff(run, append=len(ids)))
            which = np.cumsum(within % np.maximum(steps, 1) == 0) - 1
            values = (np.bincount(which, values) / np.bincount(which))[which]
        if (alive := steps > 0).any():
            self._draws.update(AGENT, ids[alive] % len(self._shape), values[alive])

    def state_dict(self) -> dict[str, Any]:
        state = {key: copy.copy(vars(self)[key]) for key in _PLAIN_STATE}
        rings = {policy: ring.state_dict() for policy, ring in self._rings.items()}
        return state | {"rings": rings, "draws": self._draws.state_dict()}

    @classmethod
    def restored(cls, settings: Settings, state: dict[str, Any]) -> "Store":
        store = cls(
            settings, {key: ring["settings"]["keys"] for key, ring in state["rings"].items()}
        )
        for policy, ring in store._rings.items():
            ring.load_state_dict(state["rings"][policy])
        store._draws.load_state_dict(state["draws"])
        vars(store).update({key: copy.copy(state[key]) for key in _PLAIN_STATE})
        return store
