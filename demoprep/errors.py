"""The errors that users meet. Each message gives the name, the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class DemoprepError(Exception):
    """Base of every error that demoprep raises on purpose."""


class UsageError(DemoprepError, ValueError):
    """A wrong argument, flag, path or recipe."""


class TrajectoryError(DemoprepError, ValueError):
    """One trajectory cannot be used. A conversion skips it and goes on."""


class DatasetError(DemoprepError):
    """A dataset is missing, unfinished, damaged or in the way."""


class MissingExtraError(DemoprepError, ImportError):
    """An optional library is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(
            f'this needs the extra demoprep[{extra}]; run pip install ".[{extra}]" '
            "in demoprep's folder"
        )


def suggest(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or the choices."""
    choices = list(known)
    if nearest := get_close_matches(str(word), choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {listing(choices, 12)}" if choices else "there are none"


def listing(words: Iterable[object], most: int = 6) -> str:
    """`a, b, c and 4 more`."""
    texts = [str(word) for word in words]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
