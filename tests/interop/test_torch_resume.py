"""A run that is saved and resumed has the batches of an unbroken one."""

import io
import pickle
import subprocess
import sys
import traceback

import pytest
from helpers import id_episodes

import demoprep

torch = pytest.importorskip("torch")
accelerate = pytest.importorskip("accelerate")
lightning = pytest.importorskip("lightning")
pytest.importorskip("torchdata")
from lightning.pytorch.callbacks import ModelCheckpoint  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402
from torch_ranks import process_context, reset_accelerate  # noqa: E402
from torchdata.stateful_dataloader import StatefulDataLoader  # noqa: E402

from demoprep.interop.torch import TorchDataset  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*multi-threaded",
    "ignore:.*set_vital",
    "ignore:.*has `__len__` defined",
    "ignore:.*does not have many workers",
    "ignore:.*exists and is not empty",
    "ignore:.*LeafSpec",
    "ignore:.*but have no `val_dataloader`",
)

FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}
LOADERS = {
    "no workers": {},
    "forked": FORKED,
    "persistent": FORKED | {"persistent_workers": True},
}
each_loader = pytest.mark.parametrize("options", LOADERS.values(), ids=LOADERS)

BATCHES = 5
"""In an epoch. Of two workers, one has a batch more."""
END = "the end of a pass"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return demoprep.convert(id_episodes([20, 1, 33, 7]), tmp_path_factory.mktemp("resume") / "out")


def new_source(dataset, shuffle="transitions", kind=TorchDataset, **options):
    return kind(dataset, 13, shuffle=shuffle, **options)


def new_loader(source, **options):
    return StatefulDataLoader(source, batch_size=None, **options)


def rows(batches):
    return [batch.index.tolist() for batch in batches]


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def refusal_of(loader):
    try:
        rows(loader)
    except demoprep.UsageError as error:
        # An iterator that is left to the garbage collector waits five seconds for each worker.
        traceback.clear_frames(error.__traceback__)
        return str(error)
    pytest.fail("the pass was not refused")


def events(loader):
    """Yield the rows of every batch, and `END` after each pass, for ever."""
    while True:
        for batch in loader:
            yield batch.index.tolist()
        yield END


def take(stream, count):
    return [next(stream) for _ in range(count)]


def run_in_legs(make_loader, legs):
    """Take so many events from each new loader, which resumes from the one before."""
    seen = []
    state = None
    for count in legs:
        loader = make_loader()
        if state is not None:
            loader.load_state_dict(state)
        stream = events(loader)
        seen += take(stream, count)
        state = through_a_file(loader.state_dict())
    return seen


def assert_resumes(make_loader, legs):
    assert run_in_legs(make_loader, legs) == take(events(make_loader()), sum(legs))


# A pass is six events. These legs stop before any batch, after the first, twice in one epoch, in a
# later epoch, after a pass's last batch, after its end, and once more without having moved.
LEGS = [0, 1, 2, 5, 3, 1, 0, 8]


@pytest.mark.parametrize(
    ("shuffle", "name"),
    [
        ("transitions", "no workers"),
        ("transitions", "persistent"),
        ("blocks", "no workers"),
        ("blocks", "forked"),
    ],
)
def test_a_stateful_loader_resumes_anywhere(dataset, shuffle, name):
    assert_resumes(lambda: new_loader(new_source(dataset, shuffle), **LOADERS[name]), LEGS)


def test_a_mix_of_windows_resumes_anywhere(dataset):
    parts = [part.windows(obs=[-1, 0], actions=range(4)) for part in dataset.split(0.5)]
    mixed = demoprep.mix(parts, [1, 3])
    assert_resumes(lambda: new_loader(new_source(mixed, shuffle=True)), LEGS)


def test_spawned_workers_resume(dataset):
    options = {"num_workers": 1, "multiprocessing_context": process_context("forkserver")}
    seen = run_in_legs(lambda: new_loader(new_source(dataset), **options), [7, 6])
    assert seen == take(events(new_source(dataset)), 13)


def test_a_loader_that_seldom_asks_its_workers_for_their_state_resumes(dataset):
    options = FORKED | {"snapshot_every_n_steps": 2}
    assert_resumes(lambda: new_loader(new_source(dataset), **options), [3, 4])


@each_loader
def test_a_running_loader_goes_back_to_an_earlier_state(dataset, options):
    loader = new_loader(new_source(dataset), **options)
    stream = events(loader)
    take(stream, 2)
    state = loader.state_dict()
    expected = take(stream, 16)
    loader.load_state_dict(state)
    assert take(events(loader), 16) == expected


@pytest.mark.parametrize("options", [{}, LOADERS["persistent"]], ids=["no workers", "persistent"])
@pytest.mark.parametrize("stop", [2, BATCHES + 1])
def test_a_program_that_chooses_its_epochs_resumes(dataset, options, stop):
    def from_epoch(loader, first):
        for epoch in range(first, 9):
            loader.dataset.set_epoch(epoch)
            yield from (batch.index.tolist() for batch in loader)
            yield END

    loader = new_loader(new_source(dataset), **options)
    stream = from_epoch(loader, 4)
    take(stream, stop)
    resumed = new_loader(new_source(dataset), **options)
    resumed.load_state_dict(loader.state_dict())
    assert take(from_epoch(resumed, 4 if stop < BATCHES else 5), 7) == take(stream, 7)


class Augmented(TorchDataset):
    def __iter__(self):
        yield from super().__iter__()


@pytest.mark.parametrize("options", [{}, FORKED], ids=["no workers", "forked"])
def test_a_subclass_with_its_own_iterator_resumes(dataset, options):
    assert_resumes(lambda: new_loader(new_source(dataset, kind=Augmented), **options), [1, 5, 2])


def test_persistent_workers_refuse_to_save_such_a_subclass(dataset):
    loader = new_loader(new_source(dataset, kind=Augmented), **LOADERS["persistent"])
    assert "collate_fn" in refusal_of(loader)


def test_the_dataset_itself_resumes_anywhere(dataset):
    assert_resumes(lambda: new_source(dataset), LEGS)


@each_loader
def test_a_state_from_between_two_passes_suits_any_loader(dataset, options):
    source = new_source(dataset)
    rows(DataLoader(source, batch_size=None))
    resumed = new_source(dataset)
    resumed.load_state_dict(source.state_dict())
    assert take(events(DataLoader(resumed, batch_size=None, **options)), 12) == take(
        events(source), 12
    )


def test_an_unused_iterator_does_not_use_up_a_state(dataset):
    source = new_source(dataset)
    batches = iter(source)
    next(batches)
    resumed = new_source(dataset)
    resumed.load_state_dict(source.state_dict())
    iter(resumed)
    assert rows(resumed) == rows(batches)


def test_the_state_of_one_rank_resumes_another(dataset):
    first, second, resumed = (new_source(dataset, rank=rank, world_size=2) for rank in (0, 1, 1))
    take(events(first), 5)
    resumed.load_state_dict(first.state_dict())
    assert take(events(resumed), 7) == take(events(second), 12)[5:]


@pytest.mark.parametrize("name", ["forked", "persistent"])
def test_a_dataset_refuses_to_say_where_its_workers_are(dataset, name):
    source = new_source(dataset)
    loader = DataLoader(source, batch_size=None, **LOADERS[name])
    for epoch in range(2):
        next(iter(loader))
        with pytest.raises(demoprep.UsageError, match="StatefulDataLoader"):
            source.state_dict()
        rows(source)
        assert source.state_dict()["epoch"] > epoch


def test_a_state_that_cannot_reach_the_workers_is_refused(dataset):
    source = new_source(dataset)
    next(iter(source))
    state = source.state_dict()

    source.load_state_dict(state)
    loader = DataLoader(source, batch_size=None, **FORKED)
    assert "num_workers = 0, and here it is 2" in refusal_of(loader)

    source = new_source(dataset)
    loader = DataLoader(source, batch_size=None, **LOADERS["persistent"])
    rows(loader)
    with pytest.raises(demoprep.UsageError, match="persistent workers"):
        source.load_state_dict(state)


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"shuffle": "blocks"}, {"drop_last": True}, {"world_size": 2}], ids=str
)
def test_a_state_from_other_settings_is_refused(dataset, change):
    (setting,) = change
    with pytest.raises(demoprep.UsageError, match=f"resume with the same {setting}"):
        new_source(dataset, **change).load_state_dict(new_source(dataset).state_dict())


@pytest.mark.parametrize("options", [{}, FORKED], ids=["no workers", "forked"])
def test_a_state_from_another_dataset_is_refused(dataset, options):
    loader = new_loader(new_source(dataset.subset([0, 2])), **options)
    loader.load_state_dict(new_loader(new_source(dataset), **options).state_dict())
    assert "resume with the same dataset" in refusal_of(loader)


def test_a_state_from_another_epoch_than_the_chosen_one_is_refused(dataset):
    source = new_source(dataset)
    source.set_epoch(2)
    next(iter(source))
    source.load_state_dict(source.state_dict())
    source.set_epoch(0)
    with pytest.raises(demoprep.UsageError, match="saved in epoch 2, but set_epoch chose 0"):
        rows(source)


def test_what_is_no_state_is_refused(dataset):
    source = new_source(dataset)
    with pytest.raises(demoprep.UsageError, match="no saved state"):
        source.load_state_dict(dataset.batches(13, shuffle="transitions").state_dict())
    with pytest.raises(demoprep.UsageError, match="saved position"):
        source.load_state_dict(source.state_dict() | {"position": BATCHES + 1})


@pytest.fixture
def new_accelerator():
    def new_accelerator(**settings):
        reset_accelerate()
        config = accelerate.DataLoaderConfiguration(**settings)
        return accelerate.Accelerator(cpu=True, dataloader_config=config)

    yield new_accelerator
    reset_accelerate()


@pytest.mark.parametrize(
    ("dispatch", "name"),
    [(True, "no workers"), (False, "no workers"), (True, "persistent"), (False, "forked")],
)
def test_accelerate_resumes(dataset, new_accelerator, tmp_path, dispatch, name):
    options = LOADERS[name]
    seen = []
    # The second leg ends with the last batch of an epoch.
    for count in 7, 3, 6:
        accelerator = new_accelerator(use_stateful_dataloader=True, dispatch_batches=dispatch)
        loader = accelerator.prepare(DataLoader(new_source(dataset), batch_size=None, **options))
        if seen:
            accelerator.load_state(tmp_path)
        batches = (event for event in events(loader) if event != END)
        seen += take(batches, count)
        accelerator.save_state(tmp_path)
    assert seen == rows(dataset.batches(13, shuffle="transitions", epochs=4))[:16]


def test_a_dataset_refuses_to_say_where_accelerate_is(dataset, new_accelerator):
    source = new_source(dataset)
    next(iter(new_accelerator().prepare(DataLoader(source, batch_size=None))))
    with pytest.raises(demoprep.UsageError, match="read ahead"):
        source.state_dict()


class Recorder(lightning.LightningModule):
    """Keeps the rows that it trains on."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen = []

    def training_step(self, batch):
        self.seen.append(rows(batch) if isinstance(batch, list) else batch.index.tolist())
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def new_trainer(folder, limits, saving):
    # A resumed run writes over the later checkpoints, so the next one goes on from its own.
    checkpoints = ModelCheckpoint(
        folder, "{step}", save_top_k=-1, enable_version_counter=False, **saving
    )
    return lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=checkpoints,
        **limits,
    )


def fit(trainer, *loaders, checkpoint=None):
    recorder = Recorder()
    trainer.fit(recorder, *loaders, ckpt_path=checkpoint, weights_only=True)
    return recorder.seen


def three_epochs(dataset):
    return rows(dataset.batches(13, shuffle="transitions", epochs=3))


# When to save, and the steps from which to resume.
CHECKPOINTS = {
    "after a batch": ({"every_n_train_steps": 1}, [5, 7, 10]),
    "after a last batch": ({"every_n_train_steps": BATCHES}, [5, 10]),
    "at the end": ({"save_on_train_epoch_end": True}, [5, 10]),
    "after validation": ({"save_on_train_epoch_end": False}, [5, 10]),
}
LIMITS = {"epochs": {"max_epochs": 3}, "steps": {"max_steps": 15}}


@pytest.mark.parametrize(
    ("when", "limit", "kind", "name"),
    [
        ("after a batch", "epochs", StatefulDataLoader, "persistent"),
        ("after a batch", "steps", StatefulDataLoader, "no workers"),
        ("after a last batch", "epochs", DataLoader, "no workers"),
        ("at the end", "epochs", DataLoader, "forked"),
        ("at the end", "epochs", StatefulDataLoader, "no workers"),
        ("at the end", "steps", DataLoader, "no workers"),
        ("at the end", "steps", DataLoader, "persistent"),
        ("after validation", "epochs", DataLoader, "persistent"),
        ("after validation", "steps", StatefulDataLoader, "no workers"),
    ],
)
def test_lightning_resumes_again_and_again(dataset, tmp_path, when, limit, kind, name):
    saving, steps = CHECKPOINTS[when]
    for step in 0, *steps:
        loaders = [kind(new_source(dataset), batch_size=None, **LOADERS[name])]
        if when == "after validation":
            loaders.append(DataLoader(new_source(dataset), batch_size=None))
        checkpoint = tmp_path / f"step={step}.ckpt" if step else None
        trainer = new_trainer(tmp_path, LIMITS[limit], saving)
        assert fit(trainer, *loaders, checkpoint=checkpoint) == three_epochs(dataset)[step:]


def test_lightning_resumes_from_what_is_saved_after_fit(dataset, tmp_path):
    seen = []
    for steps in 5, 7, 15:
        trainer = new_trainer(tmp_path, {"max_steps": steps}, {})
        checkpoint = tmp_path / "afterwards.ckpt" if seen else None
        seen += fit(trainer, new_loader(new_source(dataset)), checkpoint=checkpoint)
        trainer.save_checkpoint(tmp_path / "afterwards.ckpt")
    assert seen == three_epochs(dataset)


def test_lightning_resumes_after_a_peek_and_with_a_loader_that_it_cycles(dataset, tmp_path):
    def run(checkpoint):
        sources = [new_source(dataset), new_source(dataset.subset([0]))]
        loaders = [DataLoader(source, batch_size=None) for source in sources]
        next(iter(loaders[0]))
        return fit(new_trainer(tmp_path, LIMITS["epochs"], {}), loaders, checkpoint=checkpoint)

    unbroken = run(None)
    assert len({tuple(cycled) for _, cycled in unbroken}) == len(unbroken)
    assert run(tmp_path / "step=10.ckpt") == unbroken[10:]


def test_lightning_counts_for_a_dataset_that_is_made_for_each_epoch(dataset, tmp_path):
    recorder = Recorder()
    recorder.train_dataloader = lambda: DataLoader(new_source(dataset), batch_size=None)
    limits = LIMITS["epochs"] | {"reload_dataloaders_every_n_epochs": 1}
    new_trainer(tmp_path, limits, {}).fit(recorder)
    assert recorder.seen == three_epochs(dataset)


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_each_package_gets_a_callback_that_can_be_spawned(package):
    module = pytest.importorskip(package)
    (callback,) = module.Trainer(accelerator="cpu", barebones=True).callbacks
    assert isinstance(pickle.loads(pickle.dumps(callback)), module.Callback)


def test_a_program_without_a_torch_dataset_gets_no_callback_and_imports_nothing():
    script = (
        "import sys; from demoprep.interop import _lightning; "
        "assert _lightning.for_lightning() == []; "
        "assert not {'numpy', 'torch', 'lightning'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
