"""Histograms, totals and ranges over many episodes.

The manifest holds each shard's counts, so `inspect` describes a dataset without reading a row.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.store.catalogue import Table

CAMERA_EDGES = (-45, -20, -10, -5, -2.5, -1, -0.01, 0.01, 1, 2.5, 5, 10, 20, 45)
"""The edges of the camera's histogram, in degrees per tick. A bin also lies beyond each end."""


@dataclass
class Counts:
    """What a set of episodes adds up to. A histogram's keys are numbers as text, as in JSON.

    Attributes:
        actions: The number of rows with each action id.
        pitch: The number of ticks in each bin of `CAMERA_EDGES`.
        yaw: The same for the yaw.
        totals: The steps whose label is only `approximate`, the raw reward of the unlabelled steps
            (`unlabelled_reward`), and the episodes that end in such a step (`unlabelled_ends`).
        ranges: The lowest and highest value of `reward`, each `obs/NAME` and each `controls/NAME`.
    """

    actions: Counter[str] = field(default_factory=Counter)
    pitch: Counter[str] = field(default_factory=Counter)
    yaw: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    ranges: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, episodes: Iterable[ShapedEpisode]) -> Self:
        """Count some episodes."""
        return cls.merged(map(_episode_table, episodes))

    @classmethod
    def merged(cls, tables: Iterable[Table]) -> Self:
        """Add up counts that are in the form that `to_table` gives."""
        counts = cls()
        for table in tables:
            counts.actions.update(table["actions"])
            counts.pitch.update(table["pitch"])
            counts.yaw.update(table["yaw"])
            counts.totals.update(table["totals"])
            for name, (low, high) in table["ranges"].items():
                known_low, known_high = counts.ranges.get(name, [low, high])
                counts.ranges[name] = [min(known_low, low), max(known_high, high)]
        return counts

    def to_table(self) -> Table:
        """Return the counts as the manifest stores them."""
        return {name: dict(values) for name, values in vars(self).items()}


def _episode_table(episode: ShapedEpisode) -> Table:
    no_turns = np.zeros((0, len(CAMERA_PARTS)))
    turns = episode.tick_actions.get(CAMERA, no_turns)[: episode.observed[-1]]  # (kept ticks, 2)
    is_unlabelled = episode.steps["action"] == UNLABELLED  # (steps,)
    columns = {f"obs/{name}": values for name, values in episode.observations.items()}
    columns |= {f"controls/{name}": values for name, values in episode.controls.items()}
    columns["reward"] = episode.transitions["reward"]
    return {
        "actions": _histogram(episode.transitions["action"]),
        "pitch": _histogram(np.searchsorted(CAMERA_EDGES, turns[:, CAMERA_PARTS["pitch"]])),
        "yaw": _histogram(np.searchsorted(CAMERA_EDGES, turns[:, CAMERA_PARTS["yaw"]])),
        "totals": {
            "approximate": episode.approximate,
            "unlabelled_reward": float(episode.steps["raw_reward"][is_unlabelled].sum()),
            "unlabelled_ends": int(is_unlabelled[: episode.steps_in_rows][-1:].any()),
        },
        "ranges": {
            name: [values.min().item(), values.max().item()]
            for name, values in columns.items()
            if values.size
        },
    }


def _histogram(values: Array) -> dict[str, int]:
    """Count how often each of these non-negative integers occurs."""
    counts = np.bincount(values)
    (occurring,) = counts.nonzero()
    # A loop over NumPy's own integers takes twice as long.
    return dict(zip(map(str, occurring.tolist()), counts[occurring].tolist(), strict=True))
