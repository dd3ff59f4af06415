"""One of two processes that read a dataset under Accelerate and Lightning, and save what they got.

`test_torch_trainers.py` starts it. A spawned worker imports this file again, so the slow imports
are inside the functions.
"""

import functools
import json
import multiprocessing
import os

import torch
from torch.utils.data import DataLoader, IterableDataset

import demoprep
from demoprep.interop.torch import TorchDataset


def process_context(method):
    """A fork server pickles as "spawn" does, and imports the slow libraries once for all tests."""
    multiprocessing.set_forkserver_preload(["torch", "lightning", "accelerate"])
    return multiprocessing.get_context(method)


def reset_accelerate():
    """Accelerate keeps its settings for the whole process."""
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def train_with_lightning(loader):
    """Start the process group, as Lightning does in `fit`, and return the rows of two epochs."""
    import lightning
    from lightning.pytorch.plugins.environments import TorchElasticEnvironment

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
            self.epochs = [[], []]

        def training_step(self, batch):
            self.epochs[self.current_epoch] += batch.index.tolist()
            return self.layer(batch.reward[:, None]).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    recorder = Recorder()
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=2,
        plugins=TorchElasticEnvironment(),
        max_epochs=2,
        barebones=True,
    )
    trainer.fit(recorder, loader)
    return recorder.epochs


def stateful_loader(dataset, shuffle, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader(
        TorchDataset(dataset, 8, shuffle=shuffle),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )


def resume_with_lightning(dataset, folder, shuffle, workers):
    """Return the batches of three epochs, and of a run resumed from the sixth batch."""
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning.pytorch.plugins.environments import TorchElasticEnvironment

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
            self.batches = []

        def training_step(self, batch):
            self.batches.append(batch.index.tolist())
            return self.layer(batch.reward[:, None]).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    def fit(checkpoint):
        recorder = Recorder()
        lightning.Trainer(
            accelerator="cpu",
            strategy="ddp",
            devices=2,
            plugins=TorchElasticEnvironment(),
            max_epochs=3,
            callbacks=ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=6),
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(recorder, stateful_loader(dataset, shuffle, workers), ckpt_path=checkpoint)
        return recorder.batches

    return {"unbroken": fit(None), "resumed": fit(folder / "step=6.ckpt")}


def resume_with_accelerate(dataset, folder, shuffle, workers):
    """Return the batches of three epochs, and of a run resumed from the sixth batch."""
    from accelerate import Accelerator

    def run(count, *, resumes):
        accelerator = Accelerator(cpu=True)
        loader = stateful_loader(dataset, shuffle, workers)
        accelerator.register_for_checkpointing(loader)
        if resumes:
            accelerator.load_state(folder)
        batches = (batch.index.tolist() for _ in range(3) for batch in loader)
        seen = [next(batches) for _ in range(count)]
        accelerator.wait_for_everyone()
        accelerator.save_state(folder)
        accelerator.wait_for_everyone()
        return seen

    unbroken = run(12, resumes=False)
    run(6, resumes=False)
    return {"unbroken": unbroken, "resumed": run(1, resumes=True) + run(5, resumes=True)}


def only_index(batch):
    return {"index": batch.index}


class Wrapper(IterableDataset):
    """A program's own dataset, which yields single rows."""

    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        for batch in self.batches:
            for row in batch.index:
                yield {"index": row}


def train_with_accelerate(accelerator, loader):
    """Run the usual script for two epochs, and return each one's batches of rows."""
    layer = torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(layer.bias)
    model, optimizer = accelerator.prepare(layer, torch.optim.SGD(layer.parameters(), lr=0.1))
    length = len(loader)
    epochs = [[], []]
    for epoch in epochs:
        for batch in loader:
            assert isinstance(batch, demoprep.Batch | demoprep.ClipBatch)
            optimizer.zero_grad()
            brightness = batch.obs["pov"].flatten(1).float().mean(1, keepdim=True) / 255
            accelerator.backward((model(brightness) - 5).square().mean())
            optimizer.step()
            epoch.append(batch.index.tolist())
        assert len(epoch) == length
    assert layer.bias > 1
    return epochs


def two_epochs(loader):
    """Return the rows of two passes, or the message with which they are refused."""
    try:
        return [[row for batch in loader for row in batch["index"].tolist()] for _ in range(2)]
    except demoprep.UsageError as error:
        return str(error)


def with_stateful_setting(make_loader, *, dispatch):
    """Return what a loader gives with Accelerate's stateful setting, and without it."""
    from accelerate.data_loader import prepare_data_loader, skip_first_batches

    def prepared(**options):
        loader = make_loader()
        return prepare_data_loader(loader, dispatch_batches=dispatch, put_on_device=True, **options)

    stateful = prepared(use_stateful_dataloader=True)
    unbroken = two_epochs(stateful)
    stateful.load_state_dict(stateful.state_dict())
    plain = prepared()
    plain.set_epoch(1)
    rest = skip_first_batches(plain, 2)
    return {
        "plain": two_epochs(prepared()),
        "unbroken": unbroken,
        "resumed": two_epochs(stateful),
        "skipped": [row for batch in rest for row in batch.index.tolist()],
    }


def main(dataset, result):
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader

    def new_loader(data=dataset, *, shuffle="transitions", size=8, workers=0, **options):
        if workers:
            options.setdefault("multiprocessing_context", "fork")
        source = TorchDataset(data, size, shuffle=shuffle)
        return DataLoader(source, batch_size=None, num_workers=workers, **options)

    def spawning_loader():
        return new_loader(workers=1, multiprocessing_context="forkserver", persistent_workers=True)

    # These are made before there is a process group.
    for_lightning = new_loader(workers=2, persistent_workers=True)
    early = new_loader()
    early_with_collate = new_loader(dataset.subset([0]), collate_fn=only_index)
    spawning = spawning_loader()

    under_lightning = train_with_lightning(for_lightning)
    accelerator = Accelerator(cpu=True)
    assert accelerator.num_processes == 2

    def sharded(loader):
        return prepare_data_loader(loader, dispatch_batches=False)

    def wrapped():
        return DataLoader(Wrapper(new_loader().dataset), batch_size=4)

    of_three = DataLoader(TorchDataset(dataset, 8, rank=0, world_size=3), batch_size=None)
    outcomes = {
        "lightning": under_lightning,
        "unprepared": two_epochs(new_loader(workers=2)),
        "unprepared, early": two_epochs(early),
        "unprepared, early, spawned": two_epochs(spawning),
        "early, collate": two_epochs(accelerator.prepare(early_with_collate)),
        "dispatched, wrapped": two_epochs(accelerator.prepare(wrapped())),
        "sharded, wrapped": two_epochs(sharded(wrapped())),
        "sharded, spawned": two_epochs(sharded(spawning_loader())),
        "another world size": two_epochs(accelerator.prepare(of_three)),
        "any order": two_epochs(accelerator.prepare(new_loader(workers=2, in_order=False))),
    }
    for mode, prepare in {"dispatched": accelerator.prepare, "sharded": sharded}.items():
        loaders = {
            "transitions": new_loader(demoprep.open(dataset.path, n_step=2)),
            "early": early,
            "workers": new_loader(workers=2, persistent_workers=True),
            # The workers have 3, 2 and 2 batches, and the short one must still come last.
            "blocks": new_loader(shuffle="blocks", size=9, workers=3),
            "clips": new_loader(dataset.clips(3), shuffle=True),
        }
        for name, loader in loaders.items():
            outcomes[f"{mode}, {name}"] = train_with_accelerate(accelerator, prepare(loader))

        for workers in 0, 2:
            make_loader = functools.partial(new_loader, workers=workers)
            outcome = with_stateful_setting(make_loader, dispatch=mode == "dispatched")
            outcomes[f"{mode}, stateful, {workers}"] = outcome

    for shuffle, workers in ("transitions", 0), ("blocks", 2):
        for resume in resume_with_lightning, resume_with_accelerate:
            case = f"{resume.__name__}, {shuffle}"
            outcomes[case] = resume(dataset, result.parent / case, shuffle, workers)

    outcomes["dispatched, gathered"] = [
        accelerator.gather_for_metrics(batch.index).tolist()
        for batch in accelerator.prepare(new_loader())
    ]
    outcomes["sharded, gathered"] = [
        accelerator.gather_for_metrics(batch.index.tolist(), use_gather_object=True)
        for batch in sharded(new_loader())
    ]
    result.write_text(json.dumps(outcomes))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def rank(folder, result, variables):
    os.environ.update(variables)
    # A fork server pickles a worker's dataset as "spawn" does, and imports PyTorch only once.
    multiprocessing.set_forkserver_preload(["torch"])
    main(demoprep.open(folder), result)
