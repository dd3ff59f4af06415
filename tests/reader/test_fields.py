"""Reading less: `fields=` and `column`."""

import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
from helpers import assert_same, flatten, flip_bit, numbered, play, vpt_line, write_vpt

import demoprep
from demoprep import DatasetError, Recipe, Trajectory, UsageError
from demoprep.replay import Replay, SequenceReplay, lanes

GROUPS = ("obs/", "next_obs/", "controls/", "extras/", "n_step/next_obs/")


@pytest.fixture(scope="module", params=["none", "h264"])
def path(request, tmp_path_factory):
    runs = [
        numbered(n, play(ticks, n), extras={"label[0]": np.arange(ticks) > 3, "id": [n] * ticks})
        for n, ticks in enumerate([20, 9, 31])
    ]
    out = tmp_path_factory.mktemp("fields")
    recipe = Recipe(macros={"discover": 2})
    return demoprep.convert(runs, out, recipe, compression=request.param, shard_size=1500).path


def only(batch, keys):
    """The arrays of a batch, less the observations, controls and extras that are not in `keys`."""
    return {
        path: values
        for path, values in flatten(batch).items()
        if not path.startswith(GROUPS) or path.removeprefix("n_step/").removeprefix("next_") in keys
    }


@pytest.mark.parametrize(
    ("fields", "keys"),
    [
        (["obs/place", "controls/[aj]*"], ["obs/place", "controls/attack", "controls/jump"]),
        ("obs/pov", ["obs/pov"]),
        (["extras/label[0]", "reward"], ["extras/label[0]"]),
        ([], []),
    ],
)
def test_every_way_of_reading_has_only_the_fields_that_match(path, fields, keys):
    ways = [
        lambda dataset: dataset[:],
        lambda dataset: dataset.subset([2])[:],
        lambda dataset: pickle.loads(pickle.dumps(dataset))[:],
        lambda dataset: dataset.windows(obs=range(-8, 1), actions=range(9))[:],
        lambda dataset: next(dataset.batches(16, shuffle="blocks")),
        lambda dataset: next(lanes(dataset, 2, 5)),
        lambda dataset: Replay(dataset).sample(8),
        lambda dataset: SequenceReplay(dataset, length=4).sample(8),
    ]
    whole = demoprep.open(path, n_step=2)
    some = demoprep.open(path, n_step=2, fields=fields)
    for read in ways:
        assert_same(read(some), only(read(whole), keys))
    assert some.statistics().keys() == {*keys, "reward", "raw_reward"}
    assert_same(some.events(), whole.events())


def test_frames_that_are_left_out_are_not_touched(out):
    frames = np.zeros((101, 64, 64, 3), np.uint8)
    demoprep.convert(Trajectory("a", [0] * 100, np.arange(100), frames), out)
    (shard,) = out.glob("shard-*.h5")
    with h5py.File(shard) as file:
        middle = file["obs/pov"].id.get_offset() + frames.nbytes // 2
    flip_bit(shard, middle)
    for shuffle in (False, "blocks"):
        batch = next(demoprep.open(out, fields="controls/*").batches(100, shuffle=shuffle))
        assert sorted(batch.reward) == list(range(100))
    with pytest.raises(DatasetError, match="fails its checksum"):
        demoprep.open(out)[:]


def test_wrong_fields_are_named(path):
    with pytest.raises(UsageError, match="'obs/plaec' matches no field; did you mean 'obs/place'"):
        demoprep.open(path, fields=["controls/*", "obs/plaec"])
    with pytest.raises(UsageError, match="each of fields must be text"):
        demoprep.open(path, fields=[3])
    with pytest.raises(UsageError, match="no field 'obs/camera'; did you mean 'controls/camera'"):
        demoprep.open(path).column("obs/camera")
    with pytest.raises(UsageError, match="open it without fields="):
        Replay(demoprep.open(path, fields="obs/*"), capacity=10)


def test_a_column_has_one_value_for_each_step(path):
    dataset = demoprep.open(path).subset([0, 2])
    steps = flatten(dataset.windows()[:])
    keys = [key for key in steps if key.startswith(GROUPS)]
    for key in [*keys, "action", "reward", "raw_reward"]:
        assert_same({key: dataset.column(key)}, {key: steps[key][:, 0]})
    assert dataset.subset([]).column("controls/camera").shape == (0, 2)


def test_a_long_column_takes_little_more_than_itself(out):
    values = np.arange(1_500_000 * 3, dtype=np.float32).reshape(-1, 3)
    run = Trajectory("a", {"vector": values}, np.zeros(len(values)))
    dataset = demoprep.convert(run, out, Recipe.load("raw"))
    tracemalloc.start()
    column = dataset.column("controls/vector")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(column, values)
    assert peak < values.nbytes + 10_000_000

    figures = dataset.statistics()["controls/vector"]  # from a sample
    np.testing.assert_allclose(figures.median, np.median(values, axis=0), rtol=0.01)
    assert_same(figures, demoprep.open(out).statistics()["controls/vector"])


def test_a_damaged_block_is_found_in_a_column_and_in_a_chunk(out):
    values = np.arange(20_000 * 7, dtype=np.float32).reshape(-1, 7)
    demoprep.convert(Trajectory("a", {"vector": values}, [0] * 20_000), out, Recipe.load("raw"))
    (shard,) = out.glob("shard-*.h5")
    with h5py.File(shard) as file:
        flip_bit(shard, file["controls/vector"].id.get_offset() + values[:10_000].nbytes)
    reads = [
        lambda dataset: dataset.column("controls/vector"),
        lambda dataset: dataset[10_000],
        lambda dataset: dataset.windows(actions=range(10_000))[5_000],
    ]
    for read in reads:
        with pytest.raises(DatasetError, match="fails its checksum"):
            read(demoprep.open(out))


def test_a_column_has_the_null_class_of_vpt_as_windows_do(tmp_path):
    log = write_vpt(tmp_path / "vpt/a", [vpt_line(), vpt_line(["w"]), vpt_line(), vpt_line(["w"])])
    dataset = demoprep.convert(log, tmp_path / "out", Recipe.load("vpt"))
    assert len(dataset) == 2
    assert (dataset.column("action") == 0).tolist() == [True, False, True, False]
