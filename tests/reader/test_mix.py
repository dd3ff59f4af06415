import itertools
import json
import pickle
import zlib
from unittest import mock

import numpy as np
import pytest
from helpers import assert_same, flatten, id_episodes, numbered, painted, play

import demoprep
from demoprep import Recipe, Trajectory, UsageError, mix

SHUFFLES = [False, True, "episodes", "blocks"]
VIEWS = {
    "rows": lambda path: demoprep.open(path, n_step=3),
    "windows": lambda path: demoprep.open(path).windows(obs=[-1, 0], actions=range(9)),
}


def filmed(number, ticks):
    frames = np.array([painted(number, tick, (16, 16)) for tick in range(ticks + 1)])
    steps = 1000 * number + np.arange(ticks + 1)
    return Trajectory(f"run-{number}", np.arange(ticks) % 3, steps[1:], frames, {"tick": steps})


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    root = tmp_path_factory.mktemp("mix")
    lengths = {"none": {0: 90, 1: 70, 2: 11}, "h264": {3: 23, 4: 10}, "gzip": {5: 13}}
    recipe = Recipe(padding="zeros")
    return [
        demoprep.convert(
            itertools.starmap(filmed, runs.items()), root / codec, recipe, compression=codec, jobs=1
        ).path
        for codec, runs in lengths.items()
    ]


@pytest.fixture(params=VIEWS)
def parts(request, paths):
    return [VIEWS[request.param](path) for path in paths]


def drawn(batches):
    return [pair for b in batches for pair in zip(b.source.tolist(), b.index.tolist(), strict=True)]


def assert_from_parts(batch, parts):
    found = flatten(batch)
    source = found.pop("source")
    for number, part in enumerate(parts):
        own = {path: values[source == number] for path, values in found.items()}
        assert_same(own, part[own["index"]])


@pytest.mark.parametrize("options", [{}, {"share_frames": True, "threads": 2}])
@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_plain_parts_are_gathered_together(paths, tmp_path, options, shuffle):
    runs = [filmed(number, 300) for number in (7, 8)]
    other = demoprep.convert(runs, tmp_path / "out", Recipe(padding="zeros"), shard_size=200_000)
    parts = [demoprep.open(path, n_step=2, **options) for path in (paths[0], other.path)]
    for batch in mix(parts, [1, 1]).batches(700, shuffle=shuffle):
        assert_from_parts(batch, parts)


def test_indices_run_through_the_parts(parts):
    mixed = mix(parts)
    assert len(mixed) == 171 + 33 + 13
    batch = mixed[[204, 0, 171, 204, 170]]
    assert drawn([batch]) == [(2, 0), (0, 0), (1, 0), (2, 0), (0, 170)]
    assert_from_parts(batch, parts)
    assert len(mixed[[]].source) == 0
    assert drawn(mixed.batches(50)) == drawn([mixed[:]])


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_without_weights_every_item_comes_once_an_epoch(parts, shuffle):
    everything = drawn([mix(parts)[:]])
    ranks = [
        list(mix(parts).batches(16, shuffle=shuffle, epochs=2, rank=rank, world_size=2))
        for rank in range(2)
    ]
    epochs = [drawn(ranks[0][epoch] + ranks[1][epoch]) for epoch in (slice(7), slice(7, None))]
    assert sorted(epochs[0]) == sorted(epochs[1]) == everything
    assert (epochs[0] != epochs[1]) == bool(shuffle)
    for batch in ranks[1]:
        assert_from_parts(batch, parts)


@pytest.mark.parametrize("shuffle", [None, *SHUFFLES])
def test_each_part_goes_through_its_own_epochs_at_its_weight(parts, shuffle):
    batches = list(mix(parts, weights=[2, 5, 3]).batches(31, shuffle=shuffle, epochs=10))
    for batch in batches[::5]:
        assert_from_parts(batch, parts)
    pairs = drawn(batches)
    assert np.bincount([source for source, _ in pairs]).tolist() == [434, 1085, 651]
    for number, part in enumerate(parts):
        own = [index for source, index in pairs if source == number]
        epochs = np.reshape(own[: len(own) - len(own) % len(part)], (-1, len(part)))
        assert (np.sort(epochs) == np.arange(len(part))).all()
        assert (epochs == epochs[0]).all() == (
            shuffle is False or (shuffle, number) == ("episodes", 2)
        )


def test_a_long_epoch_keeps_the_weights_and_the_order_at_any_batch_size(tmp_path):
    parts = [
        demoprep.convert(Trajectory("a", [0] * size, [0] * size), tmp_path / name)
        for name, size in {"a": 9000, "b": 9000, "c": 50}.items()
    ]
    mixed = mix(parts, weights=[0.495, 0.495, 0.01])
    for shuffle in (True, "blocks"):
        pairs = drawn(mixed.batches(500, shuffle=shuffle, epochs=3))
        assert pairs == drawn(mixed.batches(7777, shuffle=shuffle, epochs=3))
        assert pairs != drawn(mixed.batches(500, shuffle=shuffle, epochs=3, seed=1))
        sources = np.array([source for source, _ in pairs])
        assert (
            np.abs(np.bincount(sources) - np.multiply([0.495, 0.495, 0.01], len(pairs))).max() < 2
        )
        assert 0.45 < np.mean(sources[1:] == sources[:-1]) < 0.55
        a, b = ([index for source, index in pairs if source == part] for part in range(2))
        assert sorted(a[9000:18000]) == list(range(9000))
        assert a[:100] != b[:100]


@pytest.mark.parametrize("shuffle", [True, "blocks"])
@pytest.mark.parametrize("weights", [None, [1, 3, 0.5]])
def test_a_copy_resumes_at_every_batch(parts, shuffle, weights):
    mixed = mix(parts, weights)
    copy = pickle.loads(pickle.dumps(mixed))
    options = {"shuffle": shuffle, "seed": 2, "epochs": 3, "rank": 1, "world_size": 2}
    whole = list(mixed.batches(25, **options))
    batches = mixed.batches(25, **options)
    for position in range(len(whole)):
        resumed = copy.batches(25, **options)
        resumed.load_state_dict(json.loads(json.dumps(batches.state_dict())))
        assert_same(next(resumed), next(batches))
        assert drawn(resumed) == drawn(whole[position + 1 :])
    with pytest.raises(UsageError, match="saved with weights"):
        mix(parts, [1, 1, 1]).batches(25, **options).load_state_dict(batches.state_dict())


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_part_without_weight_or_items_never_comes(paths, shuffle):
    a, b, _ = map(demoprep.open, paths)
    for mixed in (mix([a, b], [0, 1]), mix([a.subset([]), b])):
        assert {source for source, _ in drawn(mixed.batches(16, shuffle=shuffle))} == {1}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "weights has 1 number for 3 parts"),
        ([1, -1, 1], r"weights\[1\] must be a finite number of 0 or more, not -1"),
        ([1, 1, float("nan")], r"weights\[2\]"),
        ([1, "1", 1], r"weights\[1\]"),
        ([0, 0, 0], "all 0"),
        (0.5, "weights must be a list"),
    ],
)
def test_wrong_weights_are_named(paths, weights, message):
    with pytest.raises(UsageError, match=message):
        mix(map(demoprep.open, paths), weights)


def test_wrong_parts_are_named(paths):
    a, b, _ = map(demoprep.open, paths)
    refused = {
        "parts is empty": [],
        "parts must be a list": a,
        r"parts\[1\] must be what demoprep.open returns": [a, paths[1]],
        r"parts\[0\] is a mix": [mix([a]), b],
        "one has rows and the other windows": [a, b.windows()],
        r"actions is \[0\] and \[0, 1\]": [a.windows(), b.windows(actions=[0, 1])],
        "frame_stack is 4 and 2": [a, demoprep.open(b.path, frame_stack=2)],
        "only one has controls/id, obs/pov": [a, demoprep.open(b.path, fields="obs/tick")],
    }
    for message, parts in refused.items():
        with pytest.raises(UsageError, match=message):
            mix(parts)
    with pytest.raises(UsageError, match=r"weights\[1\] is not 0, but its part is empty"):
        mix([a, b.subset([])], [1, 1])


def test_other_meanings_are_refused_until_they_are_left_out_or_shared(tmp_path):
    def converted(name, run, recipe=None):
        return demoprep.convert(run, tmp_path / name, recipe)

    first = converted("first", numbered(0, play(60, 0)))
    with pytest.raises(UsageError, match="first.*second.*action ids differ .*id"):
        mix([first, converted("second", numbered(1, play(60, 1)))])
    assert len(mix([first, converted("alike", numbered(1, play(60, 0)), first.recipe)])) == 120

    (run,) = id_episodes([40])
    plain = converted("plain", run)
    with pytest.raises(UsageError, match="frame_skip is 1 and 2"):
        mix([plain, converted("skip", run, Recipe(frame_skip=2))])
    with pytest.raises(UsageError, match=r"obs/pov is uint8 of shape \(2, 2, 3\) and uint8"):
        mix([plain, converted("gray", run, Recipe(images={"gray": True}))])
    macros = converted("macros", run, Recipe(macros={"discover": 1}))
    with pytest.raises(UsageError, match="action ids differ"):
        mix([plain, macros])
    assert len(mix([plain.windows(), macros.windows()])) == 80

    held = [
        converted(item, run.replace(observations={"item": [item] * 41})) for item in ("axe", "log")
    ]
    with pytest.raises(UsageError, match="codes of obs/item have other names"):
        mix(held)
    assert len(mix(demoprep.open(one.path, fields="obs/pov") for one in held)) == 80


@pytest.mark.parametrize(
    ("message", "first", "second"),
    [
        ("actions.names", *[{"actions": {"kind": "ids", "names": [*ids]}} for ids in ("lr", "rl")]),
        ("reward.steps", {}, {"reward": {"steps": ["log"]}}),
        (
            "actions.aggregate.id is 'first' and 'last'",
            *[
                {"frame_skip": 2, "actions": {"kind": "raw", "aggregate": {"id": how}}}
                for how in ("first", "last")
            ],
        ),
    ],
)
def test_equal_numbers_with_other_meanings_are_refused(tmp_path, message, first, second):
    runs = id_episodes([40], actions=2)
    parts = [
        demoprep.convert(runs, tmp_path / name, Recipe(**settings))
        for name, settings in {"first": first, "second": second}.items()
    ]
    with pytest.raises(UsageError, match=message):
        mix(parts)


def test_blocks_read_a_small_part_once_for_all_its_epochs(paths):
    plain, _, gzip = (demoprep.open(path).windows() for path in paths)
    with mock.patch("zlib.decompress", wraps=zlib.decompress) as decompress:
        pairs = drawn(mix([plain, gzip], [1, 1]).batches(32, shuffle="blocks", epochs=3))
    assert sum(source for source, _ in pairs) > 20 * len(gzip)
    assert decompress.call_count == len(gzip)
