"""A sum tree with wide nodes, so that a batch takes few NumPy calls however many rows there are."""

import numpy as np

from demoprep.arrays import Array

_FAN = 32
_TOP = 1024
TINY = 1e-200
"""The mass of a row with no priority. Zero would mark its slot as empty."""
_BELOW_ONE = 1 - 2.0**-50


class SumTree:
    """Float64 masses by slot, zero for an empty one.

    A node is always added up afresh from its children, so sums never drift, and the same leaves
    give the same draws whatever their history.
    """

    def __init__(self, size: int) -> None:
        widths = [max(size, 1)]
        while widths[-1] > _TOP:
            widths.append(-(-widths[-1] // _FAN))
        padded = [*(width * _FAN for width in widths[1:]), widths[-1]]
        self._sums = [np.zeros(width) for width in padded]
        self._least = [np.full(width, np.inf) for width in padded[1:]]
        self._size = size
        self._refresh_top()

    @property
    def leaves(self) -> Array:
        return self._sums[0][: self._size]

    def fill(self, masses: Array | float) -> None:
        self.leaves[:] = masses
        for level in range(1, len(self._sums)):
            count = len(self._sums[level - 1]) // _FAN
            for start in range(0, count, 1 << 14):
                self._refresh(level, np.arange(start, min(start + (1 << 14), count)))
        self._refresh_top()

    def set(self, slots: Array, masses: Array | float) -> None:
        """Of repeated slots, the last wins."""
        self.leaves.put(slots, masses)
        for level in range(1, len(self._sums)):
            slots = slots // _FAN
            self._refresh(level, slots)
        self._refresh_top()

    def least(self) -> float:
        """The smallest mass above TINY."""
        top = self._least[-1] if self._least else np.where(self.leaves > TINY, self.leaves, np.inf)
        return float(np.minimum.reduce(top, initial=np.inf))

    def find(self, points: Array) -> Array:
        """The slot at each point from 0 to `total`. Rounding never leads to an empty one."""
        points = np.minimum(points, self.total * _BELOW_ONE)
        nodes: Array = self._edges[1:].searchsorted(points, "right")
        points -= self._edges.take(nodes)
        starts = np.arange(0, len(points) * (_FAN + 1), _FAN + 1)
        edges = np.zeros((len(points), _FAN + 1))
        for sums in self._sums[-2::-1]:
            np.add.accumulate(sums.reshape(-1, _FAN).take(nodes, 0), 1, None, edges[:, 1:])
            np.minimum(points, edges[:, -1] * _BELOW_ONE, out=points)
            child = (edges > points[:, None]).argmax(1) - 1
            points -= edges.take(starts + child)
            nodes = nodes * _FAN + child
        return nodes

    def _refresh(self, level: int, nodes: Array) -> None:
        sums = self._sums[level - 1].reshape(-1, _FAN).take(nodes, 0)
        starts = np.arange(0, sums.size, _FAN)
        self._sums[level].put(nodes, np.add.reduceat(sums.ravel(), starts))
        if level == 1:
            least = sums
            least[sums <= TINY] = np.inf
        else:
            least = self._least[level - 2].reshape(-1, _FAN).take(nodes, 0)
        self._least[level - 1].put(nodes, np.minimum.reduceat(least.ravel(), starts))

    def _refresh_top(self) -> None:
        self._edges = np.zeros(len(self._sums[-1]) + 1)
        np.add.accumulate(self._sums[-1], out=self._edges[1:])
        self.total = float(self._edges[-1])
