"""A macro reward is a pure function, and is known by its values."""

import functools
import math
import pickle
import random
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from by_hand import bytes_of
from helpers import cli, flip_bit, hashes
from released import FOLDER, STORED, assert_gives, bonus, contents, run, runs

import demoprep
from demoprep import DatasetError, Recipe, Trajectory, UsageError
from demoprep.replay import Replay
from demoprep.shaping.macro_reward import RecordedFunction

RUNS = [Trajectory(name, [0, 1, 0], [1, 2, last]) for name, last in [("a", 4), ("b", 5)]]
RECIPE = Recipe(actions={"count": 2}, macros={"define": {"pair": [0, 1]}})
WITH_FUNCTION = ["format-1-reward", "format-2", "grown"]


def halved(total, length):
    return total / 2


def rewritten(reward, steps):
    # This is `halved` under another name.
    return 0.5 * reward


def with_totals(totals):
    """A run for each total, with one macro row."""
    return [Trajectory(f"run-{n}", [0, 1], [0, total]) for n, total in enumerate(totals)]


def macro_rewards(dataset):
    rows = dataset[:]
    return rows.reward[rows.duration > 1].tolist()


def check(function, folder):
    Replay(demoprep.open(folder), capacity=9, macro_reward=function)


def record_of(function):
    return RecordedFunction(function).record


# Known by its values


def test_name_code_and_comments_do_not_count(out, tmp_path):
    first = demoprep.convert(RUNS[0], out, RECIPE, macro_reward=halved)
    other = demoprep.convert(RUNS[0], tmp_path / "other", RECIPE, macro_reward=rewritten)
    assert other.recipe.fingerprint == first.recipe.fingerprint
    assert len(Replay(first, capacity=9, macro_reward=rewritten)) == 4
    demoprep.convert(RUNS[0], out, RECIPE, macro_reward=rewritten)
    grown = demoprep.convert(RUNS, out, macro_reward=rewritten, append=True)
    assert macro_rewards(grown) == [1.5, 1.5]


def test_a_constant_in_another_module_counts(out):
    settings = types.ModuleType("settings")

    def reward(total, length):
        return total + settings.bonus

    settings.bonus = 1
    demoprep.convert(RUNS, out, RECIPE, macro_reward=reward)
    dataset = demoprep.convert(RUNS, out, RECIPE, macro_reward=reward)
    settings.bonus = 2
    with pytest.raises(DatasetError, match="reward.macro_function"):
        demoprep.convert(RUNS, out, RECIPE, macro_reward=reward)
    with pytest.raises(UsageError, match="not the function"):
        Replay(dataset, capacity=9, macro_reward=reward)


@pytest.mark.parametrize(
    "applies",
    [
        lambda total, length: length == 201,
        lambda total, length: total < -500,
        lambda total, length: 0 < total < 0.05,
    ],
)
def test_a_difference_in_a_corner_counts(applies):
    def in_a_corner(total, length):
        return total / 2 + applies(total, length)

    assert record_of(in_a_corner)["values"] != record_of(halved)["values"]


def test_a_function_need_only_work_for_the_data(out):
    def reward(total, length):
        if total != 3:
            warnings.warn("an odd total", RuntimeWarning, stacklevel=1)
        return np.log(total) + math.sqrt(total) + {2: 10}[length]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = demoprep.convert(RUNS[0], out, RECIPE, macro_reward=reward)
    assert macro_rewards(dataset) == pytest.approx([math.log(3) + math.sqrt(3) + 10])
    assert not [one for one in caught if one.category is RuntimeWarning]


def test_the_last_bits_do_not_count():
    def values(error):
        return record_of(lambda total, length: (total + error) - 3)["values"]

    assert values(0) == values(1e-15) != values(1e-3)


def test_a_lambda_has_one_record_on_every_python():
    weights = (0.5, 2)
    record = record_of(lambda r, n: r + sum([weights[i % 2] * 300 for i in range(n)][1:4]) - 1)
    assert record["values"][:16] == "bfc2467676d1f9d5"


# Pure


class Counting:
    def __init__(self):
        self.calls = 0
        self.log = []

    def __call__(self, total, length):
        self.calls += 1
        self.log.extend([total])
        return total


def test_a_function_that_counts_its_calls_stays_itself(out):
    function = Counting()
    for jobs in (2, 1):
        dataset = demoprep.convert(RUNS, out, RECIPE, macro_reward=function, jobs=jobs)
    assert dataset[:].reward.tolist() == [1, 2, 3, 4, 1, 2, 3, 5]
    assert len(Replay(dataset, capacity=9, macro_reward=function)) == 8


def test_a_cache_does_no_harm(out):
    dataset = demoprep.convert(RUNS, out, RECIPE, macro_reward=functools.cache(halved))
    assert macro_rewards(dataset) == [1.5, 1.5]


class Normalizing:
    def __init__(self, largest=1.0):
        self.largest = largest

    def __call__(self, total, length):
        self.largest = max(self.largest, total)
        return total / self.largest


def running_mean():
    totals = []

    def reward(total, length):
        totals.append(total)
        return total - sum(totals) / len(totals)

    return reward


def seeded_noise():
    generator = np.random.default_rng(0)
    return lambda total, length: total + generator.random()


def global_noise():
    return lambda total, length: total + random.random()


@pytest.mark.parametrize("make", [Normalizing, running_mean, seeded_noise, global_noise])
def test_a_function_with_state_is_refused_every_time(out, make):
    function = make()
    for _ in range(3):
        with pytest.raises(UsageError, match="gave .* and then .* two arguments alone"):
            demoprep.convert(RUNS, out, RECIPE, macro_reward=function)
    assert not out.exists()
    with pytest.raises(UsageError, match="two arguments alone"):
        Replay(capacity=9, recipe=RECIPE, macro_reward=function)


class Novelty:
    """Pays for the first sight of one total, which is not on the grid."""

    def __init__(self):
        self.is_new = True

    def __call__(self, total, length):
        if total == 37.25 and self.is_new:
            self.is_new = False
            return total + 1
        return total


class NormalizingOffTheGrid(Normalizing):
    def __call__(self, total, length):
        return super().__call__(total, length) if 33 < total < 50 else total


@pytest.mark.parametrize(
    ("make", "totals", "jobs"),
    [
        (lambda: Normalizing(largest=1e7), [2e7, 3], 1),
        (lambda: Normalizing(largest=1e7), [3, 2e7], 2),
        (Novelty, [37.25], 1),
    ],
)
def test_state_that_shows_only_on_the_data_is_refused(out, make, totals, jobs):
    sources = with_totals(totals)
    with pytest.raises(UsageError, match="two arguments alone"):
        demoprep.convert(sources, out, RECIPE, macro_reward=make(), shard_size=1, jobs=jobs)
    with pytest.raises(DatasetError):
        demoprep.open(out)


def test_a_later_episode_that_changes_an_earlier_reward_is_noticed(out):
    sources = with_totals([36, 1, 2, 48])
    with pytest.raises(UsageError, match="two arguments alone"):
        demoprep.convert(sources, out, RECIPE, macro_reward=NormalizingOffTheGrid())


class CopyingExecutor(ThreadPoolExecutor):
    """Gives each call its own copy of everything, as worker processes have."""

    def submit(self, call):
        return super().submit(pickle.loads(pickle.dumps(call)))


def test_workers_that_each_seem_pure_are_held_against_each_other(out):
    """Each shard gets a fresh copy of the function, and sees one total."""
    options = {"macro_reward": NormalizingOffTheGrid(), "shard_size": 1}
    with CopyingExecutor(2) as executor, pytest.raises(UsageError, match="two arguments alone"):
        demoprep.convert(with_totals([48, 36]), out, RECIPE, executor=executor, **options)


def test_a_buffer_refuses_state_that_shows_only_in_play():
    replay = Replay(capacity=9, recipe=RECIPE, macro_reward=Novelty())
    replay.add({"x": 0}, 0, 0.0, {"x": 1})
    with pytest.raises(UsageError, match=r"Novelty\(37.25, 2\) gave 38.25 and then 37.25"):
        replay.add({"x": 1}, 1, 37.25, {"x": 2}, terminated=True)


def test_the_command_refuses_a_file_with_state(out, tmp_path):
    (tmp_path / "count.py").write_text(
        "seen = []\ndef reward(total, length):\n    seen.append(total)\n    return len(seen)\n"
    )
    source = demoprep.convert(RUNS, tmp_path / "source", RECIPE).path
    result = cli("convert", source, out, "--macro-reward", f"{tmp_path / 'count.py'}:reward")
    assert result.status != 0
    assert "two arguments alone" in result.err


# Held against the stored rewards


def paying_from(threshold):
    """No total of the grid lies between 32 and 50."""
    return lambda total, length: total + (total > threshold)


def test_a_function_that_differs_only_off_the_grid_is_refused(out):
    sources = with_totals([1, 40, 2])
    dataset = demoprep.convert(sources[:2], out, RECIPE, macro_reward=paying_from(35), shard_size=1)
    other = paying_from(45)
    message = r"<lambda>\(40.0, 2\) gives 40.0, but 41.0 is stored"
    with pytest.raises(UsageError, match=message):
        Replay(dataset, capacity=9, macro_reward=other)

    (out / "shard-00000.h5").unlink()
    before = hashes(out)
    with pytest.raises(UsageError, match=message):
        demoprep.convert(sources, out, macro_reward=other, append=True)
    with pytest.raises(UsageError, match=message):
        demoprep.convert(sources[:2], out, RECIPE, macro_reward=other, shard_size=1)
    assert hashes(out) == before


@pytest.mark.parametrize(("macro_sum", "mode"), [("plain", "augment"), ("discounted", "segment")])
def test_rewards_that_float32_rounds_raise_no_false_alarm(out, macro_sum, mode):
    def last_digits(total, length):
        return total * 1e9 % 1

    rewards = np.arange(1, 24) / 7
    sources = [Trajectory(str(n), [0, 0, 1, 1] * 5 + [0] * 3, rewards + n) for n in range(3)]
    recipe = RECIPE.replace(
        frame_skip=2,
        episodes={"cut_ticks": 17},
        macros={"mode": mode},
        reward={"steps": ["scale:0.3"], "macro_sum": macro_sum},
    )
    assert macro_rewards(demoprep.convert(sources, out, recipe, macro_reward=last_digits))
    check(last_digits, out)

    def off_the_grid(total, length):
        """No total of the grid has so many digits."""
        return last_digits(total, length) + (round(total, 6) != total)

    with pytest.raises(UsageError, match="is stored"):
        check(off_the_grid, out)


def test_the_check_asks_once_for_rows_that_are_alike(tmp_path):
    calls = []
    for pairs in (1, 500):
        source = Trajectory("long", [0, 1] * pairs, [0.1, 0.2] * pairs)
        demoprep.convert(source, tmp_path / str(pairs), RECIPE, macro_reward=Counting())
        function = Counting()
        check(function, tmp_path / str(pairs))
        calls.append(function.calls)
    assert calls[0] == calls[1]


@pytest.mark.parametrize(
    "column", ["transitions/step", "transitions/duration", "transitions/reward", "ticks/reward"]
)
def test_damage_without_checksums_is_not_blamed_on_the_function(out, column):
    shard = STORED["format-2"].copy_to(out) / "shard-00000.h5"
    offsets = bytes_of(shard, column)[3::4]  # The high bytes of the values
    for offset in offsets:
        flip_bit(shard, offset)
    check(bonus, out)


# What the releases stored


@pytest.mark.parametrize("name", WITH_FUNCTION)
def test_a_released_dataset_takes_its_function(name, out):
    stored = STORED[name]
    stored.copy_to(out)
    flip_bit(out / "shard-00000.h5", 900)
    if len(stored.parts) == 1:
        stored.convert(out, jobs=2)
    else:
        stored.append(out)
    assert_gives(contents(out), stored.expected())

    record = demoprep.open(out).recipe.reward.macro_function
    new = run(1, extras=stored.extras).replace(name="run-20")
    grown = demoprep.convert(new, out, macro_reward=bonus, append=True)
    assert grown.episodes[-1].name == "run-20"
    assert grown.recipe.reward.macro_function == record


@pytest.mark.parametrize("name", WITH_FUNCTION)
def test_a_released_dataset_refuses_another_function_of_the_same_name(name, out):
    def bonus(total, length):
        return total + 0.501 * length

    stored = STORED[name]
    before = hashes(stored.copy_to(out))
    with pytest.raises(UsageError, match="not the function"):
        demoprep.convert(
            run(1, extras=stored.extras).replace(name="new"), out, macro_reward=bonus, append=True
        )
    with pytest.raises(UsageError, match="not the function"):
        Replay(demoprep.open(out), capacity=9, macro_reward=bonus)
    assert hashes(out) == before


def test_a_recipe_of_format_2_keeps_its_fingerprint(out, tmp_path):
    recipe = Recipe.load(FOLDER / "recipe.toml")
    converted = demoprep.convert(runs([0], extras=True), out, recipe, macro_reward=bonus)
    assert converted.recipe.fingerprint == recipe.fingerprint
    source = STORED["format-2"].path
    reshaped = demoprep.convert(source, tmp_path / "reshaped", macro_reward=bonus)
    assert reshaped.recipe == demoprep.open(source).recipe


def test_a_reshape_of_format_1_records_the_values(out):
    reshaped = demoprep.convert(STORED["format-1-reward"].path, out, macro_reward=bonus)
    assert reshaped.recipe.reward.macro_function == record_of(bonus)
