"""Finds LeRobot datasets."""

from demoprep.sources.source_format import SourceFormat

LEROBOT = SourceFormat(lambda search: None)
