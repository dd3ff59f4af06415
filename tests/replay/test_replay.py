"""An agent's steps give the rows that converting them would."""

import pickle
import tempfile

import numpy as np
import oracle
import pytest
from helpers import assert_same, flatten, id_episodes, numbered
from hypothesis import given, settings
from hypothesis import strategies as st

import demoprep
from demoprep import Recipe, UsageError
from demoprep.replay import ActionBalanced, Prioritized, Replay, SequenceReplay, Uniform, lanes

NUMBERING = ["index", "episode", "is_demo"]


def steps_of(trajectory):
    """The arguments of `extend`."""
    obs = trajectory.observations | {"pov": trajectory.frames}
    last = np.arange(len(trajectory)) == len(trajectory) - 1
    return {
        "obs": {name: values[:-1] for name, values in obs.items()},
        "action": trajectory.actions["id"],
        "reward": trajectory.rewards,
        "next_obs": {name: values[1:] for name, values in obs.items()},
        "terminated": last & (not trajectory.truncated),
        "truncated": last & trajectory.truncated,
    }


def part(steps, chosen):
    return {k: part(v, chosen) if isinstance(v, dict) else v[chosen] for k, v in steps.items()}


def joined(episodes):
    first = episodes[0]
    if not isinstance(first, dict):
        return np.concatenate(episodes)
    return {key: joined([episode[key] for episode in episodes]) for key in first}


@st.composite
def plays(draw):
    made = []
    for episode in range(draw(st.integers(1, 4))):
        ids = draw(st.lists(st.sampled_from([2, 2, 2, 3, 3, 1, -1]), min_size=1, max_size=16))
        rewards = np.random.default_rng(episode).choice([0, 0, 1, -1, 2.5], len(ids))
        made.append(numbered(episode, ids, rewards, truncated=draw(st.booleans())))
    return made


def id_recipe(chosen):
    episodes = {"goal_return": chosen["episodes"].get("goal_return")}
    fixed = {"frame_skip": 1, "episodes": episodes, "actions": {"kind": "ids", "count": 4}}
    return Recipe(**chosen | fixed)


buffer_settings = st.fixed_dictionaries(
    {
        "n_step": st.integers(1, 4),
        "spare": st.sampled_from([0, 1, 8, 99]),
        "chunk": st.sampled_from([1, 1, 5, 99]),
        "macros": st.booleans(),
    }
)


@settings(max_examples=settings().max_examples * 3 // 4)
@given(plays(), oracle.recipes(), st.lists(buffer_settings, min_size=3, max_size=3))
def test_steps_give_the_converters_rows_also_after_the_ring_wraps(episodes, chosen, buffers):
    with tempfile.TemporaryDirectory() as folder:
        demoprep.convert(episodes, folder, id_recipe(chosen), shard_size="1MB")
        for buffer in buffers:
            assert_steps_give_the_rows(episodes, folder, **buffer)


def assert_steps_give_the_rows(episodes, folder, n_step, spare, chunk, macros):
    dataset = demoprep.open(folder, n_step=n_step, macros=macros)
    capacity = max(map(len, dataset.macros.values()), default=1) + n_step - 1 + spare
    replay, expected = Replay(dataset, capacity=capacity), dataset[:]
    firsts = np.cumsum([0, *map(len, episodes)])
    starts = firsts[expected.episode] + expected.step
    steps, seen = joined([steps_of(episode) for episode in episodes]), {}
    for first in range(0, firsts[-1], chunk):
        if chunk == 1:
            replay.add(**part(steps, first))
        else:
            replay.extend(**part(steps, slice(first, first + chunk)))
        added = min(first + chunk, firsts[-1])
        ids = replay.indices()[len(dataset) :]
        due = np.flatnonzero(
            (starts >= added - capacity) & (starts + expected.n_step.duration <= added)
        )
        if added in firsts:
            assert len(ids) == len(due)
        # A row waits for a whole n-step target, and in segment mode for a macro that may yet come.
        late = starts[due] + expected.duration[due] + n_step + 4 <= added
        assert late.sum() <= len(ids) <= len(due) and len(replay) == len(dataset) + len(ids)
        if len(ids):
            batch = replay[ids]
            assert_same(batch, dataset[due[: len(ids)]], NUMBERING)
            assert np.array_equal(batch.episode, len(episodes) + expected.episode[due[: len(ids)]])
            assert all(seen.setdefault(i, row) == row for i, row in zip(ids, due, strict=False))


def test_a_ring_of_10_after_25_steps_mixes_no_stacks():
    replay = Replay(capacity=10)
    replay.extend(**part(steps_of(numbered(0, [0] * 30)), slice(25)))
    batch = replay[replay.indices()]
    assert batch.step.tolist() == batch.obs["tick"].tolist() == list(range(15, 25))
    assert np.array_equal(batch.obs["pov"][:, :, 0, 0, 2], batch.step[:, None] + np.arange(-3, 1))


def test_a_row_is_drawn_as_soon_as_it_is_complete():
    recipe = Recipe(actions={"count": 3}, macros={"mode": "segment", "define": {"m": [0, 1, 2]}})
    replay, steps = (
        Replay(recipe=recipe, capacity=9, n_step=2),
        steps_of(numbered(0, [2, 0, 1, 2, 0, 0, 1])),
    )
    sizes = []
    for step in range(6):
        replay.add(**part(steps, step))
        sizes.append(len(replay))
    replay.end_episode()
    batch = replay[replay.indices()]
    assert sizes == [0, 1, 1, 1, 2, 3] and batch.action.tolist() == [2, 3, 0, 0]
    assert batch.truncated.tolist() == [False, False, False, True]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    out = tmp_path_factory.mktemp("replay") / "out"
    recipe = Recipe(macros={"define": {"m": [0, 1]}}, reward={"macro_bonus": 0.1, "steps": ["log"]})
    return demoprep.convert(id_episodes([12, 3, 8, 9]), out, recipe)


def test_everything_combines_in_one_line(dataset):
    replay = Replay(dataset, sampler=Prioritized(), capacity=20, n_step=3)
    for episode in id_episodes([9, 15], seed=1):
        replay.extend(**steps_of(episode), extras={"log_prob": -episode.rewards})
    batch = replay.sample(300)
    assert_same(batch, replay[batch.index])
    assert_same(replay[batch.index[::-1]], {k: v[::-1] for k, v in flatten(batch).items()})
    assert set(zip(batch.is_demo, batch.duration, strict=True)) == {
        (d, n) for d in (0, 1) for n in (1, 2)
    }
    assert np.array_equal(batch.extras["log_prob"], np.where(batch.is_demo, 0, -1.0 - batch.step))
    assert replay[[0]].extras["log_prob"].tolist() == [0]
    assert_same(
        replay[range(len(dataset))],
        demoprep.open(dataset.path, n_step=3)[:].__dict__
        | {"extras": {"log_prob": np.zeros(len(dataset))}}
        | {"probability": np.full(len(dataset), 1 / len(replay), np.float32)},
    )


def test_live_frames_are_shaped_and_controls_are_what_the_id_plays(source, out):
    dataset = demoprep.convert(source, out, "dqfd")
    replay, red = Replay(dataset, capacity=5), np.full((64, 64, 3), [255, 0, 0], np.uint8)
    replay.add(red, dataset.action_names.index("turn_left"), 3, red, terminated=True)
    batch = replay[[len(dataset)]]
    assert (batch.obs["pov"] == 76).all() and batch.reward == pytest.approx(np.log(4))
    assert batch.controls["camera"].tolist() == [[0, -5]]
    assert {k: v.dtype for k, v in flatten(batch).items()} == {
        k: v.dtype for k, v in flatten(dataset[0]).items()
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": 3}, "add a macro as its steps"),
        ({"action": 9}, "ids run from 0 to 2"),
        ({"action": 0.5}, "integers"),
        ({"reward": np.nan}, "reward holds NaN"),
        ({"terminated": 2}, "true or false"),
        ({"priority": np.inf}, "priority holds NaN"),
        ({"extras": {"new": 1}}, "extras must have"),
        ({"controls": {"idd": 1}}, "did you mean 'id'"),
        (
            {"next_obs": {"pov": np.zeros((4, 2, 2, 3), np.uint8), "tick": 1, "place": [0, 0]}},
            "one uint8 frame",
        ),
        (
            {"next_obs": {"pov": np.zeros((2, 2, 3), np.uint8), "tick": 1.5, "place": [0, 0]}},
            "1.5, which is no value",
        ),
        ({"next_obs": {"pov": np.zeros((2, 2, 3), np.uint8), "tick": 1}}, "lacks place"),
        (
            {"obs": {"pov": np.zeros((2, 2, 3), np.uint8), "tick": 1, "place": [2, 3]}},
            "end_episode",
        ),
    ],
)
def test_a_wrong_step_changes_nothing(dataset, change, message):
    replay, steps = (
        Replay(dataset, sampler=Prioritized(), capacity=3),
        steps_of(id_episodes([5])[0]),
    )
    replay.add(**part(steps, 0))
    before = pickle.dumps(replay.state_dict())
    with pytest.raises(UsageError, match=message):
        replay.add(**part(steps, 1) | change)
    assert pickle.dumps(replay.state_dict()) == before


def double(total, length):
    return 2 * total


def test_a_custom_function_is_needed_only_for_the_agent(out):
    episode = numbered(0, [0, 1])
    dataset = demoprep.convert(
        episode, out, Recipe(macros={"define": {"m": [0, 1]}}), macro_reward=double
    )
    assert len(Replay(dataset).sample(2)) == 2
    for function, message in (None, "hand it over again"), (max, "not the function"):
        with pytest.raises(UsageError, match=message):
            Replay(dataset, capacity=9, macro_reward=function)
    replay = Replay(dataset, capacity=9, macro_reward=double)
    replay.extend(**steps_of(episode))
    assert replay[replay.indices()].reward.tolist() == [1, 2, 6] * 2


def test_whole_episodes_convert_again(dataset, tmp_path):
    replay, episodes = Replay(dataset, capacity=20), id_episodes([9, 6, 7, 5], seed=2)
    episodes[2] = numbered(2, [1] * 7, truncated=True)
    replay.extend(**part(joined([steps_of(episode) for episode in episodes]), slice(-1)))
    recipe = Recipe(macros={"discover": 2})
    again = demoprep.convert(replay.trajectories(), tmp_path / "again", recipe)
    direct = recipe.replace(reward={"macro_bonus": 0.1, "steps": ["log"]})
    assert_same(again[:], demoprep.convert(episodes[1:3], tmp_path / "direct", direct)[:])


@pytest.mark.parametrize(
    ("kind", "options", "has_demos"),
    [
        (Replay, {"sampler": Uniform()}, False),
        (Replay, {"sampler": ActionBalanced(), "demo_fraction": 0.3}, True),
        (Replay, {"sampler": Prioritized(beta_batches=20), "n_step": 2}, True),
        (SequenceReplay, {"sampler": Uniform(), "length": 2, "burn_in": 1}, True),
        (SequenceReplay, {"sampler": Prioritized(), "length": 2, "burn_in": 1}, False),
    ],
)
def test_a_run_that_restarts_at_every_step_draws_the_same(dataset, kind, options, has_demos):
    def make(seed):
        return kind(dataset if has_demos else None, capacity=7, seed=seed, **options)

    steps = joined([steps_of(episode) for episode in id_episodes([9, 2, 14], seed=3)])
    unbroken, restarted = make(1), make(1)
    for step in range(25):
        state, restarted = pickle.dumps(restarted.state_dict()), make(2)
        restarted.load_state_dict(pickle.loads(state))
        restarted = pickle.loads(pickle.dumps(restarted))
        batches = []
        for replay in unbroken, restarted:
            replay.add(**part(steps, step))
            if step > 2:
                batches.append(replay.sample(6))
                replay.update_priorities(batches[-1].index, batches[-1].reward)
        if batches:
            assert_same(*batches)
    with pytest.raises(UsageError, match="capacity = 7"):
        kind(dataset if has_demos else None, capacity=8, **options).load_state_dict(
            unbroken.state_dict()
        )


def test_the_reference_windows(out):
    dataset = demoprep.convert(numbered(0, np.arange(1, 13)), out)
    batch = SequenceReplay(dataset, length=5, burn_in=3)[[0, 1, 2]]
    expected = np.array(
        [[0, 0, 0, 1, 2, 3, 4, 5], [3, 4, 5, 6, 7, 8, 9, 10], [8, 9, 10, 11, 12, 0, 0, 0]]
    )
    assert np.array_equal(batch.action, expected) and np.array_equal(batch.reward, expected)
    assert np.array_equal(batch.valid, expected > 0) and np.array_equal(batch.first, expected == 1)
    assert np.array_equal(batch.learn, (expected > 0) & (np.arange(8) >= 3))
    assert np.array_equal(
        batch.previous_action, np.where(expected == 1, -1, (expected - 1).clip(0))
    )
    assert not batch.obs["pov"][~batch.valid].any() and batch.weight.shape == (3,)
    steps = {
        k: v[batch.valid]
        for k, v in flatten(batch).items()
        if v.ndim > 1 and k in flatten(dataset[0])
    }
    assert_same(
        steps, {k: v for k, v in flatten(dataset[expected[batch.valid] - 1]).items() if k in steps}
    )


@pytest.fixture(scope="module")
def short_episodes(tmp_path_factory):
    """Episodes with some unlabelled steps and both kinds of end, and their dataset."""
    rng = np.random.default_rng(0)
    episodes = [
        numbered(number, rng.integers(-1, 4, steps), truncated=number % 2 == 0)
        for number, steps in enumerate([5, 1, 16, 2, 3, 10, 1, 6, 4])
    ]
    out = tmp_path_factory.mktemp("short") / "out"
    return episodes, demoprep.convert(episodes, out, Recipe(actions={"count": 4}), shard_size="1MB")


@given(
    st.sets(st.integers(0, 8), min_size=1, max_size=3).map(sorted),
    st.integers(1, 5),
    st.integers(0, 4),
    st.integers(1, 3),
    st.sampled_from([0, 3, 99]),
)
def test_the_agents_sequences_equal_the_demonstrations(
    short_episodes, chosen, length, burn_in, n_step, spare
):
    all_episodes, whole = short_episodes
    episodes = [all_episodes[number] for number in chosen]
    dataset = whole.subset(chosen)
    capacity = length + n_step - 1 + spare
    replay = SequenceReplay(
        dataset, length=length, burn_in=burn_in, capacity=capacity, n_step=n_step
    )
    demos, steps = len(replay), joined([steps_of(episode) for episode in episodes])
    windows = [(n, s) for n, episode in enumerate(episodes) for s in range(0, len(episode), length)]
    firsts = np.cumsum([0, *map(len, episodes)])
    twins = {demos + firsts[n] + start: number for number, (n, start) in enumerate(windows)}
    for step in range(firsts[-1]):
        replay.add(**part(steps, step))
        if len(ids := replay.indices()[demos:]):
            assert_same(replay[ids], replay[[twins[i] for i in ids]], NUMBERING)
    assert ids.tolist() == [i for i in twins if i - demos >= firsts[-1] - capacity]
    assert replay[range(demos)].learn.sum() == np.sum(steps["action"] >= 0)


def test_prioritized_sequences_use_the_mean_of_their_learning_steps(out):
    dataset = demoprep.convert(id_episodes([3, 8, 9]), out)
    replay = SequenceReplay(dataset, length=8, burn_in=4, sampler=Prioritized(alpha=1))
    batch = replay[replay.indices()]
    assert batch.learn.sum(1).tolist() == [3, 8, 8, 1] and batch.valid.sum(1).tolist() == [
        3,
        8,
        8,
        5,
    ]
    errors = np.where(batch.learn, np.array([[1], [2], [3], [4]]) * (-1) ** np.arange(12), np.nan)
    replay.update_priorities(batch.index, errors)
    assert np.bincount(replay.sample(100).index) == pytest.approx([10, 20, 30, 40], abs=1)
    with pytest.raises(UsageError, match=r"shape \(4, 12\)"):
        replay.update_priorities(batch.index, errors[:, 1:])


@pytest.mark.parametrize("zero_state", [False, True])
def test_a_sequence_carries_its_first_steps_state(zero_state):
    replay = SequenceReplay(
        length=5, burn_in=3, capacity=99, state={"h": np.zeros(2, "f4")}, zero_state=zero_state
    )
    steps = steps_of(numbered(0, [0] * 12))
    with pytest.raises(UsageError, match="extras must have .*'h'"):
        replay.extend(**steps)
    replay.extend(**steps, extras={"h": np.arange(1.0, 13)[:, None] * [1, 1]})
    expected = [[0, 0]] * 3 if zero_state else [[1, 1], [3, 3], [8, 8]]
    assert replay[replay.indices()].state["h"].tolist() == expected


@pytest.mark.parametrize("count", [1, 3, 6])
def test_lanes_run_through_whole_episodes_and_lose_no_step(dataset, count):
    batches = list(lanes(dataset, count, 5, seed=1))
    seen = []
    for lane in range(count):
        walked = [
            (batch.episode[lane], step, first)
            for batch in batches
            for step, first in zip(
                *(v[lane][batch.valid[lane]] for v in (batch.obs["tick"], batch.first)), strict=True
            )
        ]
        order = dict.fromkeys(episode for episode, _, _ in walked)
        assert walked == [(e, s, s == 0) for e in order for s in range(dataset.episodes[e].steps)]
        seen += order
    assert sorted(seen) == [0, 1, 2, 3]


def test_lanes_resume_across_epochs(dataset):
    unbroken = list(lanes(dataset, 2, 4, epochs=3))
    assert sum(batch.valid.sum() for batch in unbroken) == 3 * 32
    endless = lanes(dataset, 2, 4, epochs=None)
    for expected in unbroken:
        state, endless = endless.state_dict(), lanes(dataset, 2, 4, epochs=None)
        endless.load_state_dict(state)
        assert_same(next(endless), expected)


def test_episodes_of_a_recipe_with_a_skip_keep_their_ids_and_are_not_skipped_again(
    source, out, tmp_path
):
    dataset = demoprep.convert(source, out, "dqfd")
    replay, frames = Replay(dataset, capacity=20), np.zeros((9, 64, 64, 3), np.uint8)
    replay.extend(frames[:-1], [0, 1] * 4, np.ones(8), frames[1:], np.arange(8) == 7)
    again = demoprep.convert(replay.trajectories(), tmp_path / "a", Recipe(macros={"discover": 1}))
    assert again.action_names[:12] == dataset.action_names and again.episodes[0].steps == 8
    assert demoprep.open(again.path, macros=False)[:].reward == pytest.approx([np.log(2)] * 8)
    with pytest.raises(UsageError, match="frame skip is applied already"):
        demoprep.convert(replay.trajectories(), tmp_path / "b", "dqfd")


def test_declared_columns_are_there_before_the_agents_first_step(dataset):
    replay = SequenceReplay(
        dataset, length=2, capacity=9, state={"h": np.ones(3, "f4")}, extras={"lp": 0.0}
    )
    batch = replay.sample(5)
    assert_same(batch.state, {"h": np.zeros((5, 3), "f4")})
    assert batch.extras["lp"].shape == (5, 2)


def test_a_capacity_that_could_hold_no_row_is_refused(dataset):
    with pytest.raises(UsageError, match="can take 11"):
        Replay(dataset, capacity=8, n_step=10)
    with pytest.raises(UsageError, match="can take 80"):
        SequenceReplay(dataset, length=80, capacity=64)


def test_equal_settings_resume_and_half_a_state_does_not(dataset):
    state = Replay(dataset, sampler=Prioritized(alpha=1)).state_dict()
    replay = Replay(dataset, sampler=Prioritized(alpha=np.float64(1)))
    replay.load_state_dict(state)
    del state["rng"]
    with pytest.raises(UsageError, match="no saved state"):
        replay.load_state_dict(state)
    with pytest.raises(TypeError):
        list(replay)


def test_a_buffer_goes_on_after_its_dataset_is_closed(dataset):
    with demoprep.open(dataset.path) as opened:
        replay = Replay(opened)
    assert_same(pickle.loads(pickle.dumps(replay)).sample(5), replay.sample(5))
