"""The rule for an extra that both the demonstrations and the agent have."""

import numpy as np

from demoprep.base.arrays import Array, survives_cast
from demoprep.data.schema import Field
from demoprep.errors import UsageError


def in_type_of_demonstrations(name: str, values: Array, extra: Field) -> Array:
    """Return an agent's (N, ...) values in the dataset's dtype, so that every batch has that one.

    A float may be rounded to a shorter float. Any other change of a value is refused.
    """
    if values.shape[1:] != extra.shape or values.dtype.kind not in "biuf":
        raise UsageError(
            f"the extra {name!r} is {values.dtype} of shape {values.shape[1:]}, and {extra} in "
            "the demonstrations; give it their type, or another name"
        )
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(extra.dtype, copy=False)
    if extra.dtype.kind == values.dtype.kind == "f":
        is_lost = np.isinf(cast) & np.isfinite(values)
    else:
        is_lost = ~survives_cast(values, extra.dtype)
    if is_lost.any():
        raise UsageError(
            f"the extra {name!r} is {values[is_lost][0]}, which the demonstrations' "
            f"{extra.dtype.name} cannot hold; give it their type, or another name"
        )
    return cast
