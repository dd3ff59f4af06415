"""Makes the reader map shards one by one, as it does on Windows."""

import ctypes


def without_fixed_mappings(monkeypatch):
    """Take away the C library, which alone can map a file at a chosen address."""
    load = ctypes.CDLL

    def load_any_other(name, *arguments, **options):
        if name is None:
            raise OSError("no C library")
        return load(name, *arguments, **options)

    monkeypatch.setattr(ctypes, "CDLL", load_any_other)
