"""The statistics of a dataset or a source, as the plain values that `inspect --json` prints.

The text report and the page are both made from this summary, so all three agree. Users' programs
read its keys, which docs/inspect.md lists: a key may be added, but never renamed or removed.

No key is left out for data that it does not suit. A source has None for how it is stored, data
without rewards has returns of 0, and raw actions have the one id 0.
"""

from collections import Counter
from typing import Any

import numpy as np

from demoprep.data.names import TEXT
from demoprep.pipeline.plan.sharding import Sharding
from demoprep.recipe.recipe import to_table
from demoprep.report import minecraft
from demoprep.report.contents import Contents
from demoprep.report.warnings import warnings_and_remedies
from demoprep.shaping.actions.combinations import Combinations
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.counts import CAMERA_EDGES, Counts
from demoprep.store.manifest import EpisodeRecord

Summary = dict[str, Any]
Entry = dict[str, Any]
"""An item of one of the summary's lists."""

# Of a larger set of actions, such as VPT's 8641, only those that occur are listed.
_MOST_ACTIONS_LISTED_IN_FULL = 1024


def summarise(contents: Contents) -> Summary:
    """Computes the summary from the manifest."""
    spec = contents.spec
    manifest = contents.manifest
    episodes = manifest.episodes
    counts = manifest.counts
    is_source = contents.is_source
    steps = sum(episode.steps for episode in episodes)
    buttons = minecraft.button_use(spec, counts)
    # Only combinations of buttons give a step the nearest id, for want of its own.
    has_nearest_ids = isinstance(spec.primitives, Combinations)
    return {
        "path": str(contents.path),
        "kind": "source" if is_source else "dataset",
        "format_version": None if is_source else manifest.format_version,
        "episodes": len(episodes),
        "ticks": sum(episode.ticks for episode in episodes),
        "steps": steps,
        "transitions": sum(episode.transitions for episode in episodes),
        "shards": 0 if is_source else len(manifest.shards),
        "bytes": _bytes(contents),
        "estimated_bytes": Sharding(spec, manifest.extras, manifest.codec).estimate(
            observations=steps + len(episodes), shards=len(manifest.shards)
        ),
        "compression": None if is_source else manifest.compression,
        "quality": manifest.quality,
        "lossy": any(episode.lossy for episode in episodes),
        "robots": contents.robot.types,
        "cameras": [{"name": name, "shape": [*frame]} for name, frame in spec.cameras.items()],
        "fps": manifest.fps,
        "instructions": _instructions(contents),
        "has_rewards": contents.has_rewards,
        "lengths": _spread([episode.steps for episode in episodes]),
        "returns": _spread([episode.raw_return for episode in episodes]),
        "zero_returns": sum(episode.raw_return == 0 for episode in episodes),
        "longest_idle": max(episode.profile.get("longest_idle", 0) for episode in episodes),
        "terminated": sum(episode.terminated for episode in episodes),
        "primitives": len(spec.primitives.names),
        "macros": len(spec.macros),
        "matched_exactly": 1 - counts.totals["approximate"] / steps if has_nearest_ids else None,
        "dropped_buttons": buttons.dropped,
        "escape_ids": buttons.escape_ids,
        "unlabelled": {
            "steps": sum(episode.steps_in_rows - episode.labelled for episode in episodes),
            "reward": counts.totals["unlabelled_reward"],
            "episode_ends": counts.totals["unlabelled_ends"],
        },
        "actions": _actions(spec, counts),
        "fields": _fields(contents),
        "events": [{"name": name, "count": n} for name, n in sorted(contents.events.items())],
        "camera": None if contents.is_robot else _camera(counts),
        **warnings_and_remedies(contents),
        "skipped": [{"name": one.name, "reason": one.reason} for one in manifest.skipped],
        "excluded": [{"name": one.name, "reason": one.reason} for one in manifest.excluded],
        "fingerprint": spec.recipe.fingerprint,
        # What was fitted to the data can be very long.
        "recipe": {key: value for key, value in to_table(spec.recipe).items() if key != "fitted"},
        "episode_list": [_episode(episode) for episode in episodes],
    }


def _bytes(contents: Contents) -> int:
    if contents.is_source:
        return sum(recording.size() for recording in contents.recordings.values())
    return sum(shard.size for shard in contents.manifest.shards)


def _spread(values: list[float]) -> dict[str, float]:
    return {
        "min": min(values),
        "median": float(np.median(values)),
        "mean": float(np.mean(values)),
        "max": max(values),
    }


def _instructions(contents: Contents) -> list[Entry]:
    """Each text with its number of episodes. That is None for one which only some steps have."""
    episodes = Counter(episode.text for episode in contents.manifest.episodes if episode.text)
    counts: dict[str, int | None] = dict(episodes.most_common())
    if changing := contents.spec.schema.observations.get(TEXT):
        counts |= dict.fromkeys(text for text in changing.names[1:] if text and text not in counts)
    return [{"text": text, "episodes": count} for text, count in counts.items()]


def _actions(spec: DatasetSpec, counts: Counts) -> list[Entry]:
    """An entry for each action, in the order of the ids. Only a macro has the key "macro"."""
    names = spec.action_names
    total_rows = max(counts.actions.total(), 1)  # There are none if no step is labelled.
    entries = []
    for action_id, name in enumerate(names):
        rows = counts.actions[str(action_id)]
        entry = {"id": action_id, "name": name, "rows": rows, "share": rows / total_rows}
        if name in spec.macros:
            entry["macro"] = [names[primitive] for primitive in spec.macros[name]]
        if rows or len(names) <= _MOST_ACTIONS_LISTED_IN_FULL:
            entries.append(entry)
    return entries


def _fields(contents: Contents) -> list[Entry]:
    """An entry for each array of a row, with the range of its values where that was measured."""
    spec = contents.spec
    manifest = contents.manifest
    entries: list[Entry] = [
        {"name": f"obs/{camera}", "shape": [spec.recipe.frame_stack, *frame], "dtype": "uint8"}
        for camera, frame in spec.cameras.items()
    ]
    groups = {"obs": spec.schema.observations, "controls": spec.controls, "extras": manifest.extras}
    for group, fields in groups.items():
        for name, field in fields.items():
            layout = {"name": f"{group}/{name}", "shape": [*field.shape], "dtype": field.dtype.name}
            entries.append(layout | {"names": list(field.names)} if field.names else layout)
    entries.append({"name": "reward", "shape": [], "dtype": "float32"})

    # What a recording calls actions, a batch calls controls.
    filled = Counter(
        name.replace("actions/", "controls/", 1)
        for episode in manifest.episodes
        for name in episode.filled
    )
    ranges = manifest.counts.ranges
    for entry in entries:
        if entry["name"] in ranges:
            entry["min"], entry["max"] = ranges[entry["name"]]
        if entry["name"] in contents.robot.components:
            entry["components"] = contents.robot.components[entry["name"]]
        entry["filled_episodes"] = filled[entry["name"]]
    return entries


def _camera(counts: Counts) -> Entry | None:
    """How many ticks turned the camera by how many degrees, or None if there is no camera."""
    if not counts.pitch:
        return None
    # A bin lies between each two edges, and beyond each end.
    bins = [str(index) for index in range(len(CAMERA_EDGES) + 1)]
    return {
        "edges": list(CAMERA_EDGES),
        "pitch": [counts.pitch[key] for key in bins],
        "yaw": [counts.yaw[key] for key in bins],
    }


def _episode(episode: EpisodeRecord) -> Entry:
    return {
        "name": episode.name,
        "task": episode.task,
        "group": episode.group,
        "text": episode.text,
        "ticks": episode.ticks,
        "steps": episode.steps,
        "transitions": episode.transitions,
        "raw_return": episode.raw_return,
        "terminated": episode.terminated,
        "success": episode.success,
        "longest_idle": episode.profile.get("longest_idle"),
    }
