"""The bar of the writing pass, and how workers on any machine tell it how far they are.

A worker writes its count of frames into a small file in the work folder, which every worker can
see anyway. The command adds those counts up several times a second.
"""

import time
from contextlib import suppress
from pathlib import Path

from demoprep.pipeline.output.lock import Claim
from demoprep.pipeline.workers.progress import new_bar

_PROGRESS_SUFFIX = ".progress.tmp"
_RATE_SMOOTHING = 0.05  # Counts arrive in bursts, so the rate is averaged over many of them.
_REPORT_SECONDS = 0.2


class FrameBar:
    """The bar of the writing pass, with the frames written, the rate and the time left.

    Args:
        folder: The work folder, where workers keep their `ProgressFile`.
        shards: By file, the frames of each shard that is to be written.
        done: The frames of the shards that an earlier run finished.
        shown: Whether to draw anything.
    """

    def __init__(self, folder: Path, shards: dict[str, int], *, done: int, shown: bool) -> None:
        self._folder = folder
        self._unfinished = dict(shards)
        self._finished_frames = done
        self._bar = None
        if shown and shards:
            self._bar = new_bar(
                total=done + sum(shards.values()),
                initial=done,
                desc="converting",
                unit=" frames",
                unit_scale=True,
                smoothing=_RATE_SMOOTHING,
            )

    def show(self, unfinished_frames: int) -> None:
        """Move the bar, given the frames so far in unfinished shards. It never moves back."""
        if self._bar is not None:
            self._bar.update(max(self._finished_frames + unfinished_frames - self._bar.n, 0))

    def finish_shard(self, file: str) -> None:
        self._finished_frames += self._unfinished.pop(file)
        self.show(unfinished_frames=0)

    def poll(self) -> None:
        """Move the bar by what the workers' files say. One that is being written is empty."""
        if self._bar is not None:
            with suppress(OSError, ValueError):
                paths = self._folder.glob(f"*{_PROGRESS_SUFFIX}")
                by_shard = {path.name.removesuffix(_PROGRESS_SUFFIX): path for path in paths}
                running = by_shard.keys() & self._unfinished.keys()
                self.show(sum(int(by_shard[shard].read_bytes() or 0) for shard in running))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class ProgressFile:
    """The file through which a worker reports how many frames of one shard it has written."""

    def __init__(self, claim: Claim, shard: str) -> None:
        self._claim = claim
        self._path = claim.work / f"{shard}{_PROGRESS_SUFFIX}"
        self._reported_at = 0.0

    def report(self, frames: int) -> None:
        """Write the count, a few times a second at most. Raise if the conversion has ended."""
        now = time.monotonic()
        if now - self._reported_at > _REPORT_SECONDS:
            self._reported_at = now
            self._claim.check()  # A job that nobody waits for any more stops here.
            with suppress(OSError):  # It only feeds the bar.
                self._path.write_bytes(b"%d" % frames)
