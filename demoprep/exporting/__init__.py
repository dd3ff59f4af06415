"""Writes a dataset in another library's format.

A format is a package with a `Writer`. `export.py` lists them, and gives each its folder.
"""

FORMATS = ("lerobot", "lerobot-v2.1", "minari")
