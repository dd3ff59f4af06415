from demoprep.pipeline.minecraft.goals import find_goal, goal_return_of_task  # BRIDGE

__all__ = ["find_goal", "goal_return_of_task"]
