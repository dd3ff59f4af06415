"""Chooses the spaces and the environment of a Minari export.

What the dataset's sources declare is kept wherever they agree, and it still describes the data.
Any other field gets a space from its type, as in the live wrapper.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from minari.serialization import serialize_space

from demoprep.base.arrays import Array
from demoprep.data.bare import as_frame_shape
from demoprep.data.declared import UNDECLARED
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.schema import Field
from demoprep.errors import UsageError
from demoprep.interop._spaces import observation_space, raw_action_space
from demoprep.reader.reader import Reader
from demoprep.reader.store import Group
from demoprep.shaping.actions.ids import GivenIds
from demoprep.sources.minari.declaration import declared_space
from demoprep.sources.minari.layout import Leaf, action_leaves, observation_leaves, with_member

Space = spaces.Space[Any]


@dataclass(frozen=True)
class Tree:
    """The observations or the recorded actions of an export.

    Attributes:
        space: The whole space.
        leaves: The place and the space of each field and camera.
        is_as_declared: Whether the space is just that of the sources.
    """

    space: Space
    leaves: list[Leaf]
    is_as_declared: bool = False


class Declared:
    """Compares what a dataset's sources declare with what the dataset holds."""

    def __init__(self, reader: Reader) -> None:
        self._stored = reader.stored
        self._spec = reader.spec
        self._manifest = reader.manifest
        self._fields = reader.fields
        self._declared = set(map(reader.manifest.declaration_of, reader.records))
        # A source's own values may stray from its bounds, which are the environment's all the same.
        self._has_other_values = any(one.is_edited or one == UNDECLARED for one in self._declared)

    def observations(self) -> Tree:
        flat = self._chosen_tree("obs", observation_space(self._spec, frame_stack=None))
        texts = {one.observation_space for one in self._declared}
        cameras = self._spec.cameras.keys() - {DEFAULT_CAMERA}
        leaves_of = partial(observation_leaves, cameras=cameras)
        return _declared_tree(flat, texts, leaves_of, self._holds_observation)

    def actions(self, id_count: int) -> Tree | None:
        """Return the tree of the controls if they are the actions, and None if so many ids are."""
        spec = self._spec
        declared_count = max(one.id_count for one in self._declared)
        has_declared_ids = id_count == declared_count == len(spec.primitives.names)
        if not spec.has_raw_actions and not (
            isinstance(spec.primitives, GivenIds) and has_declared_ids
        ):
            return None
        if not self._fields.groups["controls"]:
            if spec.has_raw_actions:
                raise UsageError('a Minari dataset needs actions; add "controls/*" to fields=')
            return None
        space = raw_action_space(spec, self._manifest.counts.ranges)
        if isinstance(space, spaces.Dict):
            flat = self._chosen_tree("controls", space)
        else:
            flat = Tree(space, [Leaf(name, (), space) for name in spec.controls])
        texts = {one.action_space for one in self._declared}
        tree = _declared_tree(flat, texts, action_leaves, self._holds_control)
        return tree if spec.has_raw_actions or tree.is_as_declared else None

    def environment(self) -> dict[str, Any]:
        """Return Minari's keys for the environment, if every row is one step of the same one."""
        text, *others = {one.environment for one in self._declared}
        skips_frames = self._spec.recipe.frame_skip * self._manifest.source_frame_skip > 1
        return {} if not text or others or skips_frames else dict(json.loads(text))

    def _chosen_tree(self, group: Group, space: spaces.Dict) -> Tree:
        """Return the flat tree of the members that the reader's `fields=` has chosen."""
        chosen = [name for name in space if f"{group}/{name}" in self._fields.by_key]
        leaves = [Leaf(name, (name,), space[name]) for name in chosen]
        return Tree(spaces.Dict({name: space[name] for name in chosen}), leaves)

    def _holds_observation(self, leaf: Leaf) -> bool:
        if leaf.name in self._spec.cameras:
            return as_frame_shape(leaf.space.shape or (), np.uint8) == self._spec.cameras[leaf.name]
        field = self._spec.schema.observations[leaf.name]
        return not self._has_other_values or self._holds("obs", leaf, field)

    def _holds_control(self, leaf: Leaf) -> bool:
        aggregation = self._spec.aggregation
        is_computed = aggregation.skip > 1 and aggregation.how[leaf.name] in ("sum", "mean")
        field = self._spec.controls[leaf.name]
        return not (self._has_other_values or is_computed) or self._holds("controls", leaf, field)

    def _holds(self, group: Group, leaf: Leaf, field: Field) -> bool:
        numbers = range(len(self._stored.steps))
        episodes = (self._stored.read(group, number)[leaf.name] for number in numbers)
        return all(_contains(leaf.space, field.decode(values)) for values in episodes)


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


def _declared_tree(
    flat: Tree,
    texts: set[str],
    leaves_of: Callable[[Space], list[Leaf]],
    holds: Callable[[Leaf], bool],
) -> Tree:
    """Give a `flat` tree the declared space of each field, and their nesting if it has them all."""
    declared = [declared_space(text) for text in sorted(texts) if text]
    if not declared:
        return flat
    by_source = [leaves_of(space) for space in declared]
    # Spaces are compared as text, because `==` would let near bounds pass.
    agreed = set.intersection(*({_spelled(leaf) for leaf in leaves} for leaves in by_source))
    members = {leaf.name: leaf.space for leaf in flat.leaves}
    kept = {
        leaf.name: leaf.space
        for leaf in by_source[0]
        if leaf.name in members and _spelled(leaf) in agreed and holds(leaf)
    }

    places = [{leaf.name: leaf.keys for leaf in leaves} for leaves in by_source]
    tree = flat
    if places[0].keys() == members.keys() and places.count(places[0]) == len(places):
        tree = Tree(declared[0], by_source[0], is_as_declared=kept.keys() == members.keys())
    members |= kept
    space = tree.space
    for leaf in tree.leaves:
        space = with_member(space, leaf.keys, members[leaf.name])
    leaves = [replace(leaf, space=members[leaf.name]) for leaf in tree.leaves]
    return Tree(space, leaves, tree.is_as_declared)


def _spelled(leaf: Leaf) -> tuple[str, str]:
    return leaf.name, serialize_space(leaf.space)


def _contains(space: Space, values: Array) -> bool:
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
