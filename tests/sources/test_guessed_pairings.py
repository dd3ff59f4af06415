"""Every way to read a recording keeps a guessed pairing out, unless it is accepted."""

from functools import partial

import pytest
from films import film, minerl_video
from helpers import write_minerl

import demoprep
from demoprep import Recipe
from demoprep.interop import minerl

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.

TASK = "MineRLTreechop-v0"
GUESSES = ["more", "other-rate", "short"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A synthetic task of the recording `sound`, and three guesses that have higher returns."""
    root = tmp_path_factory.mktemp("src")
    write_minerl(root / TASK / "sound", 10)
    for name, count in zip(GUESSES, [40, None, 42], strict=True):
        film(minerl_video(root / TASK / name, 20, count), range(41), rate=20 if count else 30)
    return root


def names(listed):
    return [one.name for one in listed]


def test_it_is_skipped_and_named(root, out):
    dataset = convert(root, out)
    assert (names(dataset.episodes), names(dataset.skipped)) == (["sound"], GUESSES)


@pytest.mark.parametrize(("accept", "best"), [(False, "sound"), (True, "more")])
def test_it_takes_no_place_in_the_top(root, out, accept, best):
    dataset = convert(root, out, Recipe(episodes={"top": 1}), accept_unchecked=accept)
    assert names(dataset.episodes) == [best]


def test_what_was_accepted_stays_in_a_reshape(root, tmp_path, out):
    convert(root, out, accept_unchecked=True)
    reshaped = convert(out, tmp_path / "reshaped", Recipe(frame_stack=2))
    assert names(reshaped.episodes) == [*GUESSES, "sound"]


def test_the_drop_in_gives_no_step_of_it(root, caplog):
    data = minerl.data.make(TASK, root)
    assert len(list(data.batch_iter(1, 1, num_epochs=1))) == 10
    for name in GUESSES:
        assert f"skipped {name}" in caplog.text
        with pytest.raises(demoprep.TrajectoryError, match="convert it with --accept-unchecked"):
            next(data.load_data(name))
