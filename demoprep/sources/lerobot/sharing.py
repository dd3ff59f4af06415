"""Divides a video that several episodes share. The first evidence that holds decides.

1. The listed times end where the video does, so they were measured on it or nothing is amiss.
2. The rows add up to the frames, so the episodes follow each other, whatever their times say.
3. The video goes on for so long that whole episodes must have been taken off the list.

Otherwise frames were lost or added at an unknown place, and the listed times are a guess.

A last episode without a listed end gets the rest of the video. Cut to its rows, it would seem to
have a frame for each, even if it had lost some.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.media.stretch import Extent, Stretch

_Spans = dict[int, tuple[float, float]]
"""The start and the stop of each episode, in seconds."""


@dataclass(frozen=True)
class Sharer:
    """An episode with its listed times in the video, in seconds. Either may be unknown."""

    number: int
    rows: int
    start: float | None
    stop: float | None


def divided(video: Blob, sharers: list[Sharer], fps: float | None) -> dict[int, Stretch]:
    """Return the stretches of episodes, which come in the order of their numbers."""
    spans = _listed_spans(sharers)
    likely_spans = _closed(spans, sharers, fps)
    is_complete = len(spans) == len(sharers)
    if is_complete and _ends_with(Extent.of(video), likely_spans):
        return _stretches(video, spans)  # This spares reading the whole file.

    times = Stretch(video).scan().seconds
    rows = sum(one.rows for one in sharers)
    if len(times) == rows:
        in_order = sorted(sharers, key=lambda one: spans[one.number]) if is_complete else sharers
        return _stretches(video, _spans_by_rows(in_order, times))

    counts = (
        f"{video.name} has {counted(len(times), 'frame')} for the {counted(rows, 'row')} of "
        f"{counted(len(sharers), 'episode')}"
    )
    if not spans:
        raise TrajectoryError(
            f"{counts}, and meta/episodes does not say where each begins; give each its "
            "from_timestamp there"
        )
    is_alone = len(sharers) == 1 and sharers[0].start == 0  # Nothing can have shifted its start.
    if is_alone or _explains_the_end(times, likely_spans):
        return _stretches(video, spans)
    doubt = (
        f"{counts}, and does not end at the listed {_end(likely_spans):.3f} s; nothing shows where "
        "frames were lost or added, so the episode's may be shifted"
    )
    return _stretches(video, spans, doubt)


def _stretches(video: Blob, spans: _Spans, doubt: str = "") -> dict[int, Stretch]:
    return {number: Stretch(video, *span, doubt=doubt) for number, span in spans.items()}


def _end(spans: _Spans) -> float:
    return max(stop for _, stop in spans.values())


def _ends_with(extent: Extent, spans: _Spans) -> bool:
    if not extent.frames:
        return False
    frame = (extent.end - extent.start) / extent.frames
    return abs(extent.end - _end(spans)) < frame / 2


def _explains_the_end(times: Array, spans: _Spans) -> bool:
    """Whether the frames at these (N,) times end with the spans, or whole episodes later."""
    if len(times) < 2:
        return False
    frame = float(np.median(np.diff(times)))
    surplus = times[-1] + frame - _end(spans)
    if abs(surplus) < frame / 2:
        return True
    first_start, _ = min(spans.values())
    shortest = min(stop - start for start, stop in spans.values())
    # Some writers add a closing frame to each episode, which is no episode that was removed.
    closing_frames = (len(spans) + 0.5) * frame
    starts_with_them = abs(times[0] - first_start) < frame / 2
    return bool(starts_with_them and surplus > max(closing_frames, shortest / 2))


def _listed_spans(sharers: list[Sharer]) -> _Spans:
    """Return the starts and the stops, or none if two starts are equal. No two spans overlap."""
    by_start = {one.start: one for one in sharers if one.start is not None}
    if len(by_start) < sum(one.start is not None for one in sharers):
        return {}
    spans = {}
    for start, next_start in pairwise([*sorted(by_start), math.inf]):
        one = by_start[start]
        stop = math.inf if one.stop is None else one.stop
        spans[one.number] = start, min(stop, next_start)
    return spans


def _closed(spans: _Spans, sharers: list[Sharer], fps: float | None) -> _Spans:
    """Return the spans, with an open end put where the episode's rows end."""
    rows = {one.number: one.rows for one in sharers}
    return {
        number: (start, start + rows[number] / fps if stop == math.inf and fps else stop)
        for number, (start, stop) in spans.items()
    }


def _spans_by_rows(sharers: list[Sharer], times: Array) -> _Spans:
    starts = [*times.tolist(), math.inf]
    bounds = [starts[frame] for frame in accumulate((one.rows for one in sharers), initial=0)]
    return {one.number: span for one, span in zip(sharers, pairwise(bounds), strict=True)}
