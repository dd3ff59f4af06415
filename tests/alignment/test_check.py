import functools
import json
import shlex

import cv2
import numpy as np
import pytest
from helpers import SAMPLE_DATA, cli, pyav_frames, vpt_line, write_vpt

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.synthetic.record import write_video


def panning(name, lag=0, ticks=240, size=(32, 64), seed=0):
    """A synthetic view that pans over a wall, with each turn shown `lag` ticks after its action."""
    rng = np.random.default_rng(seed)
    height, width = size
    turns = rng.integers(-2, 3, ticks) * (rng.random(ticks) < 0.6)
    coarse = rng.integers(256, size=(8, 200, 3), dtype=np.uint8)
    wall = cv2.resize(coarse, (12 * width, height))
    left_edges = 6 * width + np.cumsum([0, *np.roll(turns, lag)]) * max(width // 64, 1)
    frames = np.array([wall[:, left : left + width] for left in left_edges])
    camera = np.column_stack([rng.normal(size=ticks), 3.0 * turns])
    return Trajectory(name, {"camera": camera}, np.zeros(ticks), frames)


def checked(folder):
    result = cli("verify", folder, "--alignment", "--json")
    found = json.loads(result.out)
    return result, found["usual_lag"], [episode["lag"] for episode in found["episodes"]]


def test_the_synthetic_world_is_aligned(out):
    demoprep.convert(SAMPLE_DATA, out)
    result, usual_lag, lags = checked(out)
    assert (result.status, usual_lag, lags, result.err) == (0, 0, [0] * 8, "")


@pytest.mark.parametrize(
    ("recipe", "size", "compression", "lag"),
    [
        (Recipe(), (32, 64), "h264", 12),
        (Recipe(frame_skip=2, macros={"discover": 2, "mode": "segment"}), (32, 64), "gzip", 6),
        (Recipe(images={"gray": True, "size": [21, 33]}), (32, 64), "none", 12),
        (Recipe(), (45, 130), "none", 12),
    ],
)
def test_the_odd_episode_is_found(out, recipe, size, compression, lag):
    runs = [panning(f"run-{n}", lag=12 * (n == 1), size=size, seed=n) for n in range(3)]
    demoprep.convert(runs, out, recipe, compression=compression, shard_size="1GB")
    result, usual_lag, lags = checked(out)
    assert (result.status, usual_lag, lags) == (1, 0, [0, lag, 0])


def test_the_text_names_the_suspect_and_its_remedies_work(out, tmp_path):
    odd = panning("-it's [odd] $HOME", lag=7)
    demoprep.convert([panning("a"), odd, panning("b", ticks=5)], out)
    text = cli("verify", out, "--alignment").out
    (line,) = [line for line in text.splitlines() if "<- suspect" in line]
    assert line.split()[0] == "7" and odd.name in line
    assert "cannot tell for 1" in text

    assert cli(*shlex.split(text.splitlines()[-1])[1:]).status == 0
    assert [episode.name for episode in demoprep.open(f"{out}-without-suspects").episodes] == [
        "a",
        "b",
    ]
    later = Trajectory("c", {"camera": odd.actions["camera"][:-7]}, [0] * 233, odd.frames[7:])
    result = cli("verify", demoprep.convert(later, tmp_path / "later").path, "--alignment")
    assert result.status == 0 and "belong together in every episode" in result.out


@pytest.mark.parametrize("lag", [1, -1, -30])
def test_any_usual_lag_fails(out, lag):
    demoprep.convert([panning("a", lag), panning("b", lag, seed=1)], out, shard_size="1GB")
    result, usual_lag, _ = checked(out)
    assert (result.status, usual_lag) == (1, lag)
    assert "leave them out" not in cli("verify", out, "--alignment").out


def as_arrays(run, folder):
    return run


def as_own_video(run, folder):
    write_video(folder / "own.mp4", [run.frames[0]] * 3 + [*run.frames])
    return run.replace(frames=folder / "own.mp4", first_frame=3)


def as_minerl(run, folder):
    write_video(folder / "recording.mp4", run.frames)
    np.savez(folder / "rendered.npz", reward=run.rewards, action_camera=run.actions["camera"])
    return next(iter(demoprep.trajectories(folder)))


def as_vpt(run, folder):
    lines = [vpt_line(dx=float(yaw) / 0.15) for _, yaw in run.actions["camera"]]
    write_vpt(folder / "run", lines, frames=1)
    write_video(folder / "run.mp4", run.frames)
    return next(iter(demoprep.trajectories(folder)))


@pytest.mark.parametrize(
    ("saved", "ticks", "frame_skip"),
    [
        (as_arrays, 1, 1),
        (as_arrays, -4, 2),
        (as_own_video, -3, 1),
        (as_minerl, 4, 2),
        (as_minerl, -3, 1),
        (as_vpt, 1, 1),
    ],
)
def test_the_shift_that_the_text_gives_removes_the_lag(tmp_path, out, saved, ticks, frame_skip):
    run = saved(panning("a", ticks), tmp_path)
    recipe = Recipe(frame_skip=frame_skip, images={"size": [32, 64]})
    demoprep.convert(run, out, recipe)
    text = cli("verify", out, "--alignment").out
    (advice,) = [line for line in text.splitlines() if "# for a lag of" in line]

    shifted = demoprep.convert(eval(advice, {"run": run}), tmp_path / "shifted", recipe)
    result, usual_lag, _ = checked(shifted.path)
    assert (result.status, usual_lag) == (0, 0)


@pytest.mark.parametrize("ticks", [2, -3])
def test_the_shift_suits_a_run_without_a_closing_observation(tmp_path, out, ticks):
    run = panning("a", ticks)
    run = Trajectory("a", run.actions, None, run.frames[:-1], {"tick": np.arange(len(run))})
    text = cli("verify", demoprep.convert(run, out).path, "--alignment").out
    (advice,) = [line for line in text.splitlines() if "# for a lag of" in line]

    shifted = demoprep.convert(eval(advice, {"run": run}), tmp_path / "shifted")
    result, usual_lag, _ = checked(shifted.path)
    assert (result.status, usual_lag) == (0, 0)


def test_the_mouse_in_an_open_inventory_is_no_turn(out):
    run = panning("a", ticks=100)
    cursor = np.random.default_rng(0).normal(0, 50, (1500, 2))
    with_inventory = Trajectory(
        "a",
        {"camera": np.concatenate([run.actions["camera"], cursor])},
        np.zeros(1600),
        np.concatenate([run.frames, run.frames[-1:].repeat(1500, 0)]),
        extras={"gui_open": np.arange(1600) >= 100},
    )
    assert checked(demoprep.convert(with_inventory, out).path)[2] == [0]


@pytest.mark.parametrize(
    ("actions", "frames", "cause"),
    [
        ({"camera": np.ones((50, 2))}, None, "no frames"),
        ([0] * 50, np.zeros((51, 16, 16, 3), np.uint8), "no camera"),
        ({"camera": np.ones((50, 2))}, np.zeros((51, 2, 2, 3), np.uint8), "narrower than 8"),
    ],
)
def test_it_says_what_it_lacks(out, actions, frames, cause):
    demoprep.convert(Trajectory("a", actions, np.zeros(50), frames), out)
    assert cause in cli("verify", out, "--alignment").out
    result, usual_lag, lags = checked(out)
    assert (result.status, usual_lag, lags) == (0, None, [None])
    assert cause in json.loads(result.out)["not_checked_because"]


def test_json_needs_alignment(out):
    demoprep.convert(panning("a", ticks=3), out)
    result = cli("verify", out, "--json")
    assert result.status == 2 and "add --alignment" in result.err


@functools.cache
def with_optical_flow(video):
    """The frames of a real video, and turns from an estimator that shares nothing with ours."""
    frames = pyav_frames(video)
    gray = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    turns = np.zeros(len(frames) - 1)
    for tick in range(len(turns)):
        flow = cv2.calcOpticalFlowFarneback(
            gray[tick], gray[tick + 1], None, 0.5, 2, 15, 2, 5, 1.2, 0
        )
        turns[tick] = -np.median(flow[:50, :, 0])
    return frames, turns


def real_run(name, frames, turns):
    ticks = min(len(frames) - 1, len(turns))
    camera = np.column_stack([np.zeros(ticks), 2 * turns[:ticks]])
    return Trajectory(name, {"camera": camera}, np.zeros(ticks), frames[: ticks + 1])


@pytest.mark.parametrize(
    ("recipe", "compression"),
    [(Recipe(), "h264"), (Recipe(frame_skip=2, images={"gray": True}), "none")],
)
def test_lags_that_are_planted_in_real_video(real, out, recipe, compression):
    frames, turns = with_optical_flow(real / "video64/caves3.mp4")
    short_frames, short_turns = with_optical_flow(real / "video64/navigate1.mp4")
    runs = [
        real_run("aligned", frames, turns),
        real_run("short", short_frames, short_turns),
        real_run("from the start", frames, turns[224:]),
        real_run("early", frames[2:], turns),
        real_run("unrelated", frames, short_turns),
        real_run("backwards", frames, turns[::-1]),
    ]
    demoprep.convert(runs, out, recipe, compression=compression)
    result, usual_lag, lags = checked(out)
    skip = recipe.frame_skip
    assert (result.status, usual_lag, lags) == (1, 0, [0, 0, 224 // skip, -2 // skip, None, None])
