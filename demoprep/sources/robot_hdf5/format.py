"""Finds robot HDF5 files."""

from demoprep.sources.source_format import SourceFormat

ROBOT_HDF5 = SourceFormat(lambda search: None)
