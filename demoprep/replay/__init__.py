"""Replay buffers and samplers. Samplers return indices; the reader's code builds every batch."""

from demoprep.replay.mixin import MixInBuffer
from demoprep.replay.replay import Replay, SequenceReplay
from demoprep.replay.ring import RingBuffer
from demoprep.replay.samplers import ActionBalanced, Prioritized, Uniform
from demoprep.replay.sequences import SequenceBatch, lanes

__all__ = [
    "ActionBalanced",
    "MixInBuffer",
    "Prioritized",
    "Replay",
    "RingBuffer",
    "SequenceBatch",
    "SequenceReplay",
    "Uniform",
    "lanes",
]
