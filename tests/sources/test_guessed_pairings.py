"""Every way to read a recording keeps a guessed pairing out, unless it is accepted."""

import pytest
from films import film, minerl_video
from helpers import write_minerl

import demoprep
from demoprep import Recipe
from demoprep.interop import minerl

TASK = "MineRLTreechop-v0"


@pytest.fixture(params=["one frame short", "one frame more", "another rate"])
def root(request, tmp_path):
    """A synthetic task of the recordings `sound` and `guess`. The latter has the higher return."""
    write_minerl(tmp_path / "src" / TASK / "sound", 10)
    count = {"one frame short": 42, "one frame more": 40}.get(request.param)
    video = minerl_video(tmp_path / "src" / TASK / "guess", 20, count)
    film(video, range(41), rate=20 if count else 30)
    return tmp_path / "src"


def names(listed):
    return [one.name for one in listed]


def test_it_is_skipped_and_named(root, out):
    dataset = demoprep.convert(root, out)
    assert (names(dataset.episodes), names(dataset.skipped)) == (["sound"], ["guess"])


@pytest.mark.parametrize(("accept", "best"), [(False, "sound"), (True, "guess")])
def test_it_takes_no_place_in_the_top(root, out, accept, best):
    dataset = demoprep.convert(root, out, Recipe(episodes={"top": 1}), accept_unchecked=accept)
    assert names(dataset.episodes) == [best]


def test_what_was_accepted_stays_in_a_reshape(root, tmp_path, out):
    demoprep.convert(root, out, accept_unchecked=True)
    reshaped = demoprep.convert(out, tmp_path / "reshaped", Recipe(frame_stack=2))
    assert names(reshaped.episodes) == ["guess", "sound"]


def test_the_drop_in_gives_no_step_of_it(root, caplog):
    data = minerl.data.make(TASK, root)
    with pytest.raises(demoprep.TrajectoryError, match="convert it with --accept-unchecked"):
        next(data.load_data("guess"))
    assert len(list(data.batch_iter(1, 1, num_epochs=1))) == 10
    assert "skipped guess" in caplog.text
