"""Which epoch each pass over a `TorchDataset` is."""

import copy
import pickle
import time

import pytest
from helpers import id_episodes

import demoprep

torch = pytest.importorskip("torch")
from torch.utils.data import ChainDataset, DataLoader  # noqa: E402
from torch_ranks import process_context  # noqa: E402

from demoprep.interop.torch import TorchDataset  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")

FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}
LOADERS = {
    "no workers": {},
    "forked": FORKED,
    "persistent": FORKED | {"persistent_workers": True},
}
each_loader = pytest.mark.parametrize("options", LOADERS.values(), ids=LOADERS)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return demoprep.convert(id_episodes([20, 1, 33, 7]), tmp_path_factory.mktemp("torch") / "out")


@pytest.fixture
def shuffled(dataset):
    return TorchDataset(dataset, 16, shuffle="transitions")


@pytest.fixture
def epochs(dataset):
    """The rows of each batch of the first six epochs."""
    batches = rows(dataset.batches(16, shuffle="transitions", epochs=6))
    return [batches[first : first + 4] for first in range(0, 24, 4)]


def rows(batches):
    return [batch.index.tolist() for batch in batches]


def delay_the_second_worker(worker):
    if worker == 1:
        time.sleep(0.2)


@each_loader
def test_each_pass_is_the_next_epoch_also_after_one_that_was_left(shuffled, epochs, options):
    loader = DataLoader(shuffled, batch_size=None, **options)
    assert rows(loader) == epochs[0]
    assert next(iter(loader)).index.tolist() == epochs[1][0]
    assert rows(loader) == epochs[2]
    assert rows(DataLoader(shuffled, batch_size=None)) == epochs[3]


def test_spawned_workers_are_told_their_epoch(shuffled, epochs):
    assert rows(shuffled) == epochs[0]
    context = process_context("forkserver")
    loader = DataLoader(shuffled, batch_size=None, num_workers=2, multiprocessing_context=context)
    assert rows(loader) == epochs[1]
    assert rows(shuffled) == epochs[2]


def test_late_workers_of_overlapping_passes_with_one_seed_agree(shuffled, epochs):
    loader = DataLoader(shuffled, batch_size=None, worker_init_fn=delay_the_second_worker, **FORKED)
    passes = []
    for _ in range(2):
        torch.manual_seed(0)
        passes.append(iter(loader))
    shuffled.set_epoch(5)
    assert rows(passes[1]) == epochs[1]
    assert rows(passes[0]) == epochs[0]


@each_loader
def test_a_chosen_epoch_stays_until_the_next_choice(shuffled, epochs, options):
    loader = DataLoader(shuffled, batch_size=None, **options)
    assert rows(loader) == epochs[0]
    shuffled.set_epoch(4)
    assert rows(loader) == rows(loader) == epochs[4]
    shuffled.set_epoch(0)
    assert rows(loader) == rows(loader) == epochs[0]


@each_loader
def test_an_unused_iterator_costs_an_epoch_only_if_it_has_workers(shuffled, epochs, options):
    loader = DataLoader(shuffled, batch_size=None, **options)
    iter(loader)
    assert rows(loader) == epochs[1 if options else 0]


def test_the_workers_of_another_loader_cost_no_epoch(dataset, shuffled, epochs):
    rows(DataLoader(TorchDataset(dataset, 16), batch_size=None, **FORKED))
    assert rows(shuffled) == epochs[0]


def test_a_wrapped_dataset_counts_its_passes(shuffled, epochs):
    loader = DataLoader(ChainDataset([shuffled]), batch_size=None, **FORKED)
    assert [rows(loader), rows(loader)] == epochs[:2]


def test_copies_count_on_by_themselves(shuffled, epochs):
    rows(shuffled)
    for source in copy.deepcopy(shuffled), pickle.loads(pickle.dumps(shuffled)), shuffled:
        assert rows(DataLoader(source, batch_size=None, **FORKED)) == epochs[1]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_choice_of_a_copy_reaches_its_persistent_workers_alone(shuffled, epochs, copied):
    source = copied(shuffled)
    loader = DataLoader(source, batch_size=None, **LOADERS["persistent"])
    for epoch in 3, 5, 2:
        source.set_epoch(epoch)
        assert rows(loader) == epochs[epoch]
    assert rows(shuffled) == epochs[0]


@each_loader
def test_drop_last_leaves_only_full_batches(dataset, options):
    source = TorchDataset(dataset, 16, shuffle="transitions", drop_last=True)
    loader = DataLoader(source, batch_size=None, **options)
    expected = rows(dataset.batches(16, shuffle="transitions", drop_last=True))
    assert rows(loader) == expected
    assert len(loader) == 3 and [len(batch) for batch in expected] == [16, 16, 16]
