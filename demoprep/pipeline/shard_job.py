"""Writing one shard, which is the job that a worker is given.

The job streams each video through a small block of frames into a temporary file, so its memory does
not grow with a recording's length. The command then stages the file.
"""

import uuid
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.data.extras import Extras
from demoprep.data.trajectory import Trajectory, head
from demoprep.errors import DemoprepError, TrajectoryError
from demoprep.pipeline.counts import Counts
from demoprep.pipeline.episode_statistics import episode_record
from demoprep.pipeline.lock import Claim
from demoprep.pipeline.progress import ProgressFile
from demoprep.pipeline.shared_videos import decoded_once, grouped_by_video
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.shaping.images import shape_image
from demoprep.shaping.macro_reward import MacroReward
from demoprep.shaping.shaper import ShapedEpisode, Shaper
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.notices import Effect, Notice, UncheckedError, on_evidence
from demoprep.sources.recording import Recording, ShortVideoError, Warn
from demoprep.store.codecs import LOSSY_CODECS, load_codec
from demoprep.store.frames import block_frames
from demoprep.store.hdf import ColumnFile
from demoprep.store.manifest import EpisodeRecord, ShardRecord, Skipped
from demoprep.store.writer import ShardWriter

ReportFrames = Callable[[int], None]
"""A function that is told how many of the shard's frames are written so far."""


@dataclass(frozen=True, kw_only=True)
class PlannedEpisode:
    """One recording that is to become an episode of the shard.

    Attributes:
        surveyed: What the survey read.
        recording: Where its frames are read from. The job may put a stand-in here.
        signature: The recording's signature when the run began.
    """

    surveyed: Surveyed
    recording: Recording
    signature: str

    @property
    def name(self) -> str:
        return self.surveyed.name


@dataclass(frozen=True, kw_only=True)
class ShardJob:
    """All that a worker needs to write one shard. The result does not depend on where it runs."""

    claim: Claim
    file: str
    """The shard's final file name."""
    episodes: list[PlannedEpisode]
    recipe: Recipe
    macro_reward: MacroReward | None
    compression: str
    quality: int | None
    extras: Extras
    shard_size: int | None
    accept_unchecked: bool
    repaired_id: str = ""
    """The id of the shard that this one repairs, so that readers' saved positions stay valid."""

    @property
    def settings(self) -> dict[str, str]:
        """All but the recordings that decides the shard, under the words that messages use."""
        return {
            "recipe": self.recipe.fingerprint,
            "compression": self.compression,
            "quality": str(self.quality),
            "set of extras": repr(self.extras),
            "shard size": str(self.shard_size),
            "choice of --accept-unchecked": str(self.accept_unchecked),
            "purpose": self.repaired_id,
        }

    @property
    def observations(self) -> int:
        return sum(self.observations_of(episode) for episode in self.episodes)

    def observations_of(self, episode: PlannedEpisode) -> int:
        """An episode has one observation more than it has steps."""
        return ceil_div(episode.surveyed.kept_ticks, self.recipe.frame_skip) + 1


@dataclass(frozen=True)
class ShardResult:
    """A job's record and its temporary file. There is no file if every video was broken."""

    record: ShardRecord
    temporary: Path | None


def write_shard(job: ShardJob, report_frames: ReportFrames | None = None) -> ShardResult:
    """Carry out the job. Without `report_frames`, its progress goes into a `ProgressFile`."""
    progress_file = ProgressFile(job.claim, job.file)
    # Each attempt has a name of its own, because a cluster may repeat a job that still runs.
    path = job.claim.work / f"{job.file}.{uuid.uuid4().hex[:8]}.tmp"
    shaper = Shaper(job.recipe, job.macro_reward)
    writer = ShardWriter(
        file=ColumnFile(path),
        recipe=job.recipe,
        frame=shaper.frame,
        planned=job.observations,
        codec=load_codec(job.compression, job.quality),
    )
    builder = _ShardBuilder(
        job=job, shaper=shaper, writer=writer, report_frames=report_frames or progress_file.report
    )
    try:
        record = builder.build()
    except BaseException:
        writer.abort()
        raise
    finally:
        progress_file.remove()

    if not record.episodes:
        writer.abort()
        return ShardResult(record, temporary=None)
    return ShardResult(record, temporary=writer.path)


class _ShardBuilder:
    """Converts a job's recordings one after the other, and hands each to the writer."""

    def __init__(
        self, *, job: ShardJob, shaper: Shaper, writer: ShardWriter, report_frames: ReportFrames
    ) -> None:
        self._job = job
        self._shaper = shaper
        self._writer = writer
        self._report_frames = report_frames
        self._counts = Counts()
        self._earlier_frames = 0  # Those of the episodes before the one that is being written.

    def build(self) -> ShardRecord:
        """Write every episode that can be read, and finish the file if there is one."""
        episodes = []
        skipped = []
        video_digests = {}
        skipped_sources = {}
        with closing(_with_shared_videos(self._job)) as planned_episodes:
            for planned in planned_episodes:
                _check_unchanged(planned)
                video_digest = planned.recording.image_digest()
                video_digests[planned.name] = video_digest
                try:
                    episodes.append(self._add_episode(planned, video_digest))
                except TrajectoryError as error:
                    self._writer.discard_episode()
                    is_unchecked = isinstance(error, UncheckedError)
                    skipped.append(Skipped(planned.name, str(error), unchecked=is_unchecked))
                    identity = planned.recording.identity(planned.signature, video_digest)
                    skipped_sources[planned.name] = identity
                self._earlier_frames += self._job.observations_of(planned)
                self._report_frames(self._earlier_frames)

        if not episodes:
            return ShardRecord(
                file=self._job.file,
                episodes=[],
                skipped=skipped,
                video_digests=video_digests,
                skipped_sources=skipped_sources,
            )
        shard = self._writer.finish(self._job.repaired_id)
        return ShardRecord(
            file=self._job.file,
            episodes=episodes,
            size=shard.size,
            xxh128=shard.xxh128,
            id=shard.id,
            offsets=shard.offsets,
            events=shard.events,
            counts=self._counts.to_table(),
            skipped=skipped,
            video_digests=video_digests,
            skipped_sources=skipped_sources,
        )

    def _add_episode(self, planned: PlannedEpisode, video_digest: str) -> EpisodeRecord:
        recording = planned.recording
        identity = recording.identity(planned.signature, video_digest)
        warnings = list(planned.surveyed.warnings)
        warn = on_evidence(warnings.append, accept_unchecked=recording.is_accepted)
        trajectory = planned.surveyed.load()

        try:
            episode = self._shape_and_write_frames(recording, trajectory, warn=warn)
        except ShortVideoError as short_video:
            # Only now is the video's length known. Begin again with the ticks that have frames.
            warnings.append(Notice(str(short_video), Effect.LOST_END))
            self._writer.discard_episode()
            trajectory = head(trajectory, short_video.ticks)
            episode = self._shape_and_write_frames(recording, trajectory, warn=warn)

        record = episode_record(
            name=planned.name,
            task=recording.origin.task,
            trajectory=trajectory,
            episode=episode,
            frame=planned.surveyed.schema.frame,
            episodes=self._job.recipe.episodes,
            warnings=warnings,
        )
        was_lossy = recording.is_lossy
        is_lossy_codec = self._job.compression in LOSSY_CODECS
        # A shard's id takes the recording's digest for its frames. A lossy codec adds checksums to
        # that. An exact copy of lossy frames has none, so it adds their old shard's hash.
        frames_digest = identity + video_digest if was_lossy and not is_lossy_codec else identity
        self._writer.end_episode(planned.name, episode, frames_digest)
        self._counts.add(episode)
        has_frames = self._shaper.frame is not None
        if isinstance(recording, ConvertedRecording):
            record = replace(record, append=recording.episode.append)
        if recording.source_frame_skip != 1:
            record = replace(record, source_frame_skip=recording.source_frame_skip)
        kinship = recording.kinship(identity, trajectory.group)
        return replace(
            record,
            source=identity,
            lossy=has_frames and (was_lossy or is_lossy_codec),
            ties=kinship.ties,
            seat=kinship.seat,
            held_ticks=recording.held_ticks,
            held_actions=recording.held_actions,
            declared=recording.declared.key,
        )

    def _shape_and_write_frames(
        self, recording: Recording, trajectory: Trajectory, warn: Warn
    ) -> ShapedEpisode:
        """Apply the recipe to the trajectory, and write the frames that the episode observes."""
        episode = self._shaper.episode(trajectory, self._job.extras)
        frame_shape = self._shaper.frame
        if not frame_shape:
            return episode
        runs = recording.stored_runs(
            episode.observed,
            frame_shape,
            compression=self._job.compression,
            quality=self._job.quality,
        )
        if runs is not None:
            for packets in runs:
                self._writer.append_run(packets)
            return episode

        block_length = block_frames(frame_shape)
        block = np.empty(
            (block_length, *frame_shape), np.uint8
        )  # (frames, height, width, channels)
        in_block = 0
        written = self._earlier_frames
        with closing(recording.frames(len(trajectory), episode.observed, warn)) as frames:
            for frame in frames:
                block[in_block] = self._shape_frame(frame)
                in_block += 1
                if in_block == block_length:
                    self._writer.append_frames(block)
                    written += block_length
                    self._report_frames(written)
                    in_block = 0
        if in_block:
            self._writer.append_frames(block[:in_block])
        return episode

    def _shape_frame(self, frame: Array) -> Array:
        shaped = shape_image(frame, self._job.recipe.images)
        if shaped.shape != self._shaper.frame:
            raise TrajectoryError(
                f"its frames are {frame.shape[0]}x{frame.shape[1]}, and its video's header gives "
                "another size; set --size, or download it again"
            )
        return shaped


def _with_shared_videos(job: ShardJob) -> Generator[PlannedEpisode, None, None]:
    """Yield the job's episodes. Neighbours that are cut from one video have it decoded once."""
    for neighbours in grouped_by_video(job.episodes):
        recordings = [planned.recording for planned in neighbours]
        with decoded_once(recordings, recipe=job.recipe, folder=job.claim.folder) as stand_ins:
            for planned, stand_in in zip(neighbours, stand_ins, strict=True):
                yield replace(planned, recording=stand_in)


def _check_unchanged(planned: PlannedEpisode) -> None:
    if planned.recording.signature() != planned.signature:
        raise DemoprepError(
            f"{planned.name} changed during the conversion, or a worker sees other files "
            "than this command; run it again with --overwrite once the sources are at rest"
        )
