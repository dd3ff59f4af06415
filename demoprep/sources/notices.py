"""BRIDGE: import these from `data.notices`."""

from demoprep.data.notices import Effect, Notice, Warn, on_evidence

__all__ = ["Effect", "Notice", "Warn", "on_evidence"]
