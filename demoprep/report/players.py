"""Gathers all that the page shows of the chosen episodes, within its steps and its bytes."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from demoprep.base.wording import counted
from demoprep.data.notices import ShortVideoError
from demoprep.errors import TrajectoryError, UsageError
from demoprep.pipeline.workers.workers import usable_cores
from demoprep.reader.dataset import open as open_dataset
from demoprep.report import budget, minecraft
from demoprep.report.charts import action_colours
from demoprep.report.choice import Choice, share_steps, steps_to_hold
from demoprep.report.contents import Contents
from demoprep.report.excerpts import Excerpt, dataset_excerpt, recording_excerpt
from demoprep.report.pictures import Film, most_stack_bytes
from demoprep.report.readout import readout
from demoprep.report.summary import Entry, Summary
from demoprep.report.timeline import Timeline, runs
from demoprep.report.transitions import EXAMPLES, best_transitions

_JSON_BYTES_PER_PICTURE = len('"", ')
# Real video needs no more than this for a step, so a page with few steps stays small.
_MOST_BYTES_PER_STEP = 40_000


class Player:
    """One episode to watch, of which it holds `share` steps or all.

    Attributes:
        excerpt: It is shorter than the record only if a recording's video proved short.
        warnings: The episode's warnings that name steps.
        held_ranges: The first and the last step of each unbroken run of held steps.
        next_left_out: A step to go on from: the first that is left out after the start, or else
            of all. It is None if the player holds them all.
        texts: What stands beside the frame, by its heading.
        transitions: The episode's candidates for the section of transitions.
        films: The pictures of each camera.
        data: What `scripts/player.js` reads, which also describes it.
    """

    def __init__(
        self,
        excerpt: Excerpt,
        *,
        choice: Choice,
        warnings: list[Entry],
        share: int,
        from_step: int,
        bytes_per_step: int,
        colours: Mapping[int, str],
    ) -> None:
        self.excerpt = excerpt
        self.choice = choice
        self.warnings = warnings
        warned_steps = [first for warning in warnings for first, _ in warning["steps"]]
        held = steps_to_hold(
            excerpt.length, share=share, from_step=from_step, warned_steps=warned_steps
        )
        left_out = np.setdiff1d(np.arange(excerpt.length), held)
        self.next_left_out = next(iter([*left_out[left_out > from_step][:1], *left_out[:1]]), None)
        self.held_ranges = runs(held)
        self.timeline = Timeline(excerpt, held, colours)
        self.texts = readout(excerpt, held.tolist())
        self.transitions = best_transitions(excerpt)
        self.data: dict[str, Any] = {
            "length": excerpt.length,
            "start": from_step,
            "stepsPerSecond": minecraft.TICK_RATE / excerpt.spec.recipe.frame_skip,
            "steps": held.tolist(),
            "eventful": np.flatnonzero(np.isin(held, excerpt.events["step"])).tolist(),
            "texts": list(self.texts.values()),
        }

        cameras = excerpt.spec.cameras
        free_bytes = bytes_per_step - len(htmlsafe_json_dumps(self.data)) // len(held)
        stacked = np.array([(row.step, row.end) for row in self.transitions.values()], int)
        self.films = {}
        for camera in cameras:
            most_bytes = free_bytes // len(cameras) - _JSON_BYTES_PER_PICTURE
            self.films[camera] = Film(
                excerpt, camera, played=held, stacked=stacked, most_bytes=most_bytes
            )
        self.data["pictures"] = [film.jpegs for film in self.films.values()]

    def holds(self, step: int) -> bool:
        return any(first <= step <= last for first, last in self.held_ranges)


def make_players(
    contents: Contents, summary: Summary, choices: list[Choice], from_step: int
) -> tuple[dict[str, Player], list[str]]:
    """Returns the players by their episodes' names, and the faults that a source's videos show."""
    lengths = [choice.record.steps for choice in choices]
    shares = share_steps(lengths, total=budget.most_steps(contents.spec.cameras))
    # A transition has two observations.
    player_bytes = budget.PICTURE_BYTES - len(EXAMPLES) * 2 * most_stack_bytes(contents.spec)
    colours = action_colours(summary)
    makers = {}
    for choice, share in zip(choices, shares, strict=True):
        name = choice.record.name
        if from_step >= choice.record.steps:
            raise UsageError(
                f"--from-step {from_step} is past the end of {name}, which has "
                f"{counted(choice.record.steps, 'step')}; give at most {choice.record.steps - 1}"
            )
        makers[name] = partial(
            Player,
            choice=choice,
            warnings=[
                one for one in summary["warnings"] if one["episode"] == name and one["steps"]
            ],
            share=share,
            from_step=from_step,
            bytes_per_step=min(player_bytes // sum(shares), _MOST_BYTES_PER_STEP),
            colours=colours,
        )

    if not contents.is_source:
        with open_dataset(contents.path) as dataset:
            return {name: make(dataset_excerpt(dataset, name)) for name, make in makers.items()}, []
    with ThreadPoolExecutor(max_workers=usable_cores(), thread_name_prefix="demoprep") as pool:
        outcomes = list(pool.map(partial(_of_recording, contents), makers, makers.values()))
    players = {player.choice.record.name: player for player, _ in outcomes if player}
    return players, [fault for _, fault in outcomes if fault]


def _of_recording(
    contents: Contents, name: str, make: Callable[[Excerpt], Player]
) -> tuple[Player | None, str]:
    """Returns a recording's player and its video's fault, which is treated as `convert` would."""
    try:
        try:
            return make(recording_excerpt(contents, name)), ""
        except ShortVideoError as short:
            return make(recording_excerpt(contents, name, short.ticks)), f"{name}: {short}"
    except TrajectoryError as error:
        return None, f"{name} will be skipped: {error}"
