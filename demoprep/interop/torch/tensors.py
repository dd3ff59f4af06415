"""Moves batches and observations to a device, in the layout that convolutions take."""

from dataclasses import is_dataclass
from typing import Any, TypeVar, cast

import torch

from demoprep.data.names import DEFAULT_CAMERA
from demoprep.errors import UsageError
from demoprep.reader.batch import Batch, NStep, map_arrays
from demoprep.reader.clips import ClipBatch

BatchLike = TypeVar("BatchLike", bound=Batch | ClipBatch | NStep | dict[str, Any] | tuple[Any, ...])

_CHANNEL_COUNTS = (1, 3)  # gray and RGB
_STACK_AXES = 4  # K, H, W and C
_INPUTS = ("obs", "next_obs", "controls")


def to_tensors(batch: BatchLike, device: Any = None) -> BatchLike:
    """Turn a batch, its `sarsd()` or an observation into tensors on `device`, channels first.

    Images become (..., K, C, H, W) and stay uint8. `flatten(-4, -3)` then gives the K*C
    channels that a convolution takes. In a batch of clips, the L steps stand in the place of K.
    Observations and controls that are floats become float32.
    """
    if not isinstance(batch, Batch | ClipBatch | NStep | dict | tuple):
        raise UsageError(
            "to_tensors finds the images among observations; pass the batch or its obs, not "
            f"a bare {type(batch).__name__}"
        )
    if isinstance(batch, tuple):
        # `map_arrays` walks dicts and dataclasses, so a tuple goes through it as a dict.
        members: dict[Any, Any] = dict(enumerate(batch))
        by_position = to_tensors(members, device)
        return cast(BatchLike, tuple(by_position.values()))

    # Floats are narrowed before they move, because Apple's GPUs have no float64.
    tensors = map_arrays(torch.as_tensor, batch)
    _narrow_inputs(tensors)
    tensors = map_arrays(lambda tensor: torch.as_tensor(tensor, device=device), tensors)
    _move_channels_first(tensors)
    return tensors


def _narrow_inputs(tree: Any) -> None:
    """Make the floats of observations and controls float32. A flat dict is an observation."""
    members = vars(tree) if is_dataclass(tree) else tree
    is_batch = is_dataclass(tree) or any(isinstance(members.get(name), dict) for name in _INPUTS)
    for name, member in members.items():
        if name in _INPUTS or not is_batch:
            members[name] = map_arrays(_narrowed, member)
        elif name == "n_step" and member is not None:
            _narrow_inputs(member)


def _is_batch(members: dict[Any, Any]) -> bool:
    """A batch's own members are no observations. That of a mix-in buffer is a flat dict too."""
    return members.keys() >= {"index", "weight"} or "obs" in members


def _narrowed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def _move_channels_first(tree: Any, is_observation: bool = True) -> None:
    """Turn every camera in nested dicts and dataclasses from (..., H, W, C) into (..., C, H, W).

    A camera is a stack of uint8 among observations, or whatever has the default camera's name.
    """
    members = vars(tree) if is_dataclass(tree) else tree
    is_observation = is_observation and not _is_batch(members)
    for name, member in members.items():
        if isinstance(member, torch.Tensor):
            is_stack = is_observation and member.dtype == torch.uint8 and member.ndim >= _STACK_AXES
            # A camera with another last axis has been through `to_tensors` before.
            if (is_stack or name == DEFAULT_CAMERA) and member.shape[-1] in _CHANNEL_COUNTS:
                members[name] = member.movedim(-1, -3).contiguous()
        elif member is not None:
            _move_channels_first(member, is_observation or name in ("obs", "next_obs"))
