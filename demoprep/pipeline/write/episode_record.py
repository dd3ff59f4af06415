"""What the manifest says of an episode, and of a shard before any frame is read."""

from collections.abc import Sequence

from demoprep.data.extras import Extras
from demoprep.data.notices import Notice
from demoprep.data.text import instruction
from demoprep.data.trajectory import Trajectory, has_closing
from demoprep.errors import TrajectoryError
from demoprep.pipeline.minecraft.profile import activity, goal_statistics
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.shaping.ends import raw_return
from demoprep.shaping.shaper import ShapedEpisode, Shaper
from demoprep.store.catalogue import EpisodeRecord, ShardRecord, Skipped
from demoprep.store.codecs import LOSSY_CODECS
from demoprep.store.counts import Counts
from demoprep.store.events import event_table


def episode_record(
    surveyed: Surveyed,
    trajectory: Trajectory,
    episode: ShapedEpisode,
    recipe: Recipe,
    compression: str,
    warnings: Sequence[str] = (),
) -> EpisodeRecord:
    """Describe an episode, but for its `source`, `ties` and `seat`, which take the video's digest.

    Args:
        surveyed: Its recording.
        trajectory: The data as recorded, as far as it has frames.
        episode: What the recipe made of the trajectory.
        recipe, compression: Those of the dataset.
        warnings: What was noticed in reading the frames. Each warning is kept once.
    """
    origin = surveyed.recording.origin
    kept_ticks = int(episode.observed[-1])
    statistics, places = activity(episode)
    statistics["recorded_return"] = raw_return(trajectory.rewards)
    statistics |= goal_statistics(origin.task, trajectory, kept_ticks, recipe.episodes.goal_return)
    cameras = dict(surveyed.schema.cameras)
    is_lossy = bool(cameras) and (origin.is_lossy or compression in LOSSY_CODECS)
    noticed = [*surveyed.warnings, *warnings]
    return EpisodeRecord(
        name=surveyed.name,
        task=origin.task,
        ticks=kept_ticks,
        steps=len(episode.observed) - 1,
        labelled=len(episode.primitives["step"]),
        transitions=len(episode.transitions["step"]),
        raw_return=raw_return(trajectory.rewards[:kept_ticks]),
        terminated=episode.terminated,
        success=trajectory.success,
        recorded_ticks=len(trajectory),
        recorded_truncated=trajectory.truncated,
        filled=_filled_fields(trajectory, episode),
        profile=statistics,
        warnings=[str(warning) for warning in dict.fromkeys(noticed)],
        lossy=is_lossy,
        group=episode.group,
        recorded_events=len(episode.recorded.events),
        recorded_gains=episode.recorded.includes_gains,
        append=origin.append,
        source_frame_skip=None if origin.source_frame_skip == 1 else origin.source_frame_skip,
        places=places,
        effects={str(one): one.effect.value for one in noticed if isinstance(one, Notice)},
        held_ticks=origin.held_ticks,
        held_actions=dict(origin.held_actions),
        declared=origin.declared.key,
        recorded_cameras=cameras,
        has_closing=episode.has_closing,
        recorded_closing=has_closing(trajectory),
        fps=trajectory.fps,
        text=instruction(trajectory),
    )


def shaped_shard(
    shard: list[Surveyed], shaper: Shaper, extras: Extras, compression: str
) -> tuple[ShardRecord, dict[str, ShapedEpisode]]:
    """Apply the recipe to all but the frames. Return a record with no file, and the episodes."""
    episodes = {}
    records = []
    skipped = []
    for surveyed in shard:
        try:
            trajectory = surveyed.load()
            episode = episodes[surveyed.name] = shaper.episode(trajectory, extras)
        except TrajectoryError as error:
            skipped.append(Skipped(surveyed.name, str(error)))
            continue
        records.append(episode_record(surveyed, trajectory, episode, shaper.recipe, compression))
    events = event_table([one.events for one in episodes.values()], shaper.recipe.frame_skip)
    counts = Counts.of(episodes.values()).to_table()
    record = ShardRecord("", records, counts=counts, events=events.counts(), skipped=skipped)
    return record, episodes


def _filled_fields(trajectory: Trajectory, episode: ShapedEpisode) -> list[str]:
    """Name the dataset's fields that this trajectory lacks, and that were filled in."""
    actions = [f"actions/{key}" for key in episode.tick_actions if key not in trajectory.actions]
    observations = [
        f"obs/{key}" for key in episode.observations if key not in trajectory.observations
    ]
    extras = [f"extras/{key}" for key in episode.extras if key not in trajectory.extras]
    return actions + observations + extras
