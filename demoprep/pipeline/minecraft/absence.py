"""What it means when a trajectory lacks a field that its dataset has.

Nothing is made up, so that is refused, unless the trajectory's format says what the absence means:

    the trajectory                  lacks                               which means
    is MineRL's or VPT's            a field of another Minecraft task   0, or `none`
    is of any format                VPT's `pose`                        NaN, for unknown
    is MineRL's                     VPT's `gui_open`                    false, for it has no menus
    is MineRL's                     a field of its own task             damage, so it is skipped
    is the episode of a dataset     what its record lists as `filled`   what that dataset holds

A field is called here by its path, such as `actions/jump`, `obs/compass.angle` or `extras/pose`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from demoprep.data import minecraft
from demoprep.data.declared import UNDECLARED
from demoprep.data.names import CAMERA, TEXT, VECTOR
from demoprep.data.schema import Field, Fields, Schema, name_in
from demoprep.errors import UsageError, listing
from demoprep.pipeline.survey import Surveyed
from demoprep.store.manifest import Manifest

_Paths = frozenset[str]

_TEXT = {f"obs/{TEXT}"}  # No task has it, and no episode lacks it.
_GUI_OPEN = f"extras/{minecraft.GUI_OPEN}"
_POSE = f"extras/{minecraft.POSE}"
_VPT_EXTRAS = {_GUI_OPEN: Field.of_type("bool"), _POSE: Field.of_type("float64", (5,))}
_VPT_ONLY = frozenset(f"actions/{name}" for name in minecraft.HOTBAR)


def damaged_by_fields(chosen: list[Surveyed], base: Manifest | None) -> dict[str, str]:
    """By name, the reason to skip each recording that lacks an array of its own MineRL task.

    `base` is the dataset that they are appended to, whose episodes are judged with them.
    """
    _check_changed_fields(chosen, base)
    counts_by_task: defaultdict[str, Counter[_Paths]] = defaultdict(Counter)
    for task, paths in _recorded_fields(chosen, base):
        counts_by_task[task][paths] += 1

    reasons = {}
    for surveyed in chosen:
        task = surveyed.recording.origin.task
        counts = counts_by_task[task]
        # The most common set of fields is the task's. In a tie, the larger set wins.
        usual = max(counts, key=lambda paths: (counts[paths], len(paths)))
        own = frozenset(surveyed.schema.by_path())
        if own < usual and minecraft.is_minerl_task(task):
            lacking = listing(sorted(map(name_in, usual - own)))
            reasons[surveyed.name] = (
                f"it lacks {lacking}, which the rest of {task} has; download it again"
            )
    return reasons


def unexplained(
    chosen: list[Surveyed], fields: Fields, base: Manifest | None
) -> dict[str, list[Surveyed]]:
    """By the path of each of a dataset's fields, return those that lack it and may not."""
    # A folder's name is all that VPT has for a task, and MineRL's recordings may share it.
    fields_by_task: defaultdict[tuple[str, bool], set[str]] = defaultdict(set)
    for task, paths in _recorded_fields(chosen, base):
        fields_by_task[task, paths >= _VPT_ONLY] |= paths

    lacking = defaultdict(list)
    for surveyed in chosen:
        own = surveyed.schema.by_path(surveyed.extras).keys()
        of_own_task = fields_by_task[surveyed.recording.origin.task, own >= _VPT_ONLY]
        for path in fields.keys() - own - set(surveyed.recording.origin.filled):
            is_namesake = path in _VPT_EXTRAS and fields[path] != _VPT_EXTRAS[path]
            if path in of_own_task or is_namesake or not may_lack(surveyed, path):
                lacking[path].append(surveyed)
    return lacking


def may_lack(surveyed: Surveyed, path: str) -> bool:
    """Whether the trajectory's format says what it means that this field is not there."""
    if path in surveyed.recording.origin.filled or path == _POSE:
        return True
    group, _, name = path.partition("/")
    if not is_from_minecraft(surveyed) or name in surveyed.recording.origin.changed_fields:
        return False
    if group == "actions":
        return minecraft.is_game_action(name)
    if group == "obs":
        return minecraft.is_game_observation(name)
    # A VPT episode of format 1 lacks `gui_open` although its player did open menus.
    return path == _GUI_OPEN and not surveyed.schema.by_path().keys() >= _VPT_ONLY


def how_to_recover(surveyed: Surveyed, path: str) -> str:
    """Say how to get an extra that VPT's logs give unasked, or return "" for any other field."""
    if path not in _VPT_EXTRAS or not is_from_minecraft(surveyed):
        return ""
    return (
        "convert the old and the new VPT recordings together into another folder. To keep the "
        "action ids, give as --recipe the file that `demoprep recipe DATASET` prints"
    )


def is_from_minecraft(surveyed: Surveyed) -> bool:
    """Whether it was read from MineRL's or VPT's files, be it by way of a dataset or a piece."""
    origin = surveyed.recording.origin
    if origin.format in ("minerl", "vpt") or minecraft.is_minerl_task(origin.task):
        return True
    # A dataset keeps only the task. The user's own data has none, and Minari's has a slash in the
    # name of each episode.
    is_from_minari = origin.name.startswith(f"{origin.task}/") or origin.declared != UNDECLARED
    return bool(origin.task) and CAMERA in surveyed.schema.actions and not is_from_minari


def has_minerl_vector(surveyed: Surveyed) -> bool:
    """Whether its action `vector` is that of a VectorObf task."""
    origin = surveyed.recording.origin
    is_minerl = origin.format == "minerl" or minecraft.is_minerl_task(origin.task)
    return is_minerl and VECTOR not in origin.changed_fields


def _check_changed_fields(chosen: list[Surveyed], base: Manifest | None) -> None:
    """Refuse a field that the user's code has added or removed, unless all have it or none has.

    The others would be taken for another task, or skipped as damaged.
    """
    changed = {name for surveyed in chosen for name in surveyed.recording.origin.changed_fields}
    for name in sorted(changed):
        owners = [surveyed.name for surveyed in chosen if _has_field(surveyed.schema, name)]
        if base and base.recipe.fitted and _has_field(base.recipe.fitted.schema, name):
            owners.insert(0, "the dataset")
        lacking = [surveyed.name for surveyed in chosen if not _has_field(surveyed.schema, name)]
        if owners and lacking:
            raise UsageError(
                f"the field {name!r} of {owners[0]} is missing in {listing(lacking, 3)}; add or "
                "remove it in every trajectory"
            )


def _has_field(schema: Schema, name: str) -> bool:
    return name in schema.actions or name in schema.observations or name in schema.cameras


def _recorded_fields(chosen: list[Surveyed], base: Manifest | None) -> Iterator[tuple[str, _Paths]]:
    """Yield the task of each new and old episode, with the actions and observations that it has."""
    for surveyed in chosen:
        yield surveyed.recording.origin.task, frozenset(surveyed.schema.by_path()) - _TEXT
    if base and base.recipe.fitted:
        stored = frozenset(base.recipe.fitted.schema.by_path()) - _TEXT
        for episode in base.episodes:
            yield episode.task, stored.difference(episode.filled)
