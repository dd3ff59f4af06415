"""What a command wants: the recordings that become episodes, and the settings that shape them."""

from dataclasses import dataclass, replace

from demoprep.errors import UsageError
from demoprep.pipeline import ids
from demoprep.pipeline.choosing import choose
from demoprep.pipeline.compression import choose_compression
from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests, check_source_shards
from demoprep.pipeline.filters import (
    check_earlier_cuts,
    check_globs_match,
    failing_earlier_filters,
    failing_globs,
    given_filters,
)
from demoprep.pipeline.known import Catalogue, Sorted
from demoprep.pipeline.left_out import LeftOut
from demoprep.pipeline.minari_actions import declared_by
from demoprep.pipeline.settings import appending_recipe, check_agreement, laid_over
from demoprep.pipeline.skipping import log_skipped, nothing_usable
from demoprep.pipeline.survey import Survey, Surveyed, survey
from demoprep.recipe import Recipe
from demoprep.shaping.rewards import RowRewards
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import Manifest, Skipped


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What the sources and the options come to, whatever shards are on disk.

    Attributes:
        manifest: The dataset without its shards. `unreadable` is of these sources alone.
        episodes: The recordings to convert. For an append they are only the new ones.
        sorted: What the dataset that is appended to knows of the recordings.
        still_out: How many recordings stay out because an earlier filter left them out.
    """

    manifest: Manifest
    episodes: list[Surveyed]
    sorted: Sorted
    still_out: int


def find_wanted(context: Context, digests: Digests, base: Manifest | None) -> Wanted:
    """Settle the recipe, choose the recordings, and fit. `base` is the dataset to append to."""
    request = context.request
    options = context.options
    recipe, starts = _recipe_and_starts(context, base)
    left_out = LeftOut([base] if base else request.datasets.values(), digests)
    filters = given_filters(recipe, options)
    if not options.append:  # An append may be given only a few recordings, which globs may miss.
        earlier_recipes = request.found.recipes + [start.recipe for start in starts]
        gone = [entry.name for entry in left_out.listed]
        check_globs_match(request.found.recordings, filters, earlier=earlier_recipes, gone=gone)

    recordings = dict(request.found.recordings)
    old_names = {episode.name for episode in base.episodes} if base else set()
    for name, reason in failing_globs(recordings, filters).items():
        recording = recordings.pop(name)
        if name not in old_names:  # An append removes no episode.
            left_out.add(Skipped(name, reason), recording)
    digests.take_signatures(recordings.values())
    still_out = left_out.still_out(recordings, filters, options)
    for name in still_out:
        del recordings[name]

    sorted_recordings = _sorted(context, digests, recordings, base)
    new = sorted_recordings.new
    surveyed = survey_recordings(context, new, recipe)
    recipe = choose(surveyed, recipe, filters, base)
    _check_no_episode_is_skipped(surveyed.skipped, new)
    _apply_inherited(context, surveyed, base)
    for excluded in surveyed.excluded:
        left_out.add(excluded, new[excluded.name])
    unreadable = request.found.skipped + surveyed.skipped
    chosen = surveyed.chosen
    if not chosen and not base:
        log_skipped(unreadable)
        raise nothing_usable(request.found.paths, unreadable, left_out.listed)
    check_shaping(chosen, recipe)

    manifest = _settled(context, recipe, chosen, starts=starts, base=base)
    return Wanted(
        manifest=replace(manifest, unreadable=unreadable, excluded=left_out.listed),
        episodes=chosen,
        sorted=sorted_recordings,
        still_out=len(still_out),
    )


def survey_recordings(context: Context, recordings: dict[str, Recording], recipe: Recipe) -> Survey:
    check_source_shards(context, recordings.values())
    return survey(
        recordings,
        recipe.episodes,
        workers=context.workers,
        progress=context.options.progress,
    )


def check_shaping(episodes: list[Surveyed], recipe: Recipe) -> None:
    """Refuse what is shaped already, and so no longer has all that the recipe needs."""
    for episode in episodes:
        episode.recording.check_shaping(episode.observed_ticks(recipe.frame_skip), recipe.images)
        episode.recording.check_aggregate(recipe.actions.aggregate)


def _recipe_and_starts(context: Context, base: Manifest | None) -> tuple[Recipe, list[ids.Start]]:
    """Return the whole recipe with the fit that it keeps, and the fits that must hold in it."""
    options = context.options
    source_recipes = context.request.found.recipes
    if base:
        check_agreement(base, options, folder=context.folder.path)
        ids.check_id_names([base.recipe, *source_recipes], options)
        return appending_recipe(base, options), []

    ids.check_id_names(source_recipes, options)
    recipe = laid_over(options, source_recipes)
    starts = ids.starts_of(context, recipe)
    RowRewards(recipe, options.macro_reward)  # This raises unless the two go together.
    return ids.with_kept_fit(recipe, starts, keep_ids=options.keep_ids), starts


def _sorted(
    context: Context, digests: Digests, recordings: dict[str, Recording], base: Manifest | None
) -> Sorted:
    if context.options.append:  # Even the first run does this, so that the next has its stamps.
        digests.take_videos(recordings.values())
    if base is None:
        return Sorted(new=recordings)
    catalogue = Catalogue(base, digests)
    return catalogue.sort(recordings, folder=context.folder.path)


def _check_no_episode_is_skipped(skipped: list[Skipped], recordings: dict[str, Recording]) -> None:
    """A dataset's episode is sound, and may be all that is left of its recording."""
    for one in skipped:
        source = recordings[one.name].frames_source
        if isinstance(source, ConvertedRecording):
            raise UsageError(
                f"{one.name} of the dataset {source.folder} cannot go with the other sources: "
                f"{one.reason}"
            )


def _apply_inherited(context: Context, surveyed: Survey, base: Manifest | None) -> None:
    """A dataset's own settings may not cost a new recording beside it anything unasked."""
    request = context.request
    merged = {path: one for path, one in request.datasets.items() if path in request.found.paths}
    for folder, dataset in ({request.folder: base} if base else merged).items():
        surveyed.exclude(failing_earlier_filters(dataset, folder, surveyed.chosen, context.options))
        if not base:
            check_earlier_cuts(dataset, folder, surveyed.chosen, context.options)


def _settled(
    context: Context,
    recipe: Recipe,
    chosen: list[Surveyed],
    *,
    starts: list[ids.Start],
    base: Manifest | None,
) -> Manifest:
    """Return a manifest with nothing but the fitted recipe and the way to store the frames."""
    options = context.options
    if base and not chosen:
        return base
    if base:
        recipe, _ = ids.fitted(context, recipe, chosen, starts=starts, base=base)
        return replace(base, recipe=recipe, declared=base.declared | declared_by(chosen))

    recordings = [surveyed.recording for surveyed in chosen]
    compression = choose_compression(options.compression, options.quality, recordings)
    recipe, extras = ids.fitted(context, recipe, chosen, starts=starts, base=None)
    replaced = context.folder.manifest
    if options.overwrite and replaced and not starts:
        start = ids.Start(name=f"the dataset in {context.folder.path}", recipe=replaced.recipe)
        ids.warn_of_changes(ids.changes_of_meaning(start, DatasetSpec(recipe)))
    return Manifest(
        recipe=recipe,
        compression=compression.name,
        quality=compression.quality,
        extras=extras,
        declared=declared_by(chosen),
        shard_size=options.shard_size,
    )
