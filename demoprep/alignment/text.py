"""The alignment check's result, as text and as JSON."""

from collections import Counter
from typing import Any

from demoprep.alignment.check import Alignment
from demoprep.base.wording import counted
from demoprep.report.commands import Remedies
from demoprep.report.text import as_paragraphs

_MOST_LISTED = 30
"""With more episodes than this, only the suspect ones get a line."""
_MOST_SHIFTS = 5
"""This many different lags get a line that shifts the frames."""
_WHAT_IT_NEEDS = (
    "The check compares the picture with an action `camera` that turns the view, as in Minecraft. "
    "It says nothing for or against this dataset; watch it with `demoprep inspect --html`."
)


def as_json(alignment: Alignment) -> dict[str, Any]:
    return {
        "episodes": [
            {"name": name, "lag": match.lag, "correlation": round(match.correlation, 3)}
            for name, match in alignment.matches.items()
        ],
        "usual_lag": alignment.usual_lag,
        "not_checked_because": alignment.obstacle,
    }


def as_text(alignment: Alignment) -> str:
    """Return the table of lags, the verdict, and what to do about the suspect episodes."""
    if alignment.obstacle:
        path = alignment.dataset.path
        refusal = f"The alignment of {path} cannot be checked: {alignment.obstacle}"
        return as_paragraphs([[refusal, _WHAT_IT_NEEDS]])
    return as_paragraphs([_table(alignment), _verdict(alignment), _remedy(alignment)])


def _table(alignment: Alignment) -> list[str]:
    lines = []
    for name, (lag, correlation) in alignment.matches.items():
        if lag or len(alignment.matches) <= _MOST_LISTED:
            cells = ("cannot tell", "") if lag is None else (lag, f"{correlation:.2f}")
            mark = "  <- suspect" if lag else ""
            lines.append(f"{cells[0]:>11}  {cells[1]:>11}  {name}{mark}")
    return [f"{'lag':>11}  correlation  episode", *lines] if lines else []


def _verdict(alignment: Alignment) -> list[str]:
    lags = [match.lag for match in alignment.matches.values()]
    usual = alignment.usual_lag
    if usual is None:
        return [
            "The check cannot tell for any episode: there are too few turns, or the picture does "
            "not follow them at any lag. If the player turns often, check that the actions belong "
            "to these videos, and that the camera is (pitch, yaw) with a right turn positive."
        ]
    lines = [
        f"The usual lag is {usual}, in {lags.count(usual):,} of {counted(len(lags), 'episode')}."
    ]
    if None in lags:
        unclear = counted(lags.count(None), "episode")
        lines.append(f"The check cannot tell for {unclear}: too few turns, or no clear peak.")
    if not alignment.suspects:
        where = "in the others" if None in lags else "in every episode"
        lines.append(f"Frames and actions belong together {where}.")
    return lines


def _remedy(alignment: Alignment) -> list[str]:
    suspects = alignment.suspects
    if not suspects:
        return []
    lines = [
        f"Frames and actions do not belong together in {counted(len(suspects), 'episode')}. With a "
        "lag of k, a turn shows k steps after its action, or before it if k is negative.",
        "- Shift the frames, and convert again. `run` is the Trajectory that you converted, or one "
        "of demoprep.trajectories(RECORDINGS):",
    ]
    manifest = alignment.dataset.manifest
    frame_skip = manifest.recipe.frame_skip
    # A trimmed episode does not tell whether its recording has a closing observation.
    is_trimmed = manifest.recipe.episodes.trim_idle
    has_closing = not is_trimmed and all(one.recorded_closing for one in manifest.episodes)
    for lag, _ in Counter(suspects.values()).most_common(_MOST_SHIFTS):
        shifted = _shifted_run(lag * frame_skip, has_closing=has_closing)
        lines.append(f"    {shifted}  # for a lag of {lag}")
    if frame_skip > 1:
        lines.append(f"  A step is {frame_skip} ticks, so check with --frame-skip 1 to be exact.")
    lines.append("- If they are downloaded recordings, a new download may mend them.")

    if any(match.lag == 0 for match in alignment.matches.values()):
        remedies = Remedies(alignment.dataset)
        remedy = remedies.exclusion(list(suspects), advice="Or leave them out.", label="suspects")
        lines.append(f"- {remedy['remedy']}")
        if remedy["command"]:
            lines.append(f"  {remedy['command']}")
    return lines


def _shifted_run(ticks: int, *, has_closing: bool) -> str:
    """Return Python that gives action t the frame t + `ticks`, and drops what has no partner.

    Without a closing observation both pieces stop a tick earlier, so that both have one.
    """
    shift = abs(ticks)
    early = f"run[:-{shift}]" if has_closing else f"run[:-{shift + 1}]"
    late = f"run[{shift}:]" if has_closing else f"run[{shift}:-1]"
    kept, filmed = (early, late) if ticks > 0 else (late, early)
    return f"{kept}.replace(frames={filmed}.frames)"
