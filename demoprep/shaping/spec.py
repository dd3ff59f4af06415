"""`DatasetSpec`: the action ids, fields and frame shape that a fitted recipe defines."""

from demoprep.base.arrays import Columns
from demoprep.data.schema import Field, Schema, encode
from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.shaping.actions import action_set
from demoprep.shaping.actions.base import Labels
from demoprep.shaping.images import image_shape
from demoprep.shaping.macros import MacroRule, resolve_macros
from demoprep.shaping.skip import Aggregation


class DatasetSpec:
    """What the rows of a dataset consist of, worked out from its fitted recipe.

    It computes no rewards, so it does not need the user's macro reward function. That is why a
    dataset can be read without the function. `Shaper` adds the rewards.

    Attributes:
        recipe: The fitted recipe.
        fit: Its fit.
        schema: The fields of a tick, and the frames' shapes as recorded.
        aggregation: How the actions of a step's ticks become its controls.
        primitives: The action set, which gives controls an id, and says how to play an id.
        macros: Each macro's primitive ids, by its name.
        action_names: The name of every action id: the primitives', then the macros'.
        macro_rule: Finds the rows in an episode's primitive ids.
        cameras: The (H, W, C) of each camera's stored frames, by its name.
        controls: The fields of a step's controls.
    """

    def __init__(self, recipe: Recipe) -> None:
        fitted = recipe.fitted
        if fitted is None:
            raise UsageError(
                "this recipe is not fitted to any data; use a dataset's recipe (dataset.recipe), "
                "with its frame skip, episodes and actions unchanged"
            )
        self.recipe = recipe
        self.fit = fitted
        self.schema = fitted.schema
        self.aggregation = aggregation_of(recipe, self.schema)
        self.primitives = action_set(recipe.actions, self.aggregation, fitted.actions)

        primitive_names = self.primitives.names
        self.macros = resolve_macros(
            defined=recipe.macros.define,
            discovered=fitted.macros,
            primitives=primitive_names,
        )
        self.action_names = [*primitive_names, *self.macros]
        self.macro_rule = MacroRule(
            macros=list(self.macros.values()),
            first_id=len(primitive_names),
            mode=recipe.macros.mode,
        )

        self.cameras = {
            name: image_shape(frame, recipe.images) for name, frame in self.schema.cameras.items()
        }
        heads = {name: Field("integer") for name in self.primitives.heads}
        self.controls = self.aggregation.fields | heads

    @property
    def has_raw_actions(self) -> bool:
        """Whether a step's action is its controls, so that its id says nothing."""
        return self.recipe.actions.kind == "raw"

    def label(self, tick_actions: Columns) -> tuple[Columns, Labels]:
        """Return the (S, ...) controls and the ids of the steps in (T, ...) encoded actions."""
        controls = self.aggregation(tick_actions)
        labels = self.primitives.label(controls)
        return controls | labels.controls, labels

    def ticks_of(self, play: Columns) -> Columns:
        """Return the (frame_skip, ...) encoded actions of one step that plays these values.

        `play` has one tick's value for some of the fields. The other fields are 0, or `none`.
        """
        ticks = encode(self.schema.actions, columns={}, length=self.recipe.frame_skip)
        for name, value in play.items():
            if self.aggregation.is_held(name):
                ticks[name][:] = value
            else:
                ticks[name][:1] = value
        return ticks


def aggregation_of(recipe: Recipe, schema: Schema) -> Aggregation:
    """Return the recipe's aggregation of a schema's actions. The recipe need not be fitted."""
    return Aggregation(
        fields=schema.actions,
        chosen=recipe.actions.aggregate,
        skip=recipe.frame_skip,
    )
