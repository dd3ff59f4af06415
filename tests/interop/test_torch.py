import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, flatten, id_episodes

import demoprep
from demoprep.replay import MixInBuffer, Prioritized, Replay, RingBuffer, SequenceReplay

torch = pytest.importorskip("torch")
from torch_ranks import process_context  # noqa: E402

from demoprep.interop.torch import TorchDataset, to_tensors  # noqa: E402


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    out = tmp_path_factory.mktemp("torch")
    demoprep.convert(id_episodes([20, 1, 33, 7]), out)
    return demoprep.open(out, n_step=2)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize(("method", "workers"), [("fork", 2), ("forkserver", 1)])
def test_a_loader_with_workers_gives_each_row_once_and_right(dataset, method, workers):
    expected = list(dataset.batches(8, shuffle="transitions", seed=3, epochs=2))
    source = TorchDataset(dataset, 8, shuffle="transitions", seed=3)
    loader = torch.utils.data.DataLoader(
        source,
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=process_context(method),
        persistent_workers=True,
    )
    for epoch in range(2):
        source.set_epoch(epoch)
        batches = list(loader)
        assert len(batches) == len(loader) and torch.is_tensor(batches[0].obs["pov"])
        assert sorted(torch.cat([batch.index for batch in batches]).tolist()) == list(range(61))
        for batch, same in zip(batches, expected[epoch * len(loader) :], strict=False):
            assert_same(batch, same)


def test_ranks_and_workers_together(dataset):
    loaders = [
        torch.utils.data.DataLoader(
            TorchDataset(dataset, 5, shuffle="episodes", rank=rank, world_size=3),
            batch_size=None,
            num_workers=2,
        )
        for rank in range(3)
    ]
    ranks = [[batch.index.tolist() for batch in loader] for loader in loaders]
    assert {len(batches) for batches in ranks} == {5}
    assert sorted(row for batches in ranks for batch in batches for row in batch) == list(range(61))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_gives_the_batches_of_clips(dataset, workers):
    clips = dataset.clips(4)
    source = TorchDataset(clips, batch_size=8, shuffle=True)
    loader = torch.utils.data.DataLoader(source, batch_size=None, num_workers=workers)
    for batch, same in zip(loader, clips.batches(8, shuffle=True), strict=True):
        assert isinstance(batch, demoprep.ClipBatch) and len(batch) == len(same)
        assert_same(batch, same)


VIEWS = {
    "rows": lambda dataset: dataset,
    "windows": lambda dataset: dataset.windows(obs=[-1, 0], actions=range(8)),
    "mix": lambda dataset: demoprep.mix(map(VIEWS["windows"], dataset.split(0.5)), [1, 3]),
}


@pytest.mark.parametrize("name", ["windows", "mix"])
@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_workers_give_windows_and_mixes(dataset, name, shuffle):
    view = VIEWS[name](dataset)
    source = TorchDataset(view, 8, shuffle=shuffle)
    batches = list(torch.utils.data.DataLoader(source, batch_size=None, num_workers=2))
    expected = list(view.batches(8, shuffle=shuffle))
    assert to_tensors(batches[0]).obs["pov"].shape == (8, 2, 3, 2, 2)
    assert batches[0]["action_valid"].dtype == torch.bool
    assert sum(map(len, batches)) == 61
    if shuffle is True:
        for batch, same in zip(batches, expected, strict=True):
            assert_same(batch, same)


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_view_is_a_map_style_dataset(dataset, name, workers):
    view = VIEWS[name](dataset)
    order = [7, 3, 60, 7, 0, 22, 41]
    data = torch.utils.data
    for source in view, data.ConcatDataset([view]), data.Subset(view, range(61)):
        loader = data.DataLoader(source, batch_size=4, sampler=order, num_workers=workers)
        for batch, indices in zip(loader, [order[:4], order[4:]], strict=True):
            assert torch.is_tensor(batch.action)
            assert_same(batch, view[indices])

    own = data.DataLoader(view, 7, sampler=order, collate_fn=lambda items: items)
    for item, index in zip(next(iter(own)), order, strict=True):
        assert_same(item, view[index])


def test_a_loader_needs_no_import_of_ours(dataset):
    script = (
        "import sys, demoprep, torch\n"
        "loader = torch.utils.data.DataLoader(demoprep.open(sys.argv[1]).windows(), 5)\n"
        "print(next(iter(loader)).index)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, dataset.path], text=True)
    assert printed == "tensor([0, 1, 2, 3, 4])\n"


def test_workers_and_ranks_share_a_block_shuffle(out):
    dataset = demoprep.convert(id_episodes([200, 1, 150, 70]), out, compression="gzip", jobs=1)
    seen = []
    for rank in range(2):
        source = TorchDataset(dataset, 16, shuffle="blocks", rank=rank, world_size=2)
        batches = list(torch.utils.data.DataLoader(source, batch_size=None, num_workers=2))
        assert len(batches) == len(source)
        for batch in batches:
            assert_same(batch, dataset[batch.index.numpy()])
            seen += batch.index.tolist()
    assert sorted(seen) == list(range(421)) != seen


def test_a_batch_of_tensors_is_the_dataclass_and_a_mapping(dataset):
    batch = next(iter(torch.utils.data.DataLoader(TorchDataset(dataset, 5), batch_size=None)))
    assert isinstance(batch, demoprep.Batch) and isinstance(batch.n_step, type(dataset[0].n_step))
    assert len(batch) == 5 and batch.probability is None
    assert batch.sarsd()[1] is batch.action is batch["action"]
    assert batch in {batch} and batch != dataclasses.replace(batch)

    names = [field.name for field in dataclasses.fields(demoprep.Batch)]
    assert list(dataclasses.asdict(batch)) == names
    assert {*batch, "probability", "source"} == set(names) and len(batch.keys()) == len(names) - 2
    assert dataclasses.replace(batch, reward=batch.reward + 1).reward[0] == batch.reward[0] + 1
    assert_same(type(batch)(dict(batch)), dataset[:5])
    with pytest.raises(dataclasses.FrozenInstanceError):
        dataset[:5].reward = None
    with pytest.raises(TypeError):
        batch.to(torch.float16)


def test_tensors_have_channels_first(dataset):
    for batch in (
        dataset[[3, 40]],
        dataset.clips(3)[:2],
        SequenceReplay(dataset, length=3).sample(2),
    ):
        expected = {
            k: np.moveaxis(v, -1, -3) if k.endswith("pov") else v for k, v in flatten(batch).items()
        }
        expected |= {k: v.astype(np.float32) for k, v in expected.items() if k.endswith("place")}
        tensors = to_tensors(batch, "cpu")
        assert_same(tensors, expected)
        assert tensors.obs["pov"].is_contiguous() and type(tensors) is type(batch)
    assert to_tensors(batch, "meta").n_step.next_obs["pov"].device.type == "meta"


def test_live_observations_and_a_second_call(out):
    obs = to_tensors({"pov": np.zeros((4, 8, 6, 3), np.uint8), "log": np.int64(2)})
    assert obs["pov"].shape == to_tensors(obs, "meta")["pov"].shape == (4, 3, 8, 6)


def test_every_camera_of_a_batch_moves_its_channels(dataset):
    batch = dataset[:2]
    for obs in batch.obs, batch.n_step.next_obs:
        obs["wrist"] = np.zeros((2, 4, 8, 6, 1), np.uint8)
    tensors = to_tensors(batch)
    assert tensors.obs["wrist"].shape == tensors.n_step.next_obs["wrist"].shape == (2, 4, 1, 8, 6)


def test_every_camera_gets_its_channels_first(out):
    shapes = {"front": (3, 4, 6), "images.wrist": (1, 8, 5)}
    frames = {name: np.zeros((3, h, w, c), np.uint8) for name, (c, h, w) in shapes.items()}
    dataset = demoprep.convert(demoprep.Trajectory("a", [0, 1, 0], frames=frames), out)
    batch = dataset[:2]
    live = {name: values[0] for name, values in batch.obs.items()}
    moved = [to_tensors(batch).next_obs, to_tensors(batch.sarsd())[3], to_tensors(live)]
    for obs in [*moved, to_tensors(dataset.windows()[:2]).obs, to_tensors(batch.obs)]:
        assert {name: values.shape[-3:] for name, values in obs.items()} == shapes


def test_a_users_own_bytes_keep_their_axes(dataset):
    boards = np.zeros((2, 4, 8, 6, 3), np.uint8)
    assert to_tensors({"board": boards[0, 0]})["board"].shape == (8, 6, 3)
    mixin = MixInBuffer(4, 1)
    mixin.add({"obs": {"board": boards}, "reward": [0, 0]})
    assert to_tensors(mixin.sample(2))["obs"]["board"].shape == boards.shape

    batch = dataset[:2]
    batch.obs["map"] = boards[:, 0]
    batch.extras["board"] = boards
    tensors = to_tensors(batch)
    assert tensors.obs["map"].shape == (2, 8, 6, 3)
    assert tensors.extras["board"].shape == boards.shape


def test_tensors_with_gradients_go_into_a_buffer(dataset):
    replay = SequenceReplay(dataset, length=3, sampler=Prioritized(alpha=1))
    errors = torch.ones(1, 3, requires_grad=True)
    replay.update_priorities(torch.tensor([2]), errors * 1e9)
    assert replay.sample(4).index.tolist() == [2] * 4


@pytest.mark.parametrize("of_clips", [False, True])
def test_a_loader_can_pin_every_tensor(dataset, of_clips, monkeypatch):
    pinned = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: pinned.append(self) or self)
    batch = next(iter(TorchDataset(dataset.clips(3) if of_clips else dataset, 4)))
    torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert len(pinned) == len(flatten(batch))


def test_the_usual_mistakes_are_named(dataset):
    with pytest.raises(demoprep.UsageError, match="what demoprep.open returns"):
        TorchDataset(str(dataset.path), 8)
    for source in TorchDataset(dataset, 8), TorchDataset(dataset.clips(3), 8):
        with pytest.raises(demoprep.UsageError, match="batch_size=None"):
            next(iter(torch.utils.data.DataLoader(source, batch_size=4)))
    with pytest.raises(demoprep.UsageError, match="bare ndarray"):
        to_tensors(dataset[:2].obs["pov"])


def test_the_five_of_a_batch_become_tensors(dataset):
    whole, five = to_tensors(dataset[:5]), to_tensors(dataset[:5].sarsd())
    assert_same(
        dict(zip("sarnd", five, strict=True)), dict(zip("sarnd", whole.sarsd(), strict=True))
    )
    assert five[0]["pov"].shape == (5, 4, 3, 2, 2)


def test_threads_that_share_an_iterator_get_each_row_once(out):
    rows = demoprep.convert(id_episodes([200, 150]), out, jobs=1)
    batches = iter(TorchDataset(rows, 2, shuffle="transitions"))

    def read(_):
        return [index for batch in batches for index in batch.index.tolist()]

    with ThreadPoolExecutor(4) as pool:
        seen = [index for share in pool.map(read, range(4)) for index in share]
    assert sorted(seen) == list(range(350))


def test_every_buffer_takes_bfloat16():
    def halves(*values):
        return torch.tensor(values, dtype=torch.bfloat16, requires_grad=True)

    sampler = Prioritized(alpha=1, epsilon=0)
    for replay in (
        Replay(capacity=4, sampler=sampler),
        SequenceReplay(length=1, capacity=4, sampler=sampler),
    ):
        replay.extend({"x": halves(0, 1)}, [0, 0], halves(0.5, 2), {"x": halves(1, 2)})
        replay.update_priorities([0, 1], halves(1, 3))
        assert replay[[0, 1]].reward.ravel().tolist() == [0.5, 2]
        assert replay[[0, 1]].probability.tolist() == [0.25, 0.75]

    mixin = MixInBuffer(4, 1, sampler=sampler)
    mixin.add({"x": halves(0.25, 0.75)}, priority=halves(1, 1))
    mixin.update_priorities([0, 1], list(halves(1, 3)))
    batch = mixin.sample(8)
    assert batch["probability"].tolist() == batch["x"].tolist()

    ring = RingBuffer(["x"], 2)
    ring.append([halves(1.5, 2)])
    assert ring.get_batch(0)["x"].tolist() == [[1.5, 2]]


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_observations_and_controls_become_float32(dtype, out):
    values = np.arange(4, dtype=dtype)
    run = demoprep.Trajectory(
        "run", {"move": values[1:]}, [0, 0, 1], None, {"x": values}, extras={"z": values[1:]}
    )
    demoprep.convert(run, out, "raw")
    dataset = demoprep.open(out, n_step=2)
    rows = dataset[:]
    batch = to_tensors(rows)
    clips = to_tensors(dataset.clips(2)[:])
    observations = [batch.obs, batch.next_obs, batch.n_step.next_obs, clips.obs]
    observations += [to_tensors(rows.obs), to_tensors(rows.sarsd())[3]]
    assert {obs["x"].dtype for obs in observations} == {torch.float32}
    assert batch.controls["move"].dtype == clips.controls["move"].dtype == torch.float32
    assert batch.extras["z"].dtype == getattr(torch, dtype)
    assert rows.obs["x"].dtype == dtype
