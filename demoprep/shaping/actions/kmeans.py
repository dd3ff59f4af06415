"""`kind = "kmeans"`: a vector action gets the id of the nearest of some fitted centres.

The vector is the field `vector`. Actions that have none, and are all floats, are put side by side.

In the shapes, D is the length of an action vector, N a number of steps and C that of the centres.
"""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from demoprep.base import limits
from demoprep.base.arrays import Array, Columns
from demoprep.data.names import VECTOR
from demoprep.data.schema import Field, Fields
from demoprep.errors import UsageError
from demoprep.recipe.rules import Rule
from demoprep.recipe.sections import Actions
from demoprep.shaping.actions.base import (
    ActionSet,
    Labels,
    describe_fields,
    encode_fitted_plays,
    short_floats,
)
from demoprep.shaping.skip import Aggregation

DEFAULT_COUNT = 64
SAMPLE_STEPS = 16_384
"""The centres are fitted to a sample of this many steps, however large the data is."""
_ITERATIONS = 20
_BLOCK_STEPS = 1024
"""The steps that are handled at once, which bounds the temporary arrays of a long episode."""


def fit(
    settings: Actions, aggregation: Aggregation, episodes: Iterable[Columns]
) -> tuple[Rule, ...]:
    """Return an action for each centre, the most used first. Unused centres are left out."""
    fields = _clustered_fields(aggregation.tick_fields)
    count = settings.count or DEFAULT_COUNT
    if count > limits.CLUSTERS:
        raise UsageError(
            f"actions.count is {count:,}; the limit for k-means is {limits.CLUSTERS:,}, so lower it"
        )
    rng = np.random.default_rng(settings.seed or 0)
    sample = _reservoir_sample((_side_by_side(controls, fields) for controls in episodes), rng)
    centres = _centres(sample, count, rng)

    use_counts = np.bincount(_nearest_centres(sample, centres), minlength=len(centres))
    most_used_first = np.argsort(-use_counts, kind="stable")
    used_centres = centres[most_used_first[: np.count_nonzero(use_counts)]]
    return tuple(
        Rule(f"centre_{action_id}", play=_play_of(centre, fields, aggregation))
        for action_id, centre in enumerate(used_centres)
    )


class Centres(ActionSet):
    """Labels each step with the fitted centre that is nearest to its vector."""

    def __init__(self, aggregation: Aggregation, fitted: tuple[Rule, ...]) -> None:
        self._fields = _clustered_fields(aggregation.tick_fields)
        self.names = [action.name for action in fitted]
        self._plays = encode_fitted_plays(fitted, aggregation.tick_fields)

        # The fit holds what is sent on one tick, but labelling compares whole steps. The values
        # are widened first: NumPy 1 would divide float32 by a float64 scalar in float32, and
        # NumPy 2 in float64.
        step_values = {}
        for name in self._fields:
            tick_values = np.array([play[name] for play in self._plays], np.float64)
            step_values[name] = tick_values / aggregation.per_tick(name, np.array(1.0))
        self._centres = _side_by_side(step_values, self._fields)

    def label(self, controls: Columns) -> Labels:
        return Labels(_nearest_centres(_side_by_side(controls, self._fields), self._centres))

    def play(self, action: int) -> Columns:
        return self._plays[action]


def can_cluster(vector: Field) -> bool:
    """Return whether a field holds one row of floats for each tick."""
    return vector.kind == "real" and len(vector.shape) == 1


def are_floats(fields: Fields) -> bool:
    return all(field.kind == "real" for field in fields.values())


def _clustered_fields(fields: Fields) -> Fields:
    """Return the fields that make up the vector, in their order there."""
    vector = fields.get(VECTOR)
    if vector is None and are_floats(fields):
        return dict(sorted(fields.items()))
    if vector is None:
        advice = "choose another kind, or cast the others with .astype(float)"
    elif can_cluster(vector):
        return {VECTOR: vector}
    elif len(vector.shape) != 1:
        advice = "reshape it to (T, D)"
    else:
        advice = "cast it with .astype(float), or give each column a name of its own in a dict"
    raise UsageError(
        'k-means needs an action field "vector" of floats, or only floats in all actions, but the '
        f"data has {describe_fields(fields)}; {advice}"
    )


def _side_by_side(columns: Columns, fields: Fields) -> Array:
    """Join these fields' (N, ...) values into (N, D) vectors."""
    return np.hstack([columns[name].reshape(len(columns[name]), -1) for name in fields])


def _play_of(centre: Array, fields: Fields, aggregation: Aggregation) -> dict[str, Any]:
    """Divide a (D,) centre among the fields, as the values to send on each tick."""
    ends = np.cumsum([math.prod(field.shape) for field in fields.values()])
    parts = np.split(centre, ends[:-1])
    play = {}
    for (name, field), part in zip(fields.items(), parts, strict=True):
        per_tick = aggregation.per_tick(name, part.reshape(field.shape))
        play[name] = per_tick.tolist() if field.dtype == np.float64 else short_floats(per_tick)
    return play


def _blocks(vectors: Array) -> Iterator[Array]:
    for start in range(0, len(vectors), _BLOCK_STEPS):
        yield vectors[start : start + _BLOCK_STEPS]


def _reservoir_sample(episodes: Iterable[Array], rng: np.random.Generator) -> Array:
    """Return a uniform (N, D) sample of the vectors, as float32 or float64, in fixed memory.

    The first SAMPLE_STEPS steps fill the sample. After that, step number n draws a slot from 0 to
    n, and replaces the vector there if the sample has such a slot.
    """
    sample = None
    steps_seen = 0
    for vectors in episodes:
        if sample is None:
            dtype = np.promote_types(vectors.dtype, np.float32)
            sample = np.empty((SAMPLE_STEPS, vectors.shape[1]), dtype)
        for block in _blocks(vectors):
            step_numbers = steps_seen + np.arange(len(block))
            drawn_slots = rng.integers(step_numbers + 1)
            slots = np.where(step_numbers < SAMPLE_STEPS, step_numbers, drawn_slots)
            is_kept = slots < SAMPLE_STEPS
            sample[slots[is_kept]] = block[is_kept]
            steps_seen += len(block)
    assert sample is not None
    return sample[:steps_seen]


def _centres(sample: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` centres of the (N, D) sample, in its dtype."""
    exponent = _exponent(sample)
    scaled = np.ldexp(sample, -exponent)
    # SciPy squares the vectors, which loses small differences far from the origin. Vectors of
    # float32 stay where they are, for a shift would round them.
    origin = np.median(scaled, axis=0) if sample.dtype == np.float64 else np.float32(0)
    shifted = scaled - origin
    centres = _cluster(shifted, initial_centres=_initial_centres(shifted, count, rng))
    restored: Array = np.ldexp(centres + origin, exponent)
    return restored


def _exponent(vectors: Array) -> int:
    """Return the power of two that bounds the values. Dividing by it keeps their squares finite."""
    _, exponent = np.frexp(np.abs(vectors).max())
    return int(exponent)


def _initial_centres(sample: Array, count: int, rng: np.random.Generator) -> Array:
    """Choose up to `count` of the (N, D) vectors by k-means++.

    Each is drawn in proportion to its squared distance from the nearest one chosen so far. Unlike
    SciPy's version, this stops when the distinct vectors run out.
    """
    centres = [sample[rng.integers(len(sample))]]
    squared_distances = np.full(len(sample), np.inf)
    while len(centres) < count:
        offsets = sample - centres[-1]
        to_newest_centre = np.einsum("ij,ij->i", offsets, offsets)
        squared_distances = np.minimum(squared_distances, to_newest_centre)
        if not squared_distances.any():
            break
        chosen = rng.choice(len(sample), p=squared_distances / squared_distances.sum())
        centres.append(sample[chosen])
    return np.array(centres)


def _cluster(sample: Array, *, initial_centres: Array) -> Array:
    """Run k-means on the (N, D) sample, and return the (C, D) centres."""
    # Imported here because SciPy takes longer to import than a small conversion takes to run.
    from scipy.cluster.vq import kmeans2

    centres: Array
    with warnings.catch_warnings():
        # That does no harm, because `fit` leaves out the unused centres.
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, _ = kmeans2(sample, initial_centres, iter=_ITERATIONS, minit="matrix")
    return centres


def _nearest_centres(vectors: Array, centres: Array) -> Array:
    """Return, for each of the (N, D) vectors, the position of the nearest of (C, D) centres."""
    centres = centres.astype(np.float64)
    distances = _exact_distances if vectors.dtype == np.float64 else _relative_distances
    return np.concatenate([distances(block, centres).argmin(axis=1) for block in _blocks(vectors)])


def _relative_distances(vectors: Array, centres: Array) -> Array:
    """Return (N, C) squared distances, less a term that is the same for every centre.

    The squared distance is |v|^2 - 2 v.c + |c|^2. Without its first term it takes one matrix
    product, which needs more digits than the vectors have.
    """
    distances: Array = (centres**2).sum(axis=1) - 2 * (vectors @ centres.T)
    return distances


def _exact_distances(vectors: Array, centres: Array) -> Array:
    """Return (N, C) squared distances, in a unit that depends on the centres."""
    from scipy.spatial.distance import cdist  # It is slow to import.

    exponent = _exponent(centres)
    scaled_vectors = np.ldexp(vectors, -exponent)
    distances: Array = cdist(scaled_vectors, np.ldexp(centres, -exponent), "sqeuclidean")
    return distances
