"""The Lightning callback that carries each training dataset's epoch through a checkpoint.

Lightning restores a loader's state only within an epoch, and only if the loader has one. It also
makes its first iterator, which starts the workers, before any hook can see the loader. So the
callback cannot tell a dataset its epoch. The dataset asks, when its pass is made.

What Lightning does with that iterator depends on when after an epoch's last batch it had saved:

    saved                  resumed with max_epochs    resumed with max_steps
    at once                begins the next epoch      begins the next epoch
    in validation          ends the old epoch         ends the old epoch
    at the epoch's end     begins the next epoch      ends the old epoch

To end the old epoch it may ask for one more batch, so that pass must be empty.

Each training loader needs its own `TorchDataset`, and the loaders must keep their order. With
`reload_dataloaders_every_n_epochs`, persistent workers skip an order whenever their loader is
reloaded. No row is lost, but a resumed run then has other orders than an unbroken one.
"""

import functools
from importlib import import_module
from typing import Any, Literal

from demoprep.interop.torch.epochs import Epochs, Start, epochs_in, follow

_KEY = "demoprep"

_Phase = Literal["training", "validation", "ended"]


def new_callback(package: str) -> object:
    """Return the callback for `lightning.pytorch` or for `pytorch_lightning`."""
    return _callback_class(package)()


@functools.cache
def _callback_class(package: str) -> type:
    """Each of the two packages has its own base class, and a program may have only one."""
    base = import_module(package).Callback
    return type("TorchDatasetEpochs", (_Hooks, base), {"_package": package, "__module__": __name__})


class _Hooks:
    """Datasets are known by their number among those of the training loaders."""

    _package: str

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        """A trainer may fit again, and a program may give its callbacks to another trainer."""
        self._upcoming: list[int] = []
        self._phase: _Phase = "ended"
        self._is_first_batch = True
        self._owed_empty_pass: set[int] = set()
        self._final_states: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A strategy that spawns pickles the trainer, and this class cannot be found by name."""
        return new_callback, (self._package,), vars(self)

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if stage == "fit":
            self._forget()

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn != "fit" or _KEY not in checkpoint:
            return
        saved = checkpoint[_KEY]
        self._upcoming = saved["upcoming"]
        self._phase = saved["phase"]
        if saved["is_last_batch"] and _ends_old_epoch(trainer, self._phase):
            self._owed_empty_pass = set(range(len(self._upcoming)))

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        follow(functools.partial(self._start_of, trainer))

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        """Reloading drops an iterator, and may make a new dataset. Neither must move the count."""
        self._is_first_batch = True
        follow(functools.partial(self._start_of, trainer))

    def on_train_batch_start(self, trainer: Any, module: Any, *batch: Any) -> None:
        """From here on the datasets count, because Lightning may cycle a short loader."""
        self._phase = "training"
        follow(None)

    def on_train_batch_end(self, trainer: Any, module: Any, *batch: Any) -> None:
        if self._is_first_batch or trainer.is_last_batch:
            self._upcoming = [epochs.upcoming for epochs in _training_epochs(trainer)]
        self._is_first_batch = False

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        if self._phase == "training":
            self._phase = "validation"

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        self._phase = "ended"
        self._owed_empty_pass = set()

    def on_train_end(self, trainer: Any, module: Any) -> None:
        """Lightning is about to drop the loaders' positions, but a program may save after `fit`."""
        loaders = _our_stateful_loaders(trainer)
        self._final_states = {number: loader.state_dict() for number, loader in loaders.items()}

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if not self._upcoming or "loops" not in checkpoint:
            return
        checkpoint[_KEY] = {
            "upcoming": self._upcoming,
            "phase": self._phase,
            "is_last_batch": trainer.is_last_batch,
        }
        if trainer.is_last_batch:
            # A loader that has not run dry would resume with an empty pass, and cost an epoch.
            states: dict[int, Any] = {number: {} for number in _our_stateful_loaders(trainer)}
        else:
            states = self._final_states
        _replace_loader_states(checkpoint, states)
        if self._phase != "ended":
            _mark_epoch_as_begun(checkpoint)

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        follow(None)

    def teardown(self, trainer: Any, module: Any, stage: str) -> None:
        follow(None)

    def _start_of(self, trainer: Any, epochs: Epochs) -> Start | None:
        known = _training_epochs(trainer)[: len(self._upcoming)]
        if known.count(epochs) != 1:  # Two loaders of one dataset must not get one order.
            return None
        number = known.index(epochs)
        is_empty = number in self._owed_empty_pass
        self._owed_empty_pass.discard(number)
        return Start(upcoming=self._upcoming[number], is_empty=is_empty)


def _ends_old_epoch(trainer: Any, phase: _Phase) -> bool:
    has_max_steps = trainer.max_steps != -1
    return phase == "validation" or (phase == "ended" and has_max_steps)


def _training_epochs(trainer: Any) -> list[Epochs]:
    loaders = _loaders_in(trainer.train_dataloader)
    return [epochs for loader in loaders for epochs in _epochs_of(loader)]


def _our_stateful_loaders(trainer: Any) -> dict[int, Any]:
    """Return those that read a `TorchDataset`, by their number among all stateful loaders."""
    stateful = [
        loader
        for loader in _loaders_in(trainer.train_dataloader)
        if hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")
    ]
    return {number: loader for number, loader in enumerate(stateful) if _epochs_of(loader)}


def _epochs_of(loader: object) -> list[Epochs]:
    return epochs_in(getattr(loader, "dataset", None))


def _loaders_in(loaders: object) -> list[Any]:
    """Lightning takes a loader, or lists and dicts of them at any depth."""
    if isinstance(loaders, dict):
        loaders = list(loaders.values())
    if isinstance(loaders, list | tuple):
        return [loader for part in loaders for loader in _loaders_in(part)]
    return [loaders]


# Only these two know how Lightning lays out a checkpoint. They leave any other layout alone.


def _replace_loader_states(checkpoint: dict[str, Any], states: dict[int, Any]) -> None:
    loop = checkpoint["loops"].get("fit_loop", {})
    saved = loop.get("state_dict", {}).get("combined_loader", [])
    saved[:] = [states.get(number, state) for number, state in enumerate(saved)]


def _mark_epoch_as_begun(checkpoint: dict[str, Any]) -> None:
    """A run that resumed at an epoch's last batch does not count the next epoch as begun.

    Lightning would take its checkpoints for those of an epoch's end, and ignore the position.
    """
    loop = checkpoint["loops"].get("fit_loop", {})
    for counts in loop.get("epoch_progress", {}).values():
        if counts.keys() >= {"ready", "started", "processed"}:
            counts["ready"] = counts["processed"] + 1
            counts["started"] = counts["processed"] + 1
