"""What it means when a trajectory lacks a field that its dataset has.

Nothing is made up, so that is refused, unless the trajectory's format says what the absence means:

    the trajectory                  lacks                               which means
    is MineRL's or VPT's            a field of another Minecraft task   0, or `none`
    is of any format                VPT's `pose`                        NaN, for unknown
    is MineRL's                     VPT's `gui_open`                    false, for it has no menus
    is MineRL's                     a field of its own task             damage, so it is skipped
    is the episode of a dataset     what its record lists as `filled`   what that dataset holds

A field is called here by its path in `filled`, such as `actions/jump`, `obs/compass.angle` or
`extras/pose`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from demoprep.base.wording import counted
from demoprep.data.declared import UNDECLARED
from demoprep.data.extras import GUI_OPEN, POSE, VPT_EXTRAS, Extras
from demoprep.data.minecraft import (
    CAMERA,
    HOTBAR,
    POV,
    is_game_action,
    is_game_observation,
    is_minerl_task,
)
from demoprep.data.names import VECTOR
from demoprep.data.schema import Field, Schema
from demoprep.errors import UsageError, listing
from demoprep.pipeline.survey import Surveyed
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.minerl.recording import MineRLRecording
from demoprep.sources.vpt.recording import VptRecording
from demoprep.store.manifest import Manifest

Paths = frozenset[str]

HOW_TO_READ_LOGS_AGAIN = (
    "convert the old and the new VPT recordings together into another folder. To keep the action "
    "ids, give as --recipe the file that `demoprep recipe DATASET` prints"
)

_DATASET = "the dataset"
_FITTED_RECIPE = "the fitted recipe"
_VPT_ONLY = frozenset(f"actions/{name}" for name in HOTBAR)


def damaged_by_fields(chosen: list[Surveyed], base: Manifest | None) -> dict[str, str]:
    """By name, the reason to skip each recording that lacks an array of its own MineRL task.

    `base` is the dataset that they are appended to, whose episodes are judged with them.
    """
    _check_changed_fields(chosen, base)
    counts_by_task: defaultdict[str, Counter[Paths]] = defaultdict(Counter)
    for task, paths in _recorded_fields(chosen, base):
        counts_by_task[task][paths] += 1

    reasons = {}
    for surveyed in chosen:
        task = surveyed.recording.origin.task
        counts = counts_by_task[task]
        # The most common set of fields is the task's. In a tie, the larger set wins.
        usual = max(counts, key=lambda paths: (counts[paths], len(paths)))
        own = _paths(surveyed.schema)
        if own < usual and is_minerl_task(task):
            lacking = listing(sorted(map(_name_in, usual - own)))
            reasons[surveyed.name] = (
                f"it lacks {lacking}, which the rest of {task} has; download it again"
            )
    return reasons


def check_none_lacking(
    chosen: list[Surveyed], schema: Schema, extras: Extras, *, base: Manifest | None
) -> None:
    """Refuse a field of the dataset that a trajectory lacks, unless that has a meaning."""
    fields_by_task: defaultdict[tuple[str, bool], set[str]] = defaultdict(set)
    for task, paths in _recorded_fields(chosen, base):
        fields_by_task[task, paths >= _VPT_ONLY] |= paths
    other_extras = {
        f"extras/{name}" for name, extra in extras.items() if extra != VPT_EXTRAS.get(name)
    }

    wanted = _paths(schema) | {f"extras/{name}" for name in extras}
    lacking: defaultdict[str, list[Surveyed]] = defaultdict(list)
    for surveyed in chosen:
        of_own_task = fields_by_task[surveyed.recording.origin.task, _is_like_vpt(surveyed)]
        for path in wanted - _all_paths(surveyed) - _filled(surveyed):
            if path in of_own_task or path in other_extras or not may_lack(surveyed, path):
                lacking[path].append(surveyed)
    if lacking:
        path = min(lacking)
        owners = [surveyed.name for surveyed in chosen if path in _all_paths(surveyed)]
        owner = _DATASET if base else next(iter(owners), _FITTED_RECIPE)
        raise UsageError(_lacking_message(path, owner, lacking[path], extras))


def is_from_minecraft(surveyed: Surveyed) -> bool:
    """Whether it was read from MineRL's or VPT's files, be it by way of a dataset or a piece."""
    recording = surveyed.recording
    if isinstance(recording.frames_source, MineRLRecording | VptRecording):
        return True
    # A dataset keeps only the task. The user's own data has none, and Minari's has a slash in the
    # name of each episode.
    task = recording.origin.task
    is_from_minari = (
        recording.origin.name.startswith(f"{task}/") or recording.declared != UNDECLARED
    )
    has_camera = CAMERA in surveyed.schema.actions
    return is_minerl_task(task) or (bool(task) and has_camera and not is_from_minari)


def has_minerl_vector(surveyed: Surveyed) -> bool:
    """Whether its action `vector` is that of a VectorObf task."""
    recording = surveyed.recording
    is_minerl = isinstance(recording.frames_source, MineRLRecording)
    is_recorded = VECTOR not in recording.changed_fields
    return is_recorded and (is_minerl or is_minerl_task(recording.origin.task))


def how_to_add_extra(name: str, extra: Field) -> str:
    """Return the Python that gives a trajectory `run` this extra, for a message."""
    shape = ", ".join(["len(run)", *map(str, extra.shape)]) if extra.shape else "len(run),"
    values = f"np.full(({shape}), VALUE, {extra.dtype.name!r})"
    return f"run.replace(extras=run.extras | {{{name!r}: {values}}})"


def may_lack(surveyed: Surveyed, path: str) -> bool:
    """Whether the trajectory's format says what it means that this field is not there."""
    if path in _filled(surveyed) or path == f"extras/{POSE}":
        return True
    group, _, name = path.partition("/")
    if not is_from_minecraft(surveyed) or name in surveyed.recording.changed_fields:
        return False
    if group == "actions":
        return is_game_action(name)
    if group == "obs":
        return is_game_observation(name)
    # A VPT episode of format 1 lacks `gui_open` although its player did open menus.
    return name == GUI_OPEN and not _is_like_vpt(surveyed)


def _lacking_message(path: str, owner: str, lacking: list[Surveyed], extras: Extras) -> str:
    name = _name_in(path)
    names = [surveyed.name for surveyed in lacking]
    where = f"{counted(len(names), 'trajectory')} ({listing(names, 3)})"
    if path == f"extras/{GUI_OPEN}" and is_from_minecraft(lacking[0]):
        return f"the extra {name!r} of {owner} is missing in {where}; {HOW_TO_READ_LOGS_AGAIN}"
    if path.startswith("extras/"):
        return (
            f"the extra {name!r} of {owner} is missing in {where}; give every trajectory the same "
            f"extras: {how_to_add_extra(name, extras[name])} for each run of "
            "demoprep.trajectories(SOURCE), or remove it in the same way"
        )
    fix = "add or remove it in every trajectory, or convert them separately"
    if owner == _FITTED_RECIPE:
        fix = "add it to every trajectory, or fit anew with --refit"
    elif may_lack(lacking[0], path):
        fix = (
            "if they are of different tasks, give each task a folder, and else download them again"
        )
    return f"the field {name!r} of {owner} is missing in {where}; {fix}"


def _check_changed_fields(chosen: list[Surveyed], base: Manifest | None) -> None:
    """Refuse a field that the user's code has added or removed, unless all have it or none has.

    The others would be taken for another task, or skipped as damaged.
    """
    changed = {name for surveyed in chosen for name in surveyed.recording.changed_fields}
    for name in sorted(changed):
        owners = [surveyed.name for surveyed in chosen if _has_field(surveyed.schema, name)]
        if base and base.recipe.fitted and _has_field(base.recipe.fitted.schema, name):
            owners.insert(0, _DATASET)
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


def _recorded_fields(chosen: list[Surveyed], base: Manifest | None) -> Iterator[tuple[str, Paths]]:
    """Yield the task of each new and old episode, with the actions and observations that it has."""
    for surveyed in chosen:
        yield surveyed.recording.origin.task, _paths(surveyed.schema)
    if base and base.recipe.fitted:
        stored = _paths(base.recipe.fitted.schema)
        for episode in base.episodes:
            yield episode.task, stored.difference(episode.filled)


def _is_like_vpt(surveyed: Surveyed) -> bool:
    return surveyed.schema.actions.keys() >= set(HOTBAR)


def _filled(surveyed: Surveyed) -> Paths:
    """Return the fields that the dataset which it comes from has filled in for it."""
    source = surveyed.recording.frames_source
    return frozenset(source.episode.filled if isinstance(source, ConvertedRecording) else ())


def _paths(schema: Schema) -> Paths:
    actions = [f"actions/{name}" for name in schema.actions]
    observations = [f"obs/{name}" for name in schema.observations]
    return frozenset([*actions, *observations])


def _all_paths(surveyed: Surveyed) -> Paths:
    return _paths(surveyed.schema) | {f"extras/{name}" for name in surveyed.extras}


def _name_in(path: str) -> str:
    return path.partition("/")[2]
