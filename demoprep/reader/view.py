"""BRIDGE: goes when nothing imports it."""

from demoprep.reader.options import Options

View = Options
