"""The batches that a `DataLoader` yields: the reader's classes, in a form that trainers can handle.

The reader's batches are frozen dataclasses with some fields that are None. That is not enough:

    DataLoader   pins a batch with its `pin_memory`
    Lightning    moves it with its `to`, changes its precision by assigning to the fields of a copy,
                 and guesses its size from all its members, where a None counts as another size
    Accelerate   measures, joins and slices only mappings, and rebuilds one as `type(batch)(dict)`

Only a program that has imported PyTorch imports this module.
"""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from dataclasses import fields
from typing import Any, Self

import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from demoprep.errors import UsageError
from demoprep.reader.batch import Batch, NStep, WindowBatch, join_batches, map_arrays


class _Tensors(Mapping[str, Any]):
    """Makes a dataclass of tensors also a mapping of those fields that are not None."""

    # A batch equals only itself, as the reader's does. A mapping would compare the tensors.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, members: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        if members is not None:
            dataclass: Any = type(self)
            named = {field.name: None for field in fields(dataclass)} | dict(members) | named
        super().__init__(**named)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _members(self) -> dict[str, Any]:
        present = {name: member for name, member in vars(self).items() if member is not None}
        # Accelerate measures the first member, so that must not be an empty `obs`.
        tensors = {name: member for name, member in present.items() if torch.is_tensor(member)}
        return tensors | present

    def __getitem__(self, name: str) -> Any:
        return self._members()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members())

    # A batch's `len` counts its rows, so the inherited views would have the wrong length.
    def keys(self) -> KeysView[str]:
        return self._members().keys()

    def values(self) -> ValuesView[Any]:
        return self._members().values()

    def items(self) -> ItemsView[str, Any]:
        return self._members().items()

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """Return the batch on `device`, with the same types and layout."""
        target = torch.device(device)  # refuses a dtype, which would round the ids and pixels
        return map_arrays(lambda tensor: tensor.to(target, non_blocking=non_blocking), self)

    def pin_memory(self) -> Self:
        """Return the batch in page-locked memory."""
        return map_arrays(lambda tensor: tensor.pin_memory(), self)


class TensorNStep(_Tensors, NStep):
    """An `NStep` of tensors."""

    def __len__(self) -> int:
        return len(self.keys())


class TensorBatch(_Tensors, Batch):
    """A `Batch` of tensors."""

    __len__ = Batch.__len__


class TensorWindowBatch(_Tensors, WindowBatch):
    """A `WindowBatch` of tensors."""

    __len__ = WindowBatch.__len__


def with_tensors(batch: Batch | WindowBatch) -> TensorBatch | TensorWindowBatch:
    """Return a batch whose CPU tensors share the memory of this one's arrays."""
    tensors = map_arrays(torch.from_numpy, vars(batch))
    if isinstance(batch, WindowBatch):
        return TensorWindowBatch(tensors)
    if batch.n_step is not None:
        tensors["n_step"] = TensorNStep(vars(tensors["n_step"]))
    return TensorBatch(tensors)


def _collate(batches: Sequence[Batch | WindowBatch], **options: object) -> _Tensors:
    """Join the batches of one that a view gives to a `DataLoader`."""
    if isinstance(batches[0], _Tensors):
        raise UsageError(
            "these are whole batches already; use DataLoader(TorchDataset(dataset, 32), "
            "batch_size=None)"
        )
    return with_tensors(join_batches(batches))


default_collate_fn_map[Batch] = _collate
default_collate_fn_map[WindowBatch] = _collate
