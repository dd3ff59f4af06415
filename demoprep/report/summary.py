"""The statistics of a dataset or a source, as the plain values that `inspect --json` prints.

The text report and the page are both made from this summary, so all three agree. Users' programs
read its keys, which docs/inspect.md lists: a key may be added, but never renamed or removed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demoprep.data.extras import Extras
from demoprep.data.schema import Field
from demoprep.pipeline.buttons import button_use
from demoprep.pipeline.counts import CAMERA_EDGES, Counts
from demoprep.recipe.recipe import to_table
from demoprep.report.contents import Contents
from demoprep.report.warnings import EpisodeWarning, WarningGroup, find_warnings
from demoprep.shaping.actions.combinations import Combinations
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.layout import FRAMES
from demoprep.store.manifest import EpisodeRecord, Skipped

Summary = dict[str, Any]

# Of a larger set of actions, such as VPT's 8641, only those that occur are listed.
_MOST_ACTIONS_LISTED_IN_FULL = 1024


def summarise(contents: Contents) -> Summary:
    """Computes the summary. It reads no file."""
    spec = contents.spec
    episodes = contents.episodes
    manifest = contents.manifest
    step_count = sum(episode.steps for episode in episodes)
    buttons = button_use(spec, contents.counts)
    warnings, warning_groups = find_warnings(contents)
    return {
        "path": str(contents.path),
        "kind": "dataset" if manifest else "source",
        "format_version": manifest.format_version if manifest else None,
        "episodes": len(episodes),
        "ticks": sum(episode.ticks for episode in episodes),
        "steps": step_count,
        "transitions": sum(episode.transitions for episode in episodes),
        "shards": len(manifest.shards) if manifest else 0,
        "bytes": contents.size,
        "estimated_bytes": contents.estimated_size,
        "compression": manifest.plan.compression if manifest else None,
        "quality": manifest.plan.quality if manifest else None,
        "lossy": any(episode.lossy for episode in episodes),
        "lengths": _spread([episode.steps for episode in episodes]),
        "returns": _spread([episode.raw_return for episode in episodes]),
        "zero_returns": sum(1 for episode in episodes if episode.raw_return == 0),
        "longest_idle": max(episode.profile.get("longest_idle", 0) for episode in episodes),
        "terminated": sum(episode.terminated for episode in episodes),
        "primitives": len(spec.primitives.names),
        "macros": len(spec.macros),
        "matched_exactly": _matched_exactly(contents, step_count),
        "dropped_buttons": buttons.dropped,
        "escape_ids": buttons.escape_ids,
        "unlabelled": _unlabelled(contents, step_count),
        "actions": _actions(contents),
        "fields": _fields(contents),
        "events": _events(contents.events),
        "camera": _camera(contents.counts),
        "warnings": _warnings(warnings),
        "remedies": _remedies(warning_groups),
        "skipped": _reasons(contents.skipped),
        "excluded": _reasons(contents.excluded),
        "fingerprint": spec.recipe.fingerprint,
        "recipe": _settings(spec),
        "episode_list": [_episode(episode) for episode in episodes],
    }


def with_absolute_commands(summary: Summary, contents: Contents) -> Summary:
    """The summary with remedies that work from any folder."""
    warnings, warning_groups = find_warnings(replace(contents, path=contents.path.absolute()))
    return summary | {"warnings": _warnings(warnings), "remedies": _remedies(warning_groups)}


def primitives_by_frequency(summary: Summary) -> list[dict[str, Any]]:
    """The summary's actions that are not macros, with the most frequent first."""
    primitives = [action for action in summary["actions"] if "macro" not in action]
    return sorted(primitives, key=lambda action: action["rows"], reverse=True)


def macros_of(summary: Summary) -> list[dict[str, Any]]:
    """The summary's actions that are macros, in the order of their ids."""
    return [action for action in summary["actions"] if "macro" in action]


def _spread(values: list[float]) -> dict[str, float]:
    return {
        "min": min(values),
        "median": float(np.median(values)),
        "mean": float(np.mean(values)),
        "max": max(values),
    }


def _matched_exactly(contents: Contents, step_count: int) -> float | None:
    """The share of steps that have an id of their very own buttons, and not just the nearest id.

    It is None unless the actions are combinations of buttons that were fitted to the data.
    """
    if not isinstance(contents.spec.primitives, Combinations):
        return None
    return 1 - contents.counts.totals["approximate"] / step_count


def _unlabelled(contents: Contents, step_count: int) -> dict[str, float]:
    """What the learner misses, because it lies in steps that got no action id."""
    labelled_steps = sum(episode.labelled for episode in contents.episodes)
    return {
        "steps": step_count - labelled_steps,
        "reward": contents.counts.totals["unlabelled_reward"],
        "episode_ends": contents.counts.totals["unlabelled_ends"],
    }


def _actions(contents: Contents) -> list[dict[str, Any]]:
    """An entry for each action, in the order of the ids. Only a macro has the key "macro"."""
    names = contents.spec.action_names
    macros = contents.spec.macros
    rows_by_id = contents.counts.actions
    total_rows = max(rows_by_id.total(), 1)  # There are none if no step is labelled.
    lists_unused = len(names) <= _MOST_ACTIONS_LISTED_IN_FULL

    entries = []
    for action_id, name in enumerate(names):
        rows = rows_by_id[str(action_id)]
        if rows == 0 and not lists_unused:
            continue
        entry: dict[str, Any] = {
            "id": action_id,
            "name": name,
            "rows": rows,
            "share": rows / total_rows,
        }
        if name in macros:
            entry["macro"] = [names[primitive_id] for primitive_id in macros[name]]
        entries.append(entry)
    return entries


def _fields(contents: Contents) -> list[dict[str, Any]]:
    """An entry for each array of a row, with the range of its values where that was measured."""
    filled_episodes = _count_filled(contents.episodes)
    entries = _field_layouts(contents.spec, contents.extras)
    for entry in entries:
        name = entry["name"]
        if name in contents.counts.ranges:
            lowest, highest = contents.counts.ranges[name]
            entry["min"] = lowest
            entry["max"] = highest
        entry["filled_episodes"] = filled_episodes[name]
    return entries


def _field_layouts(spec: DatasetSpec, extras: Extras) -> list[dict[str, Any]]:
    """The name, shape and dtype of each array of a row."""
    layouts: list[dict[str, Any]] = []
    if spec.frame:
        stack_shape = [spec.recipe.frame_stack, *spec.frame]
        layouts.append({"name": FRAMES, "shape": stack_shape, "dtype": "uint8"})
    for name, field in spec.schema.observations.items():
        layouts.append(_field_layout(f"obs/{name}", field))
    for name, field in spec.controls.items():
        layouts.append(_field_layout(f"controls/{name}", field))
    for name, extra in extras.items():
        layouts.append(_field_layout(f"extras/{name}", extra))
    layouts.append({"name": "reward", "shape": [], "dtype": "float32"})
    return layouts


def _field_layout(name: str, field: Field) -> dict[str, Any]:
    layout: dict[str, Any] = {
        "name": name,
        "shape": list(field.shape),
        "dtype": field.dtype.name,
    }
    if field.names:
        layout["names"] = list(field.names)
    return layout


def _count_filled(episodes: list[EpisodeRecord]) -> Counter[str]:
    """For each field, how many episodes lacked it and had it filled in."""
    filled_episodes: Counter[str] = Counter()
    for episode in episodes:
        for recorded_name in episode.filled:
            # What a recording calls actions, a batch calls controls.
            name = recorded_name.replace("actions/", "controls/", 1)
            filled_episodes[name] += 1
    return filled_episodes


def _events(counts: Counter[str]) -> list[dict[str, Any]]:
    """An entry for each name of an event, in the order of the names."""
    return [{"name": name, "count": count} for name, count in sorted(counts.items())]


def _camera(counts: Counts) -> dict[str, Any] | None:
    """How many ticks turned the camera by how many degrees, or None if there is no camera."""
    if not counts.pitch:
        return None
    # A bin lies between each two edges, and beyond each end.
    bin_keys = [str(index) for index in range(len(CAMERA_EDGES) + 1)]
    return {
        "edges": list(CAMERA_EDGES),
        "pitch": [counts.pitch[key] for key in bin_keys],
        "yaw": [counts.yaw[key] for key in bin_keys],
    }


def _warnings(warnings: list[EpisodeWarning]) -> list[dict[str, Any]]:
    return [
        {
            "episode": warning.episode,
            "kind": warning.kind.value,
            "message": warning.message,
            "steps": warning.steps,
            "remedy": warning.remedy,
            "command": warning.command,
        }
        for warning in warnings
    ]


def _remedies(groups: list[WarningGroup]) -> list[dict[str, Any]]:
    return [
        {
            "kind": group.kind.value,
            "warnings": group.positions,
            "remedy": group.remedy.text,
            "command": group.remedy.command,
        }
        for group in groups
    ]


def _reasons(left_out: Sequence[Skipped]) -> list[dict[str, str]]:
    return [{"name": recording.name, "reason": recording.reason} for recording in left_out]


def _settings(spec: DatasetSpec) -> dict[str, Any]:
    """The recipe without what was fitted to the data, which can be very long."""
    return {key: value for key, value in to_table(spec.recipe).items() if key != "fitted"}


def _episode(episode: EpisodeRecord) -> dict[str, Any]:
    return {
        "name": episode.name,
        "task": episode.task,
        "group": episode.group,
        "ticks": episode.ticks,
        "steps": episode.steps,
        "transitions": episode.transitions,
        "raw_return": episode.raw_return,
        "terminated": episode.terminated,
        "success": episode.success,
        "longest_idle": episode.profile.get("longest_idle"),
    }
