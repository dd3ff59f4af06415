"""The two layouts of a robot's HDF5 file, and what their attributes say of an episode.

robomimic, Isaac Lab, LIBERO      ALOHA
data/demo_N/actions               action
data/demo_N/obs/KEY               observations/KEY
data/demo_N/next_obs/KEY          observations/images/CAMERA

robomimic's `mask`, Isaac Lab's `initial_state` and the attributes that are not read below are not
kept. For robomimic's own split, give the names in `mask/valid` to --include or --exclude.
"""

import math
import re
from dataclasses import dataclass

import h5py
import numpy as np

from demoprep.sources.robot_hdf5.files import json_value

DATA = "data"
NEXT_OBSERVATIONS = "next_obs"
REWARDS = "rewards"
DONES = "dones"

_DEMO = re.compile(r"demo_\d+")
_RATE_DECIMALS = 6  # A time step such as 1/60 is not exact, and the rate should be.


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the members of an episode's group are called.

    Attributes:
        actions: The dataset of the actions.
        observations: The group of the observations.
        bookkeeping: A member that holds no values of steps, whatever its length.
        jpegs: The group among the observations whose datasets may hold JPEGs, if there is one.
    """

    actions: str
    observations: str
    bookkeeping: str
    jpegs: str | None = None

    @property
    def never_extras(self) -> set[str]:
        """The members of an episode that have another role."""
        return {self.actions, self.observations, NEXT_OBSERVATIONS, REWARDS, self.bookkeeping}


ROBOMIMIC = Layout(actions="actions", observations="obs", bookkeeping="initial_state")
ALOHA = Layout(
    actions="action", observations="observations", bookkeeping="compress_len", jpegs="images"
)


def layout_of(file: h5py.File) -> Layout | None:
    """Return a file's layout, or None if it holds no robot's demonstrations."""
    data = file.get(DATA)
    if isinstance(data, h5py.Group) and any(map(_DEMO.fullmatch, data)):
        return ROBOMIMIC
    observations = file.get(ALOHA.observations)
    if isinstance(observations, h5py.Group) and (ALOHA.actions in file or "qpos" in observations):
        return ALOHA
    return None


def is_empty(file: h5py.File) -> bool:
    """Return whether a file has only groups, as one whose recorder stopped at the start does."""
    return not file.visititems(lambda _, member: isinstance(member, h5py.Dataset) or None)


def field_name(path: str) -> str:
    """Return the name of the field at a path, which has dots for its slashes."""
    return path.replace("/", ".")


def rate_of(episode: h5py.Group) -> float | None:
    """Return the steps a second that robosuite or Isaac Lab has noted, or None."""
    data = episode.parent
    rate = json_value(data, "env_args", "env_kwargs", "control_freq")
    if _is_positive(rate):
        return float(rate)
    physics_seconds = json_value(data, "env_args", "sim_args", "dt")
    physics_steps = json_value(data, "env_args", "sim_args", "decimation")
    if _is_positive(physics_seconds) and _is_positive(physics_steps):
        return round(1 / float(physics_seconds * physics_steps), _RATE_DECIMALS)
    return None


def instruction_of(episode: h5py.Group) -> str:
    """Return robomimic's instruction for the demo, or else LIBERO's for the file, or ""."""
    of_demo = json_value(episode, "ep_meta", "lang")
    if of_demo and isinstance(of_demo, str):
        return of_demo
    # LIBERO's own tools join its pieces, and take off its quotes.
    pieces = json_value(episode.parent, "problem_info", "language_instruction")
    return "".join(map(str, pieces)).strip('"') if isinstance(pieces, str | list) else ""


def success_of(episode: h5py.Group) -> bool | None:
    """Return the attribute `success`, or None if there is no such flag."""
    success = np.asarray(episode.attrs.get("success"))
    return bool(success.item()) if success.size == 1 and success.dtype.kind in "biuf" else None


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf
