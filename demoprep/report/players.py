"""Gathers all that the page shows of the chosen episodes, within its steps and its bytes."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.data.notices import Effect, Notice, ShortVideoError, on_evidence
from demoprep.errors import TrajectoryError, UsageError
from demoprep.pipeline.workers.workers import start_workers, usable_cores
from demoprep.reader.dataset import open as open_dataset
from demoprep.report import budget, plots
from demoprep.report.choice import share_steps, steps_to_hold
from demoprep.report.contents import Contents
from demoprep.report.excerpts import Excerpt, dataset_excerpt, recording_excerpt
from demoprep.report.pictures import Film, most_stack_bytes
from demoprep.report.readout import fitted, readout
from demoprep.report.summary import Entry
from demoprep.report.timeline import Timeline, runs
from demoprep.report.transitions import EXAMPLES, best_transitions
from demoprep.report.video_faults import VideoFault

_USUAL_TICK_RATE = 20  # Data with no rate plays so fast.
_JSON_BYTES_PER_PICTURE = len('"", ')
# Real video needs no more than this for a step, so a page with few steps stays small.
_MOST_BYTES_PER_STEP = 40_000


@dataclass(frozen=True)
class Stage:
    """What the players of a page have in common.

    Attributes:
        shares: How many steps each may hold, by the name of its episode.
        warned_steps: The first step of each place that its warnings name.
        bytes_per_step: What the pictures and the words of a held step may take.
    """

    contents: Contents
    from_step: int
    shares: dict[str, int]
    warned_steps: dict[str, list[int]]
    layout: plots.Layout
    bytes_per_step: int


class Player:
    """One episode to watch, of which it holds some steps.

    Attributes:
        held_ranges: The first and the last step of each unbroken run of held steps.
        gaps: The same for the steps that are left out.
        layout: What it plots.
        plotted: The keys of the fields that are left to the plots, and get no words.
        texts: What stands beside the frame, by its heading.
        transitions: The episode's candidates for the section of transitions.
        films: The pictures of each camera.
        data: What `scripts/player.js` reads, which also describes it.
    """

    def __init__(self, stage: Stage, name: str, excerpt: Excerpt) -> None:
        contents = stage.contents
        fps = contents.manifest.fps
        held = steps_to_hold(
            excerpt.length, stage.shares[name], stage.from_step, stage.warned_steps[name]
        )
        most_bytes = stage.bytes_per_step * len(held)
        plotted = plots.plottable_fields(contents)
        texts = readout(excerpt, held.tolist(), plotted=plotted, has_rewards=contents.has_rewards)
        # An event in a gap counts at the gap's edge, so that the way to it ends at the notice.
        event_positions = held.searchsorted(excerpt.events["step"]).clip(max=len(held) - 1)

        self.excerpt = excerpt
        self.layout = stage.layout
        self.plotted = plotted
        self.held_ranges = runs(held)
        self.gaps = runs(np.setdiff1d(np.arange(excerpt.length), held))
        self.timeline = Timeline(excerpt, held, plotted)
        self.texts = fitted(texts, most_bytes // 3)
        self.transitions = best_transitions(excerpt)
        self.data: dict[str, Any] = {
            "length": excerpt.length,
            "start": stage.from_step,
            "stepsPerSecond": fps or _USUAL_TICK_RATE / excerpt.spec.recipe.frame_skip,
            "hasClock": bool(fps),
            "steps": held.tolist(),
            "eventful": np.unique(event_positions).tolist(),
            "texts": list(self.texts.values()),
        }
        self.films = self._films(held, most_bytes - len(htmlsafe_json_dumps(self.data)))
        self.data["pictures"] = [film.jpegs for film in self.films.values()]
        self.data["values"] = plots.packed_values(excerpt, stage.layout.panels, held)

    def _films(self, held: Array, free_bytes: int) -> dict[str, Film]:
        cameras = self.excerpt.spec.cameras
        most_bytes = free_bytes // len(held) // max(len(cameras), 1) - _JSON_BYTES_PER_PICTURE
        ends = [step for row in self.transitions.values() for step in (row.step, row.end)]
        stacked = np.array([step for step in ends if self.has_observation(step)], int)
        return {
            camera: Film(self.excerpt, camera, played=held, stacked=stacked, most_bytes=most_bytes)
            for camera in cameras
        }

    def has_observation(self, step: int) -> bool:
        """Whether the observation of this number was recorded, and is no stand-in."""
        return step < self.excerpt.length or self.excerpt.has_closing

    def holds(self, step: int) -> bool:
        return any(first <= step <= last for first, last in self.held_ranges)

    @property
    def next_left_out(self) -> int:
        """A step to go on from: the first that is left out after the start, or else of all."""
        later = (first for first, _ in self.gaps if first > self.data["start"])
        return next(later, self.gaps[0][0])


def most_steps(contents: Contents) -> int:
    """How many steps the players hold together."""
    has_plots = bool(plots.plottable_fields(contents))
    return budget.most_steps(contents.spec.cameras, has_plots=has_plots)


def make_players(
    contents: Contents, names: list[str], warnings: Mapping[str, list[Entry]], from_step: int
) -> tuple[dict[str, Player], dict[str, VideoFault]]:
    """Returns the players of these episodes, and the faults of a source's videos, both by name.

    `warnings` has those of each episode. A recording that `convert` would skip has no player.
    """
    stage = _stage(contents, names, warnings, from_step)
    faults = {name: VideoFault() for name in names}
    # The threads then finish at about the same time, which saves up to a fifth of it.
    longest_first = sorted(names, key=lambda name: contents.episodes[name].steps, reverse=True)

    def play(name: str) -> Player | None:
        if dataset is None:
            return _recording_player(stage, name, faults[name])
        return Player(stage, name, dataset_excerpt(contents, dataset, name))

    with (
        nullcontext() if contents.is_source else open_dataset(contents.path) as dataset,
        start_workers(usable_cores() if contents.is_source else 1, threads=True) as workers,
    ):
        outcomes = dict(zip(longest_first, workers.map(play, longest_first), strict=True))
    players = {name: player for name in names if (player := outcomes[name])}
    return players, {name: fault for name, fault in faults.items() if fault}


def _stage(
    contents: Contents, names: list[str], warnings: Mapping[str, list[Entry]], from_step: int
) -> Stage:
    """Shares the page's steps and bytes among the episodes."""
    lengths = {name: contents.episodes[name].steps for name in names}
    for name, length in lengths.items():
        if from_step >= length:
            raise UsageError(
                f"--from-step {from_step} is past the end of {name}, which has "
                f"{counted(length, 'step')}; give at most {length - 1}"
            )
    shares = share_steps(lengths, total=most_steps(contents))
    steps = sum(shares.values())
    layout = plots.lay_out(contents, players=len(names), steps=steps, most_bytes=budget.PLOT_BYTES)
    # A transition has two observations.
    stack_bytes = len(EXAMPLES) * 2 * most_stack_bytes(contents.spec)
    free_bytes = budget.PICTURE_BYTES - stack_bytes - layout.size
    return Stage(
        contents=contents,
        from_step=from_step,
        shares=shares,
        warned_steps={name: _first_steps(warnings.get(name, [])) for name in names},
        layout=layout,
        bytes_per_step=min(free_bytes // steps, _MOST_BYTES_PER_STEP),
    )


def _first_steps(warnings: list[Entry]) -> list[int]:
    return [first for warning in warnings for first, _ in warning["steps"]]


def _recording_player(stage: Stage, name: str, fault: VideoFault) -> Player | None:
    """Plays a recording as far as it is filmed, and notes in `fault` what its videos show."""
    warn = on_evidence(fault.warnings.append, accept_unchecked=False)
    try:
        return Player(stage, name, recording_excerpt(stage.contents, name, fault.ticks, warn))
    except TrajectoryError as error:
        if isinstance(error, ShortVideoError) and error.ticks != fault.ticks:
            warn(Notice(str(error), Effect.LOST_END))
            fault.ticks = error.ticks
            return _recording_player(stage, name, fault)
        fault.refusal = str(error)
        return None
