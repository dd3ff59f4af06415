"""A plain `DataLoader` of a `TorchDataset` under the real Lightning and Accelerate."""

import json
import socket

import pytest
from helpers import assert_same, cli, id_episodes, read_paint, vpt_line, write_vpt

import demoprep

torch = pytest.importorskip("torch")
accelerate = pytest.importorskip("accelerate")
lightning = pytest.importorskip("lightning")
pytest.importorskip("torchdata")
import torch_ranks  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402

from demoprep.interop.torch import TorchDataset, to_tensors  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*multi-threaded",
    "ignore:.*has `__len__` defined",
    "ignore:.*does not have many workers",
    "ignore:.*but have no `val_dataloader`",
    "ignore:.*LeafSpec",
    "error:.*infer the `batch_size`",
)

each_kind = pytest.mark.parametrize("kind", ["transitions", "n_step", "clips"])
each_kind_and_worker_count = pytest.mark.parametrize(
    ("kind", "workers"), [("transitions", 0), ("n_step", 2), ("clips", 0)]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("trainers") / "out"
    return demoprep.convert(id_episodes([20, 1, 33, 7]), out).path


@pytest.fixture(autouse=True)
def fresh_accelerate():
    """The manual's code leaves settings behind too, so they are also reset before a test."""
    torch_ranks.reset_accelerate()
    yield
    torch_ranks.reset_accelerate()


def open_kind(folder, kind):
    """Return the data, and the `shuffle` that mixes it."""
    dataset = demoprep.open(folder, n_step=2) if kind == "n_step" else demoprep.open(folder)
    return (dataset.clips(3), True) if kind == "clips" else (dataset, "transitions")


def new_loader(data, shuffle=None, workers=0):
    return DataLoader(
        TorchDataset(data, 16, shuffle=shuffle),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )


def assert_all_same(batches, expected):
    for batch, same in zip(batches, expected, strict=True):
        assert isinstance(batch, type(same)) and len(batch) == len(same)
        assert_same(batch, same)


def devices_of(batch):
    if torch.is_tensor(batch):
        return {batch.device.type}
    return set().union(*map(devices_of, batch.values()))


def brightness(batch):
    """Return (B, 1) float32, the mean pixel of each row."""
    return to_tensors(batch).obs["pov"].flatten(1).float().mean(1, keepdim=True) / 255


class Learner(lightning.LightningModule):
    """Learns a constant, and keeps the batches that it was given."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        torch.nn.init.zeros_(self.layer.bias)
        self.trained_on = []
        self.validated_on = []

    def training_step(self, batch):
        self.trained_on.append(batch)
        prediction = self.layer(brightness(batch).to(self.dtype))
        self.prediction_type = prediction.dtype
        loss = (prediction - 5).square().mean()
        self.log("loss", loss, on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.validated_on.append(batch)
        self.log("mean_index", batch.index.float().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


def new_trainer(**options):
    return lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )


@each_kind_and_worker_count
def test_lightning_trains_and_validates(folder, kind, workers):
    data, shuffle = open_kind(folder, kind)
    learner = Learner()
    trainer = new_trainer(max_epochs=2, precision="bf16-mixed")
    trainer.fit(learner, new_loader(data, shuffle, workers), new_loader(data, workers=workers))

    assert_all_same(learner.trained_on, data.batches(16, shuffle=shuffle, epochs=2))
    after_sanity_check = learner.validated_on[2:]
    assert_all_same(after_sanity_check, data.batches(16, epochs=2))
    assert learner.prediction_type == torch.bfloat16 and learner.layer.bias > 1
    # The last batch is short, so the mean is right only if `log` guessed each batch's size.
    assert trainer.callback_metrics["mean_index"] == pytest.approx((len(data) - 1) / 2)


@each_kind
def test_lightning_changes_the_precision_of_a_batch(folder, kind):
    data, _ = open_kind(folder, kind)
    learner = Learner()
    new_trainer(max_steps=1, precision="64-true", limit_val_batches=0).fit(
        learner, new_loader(data)
    )
    batch = learner.trained_on[0]
    assert batch.reward.dtype == torch.float64 and batch.obs["pov"].dtype == torch.uint8
    assert kind != "n_step" or batch.n_step.reward.dtype == torch.float64


@pytest.mark.parametrize("workers", [0, 2])
def test_lightning_loses_no_epoch_to_the_iterators_that_it_drops(folder, workers):
    data, shuffle = open_kind(folder, "transitions")
    learner = Learner()
    trainer = new_trainer(max_epochs=3, reload_dataloaders_every_n_epochs=1, limit_val_batches=0)
    trainer.fit(learner, new_loader(data, shuffle, workers))
    assert_all_same(learner.trained_on, data.batches(16, shuffle=shuffle, epochs=3))


def test_lightning_trains_from_the_video_shards_of_vpt_recordings(tmp_path, out):
    for name, ticks in ("first", 24), ("second", 19):
        lines = [vpt_line(keys=["w"], dx=tick) for tick in range(ticks)]
        write_vpt(tmp_path / "vpt" / name, lines, size=(72, 128))
    flags = ["--compression", "h264", "--size", "72x128"]
    assert cli("convert", tmp_path / "vpt", out, *flags).status == 0

    clips = demoprep.open(out).clips(4, stride=4)
    source = TorchDataset(clips, batch_size=2, shuffle=True)
    loader = DataLoader(source, batch_size=None, num_workers=2, multiprocessing_context="fork")
    learner = Learner()
    new_trainer(max_epochs=1, limit_val_batches=0).fit(learner, loader)

    assert learner.layer.bias > 1
    assert sorted(row for batch in learner.trained_on for row in batch.index) == list(range(10))
    for batch in learner.trained_on:
        assert batch.obs["pov"].shape == (2, 4, 72, 128, 3)
        _, ticks = read_paint(batch.obs["pov"].numpy())
        assert ticks.tolist() == (batch.step[:, None] + torch.arange(4)).tolist()


@each_kind
def test_both_move_every_tensor_to_the_device(folder, kind):
    data, _ = open_kind(folder, kind)
    batch = next(iter(new_loader(data)))
    assert devices_of(Learner().transfer_batch_to_device(batch, torch.device("meta"), 0)) == {
        "meta"
    }

    accelerator = accelerate.Accelerator(cpu=True)
    loader = accelerator.prepare(new_loader(data))
    accelerate.PartialState().device = torch.device("meta")
    assert devices_of(next(iter(loader))) == {"meta"}
    assert devices_of(batch) == {"cpu"}


@each_kind_and_worker_count
def test_accelerate_trains_and_validates(folder, kind, workers):
    data, shuffle = open_kind(folder, kind)
    accelerator = accelerate.Accelerator(cpu=True, mixed_precision="bf16")
    layer = Learner().layer
    model, optimizer, training, validation = accelerator.prepare(
        layer,
        torch.optim.SGD(layer.parameters(), lr=0.05),
        new_loader(data, shuffle, workers),
        new_loader(data, workers=workers),
    )
    trained_on = []
    for _ in range(2):
        for batch in training:
            trained_on.append(batch)
            optimizer.zero_grad()
            accelerator.backward((model(brightness(batch)) - 5).square().mean())
            optimizer.step()
    assert_all_same(trained_on, data.batches(16, shuffle=shuffle, epochs=2))
    assert layer.bias > 1
    gathered = [accelerator.gather_for_metrics(batch.index) for batch in validation]
    assert torch.cat(gathered).tolist() == list(range(len(data)))


def test_accelerate_takes_batches_with_no_observation(out):
    dataset = demoprep.convert([demoprep.Trajectory("blind", [0, 1, 0], [0, 0, 1])], out, jobs=1)
    loader = accelerate.Accelerator(cpu=True).prepare(new_loader(dataset))
    assert_all_same(loader, dataset.batches(16))


@pytest.mark.parametrize("dispatch", [True, False])
def test_accelerate_moves_on_after_a_pass_that_was_left_and_obeys_set_epoch(folder, dispatch):
    data, shuffle = open_kind(folder, "transitions")
    expected = list(data.batches(16, shuffle=shuffle, epochs=3))
    settings = accelerate.DataLoaderConfiguration(dispatch_batches=dispatch)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
    loader = accelerator.prepare(new_loader(data, shuffle))
    assert_same(next(iter(loader)), expected[0])
    assert_all_same(loader, expected[4:8])
    loader.set_epoch(1)
    assert_all_same([*loader, *loader], expected[4:])


def run_two_ranks(folder, results):
    """Run `torch_ranks.rank` twice over, and return each case's outcomes by rank."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    files = [results / f"{rank}.json" for rank in range(2)]
    context = torch_ranks.process_context("forkserver")
    processes = []
    for rank, file in enumerate(files):
        variables = group | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
        processes.append(context.Process(target=torch_ranks.rank, args=(folder, file, variables)))
        processes[-1].start()
    try:
        for process in processes:
            process.join(timeout=300)
        assert [process.exitcode for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (json.loads(file.read_text()) for file in files)
    return {case: [first[case], second[case]] for case in first}


@pytest.fixture(scope="module")
def outcomes(folder, tmp_path_factory):
    return run_two_ranks(folder, tmp_path_factory.mktemp("ranks"))


def joined(batches):
    return [row for batch in batches for row in batch]


@pytest.mark.parametrize(
    "case",
    [
        "lightning",
        "unprepared",
        "unprepared, early",
        "unprepared, early, spawned",
        "sharded, spawned",
    ],
)
def test_each_of_two_processes_reads_its_share(folder, outcomes, case):
    dataset = demoprep.open(folder)
    for rank in range(2):
        batches = dataset.batches(8, shuffle="transitions", epochs=2, rank=rank, world_size=2)
        assert joined(outcomes[case][rank]) == joined(batch.index.tolist() for batch in batches)


@pytest.mark.parametrize("mode", ["dispatched", "sharded"])
@pytest.mark.parametrize("case", ["transitions", "early", "workers", "blocks", "clips"])
def test_accelerate_trains_two_processes_on_every_row(outcomes, mode, case):
    row_count = 54 if case == "clips" else 61
    batch_size = 9 if case == "blocks" else 8
    repeated = row_count % 2 if mode == "dispatched" else 0
    first_rank, second_rank = outcomes[f"{mode}, {case}"]
    for first, second in zip(first_rank, second_rank, strict=True):
        rows = joined(first + second)
        assert set(rows) == set(range(row_count)) and len(rows) == row_count + repeated
        assert len(first) == len(second)
        assert {len(batch) for batch in first[:-1] + second[:-1]} == {batch_size}
    assert first_rank[0] != first_rank[1]


@pytest.mark.parametrize("mode", ["dispatched", "sharded"])
def test_accelerate_gathers_each_row_once(outcomes, mode):
    for batches in outcomes[f"{mode}, gathered"]:
        assert sorted(joined(batches)) == list(range(61))


@pytest.mark.parametrize(
    ("case", "row_count"),
    [("early, collate", 20), ("dispatched, wrapped", 61), ("sharded, wrapped", 61)],
)
def test_accelerate_loses_no_row_that_a_program_converts(outcomes, case, row_count):
    for first, second in zip(*outcomes[case], strict=True):
        assert set(first + second) == set(range(row_count))
        assert len(first + second) < row_count + 4


def test_both_processes_refuse_what_would_lose_rows(outcomes):
    for rank in range(2):
        assert "has world_size=3" in outcomes["another world size"][rank]
        assert "in_order=False" in outcomes["any order"][rank]


@pytest.mark.parametrize("mode", ["dispatched", "sharded"])
@pytest.mark.parametrize("workers", [0, 2])
def test_accelerates_stateful_setting_is_refused_only_to_resume(outcomes, mode, workers):
    for rank in outcomes[f"{mode}, stateful, {workers}"]:
        assert rank["unbroken"] == rank["plain"]
        assert "register_for_checkpointing" in rank["resumed"]
        assert rank["skipped"] == rank["plain"][1][16:]


@pytest.mark.parametrize("trainer", ["lightning", "accelerate"])
@pytest.mark.parametrize("shuffle", ["transitions", "blocks"])
def test_the_state_of_the_first_process_resumes_both(outcomes, trainer, shuffle):
    first, second = outcomes[f"resume_with_{trainer}, {shuffle}"]
    for rank in first, second:
        assert len(rank["unbroken"]) == 12
        assert rank["resumed"] == rank["unbroken"][6:]
    last_epoch = joined(first["resumed"][-4:] + second["resumed"][-4:])
    assert sorted(last_epoch) == list(range(61))
