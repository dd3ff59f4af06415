"""`RingBuffer`, against a plain list."""

import numpy as np
import pytest
from helpers import assert_same
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from demoprep import UsageError
from demoprep.replay import RingBuffer


class RingAgainstList(RuleBasedStateMachine):
    @initialize(capacity=st.integers(1, 7))
    def start(self, capacity):
        self.ring, self.capacity, self.rows = RingBuffer(["a", "b"], capacity), capacity, []

    @rule(value=st.integers(-99, 99) | st.just(0.5), as_dict=st.booleans())
    def append(self, value, as_dict):
        row = {"b": [value, 1], "a": value} if as_dict else (value, [value, 1])
        assert self.ring.append(row) == len(self.rows) % self.capacity
        self.rows.append(value)

    @rule(values=st.lists(st.integers(-99, 99), max_size=12), as_columns=st.booleans())
    def extend(self, values, as_columns):
        pairs = [[value, 1] for value in values]
        slots = self.ring.extend(
            {"a": values, "b": pairs} if as_columns else zip(values, pairs, strict=True)
        )
        numbers = range(len(self.rows), len(self.rows) + len(values))[-self.capacity :]
        assert slots.tolist() == [number % self.capacity for number in numbers]
        self.rows += values

    @precondition(lambda self: self.rows)
    @rule(
        wrong=st.sampled_from(
            [
                {"a": [1]},
                {"a": [1], "b": [[1, 1]], "c": [1]},
                {"a": [1, 2], "b": [[1, 1]]},
                {"a": [1], "b": [[1, 1, 1]]},
                {"a": [1, 2], "b": [[1, 1], [1]]},
                {"a": ["x"], "b": [[1, 1]]},
                [(1, [1, 1]), (1,)],
            ]
        )
    )
    def refuse(self, wrong):
        with pytest.raises(UsageError):
            self.ring.extend(wrong)

    @precondition(lambda self: self.rows)
    @rule()
    def sample_after_a_restart(self):
        restarted = RingBuffer(["a", "b"], self.capacity, seed=9)
        restarted.load_state_dict(self.ring.state_dict())
        slots, batch = self.ring.sample(len(self.ring))
        assert sorted(slots) == list(range(len(self.ring)))
        assert_same(restarted.sample(len(self.ring))[1], batch)
        self.ring = restarted

    @invariant()
    def holds_the_newest(self):
        assert len(self.ring) == min(len(self.rows), self.capacity)
        for number in range(len(self.rows))[-self.capacity :]:
            row = self.ring.get_batch([number % self.capacity])
            assert row["a"][0] == row["b"][0, 0] == self.rows[number]


TestRing = RingAgainstList.TestCase
TestRing.settings = settings(stateful_step_count=12)


def test_ring_errors():
    for keys, capacity in (["a"], 0), ([], 1), (["a", "a"], 1):
        with pytest.raises(UsageError):
            RingBuffer(keys, capacity)
    ring = RingBuffer(["a"], 4)
    with pytest.raises(UsageError, match="is empty"):
        ring.sample(1)
    ring.append({"a": 1})
    with pytest.raises(UsageError, match="from 1 to 1"):
        ring.sample(2)
    with pytest.raises(IndexError, match="slots: 1"):
        ring.get_batch([1])
    assert ring.keys == ("a",)


def test_a_ring_never_cuts_a_value_and_copies_it():
    ring, frame = RingBuffer(["frame", "word"], 3), np.zeros(2, np.uint8)
    ring.append((frame, "no"))
    frame[:] = 9
    ring.append(([1, 2], "longer"))
    assert ring.get_batch([0])["frame"].dtype == np.uint8
    with pytest.raises(UsageError, match="holds uint8"):
        ring.append(([1, 300], ""))
    batch = ring.get_batch([0, 1])
    assert batch["frame"].tolist() == [[0, 0], [1, 2]] and batch["word"][1] == "longer"
