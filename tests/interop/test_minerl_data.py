"""The drop-in for `minerl.data`."""

import itertools
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest
from helpers import BUTTONS, assert_same, flatten, minerl_arrays, read_paint, write_minerl
from minerl_generations import obtain_arrays

import demoprep
from demoprep.interop import minerl

TASK, LENGTHS = "MineRLTreechop-v0", [10, 13, 20]
ALL = sorted(1000 * episode + tick for episode, n in enumerate(LENGTHS) for tick in range(n))


@pytest.fixture
def root(tmp_path):
    for episode, ticks in enumerate(LENGTHS):
        write_minerl(tmp_path / "srv1_x" / TASK / f"v3_run-{episode}", ticks, episode)
    return tmp_path / "srv1_x"


@pytest.fixture
def data(root):
    return minerl.data.make(TASK, data_dir=str(root), num_workers=1)


def checked(batch):
    """The rewards, which number the steps, once every other leaf agrees with them."""
    obs, action, reward, next_obs, done = batch
    episode, tick = np.divmod(reward.astype(int), 1000)
    last = np.array(LENGTHS)[episode] - 1
    assert np.array_equal(read_paint(obs["pov"]), (episode, tick))
    assert np.array_equal(read_paint(next_obs["pov"])[1], np.minimum(tick + 1, last))
    assert np.array_equal(done, tick == last) and reward.dtype == np.float32
    for place in np.ndindex(reward.shape):
        arrays = minerl_arrays(LENGTHS[episode[place]], episode[place])
        assert list(action) == sorted([*BUTTONS, "camera"])
        assert_same(
            {k: v[place] for k, v in action.items()},
            {k: arrays[f"action${k}"][tick[place]] for k in action},
        )
    return reward.astype(int)


def test_make(root, data, monkeypatch):
    assert (data.environment, data.data_dir, data.spec.name) == (TASK, str(root / TASK), TASK)
    assert data.observation_space["pov"].shape == (64, 64, 3)
    assert data.action_space.noop()["camera"].tolist() == [0, 0]
    for arguments, error in (
        ((TASK,), ValueError),
        ((TASK, root / "nowhere"), FileNotFoundError),
        (("MineRLNavigateDense-v0", root), FileNotFoundError),
        (("MineRLNonsense-v0", root), KeyError),
    ):
        with pytest.raises(error):
            minerl.data.make(*arguments)
    monkeypatch.setenv("MINERL_DATA_ROOT", str(root))
    assert sorted(minerl.data.make(TASK).get_trajectory_names()) == [
        f"v3_run-{n}" for n in range(3)
    ]


def test_load_data(data, root):
    items = list(data.load_data("v3_run-1"))
    assert [int(checked(item)) for item in items] == list(range(1000, 1013))
    assert type(items[0]) is list and type(items[0][0]) is type(items[0][1]) is OrderedDict
    assert items[-1][4] is True and not np.shares_memory(items[0][3]["pov"], items[1][0]["pov"])
    metadata = next(data.load_data(str(root / TASK / "v3_run-1"), include_metadata=True))[5]
    assert metadata["success"] == "True" and metadata["stream_name"].endswith("v3_run-1")


@pytest.mark.filterwarnings("ignore:.*Casting input")
@pytest.mark.parametrize("generation", [1, 3, 4])
def test_keys_and_types_are_the_files_own(tmp_path, generation):
    write_minerl(tmp_path / "MineRLObtainDiamond-v0/run", 9, arrays=obtain_arrays(generation, 9))
    data, arrays = (
        minerl.data.make("MineRLObtainDiamond-v0", tmp_path),
        obtain_arrays(max(generation, 3), 9),
    )
    obs, action, _, next_obs, _ = next(data.batch_iter(1, 9))
    for key, values in arrays.items():
        role, _, path = key.replace("$", "/").partition("/")
        for got, expected in {
            "action": [(action, values)],
            "observation": [(obs, values[:-1]), (next_obs, values[1:])],
        }.get(role, ()):
            assert flatten(got)[path][0] == pytest.approx(expected)
            assert (
                generation == 1
                or expected.dtype.kind == "U"
                or flatten(got)[path].dtype == expected.dtype
            )
    first = next(data.load_data("run"))
    assert first[0] in data.observation_space and first[1] in data.action_space


@pytest.mark.parametrize(("rows", "length"), [(1, 1), (1, 4), (3, 1), (2, 4), (4, 1), (6, 7)])
def test_batch_iter_loses_only_what_the_shape_forces(data, rows, length):
    batches = list(data.batch_iter(batch_size=rows, seq_len=length, num_epochs=1, seed=0))
    steps = np.concatenate([checked(batch) for batch in batches], axis=1)
    assert type(batches[0]) is list and type(batches[0][0]) is dict and len(steps) == rows
    assert len(set(steps.ravel())) == steps.size == 43 - 43 % (rows * length)
    done = np.concatenate([batch[4] for batch in batches], axis=1)
    assert np.array_equal(np.diff(steps) != 1, done[:, :-1])


def test_batch_iter_honours_its_seed_and_goes_on_for_ever(data):
    def starts(seed):
        return [batch[2][0, 0] for batch in itertools.islice(data.batch_iter(1, 43, seed=seed), 8)]

    assert starts(1) == starts(1) != starts(2) and len(set(starts(1))) > 1
    with pytest.raises(ValueError, match="needs 44 steps"):
        next(data.batch_iter(44, 1))


@pytest.mark.parametrize("room", [5, 50000])
def test_buffered(data, room):
    def steps(size, **options):
        batches = list(
            minerl.data.BufferedBatchIter(data, room).buffered_batch_iter(size, **options)
        )
        assert all(type(batch) is tuple and batch[2].shape == (size,) for batch in batches)
        return [step for batch in batches for step in checked(batch).tolist()]

    two = steps(4, num_epochs=2, seed=0)
    assert len(two) == 84 and sorted(two[:43]) == ALL and np.mean(np.diff(two) == 1) < 0.4
    assert steps(4, num_epochs=1, seed=0) == two[:40] and len(steps(4, num_batches=30)) == 120
    with pytest.raises(AssertionError, match="exactly one"):
        steps(4)
    epochs = np.reshape(steps(43, num_epochs=6, sequential=True, seed=0), (6, 43))
    assert all(sorted(epoch) == ALL and np.sum(np.diff(epoch) != 1) == 2 for epoch in epochs)
    assert len(set(map(tuple, epochs))) > 1


def test_bad_recordings_give_no_row(root, caplog):
    write_minerl(root / TASK / "early", 9, 5, true_video_frame_count=12)
    (write_minerl(root / TASK / "lacking", 9, 5) / "recording.mp4").unlink()
    write_minerl(root / TASK / "v3_tempting_capers_shapeshifter-14_1", 9, 5)
    data = minerl.data.make(TASK, root)
    assert sorted(checked(next(data.batch_iter(1, 43)))[0]) == ALL
    assert "skipped early" in caplog.text and "skipped lacking" in caplog.text
    assert len(data.get_trajectory_names()) == 5
    for name, error in (
        ("early", demoprep.TrajectoryError),
        ("lacking", FileNotFoundError),
        ("nowhere", FileNotFoundError),
        ("v3_tempting_capers_shapeshifter-14_1", RuntimeError),
    ):
        with pytest.raises(error, match=name):
            next(data.load_data(name))


def test_a_recording_that_cannot_share_a_batch_is_named(root, caplog):
    write_minerl(root / TASK / "odd", 9, 5, arrays={"action$place": np.array(["dirt"] * 9)})
    data = minerl.data.make(TASK, root)
    assert sum(batch[2].size for batch in data.batch_iter(1, 1, 1)) == 43
    assert "skipped odd (9 steps)" in caplog.text and len(list(data.load_data("odd"))) == 9


def test_too_many_open_files_is_not_blamed_on_a_recording(root):
    write_minerl(root / TASK / "long", 200)
    script = f"""
import resource
from demoprep.interop import minerl
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
data = minerl.data.make({TASK!r}, {str(root)!r})
print(next(data.batch_iter(20, 1))[2].shape)
next(data.batch_iter(50, 1))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "(20, 1)\n" and "raise the limit" in result.stderr.splitlines()[-1]
