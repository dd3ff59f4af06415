"""Nothing that a release has promised goes away: no name, argument, default, recipe key or flag."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLE_DATA, id_episodes, inspect
from public_api import MODULES, describe_commands, describe_module, describe_recipe

import demoprep
from demoprep.replay import Replay, SequenceReplay, Uniform, lanes

# By name and argument. None means what leaving the argument out has always meant.
CHANGED_DEFAULTS = {("convert", "compression"): "None"}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("data/api-*.json")), ids=lambda p: p.stem)
def released(request):
    return json.loads(request.param.read_text())


def broken_promises(old, new):
    """What a program that was written against `old` would miss in `new`."""
    for name, old_arguments in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif old_arguments is not None:
            yield from broken_arguments(name, old_arguments, new[name] or {})


def broken_arguments(name, old, new):
    for argument, was in old.items():
        if argument not in new:
            yield f"{name} has lost {argument}"
            continue
        if was["place"] not in (None, new[argument]["place"]):
            yield f"{name} has another place for {argument}"
        allowed = (was["default"], CHANGED_DEFAULTS.get((name, argument), was["default"]))
        if was["default"] is not None and new[argument]["default"] not in allowed:
            yield f"{name} has another default for {argument}"
    for argument in new.keys() - old.keys():
        if new[argument]["default"] is None:
            yield f"{name} now requires {argument}"


@pytest.mark.parametrize("module", MODULES)
def test_names_and_arguments(released, module):
    if module.endswith("torch"):
        pytest.importorskip("torch")
    assert list(broken_promises(released["modules"][module], describe_module(module))) == []


def test_commands_and_flags(released):
    commands = describe_commands()
    for name, flags in released["commands"].items():
        assert set(flags) <= set(commands[name]), name


def test_recipe_keys_and_defaults(released):
    assert released["recipe"].items() <= describe_recipe().items()


def test_each_kind_of_break_is_noticed():
    seed = {"place": 1, "default": "0"}
    required = {"place": None, "default": None}
    old = {"gone": None, "lost": {"seed": seed}, "moved": {"seed": seed}, "stricter": {}}
    new = {"lost": {}, "moved": {"seed": {"place": 2, "default": "1"}}, "stricter": {"a": required}}
    assert list(broken_promises(old, new)) == [
        "gone is gone",
        "lost has lost seed",
        "moved has another place for seed",
        "moved has another default for seed",
        "stricter now requires a",
    ]


def assert_has(value, names):
    assert [name for name in names.split() if not hasattr(value, name)] == []


def test_members_of_returned_objects(out):
    """These have no name of their own to import, so the saved description cannot list them."""
    dataset = demoprep.convert(id_episodes([5, 6]), out)
    episode = dataset.episodes[0]
    assert_has(episode, "name task ticks steps transitions raw_return terminated success")
    assert_has(demoprep.open(out, n_step=2)[0].n_step, "reward next_obs discount duration")
    for iterator in dataset.batches(2), lanes(dataset, 2, 3):
        assert_has(iterator, "__len__ __next__ state_dict load_state_dict close")
    metrics = "batches demo_rows agent_rows demo_share mean_times_drawn max_times_drawn"
    assert Replay(dataset).metrics().keys() >= set(metrics.split())


def test_sequence_replay_takes_the_options_of_replay(out):
    dataset = demoprep.convert(id_episodes([5, 6]), out)
    replay = SequenceReplay(
        dataset,
        length=3,
        sampler=Uniform(),
        capacity=20,
        seed=1,
        demo_fraction=0.5,
        n_step=2,
        recipe=None,
        macro_reward=None,
        extras={"value": np.float32(0)},
    )
    assert replay.sample(2).extras["value"].shape == (2, 3)


def test_keys_of_inspect_json():
    keys = """
        path kind format_version episodes ticks steps transitions shards bytes compression lengths
        returns zero_returns longest_idle terminated primitives macros matched_exactly unlabelled
        actions fields camera warnings skipped excluded fingerprint recipe episode_list
    """
    assert inspect(SAMPLE_DATA).keys() >= set(keys.split())
