"""Slices, masks and `replace`, against plain loops."""

import pickle
import tracemalloc
from collections.abc import Iterable

import numpy as np
import pytest
from helpers import numbered, read_paint, video_bytes, vpt_line, write_vpt

from demoprep import Trajectory, TrajectoryError, UsageError, trajectories

LOGS = [0, 0, 1, 1, 0, 3, 3, 4, 4]
REWARDS = [0, 1, 0, 0, 0, 0, -2, 0]
MINED = [0, 0, 0, 2, 0, 0, 0, 1]

INDICES = {
    "slice": (slice(2, 5), [2, 3, 4]),
    "to the end": (slice(5, None), [5, 6, 7]),
    "negative bounds": (slice(-4, -1), [4, 5, 6]),
    "past the end": (slice(6, 99), [6, 7]),
    "step": (slice(1, None, 3), [1, 4, 7]),
    "list": ([0, 2, 3, 6], [0, 2, 3, 6]),
    "unsigned": (np.array([3, 5], np.uint8), [3, 5]),
    "range": (range(1, 3), [1, 2]),
    "mask": (np.arange(8) % 2 == 0, [0, 2, 4, 6]),
}


@pytest.fixture
def run():
    return numbered(0, np.arange(8) % 3, extras={"label": np.arange(8, dtype=np.float16)})


@pytest.fixture(scope="module")
def miner(tmp_path_factory):
    """Its logs are mined as a VPT recording counts them, which shows on the line after."""
    counts = np.cumsum([0, *MINED]).tolist()
    lines = [vpt_line() | {"stats": {"minecraft.mine_block:minecraft.log": n}} for n in counts]
    (recorded,) = trajectories(write_vpt(tmp_path_factory.mktemp("vpt") / "miner", lines))
    return recorded[:8].replace(
        name="miner",
        actions=[0] * 8,
        rewards=REWARDS,
        frames=None,
        observations={"inventory.log": np.array(LOGS, np.uint8)},
        extras={},
    )


def listed(events):
    return list(
        zip(events.tick.tolist(), events.name.tolist(), events.amount.tolist(), strict=True)
    )


def events_by_loop(ticks):
    events = []
    for position, tick in enumerate(ticks):
        gain = max(LOGS[tick + 1] - LOGS[tick], 0)
        amounts = {"gain:log": gain, "mine_block:log": MINED[tick], "reward": REWARDS[tick]}
        events += [(position, name, amount) for name, amount in amounts.items() if amount]
    return events


@pytest.mark.parametrize(("index", "ticks"), INDICES.values(), ids=INDICES)
def test_a_piece_has_its_own_ticks(run, index, ticks):
    piece = run[index]
    observed = [*ticks, ticks[-1] + 1]
    assert piece.actions["id"].tolist() == [tick % 3 for tick in ticks]
    assert piece.rewards.tolist() == [tick + 1 for tick in ticks]
    assert piece.extras["label"].tolist() == ticks
    assert piece.extras["label"].dtype == np.float16
    assert piece.observations["tick"].tolist() == observed
    assert [frame[0, 0, 2] for frame in piece.images()] == observed
    assert piece.truncated == (ticks[-1] < 7)
    assert piece.group == run.name


@pytest.mark.parametrize(("index", "ticks"), INDICES.values(), ids=INDICES)
def test_a_piece_has_the_events_of_its_own_ticks(miner, index, ticks):
    piece = pickle.loads(pickle.dumps(miner[index].replace(success=True)))
    assert listed(piece.events) == events_by_loop(ticks)
    assert listed(piece[1:].events) == events_by_loop(ticks[1:])
    assert listed(piece[::2].events) == events_by_loop(ticks[::2])
    assert listed(piece[:1].events) == events_by_loop(ticks[:1])


def test_names_tell_pieces_apart(run):
    assert run[2:5].name == run[[2, 3, 4]].name == run[1:6][1:4].name == "run-000@2-5"
    assert run[:].name == run.name
    assert run[[0, 2, 5]].name == run[[0, 1, 2, 5]][[0, 2, 3]].name == "run-000@0-6~df1be3ee24"
    assert run[[0, 2, 5]].name != run[[0, 3, 5]].name
    # Both have only tick 0, but the first ends with observation 2.
    assert run[[0, 2]][:1].name != run[:1].name
    renamed = run[2:7].replace(name="mine")[1:3]
    assert (renamed.name, renamed.group) == ("mine@1-3", "run-000")
    assert run.replace(group="ann")[1:3].group == "ann"


def test_changing_a_piece_or_a_copy_leaves_the_whole(run):
    run[2:5].rewards[:] = 0
    run.replace().rewards[:] = 0
    assert run.rewards.all()


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (slice(3, 3), r"the slice \[3:3\] of its 8 ticks is empty"),
        (slice(8, None), r"the slice \[8:\] .* is empty"),
        (slice(None, None, -1), "the slice .* runs backwards"),
        (slice(1.5, 3), "the slice .* needs integers"),
        ([], "the list of ticks is empty"),
        ([1, 4, 2], "ticks must rise, but 2 follows 4"),
        (np.array([4, 2], np.uint8), "ticks must rise"),
        ([0, 1, 1, 0], "ticks must rise.*mask as booleans"),
        ([-1], "it has no tick -1"),
        ([8], "it has no tick 8"),
        ([1.0], "an index must be .* not float64"),
        (np.ones(9, bool), r"the mask has shape \(9,\)"),
        (np.zeros(8, bool), "the mask keeps no tick"),
        (3, r"an index must be .*\[\[3\]\]"),
        ("rewards", "an index must be"),
    ],
)
def test_a_wrong_index_is_refused_by_name(run, index, message):
    with pytest.raises(TrajectoryError, match=f"^run-000: {message}"):
        run[index]


def test_replace_checks_its_fields(run):
    with pytest.raises(UsageError, match="run-000: .* no field 'reward'; did you mean 'rewards'"):
        run.replace(reward=run.rewards)
    with pytest.raises(TrajectoryError, match=r"^run-000: extra 'z' has shape \(9, 2\)"):
        run.replace(extras={"z": np.zeros((9, 2))})
    with pytest.raises(TrajectoryError, match="^run-000: extra 'z' holds <U1"):
        run.replace(extras={"z": ["a"] * 8})
    with pytest.raises(TrajectoryError, match="^run-000: group must be text"):
        run.replace(group=3)
    with pytest.raises(UsageError, match="run-000 has no frames"):
        run.replace(frames=None).images()


def test_replace_keeps_events_only_where_they_hold(miner):
    spliced = miner[[0, 1, 5, 7]]
    assert listed(spliced.events) == [
        (1, "gain:log", 1),
        (1, "reward", 1),
        (3, "mine_block:log", 1),
    ]
    without = spliced.replace(observations={}, rewards=np.zeros(4))
    assert listed(without.events) == [(3, "mine_block:log", 1)]
    with_more = spliced.replace(observations=spliced.observations | {"health": np.ones(5)})
    assert listed(with_more.events) == listed(spliced.events)
    with pytest.raises(TrajectoryError, match="miner@.*'inventory.log' cannot be replaced"):
        spliced.replace(observations={"inventory.log": np.arange(5)})
    with pytest.raises(TrajectoryError, match="miner: rewards has 2 ticks in place of 8"):
        miner.replace(actions=[0, 0], rewards=[0, 0], observations={})


def test_the_pieces_of_an_own_video_stay_lazy(tmp_path):
    (tmp_path / "film.mp4").write_bytes(video_bytes(3, 12, lead=3))
    whole = Trajectory("film", [0] * 8, [0] * 8, tmp_path / "film.mp4", first_frame=3)
    assert read_paint(np.array(list(whole.images())))[1].tolist() == list(range(9))
    frames = whole[2:][[0, 3]].frames
    assert (frames.shape, frames.dtype) == ((3, 64, 64, 3), np.uint8)
    assert read_paint(np.asarray(frames))[1].tolist() == [2, 5, 6]
    assert read_paint(frames[-1])[1] == 6
    assert read_paint(frames[[2, 0, 0]])[1].tolist() == [6, 2, 2]
    assert whole.replace(frames=None).first_frame == 0
    with pytest.raises(TrajectoryError, match="film: frames has 3 images, but 8 rewards need 9"):
        whole.replace(frames=frames)


def test_a_trajectory_is_one_object_and_no_sequence(run):
    assert not isinstance(run, Iterable)
    for use in (iter, reversed, list):
        with pytest.raises(TypeError):
            use(run)
    assert np.asarray(run).shape == ()
    assert np.asarray(run).item() is run
    assert np.array([run, run]).tolist() == [run, run]
    assert np.random.default_rng(0).choice([run, run[1:]]).name.startswith(run.name)


def test_a_piece_needs_no_memory_for_the_rest_of_its_trajectory():
    ticks = 200_000
    inventory = {"inventory.log": np.arange(ticks + 1) // 2}
    whole = Trajectory("run", np.zeros(ticks, int), np.zeros(ticks), None, inventory)
    for run in (whole, whole[np.arange(ticks) != 5000]):
        run[:2]
        tracemalloc.start()
        piece = run[101:110:2]
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert piece.events.tick.tolist() == [0, 1, 2, 3, 4]
        assert peak < ticks / 2
