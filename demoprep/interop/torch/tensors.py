"""Moves batches and observations to a device, in the layout that convolutions take."""

from dataclasses import is_dataclass
from typing import Any, TypeVar, cast

import torch

from demoprep.data.names import DEFAULT_CAMERA
from demoprep.errors import UsageError
from demoprep.reader.batch import Batch, ClipBatch, NStep, map_arrays

BatchLike = TypeVar("BatchLike", bound=Batch | ClipBatch | NStep | dict[str, Any] | tuple[Any, ...])

_CHANNEL_COUNTS = (1, 3)  # gray and RGB
_STACK_AXES = 4  # K, H, W and C
_INPUTS = ("obs", "next_obs", "controls")


def to_tensors(batch: BatchLike, device: Any = None) -> BatchLike:
    """Turn a batch, its `sarsd()` or an observation into tensors on `device`, channels first.

    Cameras become (..., K, C, H, W) and stay uint8. `flatten(-4, -3)` then gives the K*C
    channels that a convolution takes. In windows and clips, K counts the observations.
    Observations and controls that are floats become float32.
    """
    if not isinstance(batch, Batch | ClipBatch | NStep | dict | tuple):
        raise UsageError(
            "to_tensors knows an image by its name; pass the batch or its obs, not "
            f"a bare {type(batch).__name__}"
        )
    # `map_arrays` walks dicts and dataclasses, so a tuple goes through it as a dict.
    tree: Any = dict(enumerate(batch)) if isinstance(batch, tuple) else batch

    # Floats are narrowed before they move, because Apple's GPUs have no float64.
    tensors = map_arrays(torch.as_tensor, tree)
    _narrow_inputs(tensors)
    tensors = map_arrays(lambda tensor: torch.as_tensor(tensor, device=device), tensors)
    if not isinstance(batch, tuple):
        _move_channels_first(tensors, _cameras_of_observation(tensors))
        return cast(BatchLike, tensors)
    for member in tensors.values():
        if not torch.is_tensor(member) and member is not None:
            _move_channels_first(member, _cameras_of_observation(member))
    return cast(BatchLike, tuple(tensors.values()))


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
    """Make the cameras in nested dicts and dataclasses (..., C, H, W). Its own are named."""
    members = vars(tree) if is_dataclass(tree) else tree
    for name, member in members.items():
        if isinstance(member, torch.Tensor):
            # A camera with another last axis has been through `to_tensors` before.
            if name in {DEFAULT_CAMERA, *cameras} and member.shape[-1] in _CHANNEL_COUNTS:
                members[name] = member.movedim(-1, -3).contiguous()
        elif member is not None:
            is_observation = is_dataclass(tree) and name in ("obs", "next_obs")
            own = _stacks_among(member, axes=_STACK_AXES + 1) if is_observation else set()
            _move_channels_first(member, own)


def _cameras_of_observation(tree: Any) -> set[str]:
    """Name the cameras of a flat dict, which is a live observation or a batch's `obs`.

    Nested dicts are the user's own columns. Their bytes may be a map, so only `pov` is a camera.
    """
    is_flat = isinstance(tree, dict) and not any(isinstance(one, dict) for one in tree.values())
    return _stacks_among(tree, axes=_STACK_AXES) if is_flat else set()


def _stacks_among(obs: dict[str, Any], axes: int) -> set[str]:
    """Name the bytes with at least so many axes. Every other integer observation is int64."""
    return {
        name
        for name, values in obs.items()
        if torch.is_tensor(values) and values.dtype == torch.uint8 and values.ndim >= axes
    }
