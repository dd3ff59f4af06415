"""The priority tree, against a plain list."""

import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from demoprep.replay.sampling.sum_tree import SumTree


class TreeAgainstList(RuleBasedStateMachine):
    @initialize(size=st.sampled_from([1, 3, 100, 1025, 4096, 4097, 300_000]))
    def start(self, size):
        self.tree, self.masses, self.size = SumTree(size), {}, size

    @rule(
        changes=st.lists(
            st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 0.25, 4096])), min_size=1
        )
    )
    def set(self, changes):
        slots = [int(place * (self.size - 1)) for place, _ in changes]
        self.tree.set(np.array(slots), np.array([mass for _, mass in changes], float))
        self.masses |= dict(zip(slots, (mass for _, mass in changes), strict=True))

    @rule()
    def pickle(self):
        self.tree = pickle.loads(pickle.dumps(self.tree))

    @invariant()
    def agrees(self):
        present = sorted((slot, mass) for slot, mass in self.masses.items() if mass)
        assert self.tree.total == sum(mass for _, mass in present)
        assert self.tree.least == min((mass for _, mass in present), default=np.inf)
        before = 0
        for slot, mass in present:
            assert self.tree.find(np.array([before, before + 0.99 * mass])).tolist() == [slot] * 2
            before += mass


TestTree = TreeAgainstList.TestCase
TestTree.settings = settings(stateful_step_count=10)


@pytest.mark.parametrize("size", [1, 3, 100, 4096, 4097, 300_000])
def test_a_draw_at_the_very_top_is_a_row(size):
    tree, rng = SumTree(size), np.random.default_rng(0)
    for _ in range(200):
        tree.set(
            rng.integers(size, size=64), 10 ** rng.uniform(-12, 12, 64) * (rng.random(64) < 0.7)
        )
        if tree.total:
            points = np.array([0, np.nextafter(tree.total, 0), tree.total, tree.total * 1.001])
            assert (tree.leaves[tree.find(points)] > 0).all()
    tree.fill(0)
    tree.set(np.array([size - 1]), 0.1)
    assert tree.find(np.array([0, tree.total])).tolist() == [size - 1] * 2
