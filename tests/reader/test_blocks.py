import gc
import itertools
import pickle
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, id_episodes, numbered, play

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.reader import blocks
from demoprep.reader.dataset import view_of
from demoprep.reader.schedule import Schedule

LENGTHS = [200, 1, 35, 36, 3, 130, 67, 300]
FRAME_BYTES = 12
RECIPES = {
    "plain": Recipe(),
    "augment": Recipe(macros={"discover": 4}, padding="zeros"),
    "segment": Recipe(macros={"discover": 4, "mode": "segment"}, frame_stack=1),
    "unlabelled": Recipe.load("intro-bc"),
}


@pytest.fixture(autouse=True)
def small_pools(monkeypatch):
    """A pool is five blocks of 32 steps."""
    monkeypatch.setattr(blocks, "_POOL_BYTES", 5 * 32 * FRAME_BYTES)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    out = tmp_path_factory.mktemp("blocks")
    return demoprep.convert(id_episodes(LENGTHS), out, compression="gzip", shard_size=4000)


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for each frame that is decompressed."""
    calls = []
    decompress = zlib.decompress

    def counting(*arguments, **options):
        calls.append(1)
        return decompress(*arguments, **options)

    monkeypatch.setattr(zlib, "decompress", counting)
    return calls


def parts_of_workers(dataset, batch_size, workers):
    """What each worker of a loader would yield, in this process."""
    schedule = Schedule(view_of(dataset), batch_size, "blocks", seed=0, rank=0, world_size=1)
    return [schedule.one_pass(1, worker, workers) for worker in range(workers)]


def indices(batches):
    return np.concatenate([batch.index for batch in batches]).tolist()


@pytest.fixture(scope="module", params=RECIPES)
def folder(request, tmp_path_factory):
    runs = id_episodes(LENGTHS, actions=2)
    if request.param == "unlabelled":
        runs = [numbered(number, play(ticks, number)) for number, ticks in enumerate(LENGTHS)]
    out = tmp_path_factory.mktemp("blocks")
    return demoprep.convert(runs, out, RECIPES[request.param], shard_size=4000).path


@pytest.mark.parametrize(
    "view",
    [
        {},
        {"n_step": 50, "frame_stack": 40, "threads": 2},
        {"macros": False, "share_frames": True, "n_step": 2},
        {"next_obs": False},
    ],
)
def test_every_row_comes_once_and_is_the_row_of_its_number(folder, view):
    dataset = demoprep.open(folder, **view).subset(range(1, len(LENGTHS)))
    batches = list(dataset.batches(50, shuffle="blocks"))
    assert sorted(indices(batches)) == list(range(len(dataset)))
    for batch in batches:
        assert_same(batch, dataset[batch.index])


@pytest.mark.parametrize("batch_size", [2, 64, 500])
def test_ranks_get_equally_many_batches_and_no_row_twice(dataset, batch_size):
    ranks = [
        list(dataset.batches(batch_size, shuffle="blocks", rank=rank, world_size=3))
        for rank in range(3)
    ]
    assert len({len(batches) for batches in ranks}) == 1
    assert sorted(indices(itertools.chain(*ranks))) == list(range(len(dataset)))


def test_the_order_goes_by_seed_and_epoch_and_not_by_compression(dataset, tmp_path):
    two = indices(dataset.batches(32, shuffle="blocks", seed=1, epochs=2))
    first, second = two[: len(dataset)], two[len(dataset) :]
    assert first != second
    assert first != indices(dataset.batches(32, shuffle="blocks", seed=2))
    demoprep.convert(id_episodes(LENGTHS), tmp_path / "plain")
    plain = demoprep.open(tmp_path / "plain", n_step=3)
    assert first == indices(plain.batches(7, shuffle="blocks", seed=1))


def test_it_resumes_at_every_batch(dataset):
    batches = dataset.batches(100, shuffle="blocks", epochs=2, prefetch=2)
    for _ in range(len(batches)):
        resumed = dataset.batches(100, shuffle="blocks", epochs=2)
        resumed.load_state_dict(batches.state_dict())
        copied = pickle.loads(pickle.dumps(batches))
        expected = next(batches)
        assert_same(next(resumed), expected)
        assert_same(next(copied), expected)


def test_a_state_of_other_pools_is_refused(dataset, monkeypatch):
    state = dataset.batches(8, shuffle="blocks").state_dict()
    monkeypatch.setattr(blocks, "_POOL_BYTES", 10**4)
    with pytest.raises(UsageError, match="pool_blocks"):
        dataset.batches(8, shuffle="blocks").load_state_dict(state)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("pool_bytes", [5 * 32 * FRAME_BYTES, 10**8])
def test_each_frame_is_decoded_about_once(dataset, decoded, monkeypatch, workers, pool_bytes):
    monkeypatch.setattr(blocks, "_POOL_BYTES", pool_bytes)
    parts = parts_of_workers(dataset, 16, workers)
    assert sorted(indices(itertools.chain(*parts))) == list(range(len(dataset)))
    frames = sum(LENGTHS) + len(LENGTHS)
    assert frames <= len(decoded) < 1.15 * frames


@pytest.mark.parametrize("workers", [2, 3, 4, 7, 100])
def test_workers_that_are_asked_in_turn_give_the_short_batch_last(dataset, workers):
    parts = parts_of_workers(dataset, 17, workers)
    turns = itertools.chain.from_iterable(itertools.zip_longest(*parts))
    batches = [batch for batch in turns if batch is not None]
    assert {len(batch) for batch in batches[:-1]} == {17} and len(batches[-1]) < 17
    assert sorted(indices(batches)) == list(range(len(dataset)))


def test_a_batch_mixes_the_blocks_of_its_pool(dataset, monkeypatch):
    monkeypatch.setattr(blocks, "_POOL_BYTES", 10**8)
    batch = next(dataset.batches(64, shuffle="blocks"))
    assert {0, 2, 3, 5, 6, 7} <= set(batch.episode.tolist())


def test_a_long_reach_shrinks_the_pool_to_the_bound(dataset, monkeypatch, decoded):
    monkeypatch.setattr(blocks, "_MOST_HELD_BYTES", 200 * FRAME_BYTES)
    for n_step, pool_blocks in (5, 5), (60, 2), (200, 1):
        batches = demoprep.open(dataset.path, n_step=n_step).batches(50, shuffle="blocks")
        assert batches.state_dict()["settings"]["pool_blocks"] == pool_blocks
    far = demoprep.open(dataset.path, n_step=200)
    batches = far.batches(2, shuffle="blocks")
    batch = next(batches)
    assert len(decoded) <= 2 * 3 * 4  # No pool fits, so only the batch's own stacks are read.
    assert_same(batch, far[batch.index])


def test_threads_may_share_a_workers_batches(dataset):
    (shared,) = parts_of_workers(dataset, 16, workers=1)
    with ThreadPoolExecutor(3) as threads:
        batches = list(itertools.chain(*threads.map(list, [shared] * 3)))
    assert sorted(indices(batches)) == list(range(len(dataset)))
    for batch in batches:
        assert_same(batch, dataset[batch.index])


def test_data_without_images_or_without_episodes(out):
    dataset = demoprep.convert(Trajectory("a", np.arange(300) % 3, np.arange(300)), out)
    order = indices(dataset.batches(32, shuffle="blocks"))
    assert order != sorted(order) == list(range(300))
    assert list(dataset.subset([]).batches(32, shuffle="blocks")) == []


def test_shuffled_transitions_of_compressed_data_recommend_blocks_once(out, tmp_path, caplog):
    dataset = demoprep.convert(id_episodes([5]), out, compression="gzip")
    demoprep.convert(id_episodes([5]), tmp_path / "plain").batches(4, shuffle="transitions")
    dataset.batches(4, shuffle="blocks")
    dataset.batches(4)
    assert caplog.text == ""
    for seed in range(2):
        demoprep.open(dataset.path).batches(4, shuffle="transitions", seed=seed)
    assert caplog.text.count('shuffle="blocks" is faster') == 1


def test_one_pool_is_held_over_epochs_and_freed_with_its_iterator(out, monkeypatch):
    frames = np.ones((641, 64, 64, 3), np.uint8)
    pool_bytes = 5 * 32 * frames[0].nbytes
    monkeypatch.setattr(blocks, "_POOL_BYTES", pool_bytes)
    dataset = demoprep.convert(Trajectory("a", [0] * 640, [0] * 640, frames), out)
    gc.disable()
    tracemalloc.start()
    try:
        assert sum(map(len, dataset.batches(2, shuffle="blocks", epochs=3))) == 3 * 640
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert pool_bytes / 2 < peak < 1.7 * pool_bytes
    assert left < pool_bytes / 4
