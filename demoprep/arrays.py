"""The array types that the package passes around, and their bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]
"""Arrays of one length, by field name."""


def as_bytes(array: Array) -> memoryview:
    """In C order. It copies only an array that is not contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
