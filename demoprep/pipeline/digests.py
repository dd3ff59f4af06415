"""The digests by which recordings are recognised. Each is taken once, and only if it is needed."""

from collections.abc import Iterable
from pathlib import Path

from demoprep.pipeline.context import Context
from demoprep.pipeline.lock import cannot_see
from demoprep.pipeline.stamps import read_stamps, stamp_of, write_stamps
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import ShardRecord
from demoprep.store.verify import check_bytes

_SIGNATURES_PER_CALL = 8  # A signature is quick, so several go to a worker at a time.


class Digests:
    """The digests of a run's recordings. `take_*` gets many at once, on the workers."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._signatures: dict[int, str] = {}
        self._videos: dict[int, str] = {}
        self._stamps: dict[int, str] = {}
        self._remembered = read_stamps(context.folder.path) if context.options.append else {}
        if not context.options.append:
            return
        # The stamps come before any reading, so that no change is missed.
        for recording in context.found.recordings.values():
            stamp = self._stamps[id(recording)] = stamp_of(recording)
            if stamp in self._remembered:
                signature, video = self._remembered[stamp]
                self._signatures[id(recording)] = signature
                if video:
                    self._videos[id(recording)] = video

    def signature(self, recording: Recording) -> str:
        if id(recording) not in self._signatures:
            self._signatures[id(recording)] = recording.signature()
        return self._signatures[id(recording)]

    def video(self, recording: Recording) -> str:
        if id(recording) not in self._videos:
            self._videos[id(recording)] = recording.image_digest()
        return self._videos[id(recording)]

    def identity(self, recording: Recording) -> str:
        return recording.identity(self.signature(recording), self.video(recording))

    def has_identity(self, recording: Recording, identity: str) -> bool:
        """Whether this is the recording's identity, today or in an earlier release."""
        if self.identity(recording) == identity:
            return True
        video = self.video(recording)
        earlier = [recording.identity(one, video) for one in recording.earlier_signatures()]
        return identity in earlier

    def take_signatures(self, recordings: Iterable[Recording]) -> None:
        unread = [recording for recording in recordings if id(recording) not in self._signatures]
        with_sizes = [(recording, recording.size()) for recording in unread]
        signatures = self._context.run_all(
            _signature, with_sizes, label="listing", chunk=_SIGNATURES_PER_CALL
        )
        self._signatures.update(zip(map(id, unread), signatures, strict=True))

    def take_videos(self, recordings: Iterable[Recording]) -> None:
        unread = [recording for recording in recordings if id(recording) not in self._videos]
        videos = self._context.run_all(_video_digest, unread, label="checking videos")
        self._videos.update(zip(map(id, unread), videos, strict=True))

    def remember(self, *, most_others: int) -> None:
        """Save these recordings' digests for the next append, with some of the earlier ones."""
        current = {
            stamp: [self._signatures[key], self._videos.get(key, "")]
            for key, stamp in self._stamps.items()
            if stamp and key in self._signatures
        }
        if current:
            others = [item for item in self._remembered.items() if item[0] not in current]
            write_stamps(self._context.folder.path, current | dict(others[:most_others]))


def _signature(with_size: tuple[Recording, int]) -> str:
    """Take a signature on a worker, which must see the file at the size that the command saw."""
    recording, expected_size = with_size
    if recording.size() != expected_size:
        raise cannot_see(recording.origin.name)
    return recording.signature()


def _video_digest(recording: Recording) -> str:
    return recording.image_digest()


def check_source_shards(context: Context, recordings: Iterable[Recording]) -> None:
    """Check the hash of every shard that these recordings are read from.

    Damage must not pass into a new dataset, where a fresh hash would vouch for it.
    """
    shards = {}
    for recording in recordings:
        if isinstance(recording, ConvertedRecording):
            shards[recording.folder, recording.shard.file] = (recording.folder, recording.shard)
    context.run_all(_check_shard, list(shards.values()), label="checking the source")


def _check_shard(in_folder: tuple[Path, ShardRecord]) -> None:
    folder, shard = in_folder
    check_bytes(folder, shard)
