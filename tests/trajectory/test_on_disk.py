"""A Trajectory keeps the values that it was given, whatever happens to their memory or file."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from helpers import assert_same_dataset, painted, read_paint, video_bytes

import demoprep
from demoprep import Trajectory, UsageError

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.


class Tensor:
    """Shares its memory with NumPy, as a PyTorch tensor does."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def read_only(array):
    return np.broadcast_to(array, array.shape)


def refilled(wrap):
    actions = {"forward": np.zeros(3, np.int8), "camera": np.zeros((3, 2), np.float32)}
    actions["craft"] = np.zeros(3, "U5")
    rewards, places = np.zeros(3), np.zeros((4, 2), np.float32)
    frames = np.zeros((4, 4, 4, 3), np.uint8)
    for episode, item in enumerate(["stick", "none", "torch"]):
        actions["forward"][:] = episode % 2
        actions["craft"][:] = item
        for array in actions["camera"], rewards, places, frames:
            array[:] = episode
        yield Trajectory(
            f"run-{episode}",
            {name: wrap(values) for name, values in actions.items()},
            wrap(rewards),
            wrap(frames),
            {"place": wrap(places)},
        )


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return convert(refilled(np.copy), tmp_path_factory.mktemp("fresh"))


@pytest.mark.parametrize("wrap", [np.asarray, read_only, Tensor, lambda array: array[::-1]])
def test_each_episode_keeps_its_own_values(wrap, fresh, out):
    dataset = convert(list(refilled(wrap)), out)
    assert dataset[:].reward.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert_same_dataset(dataset, fresh)


def film(episode, ticks=3):
    return np.array([painted(episode, tick) for tick in range(ticks + 1)])


def test_mapped_and_broadcast_frames_are_not_copied(tmp_path):
    mapped = np.memmap(tmp_path / "frames", np.uint8, "w+", shape=(2001, 64, 64, 4))[..., :3]
    broadcast = np.broadcast_to(painted(0, 0), mapped.shape)
    tracemalloc.start()
    for frames in mapped, broadcast:
        Trajectory("a", np.zeros(2000, int), np.zeros(2000), frames, {"rear": frames})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 4


def rewritten_mapping(path, part, later_ticks):
    for episode, ticks in enumerate([9, later_ticks]):
        np.save(path, film(episode, ticks))
        mapped = np.load(path, mmap_mode="r")
        given = {"frames": mapped} if part == "frames" else {"observations": {"rear": mapped}}
        yield Trajectory(f"run-{episode}", [0] * ticks, [0] * ticks, **given)


@pytest.mark.parametrize("later_ticks", [9, 1], ids=["same size", "shrunk"])
@pytest.mark.parametrize("part", ["frames", "observation 'rear'"])
def test_a_rewritten_mapping_is_refused_in_a_list(part, later_ticks, tmp_path, out):
    with pytest.raises(UsageError, match=f"run-0: .*{part} changed.*a file of its own"):
        convert(list(rewritten_mapping(tmp_path / "film.npy", part, later_ticks)), out)
    assert not out.exists()


@pytest.mark.parametrize("later_ticks", [9, 1], ids=["same size", "shrunk"])
@pytest.mark.parametrize("part", ["frames", "observation 'rear'"])
@pytest.mark.parametrize("make", [lambda run: run[::2], Trajectory.replace, pickle.dumps])
def test_a_rewritten_mapping_gives_no_piece_and_no_copy(make, part, later_ticks, tmp_path):
    first, _ = rewritten_mapping(tmp_path / "film.npy", part, later_ticks)
    with pytest.raises(UsageError, match=f"run-0: .*{part} changed"):
        make(first)


def test_a_rewritten_mapping_may_be_replaced(tmp_path):
    first, second = rewritten_mapping(tmp_path / "film.npy", "frames", 9)
    assert np.array_equal(first.replace(frames=second.frames).frames, film(1, 9))


@pytest.mark.parametrize(("part", "later_ticks"), [("frames", 1), ("rear", 9)])
def test_a_generator_may_rewrite_its_mapping(part, later_ticks, tmp_path, out):
    rows = convert(rewritten_mapping(tmp_path / "film.npy", part, later_ticks), out)[:]
    episodes, ticks = read_paint(rows.obs["pov"][:, -1] if part == "frames" else rows.obs["rear"])
    assert episodes.tolist() == [0] * 9 + [1] * later_ticks
    assert ticks.tolist() == rows.step.tolist()


def test_episodes_may_fill_one_mapping_in_turn(tmp_path, out):
    def episodes():
        mapped = np.memmap(tmp_path / "frames", np.uint8, "w+", shape=(3, 4, 64, 64, 3))
        for episode in range(3):
            mapped[episode] = film(episode)
            yield Trajectory(f"run-{episode}", [0] * 3, [0] * 3, mapped[episode])

    rows = convert(episodes(), out)[:]
    assert read_paint(rows.obs["pov"][:, -1])[0].tolist() == rows.episode.tolist()


def rewritten_video(path):
    for episode in range(2):
        path.write_bytes(video_bytes(episode, 4))
        made = Trajectory(f"run-{episode}", [0] * 3, [0] * 3, path)
        yield pickle.loads(pickle.dumps(made))


@pytest.mark.parametrize("change", [lambda run: run, lambda run: run[1:], Trajectory.replace])
def test_a_rewritten_video_is_refused_in_a_list_also_after_pickling(change, tmp_path, out):
    runs = list(rewritten_video(tmp_path / "film.mp4"))
    with pytest.raises(UsageError, match=r"run-0: its video .*film\.mp4 changed"):
        convert([change(run) for run in runs], out)


def test_a_generator_may_rewrite_its_video(tmp_path, out):
    rows = convert(rewritten_video(tmp_path / "film.mp4"), out)[:]
    episodes, ticks = read_paint(rows.obs["pov"][:, -1])
    assert episodes.tolist() == [0, 0, 0, 1, 1, 1]
    assert ticks.tolist() == [0, 1, 2, 0, 1, 2]
