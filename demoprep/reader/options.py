"""How stored steps are turned into batches. None of it needs another conversion."""

from dataclasses import dataclass
from typing import Any

from demoprep.base import checks, limits
from demoprep.errors import UsageError
from demoprep.recipe import Recipe

_MOST_THREADS = 256
_NOT_OF_THE_ROW = ("threads", "share_frames", "fields")


@dataclass(frozen=True)
class Options:
    """The settings that are chosen at read time, checked. `demoprep.open` describes each."""

    frame_stack: int
    padding: str
    gamma: float
    n_step: int | None = None
    macros: bool = True
    next_obs: bool = True
    threads: int = 1
    share_frames: bool = False
    fields: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            frame_stack=checks.integer("frame_stack", self.frame_stack, 1, limits.FRAME_STACK),
            gamma=checks.number("gamma", self.gamma, 0, 1),
            macros=checks.flag("macros", self.macros),
            next_obs=checks.flag("next_obs", self.next_obs),
            threads=checks.integer("threads", self.threads, 1, _MOST_THREADS),
            share_frames=checks.flag("share_frames", self.share_frames),
        )
        if self.n_step is not None:
            vars(self)["n_step"] = checks.integer("n_step", self.n_step, 1, limits.N_STEP)

    def form(self) -> dict[str, Any]:
        """Return the options that say what a row is, whichever of its fields are read."""
        return {key: value for key, value in vars(self).items() if key not in _NOT_OF_THE_ROW}

    def check_gamma(self, recipe: Recipe, has_macros: bool) -> None:
        """Refuse another gamma than the one that is part of the stored macro rewards."""
        reads_macros = has_macros and self.macros
        is_discounted = recipe.reward.macro_sum == "discounted"
        if reads_macros and is_discounted and self.gamma != recipe.gamma:
            raise UsageError(
                f"gamma={self.gamma} cannot be used, because the stored macro rewards are "
                f"discounted with {recipe.gamma}; pass macros=False, or convert with --gamma"
            )
