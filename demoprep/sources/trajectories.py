"""BRIDGE"""

from demoprep.data.trajectory import Trajectory
from demoprep.sources.own import OwnRecording
from demoprep.sources.provenance import as_steps

__all__ = ["AgentTrajectory", "OwnRecording"]


class AgentTrajectory(Trajectory):
    def shaped_by(self, recipe):
        return as_steps(self, recipe, source="a replay buffer")
