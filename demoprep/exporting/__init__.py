"""Writes a dataset in another library's format, for `demoprep export`.

A format is one module, with helpers that bear its name.
"""
