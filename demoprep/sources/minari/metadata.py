"""Reads what a Minari dataset says of itself. Its `env_spec` names code, and is never run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.text import read_json_object

METADATA_FILE = "metadata.json"
MAIN_FILE = "main_data.hdf5"
HDF5 = "hdf5"

_DATA_FORMATS = (HDF5, "arrow", "parquet")
_ENVIRONMENT_KEYS = ("env_spec", "eval_env_spec", "requirements")


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The part of a dataset's metadata that reading it needs.

    Attributes:
        dataset_id: Such as "D4RL/door/human-v2", or "" if there is none.
        data_format: "hdf5", "arrow" or "parquet".
        episode_count: The episodes are numbered from 0 to one less than this.
        observation_space, action_space: The spaces, as Minari's JSON text.
        environment: The keys by which Minari makes the environment, as JSON text, or "".
    """

    dataset_id: str
    data_format: str
    episode_count: int
    observation_space: str
    action_space: str
    environment: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the metadata of a dataset's `data` folder, or raise `TrajectoryError`."""
        table = _read_table(folder)
        data_format = table.get("data_format", HDF5)
        if data_format not in _DATA_FORMATS:
            raise TrajectoryError(
                f"its data_format is {data_format!r:.40}, which demoprep does not know; "
                "save it with Minari as hdf5, arrow or parquet"
            )
        if data_format == HDF5:
            _main_file_attributes(folder)  # A ruined file is named once, and not for each episode.

        return cls(
            dataset_id=str(table.get("dataset_id") or ""),
            data_format=data_format,
            episode_count=_episode_count(table, folder),
            observation_space=_space_text(table, "observation_space"),
            action_space=_space_text(table, "action_space"),
            environment=_environment_text(table),
        )


def bytes_in(folder: Path) -> int:
    """Return the size of all the files below a folder."""
    return sum(Blob(path.name, path).size() for path in folder.rglob("*") if path.is_file())


def _read_table(folder: Path) -> dict[str, Any]:
    path = folder / METADATA_FILE
    if not path.exists() and (folder / MAIN_FILE).exists():
        # Minari 0.4 kept the metadata inside the HDF5 file.
        attributes = _main_file_attributes(folder)
        if "total_episodes" in attributes:
            return attributes
    return read_json_object(Blob(METADATA_FILE, path))


def _main_file_attributes(folder: Path) -> dict[str, Any]:
    with Blob(MAIN_FILE, folder / MAIN_FILE).open() as opened:
        try:
            with h5py.File(opened, "r") as file:
                return dict(file.attrs)
        except (KeyError, RuntimeError, ValueError, OverflowError) as error:
            raise OSError(str(error)) from None  # The blob explains this as damage.


def _episode_count(table: dict[str, Any], folder: Path) -> int:
    count = table.get("total_episodes")
    # Each episode takes more than a byte, so a larger count is damage, and would fill the memory.
    if not isinstance(count, int | np.integer) or not 0 <= count <= bytes_in(folder):
        raise TrajectoryError(
            f"its metadata gives {count!r:.40} as total_episodes; {DOWNLOAD_AGAIN}"
        )
    if count == 0:
        raise TrajectoryError("it has no episodes; there is nothing to learn from, so remove it")
    return int(count)


def _environment_text(table: dict[str, Any]) -> str:
    if not isinstance(table.get("env_spec"), str):
        return ""
    environment = {key: table[key] for key in _ENVIRONMENT_KEYS if key in table}
    return json.dumps(environment, default=list)  # HDF5 gives a list as an array.


def _space_text(table: dict[str, Any], key: str) -> str:
    text = table.get(key)
    if not isinstance(text, str):
        raise TrajectoryError(
            f"its metadata has no {key}, and demoprep makes no environment to find it; add it "
            f"to {METADATA_FILE}, as minari.serialization.serialize_space gives it"
        )
    return text
