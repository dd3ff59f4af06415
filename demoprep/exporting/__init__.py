"""Writes a dataset in another library's format, for `demoprep export`.

A format is one module, with helpers that bear its name. It reads the episodes from `episodes`,
which gives them as rows with no gap and no overlap.
"""
