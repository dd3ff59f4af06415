"""BRIDGE: goes when nothing imports it."""

from demoprep.reader.store import Rows

__all__ = ["Rows"]
