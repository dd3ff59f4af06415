"""Finds VPT and BASALT recordings: a video and a `.jsonl` log with the same stem.

The two can lie in different folders, and even in different sources. A file that finds no partner
still makes a recording, so that the conversion can say which file is missing.
"""

from demoprep.errors import listing
from demoprep.media.blobs import VIDEO_SUFFIXES, Blob
from demoprep.sources.file_names import LOG_SUFFIX, choose_file, stem_of
from demoprep.sources.recording import origin_at
from demoprep.sources.source_format import Search, SourceFormat
from demoprep.sources.vpt.pairs import Group, common_path, match, take_groups
from demoprep.sources.vpt.recording import VPT_MODEL_SIZE, VptRecording
from demoprep.store.catalogue import Skipped


def _find(search: Search) -> None:
    groups = [group for folder in search.folders for group in take_groups(folder, search.skipped)]
    matches = match(groups)
    paired = [group for group, involved in matches.items() if len(involved) <= 2]
    paired_stems = {group.stem for group in paired}
    paired_folders = {group.folder for group in paired}
    mixed_sources = set(filter(search.recordings_in, {group.folder.source for group in groups}))

    for group in groups:
        involved = matches.get(group, set())
        shows_vpt = group.is_among_logs or group.folder in paired_folders
        if len(involved) > 2:
            search.skipped.append(_ambiguous(group, involved))
        elif involved:
            if group.logs:  # Two halves make one recording, so it is made only on the log's turn.
                _add(search, video=next(one for one in involved if one.videos), log=group)
        elif group.folder.source in mixed_sources and not shows_vpt:
            continue  # Among another format's recordings, this is a stray video or some other log.
        elif group.stem in paired_stems and _is_reencoded_video(group):
            # As a recording it would make the real one's name longer, to tell the two apart.
            reason = f"it has no log, and another video is used for {group.stem}; move it away"
            search.skipped.append(Skipped(group.label, reason))
        else:
            _add(search, video=group, log=group)


def _is_reencoded_video(half: Group) -> bool:
    """Return whether this is a video that the recorder, which writes `.mp4`, did not write."""
    return not half.logs and f"{half.stem}.mp4" not in half.videos


def _add(search: Search, *, video: Group, log: Group) -> None:
    """Add the recording of one group's video and another's log, unless a file is ambiguous."""

    def choose(group: Group, files: dict[str, Blob], suffixes: tuple[str, ...]) -> Blob | None:
        stem = stem_of(min(files)) if files else group.stem
        wanted = [stem + suffix for suffix in suffixes]
        return choose_file(wanted, files, group.stem, search.skipped)

    video_file = choose(video, video.videos, VIDEO_SUFFIXES)
    log_file = video_file and choose(log, log.logs, (LOG_SUFFIX,))
    if not (video_file and log_file):
        return
    folder_path = log.folder.path
    if video is not log:
        folder_path = common_path(log, video) or folder_path
    # The stems can differ only in case. Small letters sort after capitals, and so are preferred.
    origin = origin_at(
        (*folder_path, max(video.stem, log.stem)), format="vpt", default_size=VPT_MODEL_SIZE
    )
    search.add(log.folder.source, [VptRecording(origin, video=video_file, log=log_file)])


def _ambiguous(half: Group, rivals: set[Group]) -> Skipped:
    files = listing(sorted(group.label for group in rivals))
    return Skipped(
        half.stem,
        f"which video goes with which log is ambiguous among {files}; "
        "put each log in the folder of its video",
    )


VPT = SourceFormat(_find, suffixes=(*VIDEO_SUFFIXES, LOG_SUFFIX))
