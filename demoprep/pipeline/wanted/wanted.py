"""What a command wants: the recordings that become episodes, and the settings that shape them."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

from demoprep.errors import UsageError, listing
from demoprep.pipeline.compression import choose_compression
from demoprep.pipeline.context import Context
from demoprep.pipeline.fit import ids
from demoprep.pipeline.fit.declared_actions import declared_by
from demoprep.pipeline.part import TRIMMED
from demoprep.pipeline.skipping import log_skipped, nothing_usable
from demoprep.pipeline.survey import Survey, Surveyed, survey
from demoprep.pipeline.wanted.choosing import choose
from demoprep.pipeline.wanted.filters import check_globs_match, failing_globs
from demoprep.pipeline.wanted.known import Catalogue, Sorted
from demoprep.pipeline.wanted.left_out import LeftOut, failing_earlier_settings
from demoprep.recipe import Recipe
from demoprep.recipe.sections import check_cameras_match
from demoprep.recipe.settings import settings_table
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.appends import Append
from demoprep.store.manifest import Manifest, Skipped
from demoprep.store.verify import check_bytes

log = logging.getLogger("demoprep")


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What the sources and the options come to, whatever shards are on disk.

    Attributes:
        manifest: The dataset, without the shards of `episodes`.
        episodes: The recordings to convert. For an append they are only the new ones.
        skipped: Those of the sources that are known to be broken.
        sorted: What the dataset that is appended to knows of the recordings.
        still_out: How many recordings stay out because an earlier filter left them out.
    """

    manifest: Manifest
    episodes: list[Surveyed]
    skipped: list[Skipped]
    sorted: Sorted
    still_out: int


def find_wanted(context: Context) -> Wanted:
    """Settle the recipe, choose the recordings, and fit."""
    base = context.appended_to
    found = context.found
    options = context.options
    digests = context.digests
    # A generator may have nothing new. A path without recordings is more likely a mistake.
    if not found.recordings and (found.paths or not base):
        log_skipped(found.skipped)
        raise nothing_usable(found.paths, found.skipped, excluded=[])

    starts = ids.Starts(context)
    filters = options.given_filters(starts.recipe)
    left_out = LeftOut([base] if base else context.found.datasets.values(), digests)
    if not options.append:  # An append may be given only a few recordings, which globs may miss.
        gone = [one.name for one in left_out.listed]
        earlier = [*found.recipes, *starts.names]
        check_globs_match(found.recordings, filters, earlier=earlier, gone=gone)

    # By name, which reads no recording
    recordings = dict(found.recordings)
    old_names = {episode.name for episode in base.episodes} if base else set()
    for name, reason in failing_globs(recordings, filters).items():
        recording = recordings.pop(name)
        if name not in old_names:  # An append removes no episode.
            left_out.add(Skipped(name, reason), recording)

    # By digest
    digests.take_signatures(recordings.values())
    still_out = left_out.still_out(recordings, filters, options)
    recordings = {name: one for name, one in recordings.items() if name not in still_out}
    if options.append:  # Even the first run does this, so that the next has its stamps.
        digests.take_videos(recordings.values())
    known = Sorted(new=recordings)
    if base:
        known = Catalogue(base, digests).sort(recordings, folder=context.folder.path)

    # By content
    surveyed = survey_recordings(context, known.new, starts.recipe)
    if not base:
        _check_camera_globs(context, starts.recipe, surveyed.chosen)
    for idle in surveyed.excluded:
        log.warning("left out %s: %s", idle.name, idle.reason)
    given = settings_table(starts.recipe) if found.recipes else options.settings
    recipe = choose(surveyed, starts.recipe, given=given, filters=filters, base=base)
    _check_no_episode_is_skipped(surveyed.skipped, known.new)
    surveyed.exclude(failing_earlier_settings(context, surveyed.chosen))
    for excluded in surveyed.excluded:
        left_out.add(excluded, known.new[excluded.name])
    chosen = surveyed.chosen
    unreadable = found.skipped + surveyed.skipped
    if not chosen and not base:
        log_skipped(unreadable)
        raise nothing_usable(found.paths, unreadable, left_out.listed)
    for episode in chosen:
        episode.check_shaping(recipe)

    manifest = _fitted(context, recipe, chosen, starts)
    manifest = replace(manifest, unreadable=unreadable, excluded=left_out.listed)
    return Wanted(
        manifest=_grown(context, base, manifest, chosen) if base else manifest,
        episodes=chosen,
        skipped=unreadable + known.broken,
        sorted=known,
        still_out=len(still_out),
    )


def survey_recordings(context: Context, recordings: dict[str, Recording], recipe: Recipe) -> Survey:
    """Damage in a source's shard must not pass on, where a fresh hash would vouch for it."""
    stored = [one for one in recordings.values() if isinstance(one, ConvertedRecording)]
    one_of_each_shard = {(one.folder, one.shard.file): one for one in stored}
    shards = list(one_of_each_shard.values())
    list(context.workers.map(_check_shard_of, shards, label="checking the source"))
    trimmed = _trimmed_before(recordings, context.found.datasets.values())
    return survey(recordings, recipe, workers=context.workers, trimmed=trimmed)


def _trimmed_before(
    recordings: dict[str, Recording], datasets: Iterable[Manifest]
) -> dict[str, list[int]]:
    """By name, return the ticks that a dataset's trimmed episode has lost, also for a copy of it.

    A slow start would lose some more ticks each time that it is trimmed.
    """
    episodes = {one.name: one for dataset in datasets for one in dataset.episodes}
    trimmed = {}
    for name, recording in recordings.items():
        origin = recording.origin
        episode = episodes.get(origin.name)
        if isinstance(recording, ConvertedRecording):
            episode = recording.episode
        is_made_from_it = episode and origin.kinship and {*episode.ties} <= {*origin.kinship.ties}
        if episode and is_made_from_it and TRIMMED in episode.profile:
            trimmed[name] = episode.profile[TRIMMED]
    return trimmed


def _check_camera_globs(context: Context, recipe: Recipe, chosen: list[Surveyed]) -> None:
    """Refuse a glob that matches nothing, and an inherited one that would lose a camera."""
    globs = set(recipe.images.cameras or ())
    cameras = {name for one in chosen for name in one.part.all_cameras}
    unwanted = sorted(name for name in cameras if not recipe.images.keeps(name))
    if unwanted and "cameras" not in context.options.settings.get("images", {}):
        raise UsageError(
            f"a source dataset keeps only the cameras that match {listing(sorted(globs))}, which "
            f"would leave out {listing(unwanted)}; repeat that with --camera, or keep all with "
            "--camera none (in Python, images={'cameras': None})"
        )
    if not unwanted:  # The user's code may have removed a camera that a source dataset had kept.
        globs -= {glob for one in context.found.recipes for glob in one.images.cameras or ()}
    if chosen:
        check_cameras_match(sorted(globs), cameras)


def _check_shard_of(recording: ConvertedRecording) -> None:
    check_bytes(recording.folder, recording.shard)


def _check_no_episode_is_skipped(skipped: list[Skipped], recordings: dict[str, Recording]) -> None:
    """A dataset's episode is sound, and may be all that is left of its recording."""
    for one in skipped:
        if folder := recordings[one.name].origin.dataset:
            raise UsageError(
                f"{one.name} of the dataset {folder} cannot go with the other sources: {one.reason}"
            )


def _fitted(
    context: Context, recipe: Recipe, chosen: list[Surveyed], starts: ids.Starts
) -> Manifest:
    """Return a manifest with the fitted recipe, and the way to store the frames."""
    options = context.options
    base = context.appended_to
    if base and not chosen:
        return base
    if base:
        recipe, _ = ids.choose_fit(recipe, chosen, starts)
        return replace(base, recipe=recipe, declared=base.declared | declared_by(chosen))

    recordings = [surveyed.recording for surveyed in chosen]
    compression, quality = choose_compression(options.compression, options.quality, recordings)
    recipe, extras = ids.choose_fit(recipe, chosen, starts)
    return Manifest(
        recipe=recipe,
        compression=compression,
        quality=quality,
        extras=extras,
        declared=declared_by(chosen),
        shard_size=options.shard_size,
    )


def _grown(context: Context, base: Manifest, new: Manifest, chosen: list[Surveyed]) -> Manifest:
    """Return the manifest with the append's note, or the base if there is nothing new to say."""
    episode_names = {episode.name for episode in base.episodes}
    unreadable = [one for one in new.unreadable if one.name not in episode_names]
    has_same_excluded = _names(new.excluded) == _names(base.excluded)
    if not chosen and has_same_excluded and set(_names(unreadable)) <= set(_names(base.skipped)):
        return base

    # What is said of a recording now replaces what was said of it before.
    judged = {one.name for one in chosen} | {one.name for one in unreadable + new.excluded}
    append = Append.between(base.recipe, new.recipe, first_shard=context.folder.next_number)
    return replace(
        new,
        unreadable=[one for one in base.unreadable if one.name not in judged] + unreadable,
        appends=[*base.appends, append],
    )


def _names(skipped: list[Skipped]) -> list[str]:
    return sorted(one.name for one in skipped)
