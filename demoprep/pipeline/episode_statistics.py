"""BRIDGE: use `pipeline.episode_record` and `pipeline.minecraft.profile`."""

from types import SimpleNamespace as Bag

from demoprep.pipeline import episode_record as new
from demoprep.pipeline.minecraft.profile import IDLE_TICKS, SPIKE_DEGREES, StepRanges
from demoprep.sources.recording import Origin

__all__ = ["IDLE_TICKS", "SPIKE_DEGREES", "StepRanges", "episode_record"]


def episode_record(name, task, trajectory, episode, frame, episodes, warnings):
    schema = Bag(cameras={"pov": frame} if frame else {})
    recording = Bag(origin=Origin(name, task))
    surveyed = Bag(name=name, warnings=warnings, schema=schema, recording=recording)
    return new.episode_record(surveyed, trajectory, episode, Bag(episodes=episodes), "none")
