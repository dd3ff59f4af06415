"""Chooses the spaces and the environment of a Minari export.

What the dataset's sources declare is kept wherever they agree, and it still describes the data.
Any other field gets a space from its type, as in the live wrapper.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from minari.serialization import serialize_space

from demoprep.base.arrays import Array, Columns
from demoprep.data.bare import as_frame_shape
from demoprep.data.declared import UNDECLARED
from demoprep.data.minecraft import POV
from demoprep.data.schema import Field
from demoprep.interop._spaces import observation_space, raw_action_space
from demoprep.pipeline.counts import Counts
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.sources.minari.declaration import declared_space
from demoprep.sources.minari.layout import Leaf, action_leaves, observation_leaves, with_member


@dataclass(frozen=True)
class Tree:
    """The observations or the recorded actions of an export.

    Attributes:
        space: The whole space.
        leaves: The place and the space of each field.
        is_as_declared: Whether the space is just that of the sources.
    """

    space: spaces.Space[Any]
    leaves: list[Leaf]
    is_as_declared: bool = False


class ExportSpaces:
    """Compares what a dataset's sources declare with what the dataset holds."""

    def __init__(self, dataset: Dataset) -> None:
        reader = reader_of(dataset)
        self._manifest = reader.manifest
        self._spec = reader.spec
        self._stored = reader.stored
        self._declared = set(map(self._manifest.declaration_of, self._manifest.episodes))
        # A source's own values may stray from its bounds, which are the environment's all the same.
        self._has_other_values = any(one.is_edited or one == UNDECLARED for one in self._declared)

    def observations(self) -> Tree:
        """Return the tree of the observations, with the frames as the leaf `pov`."""
        flat = _flat_tree(observation_space(self._spec, frame_stack=None))
        texts = {one.observation_space for one in self._declared}
        return _declared_tree(flat, texts, observation_leaves, self._holds_observation)

    def recorded_actions(self) -> Tree:
        """Return the tree of the controls, which are the actions if there are no ids."""
        counts = Counts()
        for shard in self._manifest.shards:
            counts.merge(shard.counts)
        space = raw_action_space(self._spec, counts.ranges)
        if isinstance(space, spaces.Dict):
            flat = _flat_tree(space)
        else:
            flat = Tree(space, [Leaf(name, (), space) for name in self._spec.controls])
        texts = {one.action_space for one in self._declared}
        return _declared_tree(flat, texts, action_leaves, self._holds_control)

    def declared_id_count(self) -> int:
        """Return how many ids the sources declare, or 0 if their action is not one integer."""
        return max(one.id_count for one in self._declared)

    def environment(self) -> dict[str, Any]:
        """Return Minari's keys for the environment, if every row is one step of the same one."""
        text, *others = {one.environment for one in self._declared}
        skips_frames = self._spec.recipe.frame_skip * self._manifest.source_frame_skip > 1
        if not text or others or skips_frames:
            return {}
        environment: dict[str, Any] = json.loads(text)
        return environment

    def _holds_observation(self, leaf: Leaf) -> bool:
        if leaf.name == POV:
            return as_frame_shape(leaf.space.shape or (), np.uint8) == self._spec.frame
        if not self._has_other_values:
            return True
        field = self._spec.schema.observations[leaf.name]
        return _holds(leaf, field, self._episodes(self._stored.observations, extra_rows=1))

    def _holds_control(self, leaf: Leaf) -> bool:
        aggregation = self._spec.aggregation
        is_computed = aggregation.skip > 1 and aggregation.how[leaf.name] in ("sum", "mean")
        if not self._has_other_values and not is_computed:
            return True
        field = self._spec.controls[leaf.name]
        return _holds(leaf, field, self._episodes(self._stored.controls, extra_rows=0))

    def _episodes(
        self, read: Callable[[Array, Array], Columns], *, extra_rows: int
    ) -> Iterator[Columns]:
        for number, episode in enumerate(self._manifest.episodes):
            location = self._stored.every_step(number).location[:, :1]
            yield read(location, np.arange(episode.steps + extra_rows))


def in_space(leaf: Leaf, field: Field, values: Array) -> Array:
    """Return a field's (N, ...) values in the shape and the type of the leaf's space."""
    if isinstance(leaf.space, spaces.Text):
        return field.decode(values)
    values = values.reshape(len(values), *leaf.space.shape or ())
    cast = values.astype(leaf.space.dtype, copy=False)
    # Nothing is rounded where the source held more than its space declares.
    return cast if np.can_cast(values.dtype, cast.dtype) or _is_narrowed(values, cast) else values


def _is_narrowed(values: Array, cast: Array) -> bool:
    """Return whether integers, which are int64 in a batch, are the same in a narrower type."""
    return values.dtype.kind == "i" and np.array_equal(values, cast)


def _flat_tree(space: spaces.Dict) -> Tree:
    return Tree(space, [Leaf(name, (name,), member) for name, member in space.items()])


def _declared_tree(
    flat: Tree,
    texts: set[str],
    leaves_of: Callable[[spaces.Space[Any]], list[Leaf]],
    holds: Callable[[Leaf], bool],
) -> Tree:
    """Give a `flat` tree the declared space of each field, and their nesting if it has them all."""
    declared = [declared_space(text) for text in sorted(texts) if text]
    if not declared:
        return flat
    by_source = [leaves_of(space) for space in declared]
    members = {leaf.name: leaf.space for leaf in flat.leaves}
    kept = {
        leaf.name: leaf.space
        for leaf in by_source[0]
        if leaf.name in members and _is_in_all(leaf, by_source) and holds(leaf)
    }

    places = [{leaf.name: leaf.keys for leaf in leaves} for leaves in by_source]
    is_nested_alike = places[0].keys() == members.keys() and places.count(places[0]) == len(places)
    if not is_nested_alike:
        return _with_spaces(flat, kept)
    is_as_declared = kept.keys() == members.keys()
    return _with_spaces(Tree(declared[0], by_source[0], is_as_declared), members | kept)


def _is_in_all(leaf: Leaf, by_source: list[list[Leaf]]) -> bool:
    """Return whether every source gives a field this space. `==` would let near bounds pass."""
    text = serialize_space(leaf.space)
    return all(
        any(other.name == leaf.name and serialize_space(other.space) == text for other in leaves)
        for leaves in by_source
    )


def _with_spaces(tree: Tree, members: dict[str, spaces.Space[Any]]) -> Tree:
    leaves = [replace(leaf, space=members.get(leaf.name, leaf.space)) for leaf in tree.leaves]
    space = tree.space
    for leaf in leaves:
        space = with_member(space, leaf.keys, leaf.space)
    return replace(tree, space=space, leaves=leaves)


def _holds(leaf: Leaf, field: Field, episodes: Iterator[Columns]) -> bool:
    return all(_contains(leaf.space, field.decode(columns[leaf.name])) for columns in episodes)


def _contains(space: spaces.Space[Any], values: Array) -> bool:
    """Return whether a space holds all of (N, ...) values. A float's precision does not count."""
    if isinstance(space, spaces.Text) or values.dtype.kind == "U":
        return isinstance(space, spaces.Text) and all(text in space for text in values.tolist())
    shape = space.shape or ()
    if values.shape[1:] not in (shape, (*shape, 1)):
        return False
    extremes = np.stack([values.min(axis=0), values.max(axis=0)]).reshape(2, *shape)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = extremes.astype(space.dtype)
    if cast.dtype.kind != "f" and not _is_narrowed(extremes, cast):
        return False
    return all(np.asarray(row) in space for row in cast)
