"""Reads files in folders and archives, and decodes video.

Other packages use `blobs` to read a file wherever it lies, `text` for JSON, `video` to get frames,
and `timeline` to learn whether any frame is lost. The remaining modules serve `video`.
"""
