"""Finds signs of bad data in episodes. Each sign has been seen in the published recordings.

Only an episode's record is read, whose `profile` holds what was measured when it was shaped. A key
is missing from the profile if it could not be measured, such as idleness with vector actions.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from demoprep.base.wording import counted
from demoprep.data.notices import Effect
from demoprep.pipeline.minecraft.profile import IDLE_TICKS, SPIKE_DEGREES, StepRanges
from demoprep.recipe import Recipe
from demoprep.report import minecraft
from demoprep.report.commands import Remedies
from demoprep.report.contents import Contents
from demoprep.store.manifest import EpisodeRecord

# Playing on for one second after the goal gets a warning.
_AFTER_GOAL_TICKS = minecraft.TICK_RATE

# What to do if the remedy is an exclusion, by the warning's kind and case.
_ADVICE = {
    ("no_return", ""): "Unless you want failures in the data, leave such episodes out.",
    ("success_mismatch", ""): (
        "If you filter by success or learn from the rewards, leave such episodes out."
    ),
    ("idle", ""): "Unless the wait is on purpose, leave such episodes out.",
    ("after_goal", "dense"): "If the play after the goal does harm, leave such episodes out.",
    ("after_goal", "sparse"): (
        "To end at the goal, convert the task's recordings on their own with --cut goal and "
        "the task's --goal-return. Otherwise, leave such episodes out."
    ),
    ("camera_spike", ""): "Unless the view really turns that far, leave such episodes out.",
    ("recording", ""): "If the fault matters, download the recording again or leave it out.",
    ("recording", Effect.NONE): (
        "No row is affected, so the episode can stay. You can still leave it out."
    ),
    ("recording", Effect.LOST_END): (
        "The steps that were kept are sound. Download the recording again to get the rest, or "
        "leave such episodes out."
    ),
    ("recording", Effect.MAY_SHIFT): (
        "Check the converted episode with `demoprep verify --alignment`. If it lags, convert the "
        "original video, or leave such episodes out."
    ),
}

# What to do instead if no episode is free of the warning, since not all can be left out.
_ADVICE_FOR_ALL = {
    ("success_mismatch", ""): (
        "No episode is free of this, so the data may have another goal. If so, convert it with "
        "that --goal-return."
    ),
    ("recording", Effect.NONE): "No row is affected, so there is nothing to do.",
}


class _Sign(NamedTuple):
    """A warning before it has a remedy. `steps` is empty if no place is known."""

    kind: str
    message: str
    steps: StepRanges
    case: str = ""


def warnings_and_remedies(contents: Contents) -> dict[str, list[dict[str, Any]]]:
    """The summary's `warnings`, in the order of the episodes, and its `remedies` for like ones."""
    episodes = contents.manifest.episodes
    rewarding_tasks = _rewarding_tasks(contents)
    remedies = Remedies(contents)

    def remedy(sign: _Sign, names: list[str], label: str) -> dict[str, str]:
        if sign.kind == "after_goal" and remedies.cut_at_goal:
            return remedies.cut_at_goal
        if remedies.is_all(names) and (advice := _ADVICE_FOR_ALL.get((sign.kind, sign.case))):
            return {"remedy": advice, "command": ""}
        return remedies.exclusion(names, advice=_ADVICE[sign.kind, sign.case], label=label)

    warnings: list[dict[str, Any]] = []
    groups: defaultdict[str, dict[int, _Sign]] = defaultdict(dict)  # By position in `warnings`.
    for number, episode in enumerate(episodes):
        for sign in _signs(episode, episode.task in rewarding_tasks, contents):
            groups[_group_of(sign)][len(warnings)] = sign
            warning = {
                "episode": episode.name,
                "kind": sign.kind,
                "message": sign.message,
                "steps": sign.steps,
            }
            warnings.append(warning | remedy(sign, [episode.name], f"episode-{number}"))

    shared = []
    for label, signs in groups.items():
        sign = signs[min(signs)]
        names = list(dict.fromkeys(warnings[position]["episode"] for position in signs))
        shared.append({"kind": sign.kind, "warnings": list(signs)} | remedy(sign, names, label))
    return {"warnings": warnings, "remedies": shared}


def by_episode(warnings: list[dict[str, Any]]) -> defaultdict[str, list[dict[str, Any]]]:
    """The summary's warnings by the name of their episode."""
    warnings_of = defaultdict(list)
    for warning in warnings:
        warnings_of[warning["episode"]].append(warning)
    return warnings_of


def _rewarding_tasks(contents: Contents) -> set[str]:
    """The tasks in which every episode should have a return."""
    return {
        episode.task
        for episode in contents.manifest.episodes
        if episode.raw_return or (contents.is_minecraft and minecraft.implies_rewards(episode))
    }


def _group_of(sign: _Sign) -> str:
    """Warnings of one kind share a command, but for faults in reading with different effects."""
    has_effect = sign.kind == "recording" and sign.case
    return (f"{sign.kind}-{sign.case}" if has_effect else sign.kind).replace("_", "-")


def _signs(episode: EpisodeRecord, task_has_rewards: bool, contents: Contents) -> Iterator[_Sign]:
    """Yields each of one episode's warnings."""
    recipe = contents.manifest.recipe
    profile = episode.profile
    last_step = episode.steps - 1
    ticks_after_goal = profile.get("ticks_after_goal", 0)
    ticks_to_goal = episode.ticks - ticks_after_goal

    if task_has_rewards and episode.raw_return == 0:
        yield _Sign("no_return", "no return: its rewards sum to zero", [[0, last_step]])

    if message := _success_mismatch(episode, task_has_rewards, recipe):
        deciding_step = (ticks_to_goal - 1) // recipe.frame_skip
        yield _Sign("success_mismatch", message, [[deciding_step, deciding_step]])

    if profile.get("longest_idle", 0) >= IDLE_TICKS:
        message = f"idle for {profile['longest_idle']:,} ticks in a row"
        yield _Sign("idle", message, episode.places.get("idle", []))

    if ticks_after_goal >= _AFTER_GOAL_TICKS:
        message = f"plays on for {ticks_after_goal:,} ticks after the goal"
        steps = [[ticks_to_goal // recipe.frame_skip, last_step]]
        case = "dense" if _goal_return(episode, recipe) is None else "sparse"
        yield _Sign("after_goal", message, steps, case)

    if profile.get("camera_spikes") and not contents.is_robot:
        spikes = counted(profile["camera_spikes"], "camera spike")
        largest = profile["largest_turn"]
        message = f"{spikes} over {SPIKE_DEGREES} degrees in a tick, up to {largest:g}"
        yield _Sign("camera_spike", message, episode.places.get("camera_spike", []))

    may_shift = Effect.MAY_SHIFT in episode.effects.values()
    for message in episode.warnings:
        effect = episode.effects.get(message, "")  # Format 1 stores none.
        steps = []
        if effect == Effect.MAY_SHIFT:
            steps = [[0, last_step]]
        elif effect == Effect.LOST_END and episode.ticks == episode.recorded_ticks:
            steps = [[last_step, last_step]]
        # No step can be called sound while another fault may have shifted them all.
        yield _Sign("recording", message, steps, Effect.MAY_SHIFT if may_shift else effect)


def _goal_return(episode: EpisodeRecord, recipe: Recipe) -> float | None:
    if recipe.episodes.goal_return is not None:
        return recipe.episodes.goal_return
    return minecraft.goal_return_of_task(episode.task)


def _success_mismatch(episode: EpisodeRecord, task_has_rewards: bool, recipe: Recipe) -> str:
    """Says how the recording's own mark of success disagrees with its rewards, if it does."""
    if episode.success is None:
        return ""
    recorded_return = episode.profile["recorded_return"]
    reached_goal = episode.profile.get("reached_goal")
    if reached_goal is None:
        # If the goal is unknown, all that can be said is that a success should earn something.
        is_doubtful = episode.success and task_has_rewards and recorded_return <= 0
        return f"marked as a success, but its return is {recorded_return:g}" if is_doubtful else ""
    if reached_goal == episode.success:
        return ""
    goal_return = _goal_return(episode, recipe)
    goal = episode.task if goal_return is None else f"{goal_return:g}"
    if episode.success:
        return f"marked as a success, but its return {recorded_return:g} misses the goal of {goal}"
    return f"not marked as a success, but its return {recorded_return:g} meets the goal of {goal}"
