"""`--trim-idle`, on synthetic episodes whose idle ticks are planted."""

import tracemalloc

import numpy as np
import pytest
from helpers import (
    assert_same_dataset,
    cli,
    flip_bit,
    hashes,
    painted,
    read_paint,
    video_bytes,
    write_minerl,
)
from lerobot_files import write_lerobot

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.data.declared import Declaration, Robot
from demoprep.errors import DemoprepError, UsageError
from demoprep.shaping.idle import busy_ticks

RAW = Recipe(frame_stack=1, actions={"kind": "raw"})
TRIM = RAW.replace(episodes={"trim_idle": True})


def targets(lead, moving, tail):
    """Five noisy joints, one that rests, and a gripper in other units."""
    share = np.concatenate([np.zeros(lead), np.linspace(0, 1, moving), np.ones(tail)])
    joints = 0.3 + np.outer(share, [1, -0.8, 0.5, 0.7, 0.9])
    joints += np.random.default_rng(lead).normal(0, 0.001, joints.shape)
    return np.column_stack([joints, np.full(len(share), 0.3), 850 * (share > 0.5)])


def reach(number, lead, moving, tail, *, closing=False, **fields):
    ticks = np.arange(lead + moving + tail + closing)
    return Trajectory(
        f"reach-{number}",
        {"vector": targets(lead, moving, tail)},
        frames={"front": np.array([painted(number, tick, (16, 16)) for tick in ticks])},
        observations={"tick": ticks},
        extras={"clock": np.arange(lead + moving + tail)},
        **{"fps": 30, "text": "reach"} | fields,
    )


def kept(out, actions, rewards=None, recipe=TRIM, state=None):
    """The first and the last tick that trimming keeps."""
    clock = np.arange(len(next(iter(actions.values()))))
    observations = {} if state is None else {"state": state}
    run = Trajectory("run", actions, rewards, observations=observations, extras={"clock": clock})
    return demoprep.convert(run, out, recipe).column("extras/clock")[[0, -1]].tolist()


@pytest.mark.parametrize("closing", [False, True])
@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize(("lead", "tail"), [(7, 5), (7, 0), (1, 5)])
def test_all_that_is_kept_stays_together(out, lead, tail, closing, truncated):
    run = reach(3, lead, 20, tail, closing=closing, truncated=truncated)
    dataset = demoprep.convert(run, out, TRIM)
    (episode,) = dataset.episodes
    assert (episode.name, episode.steps, episode.terminated) == ("reach-3", 20, not truncated)
    assert (dataset.fps, episode.text) == (30, "reach")

    rows = dataset[:]
    is_closed = closing or tail > 0
    assert len(dataset) == (20 if is_closed or not truncated else 19)
    ticks = lead + np.arange(len(dataset))
    next_ticks = ticks + 1 if is_closed else np.minimum(ticks + 1, lead + 19)
    assert np.array_equal(rows.controls["vector"], run.actions["vector"][ticks])
    assert np.array_equal(rows.extras["clock"], ticks)
    for obs, expected in (rows.obs, ticks), (rows.next_obs, next_ticks):
        assert np.array_equal(obs["tick"], expected)
        assert np.array_equal(read_paint(obs["front"][:, 0])[1], expected)
    assert cli("verify", out).status == 0


def test_a_held_button_a_steady_turn_and_a_craft_are_not_idle(tmp_path):
    def only(first, last, value, rest):
        return np.array([value if first <= tick <= last else rest for tick in range(10)])

    idle = {"attack": only(4, 4, 1, 0), "camera": np.zeros((10, 2)), "craft": ["none"] * 10}
    assert kept(tmp_path / "a", idle) == [4, 4]
    assert kept(tmp_path / "b", idle | {"attack": only(0, 6, 1, 0)}) == [0, 6]
    assert kept(tmp_path / "c", idle | {"camera": only(2, 9, [0, 0.15], [0, 0])}) == [2, 9]
    assert kept(tmp_path / "d", idle | {"craft": only(8, 8, "planks", "none")}) == [4, 8]
    assert kept(tmp_path / "e", {"id": only(0, 5, 3, 0)}) == [0, 5]


def test_a_steady_speed_is_not_idle_once_it_is_marked(tmp_path):
    speeds = {"vector": np.array([[0.5], [0.5], [0.5], [-1], [0.2], [0.001], [0]])}
    marked = TRIM.replace(actions={"aggregate": {"vector": "mean"}})
    assert kept(tmp_path / "marked", speeds, recipe=marked) == [0, 4]
    assert kept(tmp_path / "unmarked", speeds) == [2, 5]


def driven_by(speeds):
    """The (T, N) positions before each of (T, N) speeds, in other units and with noise."""
    positions = 3 + 0.05 * (np.cumsum(speeds, axis=0) - speeds)
    return positions + np.random.default_rng(0).normal(0, 0.0005, speeds.shape)


@pytest.mark.parametrize(
    ("speeds", "expected"),
    [
        ([[0.5]] * 10 + [[-1]] * 5 + [[0.3]] * 10, [0, 24]),
        ([[0.0]] * 5 + [[-1]] * 5 + [[0.3]] * 10, [4, 19]),
        ([[0.5]] * 10 + [[0]] * 10, [0, 10]),
        ([[0.5]] * 20, [0, 19]),
        ([[0.5, 0]] * 10 + [[0.5, 1]] * 5 + [[0.5, 0]] * 10, [0, 24]),
    ],
)
def test_a_steady_speed_is_not_idle_while_it_moves_the_state(out, speeds, expected):
    speeds = np.array(speeds)
    assert kept(out, {"vector": speeds}, state=driven_by(speeds)) == expected


def test_a_wide_state_is_searched_without_a_copy(tmp_path):
    speeds = np.repeat([[0.5], [-1], [0.3]], 200, axis=0)
    state = np.lib.format.open_memmap(tmp_path / "state.npy", "w+", np.float32, (600, 2000))
    state[:, -1:] = driven_by(speeds)
    run = Trajectory("run", {"vector": speeds}, observations={"state": state})
    tracemalloc.start()
    ticks = busy_ticks(run, TRIM, Declaration())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ticks == range(600)
    assert peak < state.nbytes


def test_a_steady_speed_in_a_lerobot_dataset(tmp_path, out):
    speeds = np.array([[0.5]] * 10 + [[-1]] * 5 + [[0.3]] * 10)
    columns = {"action": speeds.tolist(), "observation.state": driven_by(speeds).tolist()}
    root = write_lerobot(tmp_path / "arm", [25], cameras=(), columns=lambda *_: columns)
    assert cli("convert", root, out, "--trim-idle").status == 0
    assert np.array_equal(demoprep.open(out).column("controls/vector"), speeds)


def test_a_held_target_is_idle_whatever_else_the_state_holds(out):
    goals = targets(20, 30, 20)
    clock = np.arange(70, dtype=np.float32) / 30
    noise = np.random.default_rng(0).normal(size=(70, 20))
    state = np.column_stack([np.concatenate([goals[:1], goals[:-1]]), clock, noise])
    assert kept(out, {"vector": goals}, state=state) == [20, 49]


def test_a_gripper_may_follow_the_speeds(out):
    speeds = np.column_stack([[0, 0, 0.5, 0.5, 0, 0, 0, 0], [-1, -1, -1, -1, -1, 1, 1, 1]])
    marked = TRIM.replace(actions={"aggregate": {"vector": "sum"}})
    assert kept(out, {"vector": speeds}, recipe=marked) == [2, 5]


def test_a_source_may_declare_speeds():
    run = Trajectory("run", {"vector": np.array([[0.0], [0], [1], [1], [1]])})
    declared = Declaration(robot=Robot(speeds=("vector",)))
    assert busy_ticks(run, TRIM, declared) == range(2, 5)
    as_targets = TRIM.replace(actions={"aggregate": {"vector": "last"}})
    assert busy_ticks(run, as_targets, declared) == range(1, 3)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_a_movement_counts_in_any_unit(out, unit):
    position = 400 * targets(15, 10, 15)[:, :3]
    turn = unit * targets(4, 10, 26)[:, :1]
    grip = unit * (np.arange(40) == 33)
    assert kept(out, {"vector": np.column_stack([position, turn, grip])}) == [4, 34]


def test_a_slow_drift_adds_up(out):
    drift = np.concatenate([np.zeros(50), np.linspace(0, 1e-3, 211), np.full(50, 1e-3)])
    assert kept(out, {"vector": drift[:, None]}) == [50 + 4, 260 - 4]


def test_a_first_action_that_is_not_held_is_kept(out):
    assert kept(out, {"vector": np.array([[0.4], [0.1], [-0.3], [0.2]])}) == [0, 3]


def test_held_choices_are_not_idle(out):
    choices = np.array([[0, 0], [2, 1], [2, 1], [1, 2], [1, 2], [1, 2]])
    assert kept(out, {"keys": choices}) == [1, 5]


def test_a_rare_reward_is_kept(tmp_path):
    actions = {"vector": targets(5, 10, 5)}
    assert kept(tmp_path / "rare", actions, np.arange(20) == 17) == [5, 17]
    assert kept(tmp_path / "dense", actions, np.arange(20)) == [5, 14]
    assert kept(tmp_path / "penalty", actions, np.where(np.arange(20) == 19, 9, -1)) == [5, 19]


def test_a_minerl_video_and_its_events(tmp_path, out):
    arrays = {
        name: np.zeros(30, np.int64)
        for name in np.load(write_minerl(tmp_path / "any", 30) / "rendered.npz")
        if name != "action$camera"
    }
    arrays["action$camera"] = np.zeros((30, 2), np.float32)
    arrays["action$attack"][9:20] = 1
    arrays["reward"][22] = 1
    arrays["observation$inventory$log"] = (np.arange(31) > 15).astype(np.int64)
    folder = write_minerl(tmp_path / "MineRLTreechop-v0/v3_run", 30, arrays=arrays)
    result = cli("convert", folder, out, "--trim-idle", "--frame-skip", 2)
    assert "1 episode, by 8 idle ticks at the start and 6 at the end" in result.out
    dataset = demoprep.open(out)
    assert read_paint(dataset[:].obs["pov"][:, -1])[1].tolist() == list(range(8, 24, 2))
    assert dataset.events("gain:log").step.tolist() == [(15 - 8) // 2]
    assert dataset.events("reward").step.tolist() == [(22 - 8) // 2]


def test_pieces_of_one_video(tmp_path, out):
    (tmp_path / "front.mp4").write_bytes(video_bytes(0, 40))
    moves = np.concatenate([targets(4, 10, 6), targets(7, 13, 0)])
    run = Trajectory("run", {"vector": moves}, frames={"front": tmp_path / "front.mp4"})
    rows = demoprep.convert([run[:20], run[20:]], out, TRIM)[:]
    assert read_paint(rows.obs["front"][:, 0])[1].tolist() == [*range(4, 14), *range(27, 40)]


def test_obfuscated_actions_are_refused(tmp_path, out):
    arrays = dict.fromkeys(np.load(write_minerl(tmp_path / "any", 9) / "rendered.npz"))
    arrays |= {"reward": np.zeros(9), "action$vector": np.eye(9, 64, dtype=np.float32)}
    folder = write_minerl(tmp_path / "MineRLTreechopVectorObf-v0/v3_run", 9, arrays=arrays)
    assert "obfuscated" in cli("convert", folder, out, "--trim-idle").err


def test_an_idle_episode_is_left_out_and_named(tmp_path, out, caplog):
    still = reach(1, 3, 4, 3).replace(actions={"vector": np.ones((10, 7))})
    runs = [reach(0, 3, 9, 2), still]
    dataset = demoprep.convert(runs, out, TRIM, strict=True)
    assert [episode.name for episode in dataset.episodes] == ["reach-0"]
    assert "left out reach-1: it is idle throughout" in caplog.text
    before = hashes(out)
    demoprep.convert(runs, out, TRIM)
    demoprep.convert(runs, out, append=True)
    assert hashes(out).items() >= before.items()

    demoprep.convert(runs, tmp_path / "whole", RAW)
    assert_same_dataset(demoprep.convert(tmp_path / "whole", tmp_path / "again", TRIM), dataset)
    with pytest.raises(DemoprepError, match="idle throughout"):
        demoprep.convert(still, tmp_path / "nothing", TRIM)


@pytest.mark.parametrize("frame_skip", [1, 3])
def test_every_way_gives_the_same_rows(tmp_path, out, frame_skip):
    """The movements are slow, so a second trim would cut more."""
    runs = [reach(number, 4 + number, 200, 6 * number) for number in range(3)]
    plain = RAW.replace(frame_skip=frame_skip, actions={"aggregate": {"vector": "last"}})
    recipe = plain.replace(episodes={"trim_idle": True})
    dataset = demoprep.convert(runs, out, recipe)
    whole = demoprep.convert(runs, tmp_path / "whole", plain)

    demoprep.convert(runs[:1], tmp_path / "grown", recipe)
    copies = (run.replace(success=True) for run in demoprep.trajectories(out))
    for other in [
        demoprep.convert(runs, tmp_path / "grown", append=True),
        demoprep.convert(whole.path, tmp_path / "reshaped", Recipe(episodes={"trim_idle": True})),
        demoprep.convert(out, tmp_path / "again", recipe),
        demoprep.convert(tmp_path / "again", tmp_path / "once-more"),
        demoprep.convert(copies, tmp_path / "copied", dataset.recipe),
    ]:
        assert np.array_equal(other.column("extras/clock"), dataset.column("extras/clock"))
        assert np.array_equal(other[:].obs["front"], dataset[:].obs["front"])
    for seed in range(4):
        sides = [one.split(0.4, seed=seed)[1].episodes for one in (dataset, whole)]
        assert [one.name for one in sides[0]] == [one.name for one in sides[1]]


def test_an_edited_episode_is_not_trimmed_again(tmp_path, out):
    dataset = demoprep.convert(reach(0, 5, 200, 5), out, TRIM)
    edited = (run.replace(frames=None) for run in demoprep.trajectories(out))
    assert len(demoprep.convert(edited, tmp_path / "blind", TRIM)) == len(dataset)


def test_a_repair_trims_alike(out):
    runs = [reach(0, 5, 30, 5)]
    demoprep.convert(runs, out, TRIM).close()
    before = hashes(out)
    flip_bit(out / "shard-00000.h5", 5000)
    demoprep.convert(runs, out, TRIM)
    assert hashes(out) == before


def test_video_shards_are_not_encoded_twice_unasked(tmp_path, out):
    demoprep.convert(reach(0, 5, 20, 5), out, RAW, compression="h264")
    with pytest.raises(UsageError, match="lossy already"):
        demoprep.convert(out, tmp_path / "video", TRIM)
    rows = demoprep.convert(out, tmp_path / "plain", TRIM, compression="none")[:]
    assert np.array_equal(rows.obs["front"], demoprep.open(out)[5:25].obs["front"])
