"""Histograms, totals and ranges over many episodes.

The manifest holds each shard's counts, so `inspect` describes a dataset without reading a row.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.shaper import ShapedEpisode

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
        counts = cls()
        for episode in episodes:
            counts.add(episode)
        return counts

    @classmethod
    def merged(cls, tables: Iterable[dict[str, Any]]) -> Self:
        """Add up counts that are in the form that `to_table` gives."""
        counts = cls()
        for table in tables:
            counts.merge(table)
        return counts

    def add(self, episode: ShapedEpisode) -> None:
        """Count one more episode."""
        self.actions.update(_histogram(episode.transitions["action"]))
        self._add_camera(episode)
        self._add_totals(episode)
        self._add_ranges(episode)

    def merge(self, table: dict[str, Any]) -> None:
        """Add other counts, in the form that `to_table` gives."""
        self.actions.update(table["actions"])
        self.pitch.update(table["pitch"])
        self.yaw.update(table["yaw"])
        self.totals.update(table["totals"])
        for name, (low, high) in table["ranges"].items():
            self._widen_range(name, low, high)

    def to_table(self) -> dict[str, Any]:
        """Return the counts as the manifest stores them."""
        return {
            "actions": dict(self.actions),
            "pitch": dict(self.pitch),
            "yaw": dict(self.yaw),
            "totals": dict(self.totals),
            "ranges": dict(self.ranges),
        }

    def _add_camera(self, episode: ShapedEpisode) -> None:
        if CAMERA not in episode.tick_actions:
            return
        kept_ticks = episode.observed[-1]
        camera = episode.tick_actions[CAMERA][:kept_ticks]  # (ticks, 2)
        pitch_bins = np.searchsorted(CAMERA_EDGES, camera[:, CAMERA_PARTS["pitch"]])
        yaw_bins = np.searchsorted(CAMERA_EDGES, camera[:, CAMERA_PARTS["yaw"]])
        self.pitch.update(_histogram(pitch_bins))
        self.yaw.update(_histogram(yaw_bins))

    def _add_totals(self, episode: ShapedEpisode) -> None:
        is_unlabelled = episode.steps["action"] == UNLABELLED  # (steps,)
        totals: dict[str, Any] = {
            "approximate": episode.approximate,
            "unlabelled_reward": float(episode.steps["raw_reward"][is_unlabelled].sum()),
            "unlabelled_ends": int(is_unlabelled[-1]),
        }
        self.totals.update(totals)

    def _add_ranges(self, episode: ShapedEpisode) -> None:
        columns = {f"obs/{name}": values for name, values in episode.observations.items()}
        columns |= {f"controls/{name}": values for name, values in episode.controls.items()}
        columns["reward"] = episode.transitions["reward"]
        for name, values in columns.items():
            if values.size:
                self._widen_range(name, values.min().item(), values.max().item())

    def _widen_range(self, name: str, low: float, high: float) -> None:
        known_low, known_high = self.ranges.get(name, [low, high])
        self.ranges[name] = [min(known_low, low), max(known_high, high)]


def _histogram(values: Array) -> dict[str, int]:
    """Count how often each of these non-negative integers occurs."""
    counts = np.bincount(values)
    return {str(value): int(counts[value]) for value in np.flatnonzero(counts)}
