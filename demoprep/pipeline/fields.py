"""Temporary."""
from collections import Counter, defaultdict
from demoprep.data.minecraft import POV, is_minerl_task
from demoprep.data.schema import Schema
from demoprep.errors import UsageError, listing
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.manifest import Manifest
from demoprep.pipeline.survey import Reasons, Surveyed
from demoprep.pipeline.common_schema import *
from demoprep.pipeline.common_extras import *
from demoprep.pipeline.append.fields import grown_schema
from demoprep.shaping.actions.raw import without_guessed_buttons
def damaged_by_fields(chosen, base):
    _check_changed_fields(chosen, base)
    return _lacking_fields(chosen, base)
def check_aggregation(chosen, recipe, schema): pass
def dataset_fields(chosen, recipe, *, base):
    if base:
        schema = grown_schema(base.recipe.fitted.schema, chosen)
        check_appended_extras(chosen, base.extras)
        return schema, base.extras
    schema = common_schema([s.schema for s in chosen], recipe.fitted.schema if recipe.fitted else None)
    if recipe.actions.kind == "raw":
        schema = without_guessed_buttons(schema)
    warn_of_lacking_fields({surveyed.name: surveyed.schema for surveyed in chosen}, schema)
    return schema, common_extras(chosen)
def _check_changed_fields(chosen: list[Surveyed], joining: Manifest | None) -> None:
    """Refuse a field that the user's code has added or removed, unless all have it or none has.

    The others would be filled with zeros, or skipped as damaged.
    """
    changed = {name for surveyed in chosen for name in surveyed.recording.changed_fields}
    for name in sorted(changed):
        owners = [surveyed.name for surveyed in chosen if _has_field(surveyed.schema, name)]
        if joining and _has_field(DatasetSpec(joining.recipe).schema, name):
            owners.insert(0, "the dataset")
        lacking = [surveyed.name for surveyed in chosen if not _has_field(surveyed.schema, name)]
        if owners and lacking:
            raise UsageError(
                f"the field {name!r} of {owners[0]} is missing in {listing(lacking, 3)}; add or "
                "remove it in every trajectory"
            )


def _has_field(schema: Schema, name: str) -> bool:
    if name == POV:
        return schema.frame is not None
    return name in schema.actions or name in schema.observations


def _lacking_fields(chosen: list[Surveyed], joining: Manifest | None) -> Reasons:
    """Within one MineRL task, a missing array is damage, and must not be filled with zeros."""
    field_sets: defaultdict[str, Counter[frozenset[str]]] = defaultdict(Counter)
    for surveyed in chosen:
        task = surveyed.recording.origin.task
        field_sets[task][field_names(surveyed.schema)] += 1
    if chosen and joining and joining.recipe.fitted:
        stored_names = field_names(joining.recipe.fitted.schema)
        for episode in joining.episodes:
            filled_names = {path.partition("/")[2] for path in episode.filled}
            field_sets[episode.task][stored_names - filled_names] += 1

    reasons = {}
    for surveyed in chosen:
        task = surveyed.recording.origin.task
        names = field_names(surveyed.schema)
        usual_names = _usual_field_set(field_sets[task])
        if names < usual_names and is_minerl_task(task):
            reasons[surveyed.name] = (
                f"it lacks {listing(sorted(usual_names - names))}, which the rest of {task} has; "
                "download it again"
            )
    return reasons


def _usual_field_set(counts: Counter[frozenset[str]]) -> frozenset[str]:
    """Return the most common set of field names. In a tie, the larger set wins."""
    return max(counts, key=lambda names: (counts[names], len(names)))


