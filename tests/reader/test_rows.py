"""Every field of every row, against the plain loops in oracle.py."""

import functools
import tempfile
from pathlib import Path

import h5py
import numpy as np
import oracle
import pytest
from helpers import assert_same, cli, id_episodes, numbered
from hypothesis import given, settings
from hypothesis import strategies as st

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.shaping.discover import discover_macros
from demoprep.shaping.macro_reward import RecordedFunction

WORKED = Trajectory("worked", [0, 5, 2], [10, 5, -4])
WORKED_MACROS = {"define": {"short": [0, 5], "long": [0, 5, 2]}}


@settings(max_examples=2 * settings().max_examples)
@given(
    oracle.trajectories(),
    oracle.recipes(),
    st.integers(1, 5),
    st.sampled_from(["none", "gzip"]),
    st.sampled_from([1, "1MB"]),
)
def test_every_row_equals_the_plain_loop(trajectories, recipe, n_step, compression, shard_size):
    with tempfile.TemporaryDirectory() as folder:
        options = {"compression": compression, "shard_size": shard_size}
        demoprep.convert(trajectories, folder, Recipe(**recipe), **options)
        for macros, stack in (True, recipe["frame_stack"]), (False, 2):
            dataset = demoprep.open(folder, n_step=n_step, macros=macros, frame_stack=stack)
            view = recipe | {"frame_stack": stack}
            rows = oracle.all_rows(trajectories, view, n_step=n_step, macros=macros)
            oracle.assert_rows(dataset[:], rows, dataset.enums)
            assert dataset[:].index.tolist() == list(range(len(rows)))
        if n_step <= 2:  # The files do not depend on it.
            assert_h5py_reads_the_same(Path(folder))
            assert cli("verify", folder).status == 0


def assert_h5py_reads_the_same(folder):
    batch, start = demoprep.open(folder)[:], 0
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as shard:
            table = shard["transitions"]
            rows = slice(start, start := start + len(table["action"]))
            frames = shard["obs/pov"][:]
            assert len(frames) == sum(shard["episodes/steps"][:] + 1)
            padded = np.concatenate([frames, np.zeros_like(frames[:1])])
            assert np.array_equal(padded[table["obs_index"][:]], batch.obs["pov"][rows])
            assert np.array_equal(padded[table["next_obs_index"][:]], batch.next_obs["pov"][rows])
            for name in table.keys() - {"obs_index", "next_obs_index", "episode"}:
                assert np.array_equal(table[name], getattr(batch, name)[rows]), name
    assert start == len(batch)


def test_worked_case(out):
    recipe = Recipe(macros=WORKED_MACROS, reward={"macro_bonus": 0.1})
    batch = demoprep.convert([WORKED], out, recipe)[:]
    assert batch.step.tolist() == [0, 1, 0, 2, 0]
    assert batch.action.tolist() == [0, 5, 6, 2, 7]
    assert batch.duration.tolist() == [1, 1, 2, 1, 3]
    assert batch.reward == pytest.approx([10, 5, 16.5, -4, 12.5556], abs=1e-4)
    assert batch.raw_reward.tolist() == [10, 5, 15, -4, 11]
    assert batch.terminated.tolist() == [False, False, False, True, True]
    assert batch.obs == {}


def per_step(total, length, share=1):
    return share * total / length


@pytest.mark.parametrize(
    ("function", "jobs"), [(per_step, 1), (lambda total, length: total / length, 2)]
)
def test_custom_function_sees_macros_only(out, function, jobs):
    sources = [WORKED, Trajectory("other", [1], [3])]
    recipe = Recipe(macros=WORKED_MACROS)
    dataset = demoprep.convert(sources, out, recipe, macro_reward=function, jobs=jobs)
    assert dataset[:].reward == pytest.approx([10, 5, 7.5, -4, 11 / 3, 3])
    assert dataset.recipe.reward.macro_function["name"] == function.__name__


def test_custom_function_must_be_handed_over_again(out, tmp_path):
    first = demoprep.convert([WORKED], out, Recipe(macros=WORKED_MACROS), macro_reward=per_step)
    with pytest.raises(UsageError, match="per_step.*hand it over again"):
        demoprep.convert(out, tmp_path / "again")
    again = demoprep.convert(out, tmp_path / "again", macro_reward=per_step)
    assert_same(first[:], again[:])
    with pytest.raises(demoprep.DatasetError, match="another recipe"):
        demoprep.convert(out, again.path, macro_reward=functools.partial(per_step, share=2))


def test_closures_with_other_constants_are_other_functions(out):
    def scaled(factor):
        return lambda total, length: factor * total

    recipe = Recipe(macros=WORKED_MACROS)
    demoprep.convert([WORKED], out, recipe, macro_reward=scaled(2))
    demoprep.convert([WORKED], out, recipe, macro_reward=scaled(2))
    with pytest.raises(demoprep.DatasetError, match="another recipe"):
        demoprep.convert([WORKED], out, recipe, macro_reward=scaled(3))


@pytest.mark.parametrize("function", [lambda r, n: float("nan"), lambda r, n: 1 / 0])
def test_a_failing_custom_function_is_named(out, function):
    with pytest.raises(UsageError, match=r"<lambda>\(15.0, 2\) failed"):
        demoprep.convert([WORKED], out, Recipe(macros=WORKED_MACROS), macro_reward=function)


def test_gamma_is_refused_only_where_rewards_hold_it(out):
    recipe = Recipe(macros=WORKED_MACROS, reward={"macro_sum": "discounted"})
    demoprep.convert([WORKED], out, recipe)
    with pytest.raises(UsageError, match="discounted with 0.99"):
        demoprep.open(out, gamma=0.5)
    assert demoprep.open(out, gamma=0.5, macros=False)[:].discount.tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        (["01010101"], {"01": 4, "0101": 2}),
        (["01", "01", "01010101"], {"01": 6, "0101": 2}),
        (["010101", "01"], {"01": 4}),
        (["0", "1", "0", "1"], {}),
        (["000"], {}),
    ],
)
def test_discovery_reference_cases(episodes, expected):
    found = discover_macros([np.array([int(c) for c in text]) for text in episodes], 8, 8)
    assert {"".join(map(str, macro)): uses for macro, uses in found.items()} == expected


def test_discovery_finds_planted_habits_and_not_their_parts(out):
    rng = np.random.default_rng(0)
    habits = [[1, 2, 3, 4], [7, 7, 8]]
    pieces = [*habits, *habits, *([noise] for noise in range(9, 20))]
    plays = [np.concatenate([pieces[n] for n in rng.integers(15, size=200)]) for _ in range(5)]
    trajectories = [numbered(n, actions) for n, actions in enumerate(plays)]
    dataset = demoprep.convert(trajectories, out, Recipe(macros={"discover": 2}))
    assert dataset.macros == {"1>2>3>4": (1, 2, 3, 4), "7*2>8": (7, 7, 8)}


def test_discovery_comes_after_the_skip_and_is_capped(out):
    trajectory = numbered(0, np.tile([0, 0, 1, 1], 64))
    recipe = Recipe(frame_skip=2, macros={"discover": 9, "max_length": 4})
    assert set(demoprep.convert([trajectory], out, recipe).macros.values()) == {
        (0, 1),
        (0, 1, 0, 1),
    }


def test_a_habit_of_one_episode_in_many_is_no_macro():
    episodes = [np.tile([0, 1], 50), *(np.array([2, 3, 4 + n]) for n in range(19))]
    assert list(discover_macros(episodes, 1, 8)) == [(2, 3)]


def test_held_keys_make_the_stated_number_of_rows(out):
    macros = {f"hold{length}": [0] * length for length in (2, 4, 8, 16, 32)}
    assert (
        len(demoprep.convert([numbered(0, [0] * 64)], out, Recipe(macros={"define": macros})))
        == 327
    )


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ({"m": [0, 9]}, "ids run from 0 to 2"),
        ({"m": [0]}, "2 to 256 steps"),
        ({"m": [0, 1], "n": [0, 1]}, "are the same"),
        ({"1": [0, 1]}, "name of another action"),
    ],
)
def test_wrong_macros(out, define, message):
    with pytest.raises(UsageError, match=message):
        demoprep.convert(id_episodes([30]), out, Recipe(macros={"define": define}))
    assert not out.exists()


def test_a_function_of_one_argument_is_refused_at_once(out):
    with pytest.raises(UsageError, match="must take two arguments"):
        demoprep.convert([WORKED], out, macro_reward=lambda total: total)


def test_the_hash_covers_tables_and_helpers_but_no_log():
    def describe(function):
        return RecordedFunction(function).record

    def make(table, factor):
        calls = []

        def helper(length):
            return table[length] * factor

        def reward(total, length):
            calls.append(length)
            return total + helper(length)

        return reward

    function = make({2: 1.0}, np.float32(1))
    before = describe(function)
    function(1, 2)
    assert describe(function) == before
    assert before not in [
        describe(make({2: 9.0}, np.float32(1))),
        describe(make({2: 1.0}, np.float32(2))),
    ]
