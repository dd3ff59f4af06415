"""The datasets of formats 1 and 2 in data/f349451 keep their rows, splits and orders."""

import pytest
from helpers import assert_same, cli, hashes, stamps
from released import FOLDER, STORED, arrays_of, assert_gives, contents, rows, run, splits

import demoprep


@pytest.fixture(params=STORED)
def stored(request):
    return STORED[request.param]


def test_rows_splits_orders_and_fingerprint(stored):
    assert_gives(contents(stored.path), stored.expected())


def test_it_is_whole(stored):
    assert cli("verify", stored.path).status == 0
    assert cli("inspect", stored.path).status == 0


@pytest.mark.parametrize("name", ["format-1", "format-1-reward", "format-2"])
def test_the_same_call_gives_the_same_rows_today(name, out):
    stored = STORED[name]
    stored.convert(out)
    expected = {path: one for path, one in stored.expected().items() if path.startswith("rows/")}
    assert_gives(arrays_of(rows(out), "rows"), expected)


def test_the_same_call_leaves_the_dataset_as_it_is(stored, out):
    before = hashes(stored.copy_to(out))
    if len(stored.parts) == 1:
        stored.convert(out)
    else:
        stored.append(out, part=-1)
    assert hashes(out) == before
    assert_gives(contents(out), stored.expected())


def test_a_saved_recipe():
    recipe = demoprep.Recipe.load(FOLDER / "recipe.toml")
    assert recipe.fingerprint == STORED["grown"].expected()["fingerprint"]


@pytest.mark.parametrize("position", [0, -1])
def test_a_repair_keeps_rows_splits_and_saved_positions(stored, out, position):
    stored.copy_to(out)
    with demoprep.open(out) as dataset:
        batches = dataset.batches(4, shuffle="transitions")
        next(batches)
        state = batches.state_dict()
        expected = next(batches)
    sorted(out.glob("*.h5"))[position].unlink()
    kept = stamps(out)

    repaired = stored.convert(out) if len(stored.parts) == 1 else stored.append(out)
    assert kept.items() < stamps(out).items()
    assert_gives(contents(out), stored.expected())
    assert cli("verify", out).status == 0
    resumed = repaired.batches(4, shuffle="transitions")
    resumed.load_state_dict(state)
    assert_same(next(resumed), expected)


def test_an_append_keeps_the_old_shards_rows_and_sides(stored, out):
    old = demoprep.open(stored.path)
    old_shards = stamps(stored.copy_to(out))
    new = run(1, extras=stored.extras)[1:].replace(name="new")
    grown = demoprep.convert(new, out, append=True, macro_reward=stored.macro_reward)
    assert old_shards.items() < stamps(out).items()
    assert_same(grown[: len(old)], old[:])
    for split, held in splits(out).items():
        assert [name for name in held if name != "new"] == splits(stored.path)[split]
    assert cli("verify", out).status == 0


def test_a_reshape_keeps_rows_splits_orders_and_fingerprint(stored, out):
    demoprep.convert(stored.path, out, macro_reward=stored.macro_reward, shard_size="1MB")
    expected = {path: one for path, one in stored.expected().items() if "blocks" not in path}
    if stored.name == "format-1-reward":  # Its function gets today's record, with the values.
        del expected["fingerprint"]
    assert_gives(contents(out), expected)


def test_a_filter_keeps_ids_and_sides(out):
    stored = STORED["grown"]
    recipe = demoprep.Recipe(episodes={"exclude": ["run-00"]})
    filtered = demoprep.convert(stored.path, out, recipe, macro_reward=stored.macro_reward)
    old = demoprep.open(stored.path)
    assert (filtered.action_names, filtered.enums) == (old.action_names, old.enums)
    for seed in range(10):
        held = [{one.name for one in d.split(0.5, seed=seed)[1].episodes} for d in (old, filtered)]
        assert held[0] - {"run-00"} == held[1]
