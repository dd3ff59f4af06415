"""How many bytes stored frames take, measured on a seeded sample of the real ones.

Compression ranges from nothing for noise to a thousandfold for a still picture, so no constant
will do. The episodes are laid end to end and cut into clips. The clips are divided into equal
strata, and one is drawn from each:

    episodes   | a           | b     | c               |
    clips       . . . . . . . . . . . . . . . . . . . .
    strata     |    x    |x        |      x  |  x      |
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial
from itertools import islice

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.base.frames import FrameShape
from demoprep.data.notices import ignore
from demoprep.data.trajectory import cameras_of
from demoprep.errors import TrajectoryError
from demoprep.pipeline.survey import Surveyed, count_observations
from demoprep.pipeline.workers.workers import Workers
from demoprep.shaping.images import image_shape, shape_image
from demoprep.store.codecs import DEFAULT_CODEC
from demoprep.store.manifest import Manifest
from demoprep.store.writer import bytes_of_frames

_SEED = 0
_SAMPLED_CLIPS = 48
_CLIP_FRAMES = 16  # This is a whole number of a video codec's runs, each with one key frame.
# A job's clips share a file, as a shard's episodes do, and so share HDF5's index of their chunks.
_CLIPS_PER_JOB = 12
_MOST_HELD_BYTES = 8_000_000  # A job encodes the frames that it holds once they take this much.

_Job = list[tuple[Surveyed, list[Array]]]
"""Some episodes, each with its drawn clips. A clip is the (N,) ticks of its frames."""


def bytes_per_observation(
    workers: Workers, datasets: list[Manifest], episodes: list[Surveyed]
) -> list[float]:
    """Return, for each dataset, the mean bytes that one observation's frames would take in it.

    The datasets differ only in their images and compression, so they share one sample.
    """
    recipe = datasets[0].recipe
    assert recipe.fitted
    sizes = np.zeros(len(datasets))
    compressed = [at for at, one in enumerate(datasets) if one.compression != DEFAULT_CODEC]
    jobs = _draw(episodes, recipe.frame_skip) if compressed and episodes else []
    for camera, recorded in recipe.fitted.schema.cameras.items():
        meters = [_Meter(one, camera, recorded) for one in datasets]
        # Plain frames need no sample. And if every sampled video is broken, this is all there is.
        per_frame = np.array([meter.codec.estimate(meter.frame) for meter in meters], float)
        measure = partial(_measure, camera, [meters[at] for at in compressed])
        measured = workers.map(measure, jobs, label="sampling")
        for at, results in zip(compressed, zip(*measured, strict=True), strict=False):
            frames, size = np.sum(results, axis=0)
            if frames:
                per_frame[at] = size / frames
        sizes += per_frame
    return list(sizes.tolist())


def _draw(episodes: list[Surveyed], frame_skip: int) -> list[_Job]:
    """Draw one clip from each stratum. A small dataset gives all of its clips.

    An episode stays in one job, so that its video is decoded once.
    """
    # In this order, episodes that compress alike lie together, and so get their share of the draws.
    episodes = sorted(episodes, key=lambda episode: episode.recording.size() / episode.ticks)
    observations = [count_observations([episode], frame_skip) for episode in episodes]
    clip_counts = [ceil_div(count, _CLIP_FRAMES) for count in observations]
    total = sum(clip_counts)
    strata = min(_SAMPLED_CLIPS, total)
    edges = np.arange(strata + 1) * total // strata
    drawn = np.random.default_rng(_SEED).integers(edges[:-1], edges[1:])

    jobs: list[_Job] = []
    first_clip = 0
    for episode, clip_count in zip(episodes, clip_counts, strict=True):
        is_own = (first_clip <= drawn) & (drawn < first_clip + clip_count)
        starts = (drawn[is_own] - first_clip) * _CLIP_FRAMES
        first_clip += clip_count
        if len(starts):
            if not jobs or sum(len(clips) for _, clips in jobs[-1]) >= _CLIPS_PER_JOB:
                jobs.append([])
            ticks = episode.observed_ticks(frame_skip)
            jobs[-1].append((episode, [ticks[start : start + _CLIP_FRAMES] for start in starts]))
    return jobs


class _Meter:
    """Adds up the bytes that clips take if stored in one way, with only a few of them in memory."""

    def __init__(self, dataset: Manifest, camera: str, recorded: FrameShape) -> None:
        self.frame = image_shape(recorded, dataset.recipe.images)
        self.codec = dataset.codec
        self._camera = camera
        self._images = dataset.recipe.images
        self._held: list[Array] = []
        self._frames = 0
        self._size = 0

    def add(self, recorded: list[Array]) -> None:
        clip = np.array([shape_image(frame, self._images) for frame in recorded])
        if clip.shape[1:] != self.frame:
            return  # The video is not what its header says, so the conversion will skip it.
        self._held.append(clip)
        if sum(held.nbytes for held in self._held) >= _MOST_HELD_BYTES:
            self.total()

    def total(self) -> tuple[int, int]:
        """Store the held clips, and return the number of frames so far and their bytes."""
        if self._held:
            self._frames += sum(len(clip) for clip in self._held)
            self._size += bytes_of_frames(self.codec, self.frame, self._held, self._camera)
            self._held = []
        return self._frames, self._size


def _measure(camera: str, blank_meters: list[_Meter], job: _Job) -> list[tuple[int, int]]:
    """Decode the clips once, and return each meter's `total` of them. This runs in a worker."""
    meters = deepcopy(blank_meters)
    for episode, clips in job:
        for clip in _recorded_clips(episode, camera, clips):
            for meter in meters:
                meter.add(clip)
    return [meter.total() for meter in meters]


def _recorded_clips(episode: Surveyed, camera: str, clips: list[Array]) -> Iterator[list[Array]]:
    """Yield each clip's frames as recorded. A broken video gives those before the fault."""
    # A recording may decode to its end before it gives the last frame that is asked for. So the
    # episode's last is asked for too, and taken only if a clip has it.
    ticks = np.union1d(np.concatenate(clips), [episode.kept_ticks])
    with (
        suppress(TrajectoryError),
        closing(cameras_of(episode.load())[camera].read(ticks, ignore)) as frames,
    ):
        for clip in clips:
            yield [frame.copy() for frame in islice(frames, len(clip))]
