"""Recognises and decodes the arrays that Minari has stored as one JPEG for each row.

Only the bytes can tell. Minari 0.5.3 did so with most uint8 arrays, whatever their space, and its
metadata does not say so.
"""

import io
from typing import Any

import numpy as np
from PIL import Image

from demoprep.base.arrays import Array

# Pillow begins every JPEG like this.
_HEADER = b"\xff\xd8\xff\xe0\x00\x10JFIF"


def is_jpeg(stored: Array) -> bool:
    """Return whether the rows of an array are JPEGs. Some of them may be damaged."""
    is_ragged = stored.dtype == object and stored.ndim == 1
    is_table = stored.dtype == np.uint8 and stored.ndim == 2
    return (is_ragged or is_table) and any(map(_has_header, stored))


def decode(row: Array | bytes) -> Array:
    """Return the (H, W) or (H, W, 3) uint8 pixels of one JPEG."""
    return np.array(Image.open(io.BytesIO(bytes(row))))


def _has_header(row: Any) -> bool:
    return isinstance(row, bytes | np.ndarray) and bytes(row[: len(_HEADER)]) == _HEADER
