"""Writing one shard, which is the job that a worker is given.

The job streams each video through a small block of frames into a temporary file, so its memory does
not grow with a recording's length. The command then stages the file.
"""

import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.frames import Frames
from demoprep.data.notices import (
    Effect,
    Notice,
    ShortVideoError,
    UncheckedError,
    Warn,
    on_evidence,
)
from demoprep.data.trajectory import Trajectory, cameras_of, head
from demoprep.errors import TrajectoryError
from demoprep.pipeline.part import TRIMMED
from demoprep.pipeline.plan.jobs import ShardJob
from demoprep.pipeline.survey import Surveyed, count_observations
from demoprep.pipeline.write.episode_record import episode_record
from demoprep.pipeline.write.shared_videos import Load, loaders
from demoprep.shaping.images import shaped_frame
from demoprep.shaping.shaper import ShapedEpisode, Shaper
from demoprep.sources.dataset import stored_runs
from demoprep.sources.provenance import changed_meanwhile
from demoprep.store.codecs import LOSSY_CODECS, load_codec
from demoprep.store.frames import block_frames
from demoprep.store.manifest import EpisodeRecord, ShardRecord, Skipped
from demoprep.store.writer import ShardWriter

ReportFrames = Callable[[int], None]
"""A function that is told how many of the shard's frames are written so far."""


def write_shard(job: ShardJob, report_frames: ReportFrames) -> tuple[ShardRecord, Path]:
    """Return the shard's record and its temporary file, which is gone if every video was broken."""
    builder = _ShardBuilder(job, report_frames)
    try:
        record = builder.build()
    except BaseException:
        builder.writer.abort()
        raise
    if not record.episodes:
        builder.writer.abort()
    return record, builder.writer.path


class _ShardBuilder:
    """Converts a job's recordings one after the other, and hands each to the writer."""

    def __init__(self, job: ShardJob, report_frames: ReportFrames) -> None:
        self._job = job
        self._report_frames = report_frames
        self._earlier_frames = 0  # Those of the episodes before the one that is being written.
        self._shaper = Shaper(job.recipe, job.macro_reward)
        self.writer = ShardWriter(
            # Each attempt has a name of its own, for a cluster may repeat a job that still runs.
            job.claim.work / f"{job.file}.{uuid.uuid4().hex[:8]}.tmp",
            recipe=job.recipe,
            cameras=self._shaper.cameras,
            planned=job.observations,
            codec=load_codec(job.compression, job.quality),
        )

    def build(self) -> ShardRecord:
        """Write every episode that can be read, and finish the file if there is one."""
        job = self._job
        episodes = []
        skipped = []
        video_digests = {}
        skipped_sources = {}
        with closing(loaders(job.episodes, job.recipe, job.claim.folder)) as loads:
            for surveyed, signature, load in zip(job.episodes, job.signatures, loads, strict=True):
                recording = surveyed.recording
                if recording.signature() != signature:
                    raise changed_meanwhile(surveyed.name)
                video_digest = video_digests[surveyed.name] = recording.image_digest()
                identity = recording.identity(signature, video_digest)
                try:
                    episodes.append(self._add(surveyed, load, identity, video_digest))
                except TrajectoryError as error:
                    self.writer.discard_episode()
                    is_unchecked = isinstance(error, UncheckedError)
                    skipped.append(Skipped(surveyed.name, str(error), unchecked=is_unchecked))
                    skipped_sources[surveyed.name] = identity
                self._earlier_frames += count_observations([surveyed], job.recipe.frame_skip)
                self._report_frames(self._earlier_frames)

        written = self.writer.finish(job.repaired_id) if episodes else ShardRecord(job.file, [])
        return written.replace(
            file=job.file,
            episodes=episodes,
            skipped=skipped,
            video_digests=video_digests,
            skipped_sources=skipped_sources,
        )

    def _add(
        self, surveyed: Surveyed, load: Load, identity: str, video_digest: str
    ) -> EpisodeRecord:
        """Write one episode, and return its record."""
        origin = surveyed.recording.origin
        warnings: list[str] = []
        warn = on_evidence(warnings.append, accept_unchecked=origin.is_accepted)
        trajectory, episode = self._write_as_far_as_filmed(load(), warn)

        is_lossy_codec = self._job.compression in LOSSY_CODECS
        # A shard's id takes the recording's digest for its frames. A lossy codec adds checksums to
        # that. An exact copy of lossy frames has none, so it adds their old shard's hash.
        is_exact_copy = origin.is_lossy and not is_lossy_codec
        frames_digest = identity + video_digest if is_exact_copy else identity
        job = self._job
        record = episode_record(
            surveyed, trajectory, episode, job.recipe, job.compression, warnings
        )
        if surveyed.trimmed:
            record = record.replace(profile=record.profile | {TRIMMED: surveyed.trimmed})
        self.writer.end_episode(surveyed.name, episode, frames_digest)
        kinship = surveyed.recording.kinship(identity, trajectory.group)
        return record.replace(source=identity, ties=kinship.ties, seat=kinship.seat)

    def _write_as_far_as_filmed(
        self, trajectory: Trajectory, warn: Warn
    ) -> tuple[Trajectory, ShapedEpisode]:
        """Apply the recipe, and write the observed frames. Return the ticks that have frames."""
        episode = self._shaper.episode(trajectory, self._job.extras)
        try:
            for camera in self._shaper.cameras:
                self._write_camera(camera, cameras_of(trajectory)[camera], episode.observed, warn)
        except ShortVideoError as short_video:
            if short_video.ticks >= len(trajectory):
                raise
            # Only now is the video's length known, so the episode is begun again.
            warn(Notice(str(short_video), Effect.LOST_END))
            self.writer.discard_episode()
            return self._write_as_far_as_filmed(head(trajectory, short_video.ticks), warn)
        return trajectory, episode

    def _write_camera(self, camera: str, frames: Frames, ticks: Array, warn: Warn) -> None:
        job = self._job
        frame = self._shaper.cameras[camera]
        runs = stored_runs(frames, ticks, frame, compression=job.compression, quality=job.quality)
        if runs is not None:
            for packets in runs:
                self.writer.append_run(packets, camera=camera)
            return

        block = np.empty((block_frames(frame), *frame), np.uint8)
        in_block = 0
        with closing(frames.read(ticks, warn)) as recorded:
            for count, recorded_frame in enumerate(recorded, start=1):
                block[in_block] = shaped_frame(recorded_frame, job.recipe.images, frame)
                in_block += 1
                if in_block == len(block):
                    self.writer.append_frames(block, camera=camera)
                    self._report_frames(self._earlier_frames + count)
                    in_block = 0
        if in_block:
            self.writer.append_frames(block[:in_block], camera=camera)
