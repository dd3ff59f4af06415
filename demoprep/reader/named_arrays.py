"""A base for results that are a few named arrays."""

from collections.abc import KeysView

from demoprep.base.arrays import Array


class NamedArrays:
    """Lets a dataclass of arrays be read by key too, and so go into `dict()` or `np.savez(**)`."""

    def keys(self) -> KeysView[str]:
        return vars(self).keys()

    def __getitem__(self, name: str) -> Array:
        values: Array = vars(self)[name]
        return values
