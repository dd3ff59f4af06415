"""Frequencies against their formulas, with a seed."""

import functools

import numpy as np
import pytest

import demoprep
from demoprep import Trajectory, UsageError
from demoprep.replay import ActionBalanced, Prioritized, Replay, Uniform


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    """Gives a dataset of these actions, or of so many zeros."""

    @functools.cache
    def converted(actions):
        run = Trajectory("t", actions, np.zeros(len(actions)))
        return demoprep.convert(run, tmp_path_factory.mktemp("samplers") / "out")

    return lambda actions: converted((0,) * actions if isinstance(actions, int) else (*actions,))


def add(replay, actions, **options):
    replay.extend({}, actions, np.zeros(len(actions)), {}, **options)


def frequencies(replay, batches=10, size=2000):
    drawn = np.concatenate([replay.sample(size).index for _ in range(batches)])
    return np.array([np.mean(drawn == index) for index in replay.indices()])


def near(expected):
    return pytest.approx(expected, abs=0.004)


def test_uniform_over_both_parts(demos):
    replay = Replay(demos(3), sampler=Uniform(), capacity=5)
    add(replay, [0] * 9)
    assert frequencies(replay, 40) == near([1 / 8] * 8)
    batch = replay.sample(50)
    assert np.array_equal(batch.is_demo, batch.index < 3) and (batch.weight == 1).all()


def test_action_balanced(demos):
    replay = Replay(demos([0] * 50 + [1, 4, 4]), sampler=ActionBalanced(), capacity=9)
    counts = np.array([np.bincount(replay.sample(11).action, minlength=5) for _ in range(300)])
    assert all(sorted(row) == [0, 0, 3, 4, 4] for row in counts.tolist())
    assert counts.mean(0) == pytest.approx([11 / 3, 11 / 3, 0, 0, 11 / 3], abs=0.1)
    add(replay, [2, 1])
    assert frequencies(replay, 40) == near([1 / 200] * 50 + [1 / 8] * 3 + [1 / 4, 1 / 8])
    add(replay, [0] * 9)
    assert set(replay.sample(30).action) == {0, 1, 4}


def test_action_balanced_limited_to_some_actions(demos):
    dataset = demos([0, 0, 1, 2])
    assert sorted(Replay(dataset, sampler=ActionBalanced([2, 0, 7])).sample(4).action) == [
        0,
        0,
        2,
        2,
    ]
    with pytest.raises(UsageError, match="no row that this sampler may draw"):
        Replay(dataset, sampler=ActionBalanced([7])).sample(4)


def test_probabilities_and_weights(demos):
    replay = Replay(demos(4), sampler=Prioritized(alpha=1, beta=1))
    replay.update_priorities([0, 1, 2, 3], [1, -2, 4, 8])
    assert frequencies(replay) == near(np.array([1, 2, 4, 8]) / 15)
    for _ in range(20):  # one draw from each slice of the mass
        batch = replay.sample(15)
        assert np.bincount(batch.index).tolist() == [1, 2, 4, 8]
        assert batch.weight == pytest.approx(0.5**batch.index, rel=1e-5)
    assert all(replay.sample(1).weight[0] in batch.weight for _ in range(20))
    assert min(replay.sample(1).weight[0] for _ in range(20)) < 0.2


def test_weights_by_the_batch(demos):
    replay = Replay(demos(4), sampler=Prioritized(alpha=1, beta=1, normalize="batch"))
    replay.update_priorities([0, 1, 2, 3], [1, 2, 4, 8])
    assert {replay.sample(2).weight.max() for _ in range(30)} == {1}


def test_a_new_row_gets_the_largest_priority_once(demos):
    replay = Replay(demos(2), sampler=Prioritized(alpha=0.5), capacity=4)
    replay.update_priorities([0, 1], [1, 16])
    add(replay, [0])
    assert frequencies(replay) == near([1 / 9, 4 / 9, 4 / 9])
    add(replay, [0], priority=[9])
    assert frequencies(replay) == near([1 / 12, 4 / 12, 4 / 12, 3 / 12])


def test_the_reference_tables(demos):
    replay = Replay(demos(10), sampler=Prioritized(alpha=0.6))
    replay.update_priorities(range(10), [0, 0.1, 0.2, 0.3, 0.4, 0.5, 6, 7, 8, 9])
    assert frequencies(replay) == near(
        [0, 0.016, 0.024, 0.031, 0.037, 0.042, 0.186, 0.204, 0.222, 0.238]
    )
    replay.update_priorities(range(10), [5, 6, 7, 8, 9, 0.5, 0.6, 0.7, 0.8, 0.9])
    assert frequencies(replay) == near(
        [0.131, 0.146, 0.161, 0.174, 0.187, 0.033, 0.037, 0.04, 0.044, 0.047]
    )


def test_alpha_zero_is_uniform_and_the_last_repeat_wins(demos):
    dataset = demos(2)
    for alpha, expected in (0, [0.5, 0.5]), (1, [0.75, 0.25]):
        replay = Replay(dataset, sampler=Prioritized(alpha=alpha))
        replay.update_priorities([0, 1, 0], [100, 1, 3])
        assert frequencies(replay) == near(expected)


@pytest.mark.parametrize("alpha", [0.4, 1, 3])
@pytest.mark.parametrize("rows", [1, 3, 4096, 4097])
def test_all_mass_on_the_last_row(demos, rows, alpha):
    replay = Replay(demos(rows), sampler=Prioritized(alpha=alpha, epsilon=0))
    replay.update_priorities(range(rows), [0] * (rows - 1) + [1e308])
    batch = replay.sample(64)
    assert (batch.index == rows - 1).all() and (batch.weight == 1).all()


def test_the_bonus_for_demonstrations(demos):
    sampler = Prioritized(alpha=0.4, beta=0.6, epsilon=0.001, demo_epsilon=1.0)
    replay = Replay(demos(2), sampler=sampler, capacity=2)
    add(replay, [0, 0])
    replay.update_priorities(replay.indices(), [0, 2, 0, 2])
    masses = np.array([1, 3, 0.001, 2.001]) ** 0.4
    assert frequencies(replay) == near(masses / masses.sum())
    batch = replay.sample(99)
    assert batch.weight == pytest.approx(((masses / masses.min()) ** -0.6)[batch.index])


def test_beta_schedule_and_metrics(demos):
    replay = Replay(demos(2), sampler=Prioritized(alpha=1, beta=0.5, beta_batches=4), capacity=1)
    add(replay, [0])
    replay.update_priorities([0, 1, 2], [1, 1, 2])
    for beta in 0.5, 0.625, 0.75, 0.875, 1, 1:
        assert replay.metrics()["beta"] == beta
        assert replay.sample(4).weight[-1] == pytest.approx(0.5**beta)
    assert replay.times_drawn([0, 1, 2]).tolist() == [6, 6, 12]
    expected = {"demo_share": 0.5, "mean_times_drawn": 8, "max_times_drawn": 12, "batches": 6}
    assert expected.items() <= replay.metrics().items()
    add(replay, [0])
    assert replay.times_drawn(replay.indices()).tolist() == [6, 6, 0]


@pytest.mark.parametrize("sampler", [Uniform(), ActionBalanced(), Prioritized()])
def test_a_fixed_or_scheduled_share(demos, sampler):
    dataset = demos(3)
    fixed = Replay(dataset, sampler=sampler, capacity=50, demo_fraction=0.25)
    assert fixed.sample(8).is_demo.all()
    add(fixed, [0] * 50)
    assert {fixed.sample(8).is_demo.sum() for _ in range(20)} == {2}
    assert np.mean([fixed.sample(2).is_demo.mean() for _ in range(800)]) == pytest.approx(
        0.25, abs=0.03
    )
    falling = Replay(
        dataset, sampler=sampler, capacity=5, demo_fraction=lambda n: max(1 - n / 4, 0)
    )
    add(falling, [0])
    assert [falling.sample(8).is_demo.sum() for _ in range(6)] == [8, 6, 4, 2, 0, 0]


def test_weights_undo_priorities_but_not_a_fixed_share(demos):
    replay = Replay(demos(2), sampler=Prioritized(alpha=1, beta=1), capacity=3, demo_fraction=0.5)
    add(replay, [0] * 3)
    replay.update_priorities(replay.indices(), [100, 300, 1, 1, 2])
    batch = replay.sample(2400)
    totals = np.bincount(batch.index, batch.weight)
    assert totals / totals.sum() == near([1 / 4, 1 / 4, 1 / 6, 1 / 6, 1 / 6])


def test_a_late_update_for_an_evicted_row_is_ignored():
    replay = Replay(sampler=Prioritized(alpha=1), capacity=2)
    add(replay, [0, 0])
    old = replay.indices()
    add(replay, [0, 0])
    replay.update_priorities(old, [1000, 1])
    assert not set(old) & set(replay.indices()) and frequencies(replay) == near([0.5, 0.5])
    with pytest.raises(IndexError, match="evicted"):
        replay[old]


@pytest.mark.parametrize(
    ("index", "errors", "message"),
    [
        ([0, 1], [5, np.nan], "NaN"),
        ([0, 2], [5, np.inf], "infinity"),
        ([0, 1], [[5], [5]], r"shape \(2,\)"),
        ([0, 1], 5, r"shape \(2,\)"),
        ([0, 99], [5, 5], "99 is out of range"),
        ([0, -1], [5, 5], "-1 is out of range"),
        ([0.0], [5], "integers"),
    ],
)
def test_a_wrong_update_changes_nothing(demos, index, errors, message):
    replay = Replay(demos(2), sampler=Prioritized(), capacity=2)
    add(replay, [0])
    before = repr(replay.state_dict())
    with pytest.raises((UsageError, IndexError), match=message):
        replay.update_priorities(index, errors)
    assert repr(replay.state_dict()) == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Prioritized(alpha=-1), "alpha"),
        (lambda: Prioritized(beta=2), "beta"),
        (lambda: Replay(), "nothing to sample"),
        (lambda: Replay("out"), "demoprep.open"),
        (lambda: Replay(capacity=-1), "capacity"),
        (lambda: Replay(capacity=1, demo_fraction=1.5), "demo_fraction"),
        (lambda: Replay(capacity=1, sampler=Prioritized), "sampler must be"),
        (lambda: Replay(capacity=1).sample(1), "is empty"),
    ],
)
def test_wrong_settings(make, message):
    with pytest.raises(UsageError, match=message):
        make()


@pytest.mark.parametrize(("share", "epsilon"), [(None, 0), (0.5, 0), (1.0, 1e-6)])
def test_a_row_that_cannot_be_drawn_does_not_shrink_the_weights(demos, share, epsilon):
    sampler = Prioritized(alpha=1, beta=1, epsilon=epsilon)
    replay = Replay(demos(2), sampler=sampler, capacity=3, demo_fraction=share)
    add(replay, [0] * 3)
    replay.update_priorities(replay.indices(), [0.1, 0.1, 0.1, 0.1, 0])
    assert replay.sample(20).weight.min() > 0.6
