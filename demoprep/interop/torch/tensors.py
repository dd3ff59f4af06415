"""Moves batches and observations to a device, in the layout that convolutions take."""

from dataclasses import is_dataclass
from typing import Any, TypeVar, cast

import torch

from demoprep.data.names import DEFAULT_CAMERA
from demoprep.errors import UsageError
from demoprep.reader.batch import Batch, ClipBatch, NStep, map_arrays

BatchLike = TypeVar("BatchLike", bound=Batch | ClipBatch | NStep | dict[str, Any] | tuple[Any, ...])

_CHANNEL_COUNTS = (1, 3)  # gray and RGB
_STACK_AXES = 5  # B, K, H, W and C
_INPUTS = ("obs", "next_obs", "controls")


def to_tensors(batch: BatchLike, device: Any = None) -> BatchLike:
    """Turn a batch, its `sarsd()` or an observation into tensors on `device`, channels first.

    Images become (..., K, C, H, W) and stay uint8. `flatten(-4, -3)` then gives the K*C
    channels that a convolution takes. In windows and clips, K counts the observations.
    Observations and controls that are floats become float32.
    """
    if not isinstance(batch, Batch | ClipBatch | NStep | dict | tuple):
        raise UsageError(
            "to_tensors knows an image by its name; pass the batch or its obs, not "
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
    _move_channels_first(tensors, {DEFAULT_CAMERA})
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


def _narrowed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def _move_channels_first(tree: Any, cameras: set[str]) -> None:
    """Turn the cameras in nested dicts and dataclasses from (..., H, W, C) into (..., C, H, W)."""
    members = vars(tree) if is_dataclass(tree) else tree
    for name, member in members.items():
        if isinstance(member, torch.Tensor):
            # A camera with another last axis has been through `to_tensors` before.
            if name in cameras and member.shape[-1] in _CHANNEL_COUNTS:
                members[name] = member.movedim(-1, -3).contiguous()
        elif member is not None:
            is_observation = is_dataclass(tree) and name in ("obs", "next_obs")
            own = _cameras_among(member) if is_observation else set()
            _move_channels_first(member, {DEFAULT_CAMERA, *own})


def _cameras_among(obs: dict[str, Any]) -> set[str]:
    """Name the cameras of a reader's batch, in which every other integer field is int64.

    A plain dict is the user's own. Its bytes may be a map or a board, so only a name tells there.
    """
    return {
        name
        for name, values in obs.items()
        if torch.is_tensor(values) and values.dtype == torch.uint8 and values.ndim >= _STACK_AXES
    }
