"""A split never divides a play session."""

import itertools

import numpy as np
import pytest
from helpers import vpt_line, write_vpt
from split_sides import held_out_of_old as held

import demoprep
from demoprep import Recipe, Trajectory, UsageError


def vpt_name(session, piece, alias="woozy-ruby-ostrich"):
    return f"{alias}-{session:012x}-202204{10 + piece // 9}-12{piece % 9}500"


@pytest.mark.parametrize("sizes", [(1, 1), (9, 1), (5, 5, 4), (40, 7, 7, 3, 2, 1), (6, 4, 4, 2, 2)])
@pytest.mark.parametrize("share", [0.01, 0.1, 0.35, 0.5, 0.99])
def test_the_share_of_episodes_is_as_near_as_whole_sessions_allow(sizes, share):
    sessions = np.repeat(np.arange(len(sizes)), sizes)
    names = [vpt_name(session, piece) for piece, session in enumerate(sessions.tolist())]
    wanted = share * len(names)
    best = min(
        abs(sum(choice) - wanted)
        for count in range(1, len(sizes))
        for choice in itertools.combinations(sizes, count)
    )
    for seed in range(5):
        is_held = held(names, share, seed)
        assert abs(is_held.sum() - wanted) == pytest.approx(best)
        assert not set(sessions[is_held]) & set(sessions[~is_held])


def test_folders_case_and_suffixes_do_not_hide_a_session():
    one_session = [
        "Player7-f153ac423f61-20210912-171704",
        "6.13/Player7-f153ac423f61-20210912-172204",
        "copy-2/data/PLAYER7-F153AC423F61-20210913-000104",
        "player7-f153ac423f61-20210912-171704.chunk_000",
    ]
    another_alias = "Player8-f153ac423f61-20210912-171704"
    for seed in range(5):
        assert held([*one_session, another_alias], 0.4, seed).tolist() == [False] * 4 + [True]


def test_other_names_are_split_one_by_one():
    names = [f"my-run-20220421-0926{second:02d}" for second in range(20)]
    for seed in range(5):
        expected = np.random.default_rng(seed).permutation(20) < 5
        assert held(names, 0.25, seed).tolist() == expected.tolist()


def test_a_seed_gives_the_same_sides_on_every_numpy():
    names = [vpt_name(session, piece) for session in range(12) for piece in range(session % 3 + 1)]
    assert np.flatnonzero(held(names, 0.25, seed=0)).tolist() == [1, 2, 12, 21, 22, 23]


def test_recordings_in_several_folders_and_after_a_reshape(tmp_path):
    for task, session, piece in itertools.product(["find-cave", "waterfall"], range(2), range(2)):
        stem = tmp_path / "raw" / task / vpt_name(session, piece * len(task))
        write_vpt(stem, [vpt_line(["w"], dx=session)] * len(task), size=(8, 8))
    first = demoprep.convert(tmp_path / "raw", tmp_path / "first", shard_size="1GB")
    reshaped = demoprep.convert(
        first.path, tmp_path / "second", Recipe(frame_skip=2), shard_size="1GB"
    )
    for dataset, seed in itertools.product([first, reshaped], range(3)):
        for side in dataset.split(0.25, seed=seed):
            assert len(side.episodes) == 4
            assert len({episode.name.split("-")[-3] for episode in side.episodes}) == 1


def test_one_session_cannot_be_split(out):
    pieces = [Trajectory(vpt_name(1, piece), [0, 1], [0, 0]) for piece in range(3)]
    with pytest.raises(UsageError, match="all 3 .*woozy-ruby-ostrich-000000000001.*subset"):
        demoprep.convert(pieces, out).split()
