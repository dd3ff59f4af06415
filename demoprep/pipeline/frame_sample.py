"""How many bytes a stored frame takes, measured on a seeded sample of the real frames.

Compression ranges from nothing for noise to a thousandfold for a still picture, so no constant
will do. The episodes are laid end to end and cut into clips. The clips are divided into equal
strata, and one is drawn from each:

    episodes   | a           | b     | c               |
    clips       . . . . . . . . . . . . . . . . . . . .
    strata     |    x    |x        |      x  |  x      |
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.base.frames import FrameShape
from demoprep.errors import TrajectoryError
from demoprep.pipeline.context import Context
from demoprep.pipeline.unwritten import bytes_of_frames
from demoprep.recipe.sections import Images
from demoprep.shaping.images import shape_image
from demoprep.shaping.skip import observed_ticks
from demoprep.sources.recording import Recording, ignore
from demoprep.store.codecs.plain import PlainCodec
from demoprep.store.codecs.protocol import Codec
from demoprep.store.manifest import EpisodeRecord

_SEED = 0
_SAMPLED_CLIPS = 48
_CLIP_FRAMES = 16  # This is a whole number of a video codec's runs, each with one key frame.
# A job's clips share a file, as a shard's episodes do, and so share HDF5's index of their chunks.
_CLIPS_PER_JOB = 12
_MOST_HELD_BYTES = 8_000_000  # A job encodes the frames that it holds once they take this much.


@dataclass(frozen=True, kw_only=True)
class Storage:
    """One way to store the frames: how they are shaped, the shape that gives, and the codec."""

    images: Images
    frame: FrameShape
    codec: Codec


@dataclass(frozen=True, kw_only=True)
class _Sampled:
    """The clips that were drawn from one episode, each as the (N,) ticks of its frames."""

    recording: Recording
    episode: EpisodeRecord
    clips: list[Array]


@dataclass
class _Measured:
    """A number of frames, and the bytes that they take when stored."""

    frames: int = 0
    size: int = 0


def bytes_per_frame(
    context: Context,
    storages: list[Storage],
    *,
    recordings: dict[str, Recording],
    episodes: list[EpisodeRecord],
    frame_skip: int,
) -> list[float]:
    """Return the mean bytes of the episodes' frames in each storage. Plain ones need no sample."""
    sizes = [float(storage.codec.estimate(storage.frame)) for storage in storages]
    compressed = {
        number: storage
        for number, storage in enumerate(storages)
        if not isinstance(storage.codec, PlainCodec)
    }
    if not compressed:
        return sizes

    jobs = _divide_into_jobs(_draw(recordings, episodes, frame_skip))
    results = context.run_all(partial(_measure, compressed), jobs, label="sampling")
    for number in compressed:
        frames = sum(result[number].frames for result in results)
        if frames:  # If every sampled video is broken, the codec's estimate is all there is.
            sizes[number] = sum(result[number].size for result in results) / frames
    return sizes


def _draw(
    recordings: dict[str, Recording], episodes: list[EpisodeRecord], frame_skip: int
) -> list[_Sampled]:
    """Draw one clip from each stratum. A small dataset gives all of its clips."""

    def recorded_bytes_per_tick(episode: EpisodeRecord) -> float:
        return recordings[episode.name].size() / episode.recorded_ticks

    # In this order, episodes that compress alike lie together, and so get their share of the draws.
    episodes = sorted(episodes, key=recorded_bytes_per_tick)
    observations = [ceil_div(episode.ticks, frame_skip) + 1 for episode in episodes]
    clip_counts = [ceil_div(count, _CLIP_FRAMES) for count in observations]
    total = sum(clip_counts)
    strata = min(_SAMPLED_CLIPS, total)
    edges = np.arange(strata + 1) * total // strata
    drawn = np.random.default_rng(_SEED).integers(edges[:-1], edges[1:])

    sample = []
    first_clip = 0
    for episode, clip_count in zip(episodes, clip_counts, strict=True):
        is_own = (first_clip <= drawn) & (drawn < first_clip + clip_count)
        starts = (drawn[is_own] - first_clip) * _CLIP_FRAMES
        first_clip += clip_count
        if len(starts):
            ticks = observed_ticks(episode.ticks, frame_skip)
            clips = [ticks[start : start + _CLIP_FRAMES] for start in starts]
            recording = recordings[episode.name]
            sample.append(_Sampled(recording=recording, episode=episode, clips=clips))
    return sample


def _divide_into_jobs(sample: list[_Sampled]) -> list[list[_Sampled]]:
    """An episode stays in one job, so that its video is decoded once."""
    jobs: list[list[_Sampled]] = []
    clips_in_job = 0
    for sampled in sample:
        if not jobs or clips_in_job >= _CLIPS_PER_JOB:
            jobs.append([])
            clips_in_job = 0
        jobs[-1].append(sampled)
        clips_in_job += len(sampled.clips)
    return jobs


def _measure(storages: dict[int, Storage], job: list[_Sampled]) -> dict[int, _Measured]:
    """Decode the clips once, and store them in each way. This runs in a worker."""
    meters = {number: _Meter(storage) for number, storage in storages.items()}
    for sampled in job:
        for clip in _recorded_clips(sampled):
            for meter in meters.values():
                meter.add(clip)
    return {number: meter.finish() for number, meter in meters.items()}


def _recorded_clips(sampled: _Sampled) -> Iterator[list[Array]]:
    """Yield each clip's frames as recorded. A broken video gives those before the fault."""
    episode = sampled.episode
    # A recording may decode to its end before it gives the last frame that is asked for. So the
    # episode's last is asked for too, and taken only if a clip has it.
    ticks = np.union1d(np.concatenate(sampled.clips), [episode.ticks])
    frames = sampled.recording.frames(episode.recorded_ticks, ticks, ignore)
    with closing(frames), suppress(TrajectoryError):
        for clip in sampled.clips:
            yield [frame.copy() for frame in islice(frames, len(clip))]


class _Meter:
    """Adds up the bytes that clips take in one storage, with only a few of them in memory."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._held: list[Array] = []
        self._measured = _Measured()

    def add(self, recorded: list[Array]) -> None:
        clip = np.array([shape_image(frame, self._storage.images) for frame in recorded])
        if clip.shape[1:] != self._storage.frame:
            return  # The video is not what its header says, so the conversion will skip it.
        self._held.append(clip)
        if sum(held.nbytes for held in self._held) >= _MOST_HELD_BYTES:
            self._store_held()

    def finish(self) -> _Measured:
        if self._held:
            self._store_held()
        return self._measured

    def _store_held(self) -> None:
        self._measured.frames += sum(len(clip) for clip in self._held)
        self._measured.size += bytes_of_frames(self._storage.codec, self._held)
        self._held = []
