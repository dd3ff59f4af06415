"""Restores the Minari dataset behind a trajectory that an earlier release pickled."""

from typing import Any

from demoprep.sources.minari.storage import Storage


def restore_storage(storage: Storage, state: dict[str, Any]) -> None:
    """It held Minari's own readers. All but its folder is read again."""
    vars(storage).update(vars(Storage.open(state["_folder"])))
