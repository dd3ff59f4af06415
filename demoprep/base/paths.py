"""The paths that users give for output."""

import os
import re
from pathlib import Path

from demoprep.errors import UsageError

# `Path` makes one slash of the two in `s3://`. A single letter is a drive.
_URL = re.compile(r"[a-z][a-z0-9+.-]+:[/\\]", re.IGNORECASE)


def output_path(given: str | os.PathLike[str]) -> Path:
    """Return the path with `~` expanded. Refuse a URL, which would become a local folder."""
    text = os.fspath(given)
    if _URL.match(text):
        raise UsageError(
            f"{text} is a URL, and demoprep writes only to a file system; give a local path, and "
            "upload from there"
        )
    return Path(os.path.expanduser(text))  # `Path.expanduser` raises for an unknown `~name`.
