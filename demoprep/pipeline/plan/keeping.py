"""A shard on disk is kept if it is what was asked for, and otherwise goes only with `--overwrite`.

That is one rule for the shards of a finished dataset, for those that an interrupted run has staged,
and for strays, whose manifest is lost. It takes the same settings, and the same recordings.
"""

from dataclasses import replace

from demoprep.data.notices import Effect
from demoprep.data.schema import Fields
from demoprep.errors import DatasetError, UsageError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.output.folder import Folder, Staged
from demoprep.pipeline.plan.jobs import ShardJob
from demoprep.pipeline.plan.repair import damaged_among
from demoprep.pipeline.plan.seating import has_wanted_sides
from demoprep.pipeline.settings import has_same_ids, other_settings
from demoprep.pipeline.wanted.known import Sorted, inputs_of
from demoprep.pipeline.wanted.wanted import Wanted
from demoprep.shaping.rewards import check_function
from demoprep.sources.recording import Recording
from demoprep.store.manifest import Manifest, ShardRecord


def _other_sources(
    records: list[ShardRecord], recordings: dict[str, Recording], digests: Digests
) -> str | None:
    """Say how the recordings differ from those that the shards were made from, if they do."""
    inputs = [one for record in records for one in inputs_of(record)]
    if lacking := [one.name for one in inputs if one.name not in recordings]:
        return f"other or changed sources ({listing(lacking)})"
    digests.take_videos(recordings[one.name] for one in inputs)
    for one in inputs:
        recording = recordings[one.name]
        if one.video != digests.video(recording):
            return f"other or changed sources (another video for {one.name})"
        if not one.is_made_from(recording, digests):
            return f"other or changed sources ({one.name})"
        is_guess = one.episode and Effect.MAY_SHIFT in one.episode.effects.values()
        if is_guess and not recording.origin.is_accepted:
            return f"an episode that only --accept-unchecked takes ({one.name})"
    return None


# A finished dataset


def as_rerun(context: Context, dataset: Manifest, wanted: Wanted) -> Wanted:
    """Return the dataset with nothing to add, if an empty folder would get the same."""
    folder = context.folder
    if dataset.appends:
        raise DatasetError(
            f"{folder.path} holds a dataset that has grown by --append; pass --append to add to it "
            "or to repair it, or --overwrite to replace all of it"
        )
    digests = context.digests
    # Other settings or sources give another fit as well, so the first difference is the cause.
    holds = "already holds a dataset with"
    if settings := other_settings(dataset, wanted.manifest):
        folder.refuse(f"{holds} {settings}")
    try:
        check_function(dataset.recipe, context.options.macro_reward)
    except UsageError:
        folder.refuse(f"{holds} another recipe (reward.macro_function)")
    recordings = {episode.name: episode.recording for episode in wanted.episodes}
    sources = _other_names(dataset, list(recordings))
    if sources := sources or _other_sources(dataset.records, recordings, digests):
        folder.refuse(f"{holds} {sources}", other_way="pass --append to add to it")
    if fit := _other_fit(dataset, wanted.manifest):
        folder.refuse(f"{holds} {fit}")
    if not has_wanted_sides(context, dataset, wanted):
        folder.refuse(f"{holds} another split")
    return replace(
        wanted,
        manifest=dataset,
        episodes=[],
        skipped=dataset.unreadable,
        sorted=Sorted(known=recordings),
    )


def _other_names(dataset: Manifest, names: list[str]) -> str | None:
    stored_names = [name for record in dataset.records for name in record.video_digests]
    if names == stored_names:
        return None
    odd_names = sorted(set(names) ^ set(stored_names))
    return f"other or changed sources ({listing(odd_names) or 'in another order'})"


def _other_fit(dataset: Manifest, wanted: Manifest) -> str | None:
    own = dataset.recipe.fitted
    asked = wanted.recipe.fitted
    assert own and asked
    if not has_same_ids(own, asked):
        return "other action ids"
    if _in_batch(own.schema.actions) != _in_batch(asked.schema.actions):
        return "other fields"
    if _in_batch(own.schema.observations) != _in_batch(asked.schema.observations):
        return "other fields"
    # Format 1 had no extras, and is not made again only for those that VPT gives unasked.
    if dataset.extras and dataset.extras != wanted.extras:
        return "other extras"
    if dataset.declared and dataset.declared != wanted.declared:
        return "other spaces"
    return None


def _in_batch(fields: Fields) -> object:
    """Return the fields as a batch has them. How many bytes they take on disk does not count."""
    return {name: (one.dtype, one.shape, one.names) for name, one in fields.items()}


# An interrupted run


def staged_results(context: Context, jobs: list[ShardJob]) -> list[Staged]:
    """Return the staged shards that are whole results of these jobs, under the jobs' files."""
    digests = context.digests
    by_names = {tuple(episode.name for episode in job.episodes): job for job in jobs}
    results = []
    for staged in context.folder.staged:
        job = by_names.get(tuple(staged.names))
        if job and job.settings == staged.settings:
            results.append(staged.replace(record=staged.record.replace(file=job.file)))

    recordings = _recordings_of(jobs)
    digests.take_videos(recordings[name] for one in results for name in one.names)
    results = [one for one in results if not _other_sources([one.record], recordings, digests)]
    damaged = {record.file for record in damaged_among(context, [one.record for one in results])}
    return [one for one in results if one.record.file not in damaged]


def check_staged(context: Context, jobs: list[ShardJob]) -> None:
    """Refuse to throw away what another first conversion has finished.

    An append may, if it has those recordings: more of them have arrived, which gives another fit.
    """
    staged = context.folder.staged
    differences = [
        f"another {key}"
        for key, value in jobs[0].settings.items()
        if not context.options.append and any(one.settings[key] != value for one in staged)
    ]
    records = [one.record for one in staged]
    if sources := _other_sources(records, _recordings_of(jobs), context.digests):
        differences.append(sources)
    if differences:
        described = " and ".join(differences)
        context.folder.refuse(f"already holds an unfinished conversion with {described}")


def _recordings_of(jobs: list[ShardJob]) -> dict[str, Recording]:
    return {episode.name: episode.recording for job in jobs for episode in job.episodes}


# Strays

_OTHER_STRAYS = "holds the shards of another conversion, without their manifest"


def check_strays(folder: Folder, jobs: list[ShardJob]) -> None:
    """Refuse to replace shards whose manifest is lost, unless these jobs would write the same."""
    planned = {job.file: {one.name for one in job.episodes} for job in jobs}
    fingerprint = jobs[0].recipe.fingerprint
    for file, label in folder.strays.items():
        # A shard lacks the planned episodes whose videos were broken.
        is_planned = label and label.episode_names <= planned.get(file, set())
        if label and not (is_planned and label.fingerprint == fingerprint):
            folder.refuse(_OTHER_STRAYS)


def check_strays_are_rewritten(folder: Folder, records: list[ShardRecord]) -> None:
    """Do the same once the shards are written, because only their ids show the same content."""
    for record in records:
        label = folder.strays.get(record.file)
        if label and label.id != record.id:
            folder.refuse(_OTHER_STRAYS)
