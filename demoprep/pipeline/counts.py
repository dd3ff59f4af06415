"""BRIDGE: this is `store.counts` now."""

from demoprep.store.counts import CAMERA_EDGES, Counts

__all__ = ["CAMERA_EDGES", "Counts"]
