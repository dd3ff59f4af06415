"""What a manifest notes of each append, so that the dataset before it can still be told.

An append adds shards at the end. In the recipe it can only change the filters, and add values at
the end of an enum. So the old filters and a few counts describe the dataset as it was.
"""

from dataclasses import replace
from typing import Self

from msgspec import field

from demoprep.data.schema import Fields
from demoprep.recipe.keys import non_defaults
from demoprep.recipe.recipe import Recipe, with_fit
from demoprep.store.catalogue import Record, Table


class Append(Record, frozen=True, kw_only=True):
    """One append.

    Attributes:
        first_shard: The number of its first shard.
        action_values: For each enum action that it gave new values, how many that had before.
        observation_values: The same for the observations.
        episodes: If it changed a filter, the keys of `[episodes]` that were set before.
    """

    first_shard: int
    action_values: dict[str, int] = field(name="controls")
    observation_values: dict[str, int] = field(name="observations")
    episodes: Table | None = None

    @classmethod
    def between(cls, before: Recipe, after: Recipe, *, first_shard: int) -> Self:
        """Describe the append that turns one fitted recipe into the other."""
        assert before.fitted and after.fitted
        old = before.fitted.schema
        new = after.fitted.schema
        has_same_filters = before.episodes == after.episodes
        return cls(
            first_shard=first_shard,
            action_values=_earlier_value_counts(old.actions, new.actions),
            observation_values=_earlier_value_counts(old.observations, new.observations),
            episodes=None if has_same_filters else non_defaults(before.episodes),
        )

    def recipe_before(self, recipe: Recipe) -> Recipe:
        """Return the recipe as it was before this append, given the one after it."""
        if not self.action_values and not self.observation_values and self.episodes is None:
            return recipe
        fit = recipe.fitted
        assert fit
        schema = replace(
            fit.schema,
            actions=_with_first_values(fit.schema.actions, self.action_values),
            observations=_with_first_values(fit.schema.observations, self.observation_values),
        )
        if self.episodes is not None:
            recipe = recipe.replace(episodes=None).replace(episodes=self.episodes)
        return with_fit(recipe, replace(fit, schema=schema))


def _earlier_value_counts(before: Fields, after: Fields) -> dict[str, int]:
    return {name: len(old.names) for name, old in before.items() if old != after[name]}


def _with_first_values(fields: Fields, value_counts: dict[str, int]) -> Fields:
    shortened = dict(fields)
    for name, count in value_counts.items():
        shortened[name] = replace(fields[name], names=fields[name].names[:count])
    return shortened
