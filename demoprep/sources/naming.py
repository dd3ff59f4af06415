"""Finds the recordings that are there twice, and gives each of the others a unique name."""

from collections import Counter

from demoprep.sources.recording import Recording


def with_their_copies(recordings: list[Recording]) -> list[list[Recording]]:
    """Return each recording in a list with its later copies: those of one task, name and content.

    Such copies arise when an archive lies beside the folder that it was unpacked to.
    """
    uses = Counter(_task_and_name(recording) for recording in recordings)
    alike: dict[tuple[str, str, str], list[Recording]] = {}
    for recording in recordings:
        task, name = _task_and_name(recording)
        content = ""
        if uses[task, name] > 1:  # The digest reads the whole video, so only namesakes get one.
            signature = recording.signature()
            # The oldest datasets store no identity, and then only the same shard is a copy.
            content = recording.identity(signature, recording.image_digest()) or signature
        alike.setdefault((task, name, content), []).append(recording)
    return list(alike.values())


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
