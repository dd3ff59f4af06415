"""Turns the saved states of earlier releases into today's. No other module knows their keys."""

import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np

from demoprep.reader.store import RUNNING
from demoprep.recipe import Recipe

State = Mapping[str, Any]


def replay(state: Any) -> Any:
    """Return an old state of a `Replay` or a `SequenceReplay` anew, and all else as it is."""
    keys = {"settings", "rng", "agent", "draws", "times_drawn", "counts"}
    if not (isinstance(state, Mapping) and state.keys() >= keys):
        return state
    agent = state["agent"]
    units = agent["units"]
    fit = Recipe(**tomllib.loads(agent["recipe"] or "")).fitted
    batches, drawn, demos_drawn = state["counts"]
    demos = len(state["times_drawn"]) - len(units["alive"])
    return {
        "settings": state["settings"],
        "rng": state["rng"],
        "units": {
            "steps": units["steps"]["counts"][0],
            "is_full": units["alive"],
            "columns": units["columns"],
            "draws": state["draws"],
            "times_drawn": np.split(state["times_drawn"], [demos]),
            "units_drawn": [demos_drawn, drawn - demos_drawn],
            "batches": batches,
        },
        "agent": {
            "store": _experience(units["steps"]),
            "schema": fit.schema.to_table() if fit else None,
            "settled": units["settled"],
            "return": agent["return"],
            "highest_id": len(fit.actions) - 1 if fit else 0,
        },
    }


def policy_group(state: State) -> State:
    """Return the state of one group of a `MixInBuffer` in today's form."""
    if "_shape" not in state:
        return state
    duration, burn_in = state["_shape"].T
    # The first release had flat columns only, and kept no history.
    flat_layouts = {
        policy: {key: key for key in ring["settings"]["keys"]}
        for policy, ring in state["rings"].items()
    }
    return {
        "layouts": state.get("layouts", flat_layouts),
        "rings": state["rings"],
        "units": {
            "steps": state["_added"],
            "is_full": duration > 0,
            "columns": {"duration": duration, "burn_in": burn_in},
            "draws": state["draws"],
            "times_drawn": [np.zeros(0, np.uint32), np.zeros(len(duration), np.uint32)],
            "units_drawn": [0, 0],
            "batches": state["_batches"],
        },
        "history": {**state.get("history", {}), "into_episode": state["_into_episode"]},
        "waiting_ids": state["_new"],
        "units_since_batch": state["_unseen"],
        "replays_owed": state["_owed"],
    }


def _experience(state: State) -> State:
    """One ring held all groups, under keys such as "obs/pov" and "action"."""
    added, dropped, count = state["counts"]
    groups: dict[str, Any] = {"steps": {}, "obs": {}, "controls": {}, "extras": {}}
    for key, column in (state["ring"]["columns"] if state["ring"] else {}).items():
        group, name = key.split("/", 1) if "/" in key else ("steps", key)
        groups[group][name] = column

    first_step, length, has_ended, terminated = state["episodes"][: count - dropped].T
    length = np.where(has_ended, length, RUNNING)
    return {
        "rings": {group: {"added": added, "columns": own} for group, own in groups.items()},
        "first_observations": state["starts"],
        "episodes": np.column_stack([length, terminated, first_step, np.arange(dropped, count)]),
        "dropped_episodes": dropped,
    }
