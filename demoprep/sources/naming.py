"""Finds the recordings that are there twice, and gives each of the others a unique name."""

from collections import Counter, defaultdict

from demoprep.data.ties import last_part, share_a_name
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording


def with_their_copies(recordings: list[Recording]) -> list[list[Recording]]:
    """Return each recording in a list with its later copies: those of its name and content.

    Such copies arise when an archive lies beside the folder that it was unpacked to, or a dataset
    beside its recordings.
    """
    stems = [last_part(recording.origin.name) for recording in recordings]
    stem_uses = Counter(stems)
    name_uses = Counter(map(_task_and_name, recordings))
    episodes = [one for one in recordings if isinstance(one, ConvertedRecording)]
    episode_stems = {last_part(episode.origin.name) for episode in episodes}

    lists: list[list[Recording]] = []
    by_content: dict[tuple[str, str], list[list[Recording]]] = defaultdict(list)
    for recording, stem in zip(recordings, stems, strict=True):
        # An identity takes reading the whole video, so only what can have a copy gets one.
        uses = stem_uses[stem] if stem in episode_stems else name_uses[_task_and_name(recording)]
        keys = [(stem, identity) for identity in _identities(recording)] if uses > 1 else []
        same_content = (alike for key in keys for alike in by_content[key])
        if alike := next((one for one in same_content if _is_copy(recording, one)), None):
            alike.append(recording)
        else:
            lists.append([recording])
            for key in keys:
                by_content[key].append(lists[-1])
    return lists


def _identities(recording: Recording) -> list[str]:
    """The oldest datasets store no identity, and then only the same shard is a copy."""
    video = recording.image_digest()
    signatures = [recording.signature(), *recording.earlier_signatures()]
    return [recording.identity(signature, video) or signature for signature in signatures]


def _is_copy(recording: Recording, alike: list[Recording]) -> bool:
    """Whether a recording with their content is one of these. A dataset's episodes stay apart."""
    folders = [one.folder for one in alike if isinstance(one, ConvertedRecording)]
    if isinstance(recording, ConvertedRecording) and recording.folder in folders:
        return False
    return _is_one_name(alike[0], recording)


def _is_one_name(first: Recording, second: Recording) -> bool:
    """An episode's recording may have moved, and a merge may have put a folder before its name."""
    if _task_and_name(first) == _task_and_name(second):
        return True
    if isinstance(first, ConvertedRecording) and isinstance(second, ConvertedRecording):
        return share_a_name(first.episode.ties, second.episode.ties)
    return isinstance(first, ConvertedRecording) or isinstance(second, ConvertedRecording)


def _task_and_name(recording: Recording) -> tuple[str, str]:
    return recording.origin.task, recording.origin.name


def by_unique_name(recordings: list[Recording]) -> dict[str, Recording]:
    """Name each recording, with as many parent folders in front as it takes to be unique."""
    names = [recording.origin.name for recording in recordings]
    paths = [recording.origin.path for recording in recordings]
    longest_path = max(map(len, paths), default=0)
    for depth in range(2, longest_path + 1):
        uses = Counter(names)
        for position, path in enumerate(paths):
            if uses[names[position]] > 1:
                # The first part of an absolute path is itself a slash.
                names[position] = "/".join(path[-depth:]).lstrip("/")
    return dict(zip(_numbered(names), recordings, strict=True))


def _numbered(names: list[str]) -> list[str]:
    """Put a number before each repeat of a name.

    A folder and the archive beside it have one path, so nothing else tells their recordings apart.
    """
    uses: Counter[str] = Counter()
    numbered = []
    for name in names:
        uses[name] += 1
        numbered.append(name if uses[name] == 1 else f"copy-{uses[name]}/{name}")
    return numbered
