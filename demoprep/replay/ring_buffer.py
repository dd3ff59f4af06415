"""The public plain store: a `Ring` with named columns, a lock and a random generator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.errors import UsageError
from demoprep.reader.iterator import check_state
from demoprep.reader.locking import Guarded
from demoprep.replay.arguments import as_columns, check_keys, new_rng
from demoprep.replay.ring import Ring

Row = Mapping[str, Any] | Sequence[Any]
"""One value for each key: by name, or in the order of the keys."""


class RingBuffer(Guarded):
    """Preallocated NumPy columns that hold the newest `capacity` rows.

    The first rows fix each column's shape and type. A column widens when it is given a value that
    it cannot hold, such as a reward of 0.5 after a reward of 0. One of bytes, which is an image's,
    refuses it.
    """

    def __init__(self, keys: Iterable[str], capacity: int, *, seed: int | None = 0) -> None:
        super().__init__()
        self._keys = checks.words("keys", list(keys) if isinstance(keys, Mapping) else keys)
        if not self._keys or len(set(self._keys)) < len(self._keys):
            raise UsageError(f"keys must be one or more different names, not {self._keys}")
        self._ring = Ring(checks.integer("capacity", capacity))
        self._rng = new_rng(seed)

    @property
    def keys(self) -> tuple[str, ...]:
        return self._keys

    @property
    def capacity(self) -> int:
        return self._ring.capacity

    def __len__(self) -> int:
        return len(self._ring)

    def append(self, row: Row) -> int:
        """Add a dict, or values in the order of `keys`. Returns the slot."""
        return int(self.extend([row])[0])

    def extend(self, rows: Mapping[str, ArrayLike] | Iterable[Row]) -> Array:
        """Add a dict of columns or a list of rows. Returns the slots of the rows that it keeps."""
        # A slow generator must not hold up other threads, so it runs outside the lock.
        if not isinstance(rows, Mapping):
            listed = [self._by_key(row) for row in checks.items("rows", rows)]
            rows = {key: [checks.array(repr(key), row[key]) for row in listed] for key in self.keys}
        columns = as_columns(self._by_key(rows))
        with self._lock:
            self._ring.check(columns)
            return self._ring.write(columns)

    def get_batch(self, slots: ArrayLike) -> Columns:
        """Return copies of the rows in these slots."""
        with self._lock:
            return self._ring.take(checks.positions("slots", slots, len(self._ring)))

    def sample(self, count: int) -> tuple[Array, Columns]:
        """Draw slots without replacement, and return them and their rows."""
        with self._lock:
            size = len(self._ring)
            if not size:
                raise UsageError("the buffer is empty; add rows before sampling")
            count = checks.integer("count", count, 1, size)
            slots = self._rng.choice(size, count, replace=False)
            return slots, self._ring.take(slots)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of everything that decides what comes next."""
        with self._lock:
            return {
                "settings": self._settings(),
                "rng": self._rng.bit_generator.state,
                **self._ring.state_dict(),
            }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the rows and draws of a buffer with the same keys and capacity."""
        check_state(state, self._settings(), ("rng", "added", "columns"))
        with self._lock:
            self._ring.load_state_dict(state)
            self._rng.bit_generator.state = state["rng"]

    def _settings(self) -> dict[str, Any]:
        return {"keys": list(self._keys), "capacity": self.capacity}

    def _by_key(self, row: Row) -> dict[str, Any]:
        """Return the values as a dict that has exactly the buffer's keys, in their order."""
        if isinstance(row, Mapping):
            check_keys(row, self._keys)
            return {key: row[key] for key in self._keys}
        values = checks.items("a row", row)
        if len(values) != len(self._keys):
            raise UsageError(f"a row needs a value for each of {self._keys}, not {len(values)}")
        return dict(zip(self._keys, values, strict=True))
