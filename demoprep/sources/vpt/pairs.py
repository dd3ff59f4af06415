"""Decides which video goes with which VPT log.

A *group* is the videos and logs that share a stem in one folder. It is *complete* if it has both
kinds, and is then its own partner. Otherwise it is a *half*, and looks for its other half in the
neighbouring folders: those whose paths differ in one name. That name is left out of the recording's
path, so the task is the same as if the files lay side by side:

    6.8/a.mp4           6.8/a.jsonl            ->  6.8/a
    6.8/videos/a.mp4    6.8/actions/a.jsonl    ->  6.8/a
    videos/6.8/a.mp4    actions/6.8/a.jsonl    ->  6.8/a
    6.8/a.mp4           6.8/actions/a.jsonl    ->  6.8/a
    x/a.mp4, y/a.mp4    logs/a.jsonl           ->  three rivals, which are skipped
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from demoprep.media.blobs import Blob
from demoprep.sources.file_names import case_clash, is_log, is_video, stem_of
from demoprep.sources.folders import Folder
from demoprep.sources.vpt.log_text import looks_like_log
from demoprep.store.catalogue import Skipped

# A recorder's version or a published task. Such a name never just sorts files by their kind.
_TASK_NAME = re.compile(
    r"\d+\.(\d+|x)|MineRL.*-v\d+|find-cave|waterfall|pen-animals|build-house", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Group:
    """The videos and logs of one stem in a folder, by name. It equals only itself.

    Attributes:
        is_among_videos: Whether the folder has any video.
        is_among_logs: Whether it has any VPT log. This is looked up only for a folder with halves.
    """

    folder: Folder
    stem: str
    videos: dict[str, Blob]
    logs: dict[str, Blob]
    is_among_videos: bool = False
    is_among_logs: bool = False

    @property
    def is_complete(self) -> bool:
        return bool(self.videos and self.logs)

    @property
    def label(self) -> str:
        """Enough of a path to tell the group from its neighbours in a message."""
        return "/".join([*self.folder.path[-2:], min(self.videos or self.logs)])

    @cached_property
    def path(self) -> tuple[str, ...]:
        """The folder's path without directly repeated names, so `videos.zip/videos` is one name."""
        runs = itertools.groupby(self.folder.path, key=str.casefold)
        return tuple(next(same_names) for _, same_names in runs)


def take_groups(folder: Folder, skipped: list[Skipped]) -> list[Group]:
    """Take a folder's videos and logs, sorted by stem. Ambiguous ones are added to `skipped`."""
    videos = folder.take(is_video)
    logs = folder.take(is_log)
    namesakes: dict[str, dict[str, Group]] = defaultdict(dict)
    for name, file in sorted((videos | logs).items()):
        stem = stem_of(name)
        group = namesakes[stem.casefold()].setdefault(stem, Group(folder, stem, videos={}, logs={}))
        (group.logs if name in logs else group.videos)[name] = file

    groups = [one for alike in namesakes.values() for one in _joined([*alike.values()], skipped)]
    groups.sort(key=lambda group: group.stem)
    if all(group.is_complete for group in groups):
        return groups
    has_vpt_logs = any(map(looks_like_log, logs.values()))
    return [
        replace(group, is_among_videos=bool(videos), is_among_logs=has_vpt_logs) for group in groups
    ]


def _joined(namesakes: list[Group], skipped: list[Skipped]) -> list[Group]:
    """Resolve groups whose stems differ only in letter case.

    Complete groups stay as they are. Two halves that complete each other, such as `A.mp4` and
    `a.jsonl`, are joined. Halves that could be completed in any other way are skipped.
    """
    complete = [group for group in namesakes if group.is_complete]
    halves = [group for group in namesakes if not group.is_complete]
    videos = {name: file for half in halves for name, file in half.videos.items()}
    logs = {name: file for half in halves for name, file in half.logs.items()}
    if len(halves) == 2 and videos and logs:
        stem = max(half.stem for half in halves)  # Small letters sort after capitals, and win.
        return [*complete, Group(halves[0].folder, stem, videos, logs)]
    if halves and (complete or (videos and logs)):
        names = [name for group in namesakes for name in group.videos | group.logs]
        skipped.append(case_clash(halves[0].stem, names))
        return complete
    return namesakes


def match(groups: list[Group]) -> dict[Group, set[Group]]:
    """Map each group that has a partner to the groups that are involved, itself among them.

    A complete group is alone, two halves are a pair, and more are rivals.
    """
    # An archive and its unpacked copy have one path, so each first pairs its own files.
    containers = defaultdict(list)
    for group in groups:
        containers[group.folder.source, group.folder.archive].append(group)
    pairs: dict[Group, set[Group]] = {}
    for container in containers.values():
        pairs |= {one: found for one, found in _match_halves(container).items() if len(found) == 2}

    across_containers = _match_halves([group for group in groups if group not in pairs])
    complete = {group: {group} for group in groups if group.is_complete}
    return across_containers | pairs | complete


def _match_halves(groups: list[Group]) -> dict[Group, set[Group]]:
    """Join each lone log with the videos that it could go with, and the logs that want those.

    A folder that holds both videos and logs is a task that has lost some files, so it neither
    borrows nor lends any. But its files can make another's partner ambiguous.
    """
    lone_logs = [group for group in groups if not (group.videos or group.is_among_videos)]
    wanted_stems = {log.stem.casefold() for log in lone_logs}
    by_pattern = defaultdict(list)
    for group in groups:
        if group.stem.casefold() in wanted_stems:
            for pattern in _patterns(group):
                by_pattern[pattern].append(group)

    def candidates_for(half: Group) -> set[Group]:
        alike = {group for pattern in _patterns(half) for group in by_pattern[pattern]}
        completing = (group for group in alike if (group.videos if half.logs else group.logs))
        return {group for group in completing if common_path(half, group) is not None}

    matches: dict[Group, set[Group]] = {}
    for log in lone_logs:
        videos = candidates_for(log)
        if free_videos := [video for video in videos if not (video.logs or video.is_among_logs)]:
            involved = videos.union(*map(candidates_for, free_videos))
            matches |= dict.fromkeys(involved, involved)
    return matches


def _patterns(group: Group) -> Iterator[Hashable]:
    """Yield every pattern `before/*/after/stem` that matches a group.

    Two groups share a pattern if they have one stem, and their folders are neighbours:

        6.8/videos/a   matches   6.8/*/a   with the wildcard in place of a name
        6.8/a          matches   6.8/*/a   with the wildcard between two names
    """
    stem = group.stem.casefold()
    path = tuple(name.casefold() for name in group.path)
    for position in range(len(path) + 1):
        yield path[:position], path[position + 1 :], stem
        yield path[:position], path[position:], stem


def common_path(first: Group, second: Group) -> tuple[str, ...] | None:
    """Return the path of two neighbours without the name that differs.

    The result is None if the folders are siblings and one is named after a task, such as `6.8`
    and `6.9`. A task's name that only one of the two paths has is kept.
    """
    longer, shorter = sorted([first.path, second.path], key=len, reverse=True)
    are_siblings = len(shorter) == len(longer)
    for position, (name, other) in enumerate(itertools.zip_longest(longer, shorter, fillvalue="")):
        if name.casefold() == other.casefold():
            continue
        is_task = _TASK_NAME.fullmatch(name)
        if are_siblings and (is_task or _TASK_NAME.fullmatch(other)):
            return None
        return longer if is_task else longer[:position] + longer[position + 1 :]
    return longer
