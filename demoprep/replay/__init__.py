"""Replay buffers and samplers. Samplers return indices; the reader's code builds every batch."""

from demoprep.reader.lanes import lanes
from demoprep.reader.sequences import SequenceBatch
from demoprep.replay.mix_in.buffer import MixInBuffer
from demoprep.replay.replay import Replay
from demoprep.replay.ring_buffer import RingBuffer
from demoprep.replay.sampling.prioritized import Prioritized
from demoprep.replay.sampling.uniform import ActionBalanced, Uniform
from demoprep.replay.sequence_replay import SequenceReplay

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
