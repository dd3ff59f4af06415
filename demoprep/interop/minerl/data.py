"""Offers the `minerl.data` of MineRL 0.4.4, straight from the recordings.

Frames are decoded as they are needed, so no recording is ever in memory as a whole.
"""

import logging
import os
from collections import OrderedDict
from collections.abc import Generator, Iterator
from functools import cached_property
from itertools import count, islice
from types import SimpleNamespace
from typing import Any, NoReturn, cast

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import ceil_div
from demoprep.errors import TrajectoryError, UsageError
from demoprep.interop.minerl._names import find_task
from demoprep.interop.minerl._recordings import TaskRecordings
from demoprep.interop.minerl._steps import Step, checked_video, read_steps, sarsd
from demoprep.interop.minerl._thread_safe import thread_safe
from demoprep.media.blobs import MissingFileError

__all__ = ["BufferedBatchIter", "DataPipeline", "make"]

log = logging.getLogger("demoprep")


def make(
    environment: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    num_workers: int = 4,
    worker_batch_size: int = 32,
    minimum_size_to_dequeue: int = 32,
    force_download: bool = False,
) -> "DataPipeline":
    """Open one environment's recordings under the root `data_dir`, or else under MINERL_DATA_ROOT.

    `environment` names any folder, `NAME.tar` or `NAME.zip` in the root, in any letter case.
    The other arguments are accepted for old programs, and do nothing.
    """
    root = data_dir or os.environ.get("MINERL_DATA_ROOT")
    if not root:
        raise UsageError("no data root is given; pass data_dir, or set MINERL_DATA_ROOT")
    path = find_task(root, environment)
    return DataPipeline(path, cast(str, environment))  # `find_task` has refused None


class DataPipeline:
    """Reads the recordings of one environment, one by one or in batches. `make` returns it."""

    def __init__(self, data_directory: str | os.PathLike[str], environment: str) -> None:
        self.data_dir = os.fspath(data_directory)
        self.environment = environment
        self.spec = SimpleNamespace(name=environment, id=environment)
        # This is internal, and no part of MineRL's API. `BufferedBatchIter` reads through it.
        self.task_recordings = TaskRecordings(self.data_dir)

    @cached_property
    def observation_space(self) -> Any:
        return self._space_of(position=0)

    @cached_property
    def action_space(self) -> Any:
        return self._space_of(position=1)

    def get_trajectory_names(self) -> list[str]:
        """List the trajectories in a random order, which `np.random.seed` fixes."""
        names = list(self.task_recordings.by_name)
        np.random.shuffle(names)
        return names

    @thread_safe
    def load_data(
        self,
        stream_name: str,
        skip_interval: int = 0,
        include_metadata: bool = False,
        include_monitor_data: bool = False,
    ) -> Generator[list[Any], None, None]:
        """Yield the steps of one trajectory as [obs, action, reward, next_obs, done].

        `stream_name` is its name or its path. `include_metadata` adds its metadata to each list.
        """
        if include_monitor_data:
            raise UsageError("no published task has monitor data; leave out include_monitor_data")
        if skip_interval:
            log.warning("skip_interval does nothing, as in MineRL; convert with --frame-skip")

        recording = self.task_recordings.look_up(os.fspath(stream_name))
        try:
            video = checked_video(recording)  # a bad recording must fail before its first step
            metadata = {"stream_name": os.path.join(self.data_dir, stream_name)}
            metadata |= recording.read_metadata()
        except MissingFileError as error:
            raise FileNotFoundError(f"{stream_name}: {error}") from None
        except TrajectoryError as error:
            raise TrajectoryError(f"{stream_name}: {error}") from None

        for step in read_steps(recording, video):
            values = sarsd([step], shape=(), dict_class=OrderedDict)
            yield [*values, metadata] if include_metadata else values

    @thread_safe
    def batch_iter(
        self,
        batch_size: int,
        seq_len: int,
        num_epochs: int = -1,
        preload_buffer_size: int = 2,
        seed: int | None = None,
    ) -> Generator[list[Any], None, None]:
        """Yield [obs, action, reward, next_obs, done] with leading axes (batch_size, seq_len).

        An epoch joins the trajectories in a new order, and gives each row an equal stretch, which
        goes on from batch to batch. It loses fewer than batch_size * seq_len steps. With 13 steps,
        a batch size of 2 and sequences of 3, step 12 is lost:

                     batch 0   batch 1
            row 0    0 1 2     3  4  5
            row 1    6 7 8     9 10 11

        A `num_epochs` of 0 or less goes on for ever. `preload_buffer_size` does nothing.
        """
        batch_size = checks.integer("batch_size", batch_size)
        seq_len = checks.integer("seq_len", seq_len)
        steps_per_batch = batch_size * seq_len
        recordings = self.task_recordings
        batch_count = recordings.total_steps(at_least=steps_per_batch) // steps_per_batch
        stretch = batch_count * seq_len
        rng = _rng(seed)

        for _epoch in range(num_epochs) if num_epochs > 0 else count():
            names = recordings.shuffled_names(rng)
            rows = [
                recordings.joined_steps(names, start=start, stop=start + stretch)
                for start in range(0, batch_size * stretch, stretch)
            ]
            for _batch in range(batch_count):
                steps = [step for row in rows for step in islice(row, seq_len)]
                yield sarsd(steps, shape=(batch_size, seq_len))
            for row in rows:
                next(row, None)  # a video's last checks come after its last step

    def seq_iter(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises `DeprecationWarning`, as in MineRL 0.4.4."""
        raise DeprecationWarning(
            "seq_iter and sarsd_iter are deprecated, and only raise, as in MineRL 0.4.4; use "
            "batch_iter(batch_size, seq_len), whose arrays have a leading batch axis"
        )

    sarsd_iter = seq_iter

    def _space_of(self, position: int) -> Any:
        """Return the space of the value at this position of the first usable step."""
        # Only the spaces need Gymnasium, so the rest works without that extra.
        from demoprep.interop.minerl._spaces import space_like

        self.task_recordings.total_steps(at_least=1)  # raises if no recording is usable
        first_step = next(self.load_data(next(iter(self.task_recordings.usable_lengths))))
        return space_like(first_step[position], task=self.environment)


class BufferedBatchIter:
    """Makes batches of single steps, which are shuffled among `buffer_target_size` at a time."""

    def __init__(self, data_pipeline: DataPipeline, buffer_target_size: int = 50000) -> None:
        self.data_pipeline = data_pipeline
        self.buffer_target_size = int(checks.number("buffer_target_size", buffer_target_size, 1))

    @thread_safe
    def buffered_batch_iter(
        self,
        batch_size: int,
        num_epochs: int | None = None,
        num_batches: int | None = None,
        *,
        sequential: bool = False,
        seed: int | None = None,
    ) -> Generator[tuple[Any, ...], None, None]:
        """Yield (obs, action, reward, next_obs, done) with a leading axis of `batch_size`.

        Give `num_epochs` or `num_batches`. Steps that do not fill a batch go on into the next
        epoch. With `sequential`, trajectories come one at a time and in order, in a new order of
        trajectories each epoch, and with neither limit they come for ever.
        """
        has_both_limits = num_epochs is not None and num_batches is not None
        has_no_limit = num_epochs is None and num_batches is None
        if has_both_limits or (has_no_limit and not sequential):
            # MineRL asserts this, so the exception has that class.
            raise AssertionError(
                "give exactly one of num_epochs and num_batches; with sequential=True, "
                "give neither to go on for ever"
            )

        recordings = self.data_pipeline.task_recordings
        total_steps = recordings.total_steps(at_least=checks.integer("batch_size", batch_size))
        if num_epochs is not None:
            num_batches = checks.integer("num_epochs", num_epochs, 0) * total_steps // batch_size
        elif num_batches is not None:
            num_batches = checks.integer("num_batches", num_batches, 0)

        stream = _shuffled_steps(
            recordings,
            total_steps=total_steps,
            max_buffer_size=1 if sequential else self.buffer_target_size,
            rng=_rng(seed),
        )
        for _batch in count() if num_batches is None else range(num_batches):
            yield tuple(sarsd(list(islice(stream, batch_size)), shape=(batch_size,)))


def _shuffled_steps(
    recordings: TaskRecordings, *, total_steps: int, max_buffer_size: int, rng: np.random.Generator
) -> Iterator[Step]:
    """Yield epoch after epoch: fill a buffer, shuffle it, empty it, and fill it again."""
    # All the buffers of an epoch get about one size. A small last one would hardly be shuffled.
    buffers_per_epoch = ceil_div(total_steps, max_buffer_size)
    buffer_size = ceil_div(total_steps, buffers_per_epoch)
    while True:
        names = recordings.shuffled_names(rng)
        epoch = recordings.joined_steps(names, start=0, stop=total_steps)
        while buffer := list(islice(epoch, buffer_size)):
            rng.shuffle(buffer)
            while buffer:
                yield buffer.pop()  # popping frees the frames before the next buffer is read


def _rng(seed: int | None) -> np.random.Generator:
    """Make a generator. Without a seed it follows `np.random.seed`, which old programs set."""
    if seed is None:
        return np.random.default_rng(np.random.randint(2**31))
    return np.random.default_rng(checks.integer("seed", seed, 0))
