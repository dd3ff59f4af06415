"""A split of a dataset that grows."""

import numpy as np
import pytest
from helpers import numbered
from split_sides import held_out_of_old

import demoprep


def split_of(names, appends, share, seed):
    return held_out_of_old(names, share, seed, appends).tolist()


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.97])
@pytest.mark.parametrize("has_vpt", [False, True])
def test_no_episode_changes_its_side(share, has_vpt):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        names = []
        appends = []
        earlier = []
        for append in range(8):
            sessions = rng.integers(25, size=rng.integers(1, 6))
            # With VPT names from the third append on, the first split has had none.
            pattern = "a-{:06x}-20220421-092639" if has_vpt and append > 1 else "run-{}"
            names += [pattern.format(session) for session in sessions]
            appends += [append] * len(sessions)
            if len(set(names)) < 2:
                continue
            sides = split_of(names, appends, share, seed)
            assert sides[: len(earlier)] == earlier
            assert set(sides) == {False, True}
            assert len(set(zip(names, sides, strict=True))) == len(set(names))
            earlier = sides


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5, 0.9])
def test_the_share_is_approached_one_episode_at_a_time(share):
    names = [f"run-{number}" for number in range(200)]
    splits = [split_of(names, list(range(200)), share, seed) for seed in range(3)]
    for sides in splits:
        for count in (40, 101, 200):
            assert abs(sum(sides[:count]) - share * count) <= 1
    assert len({tuple(sides) for sides in splits}) == 3


def test_datasets_subsets_and_groups(out):
    episodes = [numbered(number, [0, 1], group=f"day-{number % 9}") for number in range(14)]

    def sides(dataset, seed):
        _, validation = dataset.split(0.3, seed=seed)
        return {one.name: one in validation.episodes for one in dataset.episodes}

    def odd(dataset):
        return dataset.subset(range(1, len(dataset.episodes), 2))

    old = demoprep.convert(episodes[:5], out, shard_size="1GB")
    for count in (6, 10, 14):
        grown = demoprep.convert(episodes[:count], out, append=True)
        for seed in range(5):
            assert sides(old, seed).items() < sides(grown, seed).items()
            assert sides(odd(old), seed).items() < sides(odd(grown), seed).items()
        old = grown
    for number in range(5):
        assert sides(old, 0)[f"run-{number:03d}"] == sides(old, 0)[f"run-{number + 9:03d}"]
