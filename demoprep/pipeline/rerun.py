"""What is on disk is kept only if it is what was asked for, and replaced only with `--overwrite`.

These are the refusals of a conversion into a folder that an earlier run has written to.
"""

from demoprep.data.schema import Fields
from demoprep.errors import DatasetError, UsageError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.folder import Folder
from demoprep.pipeline.known import Catalogue
from demoprep.pipeline.seating import has_wanted_sides
from demoprep.pipeline.settings import other_settings
from demoprep.pipeline.shard_job import ShardJob
from demoprep.pipeline.wanted import Wanted
from demoprep.recipe import Recipe
from demoprep.shaping.rewards import RowRewards
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.notices import Effect
from demoprep.store.manifest import Manifest, ShardRecord


def check_is_wanted(context: Context, dataset: Manifest, wanted: Wanted, digests: Digests) -> None:
    """Refuse unless the dataset is what the command would write into an empty folder."""
    folder = context.folder
    if dataset.appends:
        raise DatasetError(
            f"{folder.path} holds a dataset that has grown by --append; pass --append to add to it "
            "or to repair it, or --overwrite to replace all of it"
        )
    differences = _other_settings(context, dataset, wanted.manifest)
    if not differences and (other := _other_sources(dataset, wanted, digests)):
        folder.refuse(
            f"already holds a dataset with {other}", other_way="pass --append to add to it"
        )
    if not differences and (other := _other_fit(dataset, wanted.manifest)):
        differences = [other]
    if not differences and not has_wanted_sides(context, dataset, wanted, digests):
        differences = ["another split"]
    if differences:
        folder.refuse(f"already holds a dataset with {' and '.join(differences)}")


def _other_settings(context: Context, dataset: Manifest, wanted: Manifest) -> list[str]:
    differences = []
    keys = other_settings(dataset.recipe, wanted.recipe)
    try:
        RowRewards(dataset.recipe, context.options.macro_reward)
    except UsageError:
        keys.append("reward.macro_function")
    if keys:
        differences.append(f"another recipe ({listing(keys)})")
    if dataset.compression != wanted.compression:
        differences.append("another compression")
    elif dataset.quality != wanted.quality:
        differences.append(f"another quality ({dataset.quality})")
    if dataset.shard_size != wanted.shard_size:
        differences.append("another shard size")
    return differences


def _other_sources(dataset: Manifest, wanted: Wanted, digests: Digests) -> str | None:
    stored_names = [name for record in dataset.records for name in record.video_digests]
    names = [episode.name for episode in wanted.episodes]
    if names != stored_names:
        odd_names = sorted(set(names) ^ set(stored_names))
        return f"other or changed sources ({listing(odd_names) or 'in another order'})"

    catalogue = Catalogue(dataset, digests)
    digests.take_videos(episode.recording for episode in wanted.episodes)
    for episode in wanted.episodes:
        if difference := catalogue.difference(episode.name, episode.recording):
            return difference

    recordings = {episode.name: episode.recording for episode in wanted.episodes}
    for stored in dataset.episodes:
        recording = recordings[stored.name]
        is_accepted = recording.is_accepted or isinstance(
            recording.frames_source, ConvertedRecording
        )
        if Effect.MAY_SHIFT in stored.effects.values() and not is_accepted:
            return f"an episode that only --accept-unchecked takes ({stored.name})"
    return None


def _other_fit(dataset: Manifest, wanted: Manifest) -> str | None:
    if _ids(dataset.recipe) != _ids(wanted.recipe):
        return "other action ids"
    if _types(dataset.recipe) != _types(wanted.recipe):
        return "other fields"
    # Format 1 had no extras, and is not made again only for those that VPT gives unasked.
    if dataset.extras and dataset.extras != wanted.extras:
        return "other extras"
    if dataset.declared and dataset.declared != wanted.declared:
        return "other spaces"
    return None


def _ids(recipe: Recipe) -> object:
    assert recipe.fitted
    return recipe.fitted.actions, recipe.fitted.macros


def _types(recipe: Recipe) -> object:
    """Return the fields as a batch has them. How many bytes they take on disk does not count."""

    def in_batch(fields: Fields) -> object:
        return {name: (one.dtype, one.shape, one.names) for name, one in fields.items()}

    assert recipe.fitted
    schema = recipe.fitted.schema
    return in_batch(schema.actions), in_batch(schema.observations)


def check_strays(folder: Folder, jobs: list[ShardJob]) -> None:
    """Refuse to replace shards whose manifest is lost, unless these jobs would write the same."""
    by_file = {job.file: job for job in jobs}
    for file, label in folder.strays.items():
        job = by_file.get(file)
        # A shard lacks the planned episodes whose videos were broken.
        is_planned = job and label and label.episode_names <= {one.name for one in job.episodes}
        if label and not (job and is_planned and label.fingerprint == job.recipe.fingerprint):
            _refuse_strays(folder)


def check_strays_are_rewritten(folder: Folder, records: list[ShardRecord]) -> None:
    """Do the same once the shards are written, because only their ids show the same content."""
    for record in records:
        label = folder.strays.get(record.file)
        if label and label.id != record.id:
            _refuse_strays(folder)


def _refuse_strays(folder: Folder) -> None:
    folder.refuse("holds the shards of another conversion, without their manifest")
