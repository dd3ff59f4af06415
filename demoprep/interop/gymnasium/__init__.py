"""Lets the recipe that made a dataset drive a live environment. Needs the extra `gymnasium`.

In this package the environment that `RecipeEnv` wraps is called the game. One action of the agent
passes through these modules:

    _recipe_env      takes the action, and returns the observation, the reward and the info
    _actions         checks it, and plans its steps and what each tick sends to the game
    _episode         plays the steps tick by tick, and decides whether the episode has ended
    _game            calls the game, through Gymnasium's API or the old gym's
    _observations    shapes and stacks what the game shows
    _recorder        keeps the ticks, if the user records them
"""

from demoprep.errors import MissingExtraError

try:
    import gymnasium  # noqa: F401
except ImportError:
    raise MissingExtraError("gymnasium") from None

from demoprep.interop.gymnasium._recipe_env import RecipeEnv
from demoprep.interop.gymnasium._synthetic_env import SyntheticTreechop

__all__ = ["RecipeEnv", "SyntheticTreechop"]
