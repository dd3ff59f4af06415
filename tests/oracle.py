"""The meanings in docs/recipe.md as plain loops. It shares no code with the package."""

import math

import numpy as np
import pytest
from helpers import numbered
from hypothesis import strategies as st

RULES = [
    {"name": "craft", "when": {"craft": "planks"}},
    {"name": "left", "when": {"yaw": "< -1"}, "play": {"camera": [0, -4]}},
    {"name": "attack", "when": {"attack": 1}},
    {"name": "still", "when": {"use": 0}},
]


def label(control):
    if control["craft"] == "planks":
        return 0
    if control["camera"][1] < -1:
        return 1
    if control["attack"]:
        return 2
    return None if control["use"] else 3


def shaped(reward, operations):
    for operation in operations:
        if operation == "scale:0.5":
            reward *= 0.5
        elif operation == "clip:1":
            reward = max(-1, min(1, reward))
        elif operation == "sign":
            reward = (reward > 0) - (reward < 0)
        else:
            reward = math.copysign(math.log1p(abs(reward)), reward)
    return reward


def end_of(trajectory, settings):
    rewards, goal = trajectory.rewards.tolist(), settings.get("goal_return")
    stop = len(rewards)
    if settings.get("cut") == "last_reward":
        stop = max((t + 1 for t, r in enumerate(rewards) if r), default=stop)
    if settings.get("cut") == "goal":
        stop = next((t + 1 for t in range(stop) if sum(rewards[: t + 1]) >= goal), stop)
    if settings.get("cut_ticks", stop) < stop:
        return settings["cut_ticks"], False
    return stop, not trajectory.truncated and (goal is None or sum(rewards[:stop]) >= goal)


def steps_of(trajectory, stop, recipe):
    steps, actions = [], trajectory.actions
    for first in range(0, stop, recipe["frame_skip"]):
        ticks = range(first, min(first + recipe["frame_skip"], stop))
        control = {
            "attack": int(2 * sum(int(actions["attack"][t]) for t in ticks) >= len(ticks)),
            "use": int(any(actions["use"][t] for t in ticks)),
            "camera": [
                sum(float(actions["camera"][t, a]) for t in ticks) / len(ticks) for a in (0, 1)
            ],
            "craft": next(
                (actions["craft"][t] for t in ticks if actions["craft"][t] != "none"), "none"
            ),
        }
        raw = sum(float(trajectory.rewards[t]) for t in ticks)
        reward = shaped(raw, recipe["reward"]["steps"])
        steps.append(
            {"tick": first, "control": control, "id": label(control), "raw": raw, "reward": reward}
        )
    return steps


def spans(ids, macros, mode):
    """(start, length, action) of each row."""
    by_length = sorted(enumerate(macros, len(RULES)), key=lambda pair: len(pair[1]))
    rows, t = [], 0
    while t < len(ids):
        if ids[t] is None:
            t += 1
        elif mode == "augment":
            rows.append((t, 1, ids[t]))
            for action, macro in by_length:
                start = t + 1 - len(macro)
                if start >= 0 and ids[start : t + 1] == macro:
                    rows.append((start, len(macro), action))
            t += 1
        else:
            matches = [(t, len(m), action) for action, m in by_length if ids[t : t + len(m)] == m]
            rows.append(matches[-1] if matches else (t, 1, ids[t]))
            t += rows[-1][1]
    return rows


def episode_rows(trajectory, recipe, n_step=1, macros=True):
    stop, terminal = end_of(trajectory, recipe["episodes"])
    steps, gamma = steps_of(trajectory, stop, recipe), recipe["gamma"]
    ticks = [step["tick"] for step in steps] + [stop]

    def observation(step):
        stack = []
        for earlier in range(step - recipe["frame_stack"] + 1, step + 1):
            frame = trajectory.frames[ticks[max(earlier, 0)]]
            stack.append(frame * (earlier >= 0 or recipe["padding"] == "repeat"))
        return {"pov": np.array(stack)} | {
            name: values[ticks[step]] for name, values in trajectory.observations.items()
        }

    defined = list(recipe["macros"]["define"].values()) if macros else []
    weight = gamma if recipe["reward"]["macro_sum"] == "discounted" else 1
    for start, length, action in spans([s["id"] for s in steps], defined, recipe["macros"]["mode"]):
        end = start + length
        reward = 0.0
        for i, step in enumerate(steps[start:end]):
            reward += weight**i * step["reward"]
        if length > 1:
            size = abs(reward) if reward != 0 else 0.1
            reward += recipe["reward"]["macro_bonus"] * math.sqrt(length - 1) * size
        last = min(end + n_step - 1, len(steps))
        further = sum(gamma ** (t - start) * steps[t]["reward"] for t in range(end, last))
        yield {
            "obs": observation(start),
            "next_obs": observation(end),
            "action": action,
            "reward": reward,
            "raw_reward": sum(step["raw"] for step in steps[start:end]),
            "discount": 0 if end == len(steps) and terminal else gamma**length,
            "terminated": end == len(steps) and terminal,
            "truncated": end == len(steps) and not terminal,
            "done": end == len(steps),
            "duration": length,
            "step": start,
            "controls": steps[start]["control"],
            "n_step": {
                "reward": reward + further,
                "next_obs": observation(last),
                "discount": 0 if last == len(steps) and terminal else gamma ** (last - start),
                "duration": last - start,
            },
        }


def all_rows(trajectories, recipe, **view):
    return [
        row | {"episode": number}
        for number, trajectory in enumerate(trajectories)
        for row in episode_rows(trajectory, recipe, **view)
    ]


def assert_rows(batch, rows, enums):
    assert len(batch) == len(rows)
    for number, row in enumerate(rows):
        _assert_row(vars(batch), number, row, enums)


def _assert_row(columns, number, row, enums):
    for key, expected in row.items():
        if isinstance(expected, dict):
            inner = columns[key] if isinstance(columns[key], dict) else vars(columns[key])
            assert inner.keys() == expected.keys()
            _assert_row(inner, number, expected, enums)
        elif key in enums:
            assert enums[key][columns[key][number]] == expected
        elif not np.array_equal(columns[key][number], expected):
            assert columns[key].dtype.kind == "f", (key, columns[key][number], expected)
            assert columns[key][number] == pytest.approx(expected, rel=1e-5, abs=1e-5), key


@st.composite
def trajectories(draw, most_ticks=18):
    made = []
    for episode in range(draw(st.integers(1, 3))):
        ticks = draw(st.sampled_from([1, 2, 3, 7, most_ticks]))
        rng = np.random.default_rng(draw(st.integers(0, 1000)))
        held = rng.integers(2, size=ticks).repeat(draw(st.integers(1, 5)))[:ticks]
        actions = {
            "attack": held,
            "use": rng.random(ticks) < 0.1,
            "camera": rng.choice([0, 0, 0, 0, 0, 3, -6], (ticks, 2)),
            "craft": rng.choice(["none"] * 14 + ["planks", "stick"], ticks),
        }
        rewards = rng.choice([0, 0, 0, 1, -1, 2.5, 8], ticks)
        made.append(numbered(episode, actions, rewards, truncated=draw(st.booleans())))
    return made


@st.composite
def recipes(draw, live=False):
    macro = st.lists(st.sampled_from([2, 2, 3, 3, 1]), min_size=2, max_size=4)
    macros = draw(st.lists(macro, max_size=4, unique_by=tuple))
    episodes = [{}, {}, {"goal_return": 4}, {"cut_ticks": 5}, {"cut": "goal", "goal_return": 4}]
    episodes += [{"cut": "goal", "goal_return": 9, "cut_ticks": 7}]
    episodes += [] if live else [{"cut": "last_reward"}]
    operations = st.sampled_from(["scale:0.5", "clip:1", "sign", "log"])
    return {
        "frame_skip": draw(st.sampled_from([1, 1, 2, 4])),
        "frame_stack": draw(st.integers(1, 5)),
        "padding": draw(st.sampled_from(["repeat", "zeros"])),
        "gamma": draw(st.sampled_from([0.99, 0.5, 1.0, 0.0])),
        "episodes": draw(st.sampled_from(episodes)),
        "actions": {"kind": "rules", "rules": RULES},
        "macros": {
            "mode": draw(st.sampled_from(["augment", "segment"])),
            "define": {f"m{number}": steps for number, steps in enumerate(macros)},
        },
        "reward": {
            "steps": draw(st.lists(operations, max_size=2)),
            "macro_sum": draw(st.sampled_from(["plain", "discounted"])),
            "macro_bonus": draw(st.sampled_from([0.0, 0.1])),
        },
    }
