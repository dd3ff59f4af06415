"""One pass over a `TorchDataset`, and the place in it that a saved state holds.

A state is an epoch and a position, and all ranks are at the same. So it names no rank, and the one
that Lightning or Accelerate saves for the first process resumes every process.

A `StatefulDataLoader` saves the state of the dataset and of its iterator, in each worker if it has
any. It resumes in this order:

    dataset.load_state_dict   iter(dataset)   iterator.load_state_dict

If the saved pass had ended, it then drops that iterator and makes another. So a pass keeps its
epoch to the end, while the dataset's state moves on to the next epoch when the pass has ended.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch.utils.data import get_worker_info

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.interop.torch import callers
from demoprep.interop.torch.epochs import Epochs
from demoprep.reader.iterator import Batches, check_state
from demoprep.reader.locking import Lock
from demoprep.reader.schedule import Schedule
from demoprep.reader.tensor_batches import with_tensors


@dataclass
class Place:
    """How far a pass has come, in one process.

    Attributes:
        position: How many batches this process has handed out.
        num_workers: Of the loader in which the position was counted.
        is_counted: False while the epoch is only the one that is next in the count.
        is_resumed: Whether the pass began in a saved state.
        is_prepared: Whether Accelerate makes the pass, which reads ahead of the program.
    """

    epoch: int
    num_workers: int
    position: int = 0
    is_counted: bool = True
    is_resumed: bool = False
    is_prepared: bool = False
    has_ended: bool = False


def state_of(place: Place, schedule: Schedule[Any]) -> dict[str, Any]:
    return {
        "epoch": place.epoch,
        "position": place.position,
        "num_workers": place.num_workers,
        "settings": _settings_of_all_ranks(schedule),
    }


def place_in(state: Mapping[str, Any], schedule: Schedule[Any]) -> Place:
    """Return the place that a state has saved. It refuses a state from other settings."""
    check_state(state, _settings_of_all_ranks(schedule), keys=("epoch", "position", "num_workers"))
    batch_count = schedule.share.batch_count
    return Place(
        epoch=checks.integer("the saved epoch", state["epoch"], 0),
        num_workers=checks.integer("the saved num_workers", state["num_workers"], 0),
        position=checks.integer("the saved position", state["position"], 0, batch_count),
        is_resumed=True,
    )


class Bookmark:
    """Knows where a dataset's latest pass is, and where its next one begins."""

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        self._latest: Place | None = None
        self._loaded: Place | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pass does not come along into a copy."""
        return vars(self) | {"_latest": None}

    def place(self) -> Place:
        """Return the place from which a resumed program must go on."""
        place = self._loaded or self._latest
        if _num_workers():
            # Other workers may not have ended, so a worker stays in its epoch.
            return place or Place(self._epochs.upcoming, _num_workers())
        if self._is_read_ahead():
            raise UsageError(
                "workers and Accelerate's loaders read ahead, so this TorchDataset does not know "
                "which batches you have had; save the state of a torchdata StatefulDataLoader"
            )
        if place is None or place.has_ended:
            return Place(self._epochs.upcoming, num_workers=0)
        return place

    def load(self, place: Place) -> None:
        """Make the next pass begin at a saved place."""
        is_in_worker = _num_workers() > 0
        if not is_in_worker and self._epochs.has_persistent_workers:
            raise UsageError(
                "a state cannot reach persistent workers that are running; load it before the "
                "loader's first pass"
            )
        self._epochs.is_in_workers = is_in_worker
        self._latest = None
        if place.position == 0 and not is_in_worker:
            # Any loader can begin an epoch, so only the count needs to know.
            self._loaded = None
            self._epochs.count_from(place.epoch)
        else:
            self._loaded = place
            self._epochs.count_from(place.epoch + 1)

    def open_pass(self) -> Place:
        """Return the place of a pass that is made now."""
        if self._loaded is None:
            is_empty = self._epochs.prepare_pass()
            place = replace(self._new_place(), has_ended=is_empty)
        else:
            place = replace(self._loaded)
        place.is_prepared = callers.prepared_loader() is not None
        self._epochs.is_in_workers = _num_workers() > 0
        self._latest = place
        return place

    def resume_pass(self, place: Place) -> None:
        """Make a saved place that of the latest pass."""
        self._epochs.count_from(place.epoch + 1)
        self._loaded = None
        self._latest = place

    def begin_pass(self, place: Place) -> None:
        """Note that a pass wants its first batch. One that never does must use up nothing."""
        if place.is_resumed:
            self._loaded = None
        if not place.is_counted:
            place.epoch = self._epochs.take()
            place.is_counted = True

    def _new_place(self) -> Place:
        if _num_workers():
            return Place(self._epochs.take_in_worker(), _num_workers())
        if self._epochs.chosen is not None:
            return Place(self._epochs.chosen, num_workers=0)
        if callers.is_accelerate_iterating():
            # Only the first process may take batches, but all must count the pass.
            return Place(self._epochs.take(), num_workers=0)
        # Lightning makes iterators that it never uses, and those must not cost an epoch.
        return Place(self._epochs.upcoming, num_workers=0, is_counted=False)

    def _is_read_ahead(self) -> bool:
        if self._epochs.is_in_workers:
            return True
        is_prepared = self._latest is not None and self._latest.is_prepared
        # Accelerate's stateful loader asks at the right moment, before it reads ahead.
        return is_prepared and callers.prepared_loader() is None


class Pass(Iterator[Any]):
    """Yields this process's batches of one epoch. Threads may share it.

    Args:
        chosen: The epoch that the program has chosen, if any.
    """

    def __init__(self, schedule: Schedule[Any], bookmark: Bookmark, chosen: int | None) -> None:
        self._schedule = schedule
        self._bookmark = bookmark
        self._chosen = chosen
        self._place = bookmark.open_pass()
        self._arrays: Batches[Any] | None = None
        self._lock = Lock()

    def __next__(self) -> Any:
        with self._lock:
            if self._place.has_ended:
                raise StopIteration
            if self._arrays is None:
                self._arrays = self._begin()
            try:
                arrays = next(self._arrays)
            except StopIteration:
                self._place.has_ended = True
                raise
            self._place.position += 1
        return with_tensors(arrays)

    def state_dict(self) -> dict[str, Any]:
        with self._lock:
            return state_of(self._place, self._schedule)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        with self._lock:
            saved = place_in(state, self._schedule)
            self._place = replace(saved, is_prepared=self._place.is_prepared)
            self._bookmark.resume_pass(self._place)
            self._arrays = None

    def _begin(self) -> Batches[Any]:
        place = self._place
        if place.is_resumed:
            self._check_resumed()
        self._bookmark.begin_pass(place)

        worker = get_worker_info()
        worker_id, worker_count = (worker.id, worker.num_workers) if worker else (0, 1)
        arrays = self._schedule.one_pass(place.epoch, worker_id, worker_count)
        arrays.load_state_dict(arrays.state_dict() | {"position": place.position})
        return arrays

    def _check_resumed(self) -> None:
        """This waits for the first batch, because a loader drops a resumed pass that had ended."""
        place = self._place
        if place.num_workers != _num_workers():
            raise UsageError(
                f"the state was saved within an epoch with num_workers = {place.num_workers}, and "
                f"here it is {_num_workers()}; resume with the same num_workers"
            )
        if self._chosen not in (None, place.epoch):
            raise UsageError(
                f"the state was saved in epoch {place.epoch}, but set_epoch chose {self._chosen}; "
                f"resume with epoch {place.epoch}"
            )


def _settings_of_all_ranks(schedule: Schedule[Any]) -> dict[str, Any]:
    return {key: value for key, value in schedule.settings.items() if key != "rank"}


def _num_workers() -> int:
    """Return the number of the loader's workers in one of them, and 0 in any other process."""
    worker = get_worker_info()
    return worker.num_workers if worker else 0
