"""The alignment check's result, as text and as JSON."""

from collections import Counter
from typing import Any

from demoprep.alignment.check import Alignment, EpisodeLag
from demoprep.base.wording import counted, printable
from demoprep.report.contents import Contents
from demoprep.report.remedies import Remedies

_MOST_LISTED = 30
"""With more episodes than this, only the suspect ones get a line."""
_MOST_SHIFTS = 5
"""This many different lags get a line that shifts the frames."""


def as_json(alignment: Alignment) -> dict[str, Any]:
    return {
        "episodes": [
            {"name": episode.name, "lag": episode.lag, "correlation": round(episode.correlation, 3)}
            for episode in alignment.episodes
        ],
        "usual_lag": alignment.usual_lag,
        "not_checked_because": alignment.obstacle or None,
    }


def as_text(alignment: Alignment, dataset: Contents) -> str:
    """Return the table of lags, the verdict, and what to do about the suspect episodes."""
    if alignment.obstacle:
        return printable(f"The alignment of {dataset.path} cannot be checked: {alignment.obstacle}")
    paragraphs = [_table(alignment), _verdict(alignment)]
    if alignment.suspects:
        paragraphs.append(_remedy(alignment, dataset))
    return printable("\n\n".join(filter(None, paragraphs)))


def _table(alignment: Alignment) -> str:
    suspects = set(alignment.suspects)
    listed = alignment.episodes
    if len(listed) > _MOST_LISTED:
        listed = alignment.suspects
    if not listed:
        return ""
    lines = [f"{'lag':>11}  correlation  episode"]
    for episode in listed:
        mark = "  <- suspect" if episode in suspects else ""
        lines.append(f"{_lag_and_correlation(episode)}  {episode.name}{mark}")
    return "\n".join(lines)


def _lag_and_correlation(episode: EpisodeLag) -> str:
    if episode.lag is None:
        return f"{'cannot tell':>11}  {'':>11}"
    return f"{episode.lag:>11}  {episode.correlation:>11.2f}"


def _verdict(alignment: Alignment) -> str:
    lags = [episode.lag for episode in alignment.episodes]
    usual_lag = alignment.usual_lag
    if usual_lag is None:
        return (
            "The check cannot tell for any episode: there are too few turns, or the picture does "
            "not follow them at any lag. If the player turns often, check that the actions belong "
            "to these videos, and that the camera is (pitch, yaw) with a right turn positive."
        )
    lines = [f"The usual lag is {usual_lag}, in {lags.count(usual_lag):,} of {_episodes(lags)}."]
    if None in lags:
        unclear = counted(lags.count(None), "episode")
        lines.append(f"The check cannot tell for {unclear}: too few turns, or no clear peak.")
    if usual_lag == 0 and not alignment.suspects:
        where = "in the others" if None in lags else "in every episode"
        lines.append(f"Frames and actions belong together {where}.")
    return "\n".join(lines)


def _episodes(items: list[Any]) -> str:
    return counted(len(items), "episode")


def _remedy(alignment: Alignment, dataset: Contents) -> str:
    suspects = alignment.suspects
    lines = [
        f"Frames and actions do not belong together in {_episodes(suspects)}. With a lag of k, a "
        "turn shows k steps after its action, or before it if k is negative.",
        *_how_to_shift(suspects, dataset.spec.recipe.frame_skip),
        "- If they are downloaded recordings, a new download may mend them.",
    ]
    if any(episode.lag == 0 for episode in alignment.episodes):
        names = [episode.name for episode in suspects]
        remedy = Remedies(dataset).exclusion(names, advice="Or leave them out.", label="suspects")
        lines.append(f"- {remedy.text}")
        if remedy.command:
            lines.append(f"  {remedy.command}")
    return "\n".join(lines)


def _how_to_shift(suspects: list[EpisodeLag], frame_skip: int) -> list[str]:
    """Return the advice, with a line of Python for each of the most frequent lags."""
    lines = [
        "- Shift the frames, and convert again. `run` is the Trajectory that you converted, or one "
        "of demoprep.trajectories(RECORDINGS):"
    ]
    counts = Counter(episode.lag for episode in suspects if episode.lag)
    for lag, _ in counts.most_common(_MOST_SHIFTS):
        lines.append(f"    {_shifted_run(lag * frame_skip)}  # for a lag of {lag}")
    if frame_skip > 1:
        lines.append(f"  A step is {frame_skip} ticks, so check with --frame-skip 1 to be exact.")
    return lines


def _shifted_run(ticks: int) -> str:
    """Return Python that gives action t the frame t + `ticks`, and drops what has no partner."""
    if ticks > 0:
        return f"run[:-{ticks}].replace(frames=run[{ticks}:].frames)"
    return f"run[{-ticks}:].replace(frames=run[:{ticks}].frames)"
