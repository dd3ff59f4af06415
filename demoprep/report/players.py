"""Gathers all that the page shows of the chosen episodes, within its steps and its bytes."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.data.notices import ShortVideoError
from demoprep.errors import TrajectoryError, UsageError
from demoprep.pipeline.workers.workers import start_workers, usable_cores
from demoprep.reader.dataset import open as open_dataset
from demoprep.report import budget, minecraft
from demoprep.report.choice import share_steps, steps_to_hold
from demoprep.report.contents import Contents
from demoprep.report.excerpts import Excerpt, dataset_excerpt, recording_excerpt
from demoprep.report.pictures import Film, most_stack_bytes
from demoprep.report.readout import readout
from demoprep.report.summary import Entry
from demoprep.report.timeline import Timeline, runs
from demoprep.report.transitions import EXAMPLES, best_transitions

_JSON_BYTES_PER_PICTURE = len('"", ')
# Real video needs no more than this for a step, so a page with few steps stays small.
_MOST_BYTES_PER_STEP = 40_000


class Player:
    """One episode to watch, of which it holds some steps.

    Attributes:
        held_ranges: The first and the last step of each unbroken run of held steps.
        next_left_out: A step to go on from: the first that is left out after the start, or else
            of all. It is None if the player holds them all.
        texts: What stands beside the frame, by its heading.
        transitions: The episode's candidates for the section of transitions.
        films: The pictures of each camera.
        data: What `scripts/player.js` reads, which also describes it.
    """

    def __init__(self, excerpt: Excerpt, held: Array, from_step: int, bytes_per_step: int) -> None:
        self.excerpt = excerpt
        left_out = np.setdiff1d(np.arange(excerpt.length), held)
        self.next_left_out = next(iter([*left_out[left_out > from_step][:1], *left_out[:1]]), None)
        self.held_ranges = runs(held)
        self.timeline = Timeline(excerpt, held)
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
    contents: Contents, names: list[str], warnings: Mapping[str, list[Entry]], from_step: int
) -> tuple[dict[str, Player], list[str]]:
    """Returns the players of these episodes by name, and the faults that a source's videos show.

    `warnings` has those of each episode. A video's fault is treated as `convert` would treat it.
    """
    lengths = {name: contents.episodes[name].steps for name in names}
    for name, length in lengths.items():
        if from_step >= length:
            raise UsageError(
                f"--from-step {from_step} is past the end of {name}, which has "
                f"{counted(length, 'step')}; give at most {length - 1}"
            )
    shares = share_steps(lengths, total=budget.most_steps(contents.spec.cameras))
    # A transition has two observations.
    player_bytes = budget.PICTURE_BYTES - len(EXAMPLES) * 2 * most_stack_bytes(contents.spec)
    bytes_per_step = min(player_bytes // sum(shares.values()), _MOST_BYTES_PER_STEP)
    # Threads pay only where videos have to be decoded to their ends.
    threads = usable_cores() if contents.is_source else 1
    faults: dict[str, str] = {}

    def play(name: str, ticks: int | None = None) -> Player | None:
        warned = [first for warning in warnings.get(name, []) for first, _ in warning["steps"]]
        try:
            if dataset is None:
                excerpt = recording_excerpt(contents, name, ticks)
            else:
                excerpt = dataset_excerpt(dataset, name)
            held = steps_to_hold(excerpt.length, shares[name], from_step, warned)
            return Player(excerpt, held, from_step, bytes_per_step)
        except TrajectoryError as error:
            if isinstance(error, ShortVideoError) and error.ticks != ticks:
                faults[name] = f"{name}: {error}"
                return play(name, error.ticks)
            faults[name] = f"{name} will be skipped: {error}"
            return None

    with (
        nullcontext() if contents.is_source else open_dataset(contents.path) as dataset,
        start_workers(threads, threads=True) as workers,
    ):
        outcomes = zip(names, workers.map(play, names), strict=True)
        players = {name: player for name, player in outcomes if player}
    return players, [faults[name] for name in names if name in faults]
