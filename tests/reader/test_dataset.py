import dataclasses
import itertools
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers import assert_same, flatten, hashes, id_episodes, numbered, write_minerl
from hypothesis import given
from hypothesis import strategies as st

import demoprep
from demoprep import DatasetError, Recipe, Trajectory, UsageError
from demoprep.store import mapping

LENGTHS = [7, 1, 12, 3, 30, 2, 9]
SHUFFLES = [None, "episodes", "transitions"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    recipe = Recipe(macros={"define": {"m": [0, 1]}})
    return demoprep.convert(id_episodes(LENGTHS), folder, recipe, shard_size=3000).path


@pytest.fixture(scope="module")
def dataset(path):
    return demoprep.open(path, n_step=3)


def indices(batches):
    return [index for batch in batches for index in batch.index.tolist()]


def test_types_and_shapes_never_vary(dataset):
    full = flatten(dataset[:])
    for chosen in [], [3], 3, [7, 3, 7, 0], np.array([1, 2], np.uint8), slice(2, 9, 3):
        rows = np.arange(len(dataset))[chosen].reshape(-1)
        assert_same(flatten(dataset[chosen]), {key: full[key][rows] for key in full})
    kinds = {key: full[key].dtype.name for key in ("action", "reward", "done", "weight", "step")}
    assert list(kinds.values()) == ["int64", "float32", "bool", "float32", "int64"]
    assert full["obs/pov"].shape == (len(dataset), 4, 2, 2, 3)
    assert full["weight"].all() and full["is_demo"].all()


@pytest.mark.parametrize("wrong", [[10**6], [-1], [0.5], [[0]], [True], "a"])
def test_wrong_indices(dataset, wrong):
    with pytest.raises((IndexError, UsageError), match="rows"):
        dataset[wrong]


def test_a_batch_is_the_callers_own(dataset):
    asked = np.array([1, 1, 2])
    batch = dataset[asked]
    arrays = flatten(batch)
    for (one, a), (other, b) in itertools.combinations([*arrays.items(), ("asked", asked)], 2):
        assert not np.shares_memory(a, b), (one, other)
    expected = pickle.loads(pickle.dumps(batch))
    for array in arrays.values():
        assert array.flags.c_contiguous
        array[...] = 1
    assert_same(dataset[asked], expected)
    with pytest.raises(dataclasses.FrozenInstanceError):
        batch.action = None
    assert batch.sarsd() == (batch.obs, batch.action, batch.reward, batch.next_obs, batch.done)


def test_a_view_that_is_still_held_is_never_written_over(source, out):
    dataset = demoprep.convert(source, out)
    held = [dataset[np.arange(8) + n].next_obs["pov"][2:, -1] for n in range(12)]
    for n, frames in enumerate(held):
        assert np.array_equal(frames, dataset[np.arange(2, 8) + n].next_obs["pov"][:, -1])


@given(st.sampled_from(SHUFFLES), st.integers(2, 80), st.integers(1, 6), st.integers(0, 9))
def test_ranks_share_each_epoch_whole(dataset, shuffle, size, world, seed):
    options = {"shuffle": shuffle, "seed": seed, "world_size": world}
    ranks = [list(dataset.batches(size, rank=rank, **options)) for rank in range(world)]
    assert len({len(batches) for batches in ranks}) == 1
    assert all(0 < len(batch) <= size for batches in ranks for batch in batches)
    assert sorted(indices(itertools.chain(*ranks))) == list(range(len(dataset)))


def test_ranks_that_cannot_be_even_are_refused(dataset):
    with pytest.raises(UsageError, match="equally many batches"):
        dataset.batches(1, world_size=len(dataset) - 1)


def test_stored_order_ends_with_a_short_batch(dataset):
    batches = dataset.batches(10)
    assert len(batches) == -(-len(dataset) // 10)
    batches = list(batches)
    assert indices(batches) == list(range(len(dataset)))
    assert {len(batch) for batch in batches[:-1]} == {10}
    assert_same(batches[2], dataset[20:30])


def test_shuffled_episodes_come_one_at_a_time_and_anew_each_epoch(dataset):
    endless = dataset.batches(len(dataset), shuffle="episodes", epochs=None)
    orders = set()
    for batch in itertools.islice(endless, 5):
        episodes = [episode for episode, _ in itertools.groupby(batch.episode.tolist())]
        assert sorted(episodes) == list(range(len(LENGTHS)))
        assert all((np.diff(batch.index[batch.episode == e]) == 1).all() for e in episodes)
        orders.add(tuple(episodes))
    assert len(orders) == 5


def test_seeds_fix_the_order_and_do_not_overlap_epochs(dataset):
    def epochs(seed):
        batches = dataset.batches(1000, shuffle="transitions", seed=seed, epochs=2)
        return [tuple(batch.index) for batch in batches]

    assert epochs(1) == epochs(1)
    assert len({*epochs(1), *epochs(2)}) == 4


def test_an_epoch_longer_than_one_block_of_the_order(out):
    dataset = demoprep.convert([Trajectory("t", np.zeros(40_000, int), np.arange(40_000))], out)
    batches = list(dataset.batches(999, shuffle="transitions"))
    assert sorted(indices(batches)) == list(range(40_000))
    assert all(np.array_equal(batch.reward, batch.index) for batch in batches)


@pytest.mark.parametrize("prefetch", [0, 3])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_resume_at_every_batch(dataset, shuffle, prefetch):
    def iterator():
        return dataset.batches(9, shuffle=shuffle, seed=4, epochs=2, prefetch=prefetch)

    unbroken, running = [batch.index.tolist() for batch in iterator()], iterator()
    for position in range(len(unbroken) + 1):
        resumed = iterator()
        resumed.load_state_dict(json.loads(json.dumps(running.state_dict())))
        copied = pickle.loads(pickle.dumps(running))
        for rest in resumed, copied:
            assert [batch.index.tolist() for batch in rest] == unbroken[position:]
        next(running, None)


def test_a_state_from_other_settings_is_refused(dataset):
    state = dataset.batches(8, seed=1).state_dict()
    with pytest.raises(UsageError, match="seed = 1"):
        dataset.batches(8, seed=2).load_state_dict(state)
    with pytest.raises(UsageError, match="dataset"):
        dataset.subset([0, 1]).batches(8, seed=1).load_state_dict(state)


def test_subset(dataset):
    subset, whole = dataset.subset(["run-004", 2]), dataset[:]
    assert [episode.name for episode in subset.episodes] == ["run-002", "run-004"]
    assert_same(
        subset[:], dataset[whole.index[np.isin(whole.episode, [2, 4])]], ["index", "episode"]
    )
    assert sorted(set(subset[:].episode)) == [0, 1]
    assert sum(episode.transitions for episode in subset.episodes) == len(subset)
    assert subset.subset([1]).episodes[0].name == "run-004"
    assert list(dataset.subset([]).batches(4)) == []
    with pytest.raises(UsageError, match="did you mean 'run-00"):
        dataset.subset(["run-04"])


def test_split_is_seeded_and_disjoint(dataset):
    def names(seed):
        return [{e.name for e in part.episodes} for part in dataset.split(0.3, seed=seed)]

    train, validation = names(0)
    assert (len(train), len(validation), len(train | validation)) == (5, 2, 7)
    assert names(0) == [train, validation] != names(1)


def test_split_keeps_one_session_of_sibling_tasks_together(tmp_path, out):
    for task, number in itertools.product(
        ["MineRLNavigate-v0", "MineRLNavigateDense-v0"], range(4)
    ):
        write_minerl(tmp_path / "src" / task / f"v3_run-{number}", 9 + len(task), number)
    dataset = demoprep.convert(tmp_path / "src", out)
    assert dataset.episodes[0].name == "MineRLNavigate-v0/v3_run-0"
    for seed in range(5):
        held = dataset.split(0.25, seed=seed)[1].episodes
        assert len(held) == 2 and held[0].name[-1] == held[1].name[-1]


def test_leaving_out_next_obs(path, dataset):
    lean = demoprep.open(path, next_obs=False, n_step=3)[:]
    assert lean.next_obs == {}
    assert_same(dataclasses.replace(lean, next_obs=dataset[:].next_obs), dataset[:])


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_threads_give_the_same_batches(source, out, compression):
    rows = np.random.default_rng(0).integers(60, size=67)
    expected = demoprep.convert(source, out, compression=compression)[rows]
    assert_same(demoprep.open(out, threads=3)[rows], expected)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_forked_processes_read_right_after_the_parent_has(path):
    dataset = demoprep.open(path, threads=2).subset([0, 2, 4])
    expected, context = dataset[:], multiprocessing.get_context("fork")
    results = context.Queue()
    workers = [context.Process(target=lambda: results.put(dataset[:])) for _ in range(2)]
    for worker in workers:
        worker.start()
    for _ in workers:
        assert_same(results.get(timeout=60), expected)
    for worker in workers:
        worker.join()


def test_a_new_process_reads_right_after_the_parent_has(path):
    dataset = demoprep.open(path, threads=2).subset([0, 2, 4])
    expected = dataset[:]
    script = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)[:], sys.stdout.buffer)"
    pickled = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(dataset))
    assert_same(pickle.loads(pickled), expected)


def test_more_shards_than_open_files(out):
    demoprep.convert(id_episodes([3] * 18), out, shard_size=1, jobs=1)
    script = f"""
import resource, demoprep
from demoprep.store import mapping
resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
for mapping.JoinedMapping in mapping.JoinedMapping, mapping.SeparateMappings:
    rows = 0
    for batch in demoprep.open({str(out)!r}).batches(100, shuffle="transitions", epochs=2):
        assert (batch.obs["pov"][:, -1, 0, 0, 0] == batch.episode + 1).all()
        rows += len(batch)
    print(rows)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"108", b"108"]


@pytest.mark.parametrize(
    ("size", "compression"),
    [((7, 9), "none"), ((84, 84), "none"), ((64, 64), "none"), ((7, 9), "gzip")],
)
def test_systems_without_fixed_mappings_read_the_same(out, monkeypatch, size, compression):
    recipe = Recipe(images={"size": size}, padding="zeros")
    demoprep.convert(id_episodes(LENGTHS), out, recipe, compression=compression)
    rows = np.random.default_rng(0).permutation(sum(LENGTHS))
    dataset = demoprep.open(out, n_step=2)
    open_files = len(os.listdir("/dev/fd"))
    expected = dataset[rows]
    assert len(os.listdir("/dev/fd")) <= open_files  # Shards that are mapped one by one stay open.
    assert (expected.obs["pov"][:, -1, -1, -1, 0] == expected.episode + 1).all()
    assert (expected.obs["pov"][:, -1, 0, 0, 2] == expected.step).all()
    monkeypatch.setattr(mapping, "JoinedMapping", mapping.SeparateMappings)
    assert_same(demoprep.open(out, n_step=2)[rows], expected)


def test_reading_starts_nothing_and_writes_nothing(path):
    before = (hashes(path), set(threading.enumerate()), len(os.listdir("/dev/fd")))
    dataset = demoprep.open(path)
    assert len(indices(dataset.batches(8, shuffle="transitions"))) == len(dataset)
    assert hashes(path) == before[0] and set(threading.enumerate()) <= before[1]
    assert len(os.listdir("/dev/fd")) <= before[2] and not multiprocessing.active_children()


def test_closing(path):
    with demoprep.open(path) as dataset:
        batch, subset = dataset[:], dataset.subset([0])
    assert batch.obs["pov"][0, 0, 0, 0, 0] == 1 and len(subset[:]) == len(subset)
    with pytest.raises(UsageError, match="is closed"):
        dataset[0]


def test_an_open_dataset_never_shows_the_rows_of_its_replacement(out):
    old = demoprep.convert([numbered(0, [0, 1])], out)
    pickled = pickle.dumps(old)
    demoprep.convert([numbered(5, [1, 0])], out, overwrite=True)
    assert old[:].action.tolist() == [0, 1]
    with pytest.raises(DatasetError, match="converted anew"):
        pickle.loads(pickled)


@pytest.mark.parametrize("actions", [[1, 0], [1] * 900, [1]])
def test_shards_mapped_one_by_one_tell_an_overwrite_from_damage(out, monkeypatch, actions):
    monkeypatch.setattr(mapping, "JoinedMapping", mapping.SeparateMappings)
    old = demoprep.convert([numbered(0, [0, 1])], out)
    new = demoprep.convert([numbered(5, actions)], out, overwrite=True)
    with pytest.raises(DatasetError, match="converted anew since it was opened; open it again"):
        old[:]
    os.truncate(out / "shard-00000.h5", 100)
    with pytest.raises(DatasetError, match=r"cut short.*to repair it"):
        new[:]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"shuffle": "rows"},
        {"drop_last": 1},
        {"seed": -1},
        {"rank": 1},
        {"epochs": 1.5},
        {"prefetch": -1},
    ],
)
def test_wrong_iterator_options_fail_at_the_call(dataset, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        dataset.batches(**{"batch_size": 4} | options)


@pytest.mark.parametrize("options", [{"frame_stack": 10**9}, {"n_step": 0}, {"gamma": 2}])
def test_wrong_open_options(path, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        demoprep.open(path, **options)


@pytest.mark.parametrize("padding", ["repeat", "zeros"])
def test_shared_frames_are_the_same_frames(out, padding):
    demoprep.convert(id_episodes(LENGTHS), out, Recipe(padding=padding, macros={"discover": 1}))
    for macros in True, False:
        own, shared = (
            demoprep.open(out, n_step=3, macros=macros, share_frames=s)[:] for s in (False, True)
        )
        assert_same(own, shared)
        assert np.shares_memory(shared.obs["pov"], shared.next_obs["pov"]) != macros


@pytest.mark.parametrize("size", [1, 9, 300])
def test_iterated_batches_are_right_and_each_the_callers_own(dataset, size):
    batches = dataset.batches(size, shuffle="transitions", epochs=2)
    start = batches.state_dict()
    for _ in range(2):
        for batch in itertools.islice(batches, 20):
            assert_same(batch, dataset[batch.index])
            for array in flatten(batch).values():
                assert array.flags.c_contiguous
                array[...] = 0
        batches.load_state_dict(start)


@pytest.mark.parametrize("options", [{}, {"share_frames": True, "macros": False}])
def test_batches_that_are_all_kept_share_no_memory(path, options):
    dataset = demoprep.open(path, n_step=3, **options)
    batches = list(dataset.batches(5, shuffle="transitions", epochs=3))
    for batch in batches:
        assert_same(batch, demoprep.open(path, n_step=3, macros=not options)[batch.index])
    for one, other in itertools.combinations([flatten(batch) for batch in batches], 2):
        assert not any(np.shares_memory(one[key], other[key]) for key in one)


def test_an_iterator_of_a_closed_dataset_says_so(path):
    with demoprep.open(path) as dataset:
        batches = dataset.batches(2)
        assert indices(itertools.islice(batches, 4)) == list(range(8))
    with pytest.raises(UsageError, match="is closed"):
        next(batches)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_forked_iterator_goes_on_where_its_parent_was(dataset, prefetch):
    batches = dataset.batches(5, shuffle="blocks", prefetch=prefetch)
    next(batches)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(indices(batches)))
    child.start()
    assert results.get(timeout=60) == indices(batches) != []
    child.join()


def test_a_second_loop_over_spent_batches_warns(dataset, caplog):
    batches = dataset.batches(50)
    start = batches.state_dict()
    assert len(indices(batches)) == len(dataset) and not caplog.text
    batches.load_state_dict(start)
    assert len(indices(batches)) == len(dataset) and not caplog.text
    assert indices(batches) == [] and "used up" in caplog.text


def test_a_batch_prints_its_shapes_and_not_its_values(dataset):
    text = repr(dataset[:32])
    assert "pov: uint8[32, 4, 2, 2, 3]" in text and "action: int64[32]" in text
    assert len(text) < 1000
