"""Finds MineRL v0 recordings: folders with `recording.mp4`, `rendered.npz` and `metadata.json`."""

import re

from demoprep.media.blobs import VIDEO_SUFFIXES
from demoprep.sources.file_names import LOG_SUFFIX, choose_file
from demoprep.sources.folders import Folder
from demoprep.sources.minerl.recording import MineRLRecording
from demoprep.sources.recording import origin_at
from demoprep.sources.source_format import Search, SourceFormat

_VIDEOS = tuple(f"recording{suffix}" for suffix in VIDEO_SUFFIXES)
_ARRAYS = "rendered.npz"
_METADATA = "metadata.json"
_OWN_FILES = (*_VIDEOS, _ARRAYS, _METADATA)
# A VPT recording can happen to be called "recording" too. Its log gives it away.
_VPT_LOG = f"recording{LOG_SUFFIX}"

_TASK_FOLDER = re.compile(r"MineRL.*-v\d+", re.IGNORECASE)  # MineRLTreechop-v0
_RECORDING_FOLDER = re.compile(r"v\d+_.+_\d+-\d+", re.IGNORECASE)  # v3_quiet_fig-3_120-900


def _find(search: Search) -> None:
    for folder in filter(_is_recording, search.folders):
        # A log named like the video is taken too, or VPT would report it as lacking its video.
        files = folder.take(lambda name: name.casefold() in (*_OWN_FILES, _VPT_LOG))
        name = folder.path[-1]
        video = choose_file(_VIDEOS, files, name, search.skipped)
        arrays = video and choose_file([_ARRAYS], files, name, search.skipped)
        metadata = arrays and choose_file([_METADATA], files, name, search.skipped)
        if video and arrays and metadata:
            origin = origin_at(folder.path, format="minerl")
            search.add(folder.source, [MineRLRecording(origin, video, arrays, metadata)])


def _is_recording(folder: Folder) -> bool:
    """Return whether the folder is a recording, or what a broken download has left of one."""
    names = {name.casefold() for name in folder.files}
    if _ARRAYS in names:
        return True
    if names.intersection(_VIDEOS) and _VPT_LOG not in names:
        return True
    has_no_data = folder.is_leaf and names <= {_METADATA}
    if not has_no_data or len(folder.path) < 3:
        return False
    task, name = folder.path[-2:]
    return bool(_TASK_FOLDER.fullmatch(task) or _RECORDING_FOLDER.fullmatch(name))


MINERL = SourceFormat(_find, file_names=_OWN_FILES)
