"""Finds and reads what a conversion starts from: recordings, datasets and a user's trajectories.

`find` walks the sources and shows them to each format in its `SOURCE_FORMATS`. A format
recognises its own files and makes a `Recording` for each demonstration. The pipeline then works
with those recordings, and needs to know nothing of their files.
"""
