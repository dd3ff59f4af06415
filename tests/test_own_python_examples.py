"""Cutting, splicing and encoding, mostly by the manual's own code, each against a plain loop."""

import ast
import re
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import BUTTONS, ROOT, painted, read_paint, write_minerl

import demoprep

TICKS = 40
ITEMS = ["log", "planks"]


@pytest.fixture(scope="module")
def manual():
    """The functions that the page defines."""
    page = (ROOT / "docs/how-to/use-my-own-preprocessing.md").read_text()
    module = ast.parse("".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)))
    module.body = [node for node in module.body if isinstance(node, ast.FunctionDef | ast.Import)]
    names = {}
    exec(compile(module, "use-my-own-preprocessing.md", "exec"), names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two synthetic recordings like ObtainDiamond's: their folder, and the arrays of each."""
    folder = tmp_path_factory.mktemp("obtain")
    rng = np.random.default_rng(0)
    episodes = []
    for number in range(2):
        arrays = {f"action${name}": np.zeros(TICKS, int) for name in BUTTONS}
        arrays["action$forward"] = rng.integers(2, size=TICKS // 4).repeat(4)
        arrays["action$camera"] = (rng.random((TICKS, 2)) < 0.05).astype(np.float32)
        arrays["action$craft"] = rng.choice(["none", "planks"], TICKS, p=[0.9, 0.1])
        arrays["reward"] = rng.choice([0.0, 2.0], TICKS, p=[0.8, 0.2])
        for item in ITEMS:
            changes = rng.choice([-1, 0, 1, 4], TICKS + 1, p=[0.05, 0.8, 0.1, 0.05])
            arrays[f"observation$inventory${item}"] = 9 + changes.cumsum()
        write_minerl(folder / f"MineRLObtainDiamond-v0/run-{number}", TICKS, number, arrays=arrays)
        episodes.append(arrays)
    return folder, episodes


def action(arrays, tick):
    return [arrays[key][tick].tolist() for key in arrays if key.startswith("action")]


def seen(rows, *columns):
    """For each row, the recording and the tick that its frame shows, and its values."""
    recordings, ticks = read_paint(rows.obs["pov"][:, -1])
    return list(zip(*(column.tolist() for column in (recordings, ticks, *columns)), strict=True))


def test_one_dataset_for_each_item(manual, recorded, tmp_path):
    folder, episodes = recorded
    expected = {item: [] for item in ITEMS}
    for number, arrays in enumerate(episodes):
        start = 0
        for tick in range(TICKS):
            for item in ITEMS:
                counts = arrays[f"observation$inventory${item}"]
                if counts[tick + 1] > counts[tick]:
                    expected[item] += [(number, t, 0, False) for t in range(start, tick)]
                    expected[item].append((number, tick, counts[tick + 1] - counts[tick], True))
            if any(rows and rows[-1][:2] == (number, tick) for rows in expected.values()):
                start = tick + 1

    for item in ITEMS:
        rows = demoprep.convert(manual.subtasks(folder, item), tmp_path / item)[:]
        assert seen(rows, rows.reward, rows.terminated) == expected[item]


def test_drop_idle_steps(manual, recorded, out):
    folder, episodes = recorded
    idle = [0] * len(BUTTONS) + [[0, 0], "none"]
    expected = []
    for number, arrays in enumerate(episodes):
        for tick in range(TICKS):
            if action(arrays, tick) != idle or arrays["reward"][tick]:
                expected.append((number, tick, arrays["reward"][tick]))
    assert len(expected) < 2 * TICKS

    rows = demoprep.convert(manual.without_idle(folder), out)[:]
    assert seen(rows, rows.reward) == expected


def merged(source):
    """Keep the first tick of each run of equal actions, with the run's rewards and its length."""
    for run in demoprep.trajectories(source):
        is_new = np.arange(len(run)) == 0
        for values in run.actions.values():
            columns = values.reshape(len(run), -1)
            is_new[1:] |= (columns[1:] != columns[:-1]).any(axis=1)
        starts = np.flatnonzero(is_new)
        rewards = np.add.reduceat(run.rewards, starts)
        extras = {"run_length": np.diff(starts, append=len(run))}
        yield run[starts].replace(rewards=rewards, extras=extras, truncated=run.truncated)


def test_merge_runs_of_equal_actions(recorded, out):
    folder, episodes = recorded
    expected = []
    for number, arrays in enumerate(episodes):
        for tick in range(TICKS):
            if tick == 0 or action(arrays, tick) != action(arrays, tick - 1):
                expected.append([number, tick, 0, 0])
            expected[-1][2] += arrays["reward"][tick]
            expected[-1][3] += 1

    rows = demoprep.convert(merged(folder), out)[:]
    assert seen(rows, rows.reward, rows.extras["run_length"]) == list(map(tuple, expected))
    assert rows.terminated.sum() == 2


def test_latents_in_place_of_pixels(manual, recorded, out):
    folder, _ = recorded
    expected = []
    for number in range(2):
        for start in range(TICKS - 7):
            expected.append([manual.encode(painted(number, start + step)) for step in range(8)])

    clips = demoprep.convert(manual.encoded(folder), out).clips(8)
    batch = clips[np.arange(len(clips))]
    assert "pov" not in batch.obs
    assert batch.obs["latent"].dtype == np.float16
    # The video is lossy, but a block stays dark or bright.
    np.testing.assert_array_equal(batch.obs["latent"] > 128, np.array(expected) > 128)


def test_only_clips_in_which_a_log_is_mined(recorded, out):
    folder, episodes = recorded
    expected = []
    for number, arrays in enumerate(episodes):
        for start in range(TICKS - 7):
            if arrays["reward"][start : start + 8].any():
                expected.append((number, start))
    assert 0 < len(expected) < 2 * (TICKS - 7)

    first_frames = []
    clips = demoprep.convert(folder, out).clips(8, containing="reward")
    for batch in clips.batches(16, shuffle=True):
        recordings, ticks = read_paint(batch.obs["pov"][:, 0])
        first_frames += zip(recordings.tolist(), ticks.tolist(), strict=True)
    assert sorted(first_frames) == expected
