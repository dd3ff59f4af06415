"""What `demoprep convert` prints at the end of a run, or of a dry run."""

import os
import shlex
from pathlib import Path

from demoprep.base.sizes import format_size
from demoprep.base.wording import counted
from demoprep.errors import listing
from demoprep.pipeline.outcome import Appended, Outcome
from demoprep.pipeline.run import DryOutcome
from demoprep.report.contents import Contents
from demoprep.report.facts import facts
from demoprep.report.summary import Summary, summarise


def closing_summary(out: Path, outcome: Outcome, seconds: float) -> str:
    """Say what was done, give the dataset's main facts, and point to `inspect` for the rest."""
    summary = summarise(Contents(Path(os.path.expanduser(out)), outcome.manifest))
    lines = [
        _heading(out, outcome, seconds),
        *_run_lines(outcome),
        *_fact_lines(summary, is_size_exact=True),
    ]
    invitation = "Look at it"
    if summary["warnings"]:
        invitation += f", with {counted(len(summary['warnings']), 'warning')}"
    lines.append(f"{invitation}: demoprep inspect {shlex.quote(os.path.expanduser(out))}")
    return "\n".join(lines)


def forecast_summary(out: Path, dry_outcome: DryOutcome) -> str:
    """Give the closing summary as it would be, and set its size against the free space."""
    contents = Contents(out, dry_outcome.outcome.manifest)
    lines = [
        _forecast_heading(out, dry_outcome.outcome),
        *_run_lines(dry_outcome.outcome),
        *_fact_lines(summarise(contents), is_size_exact=dry_outcome.outcome.is_unchanged),
        _fact_line("free space", _free_space(dry_outcome)),
        "This was a dry run, and nothing was written.",
    ]
    return "\n".join(lines)


def _fact_lines(summary: Summary, *, is_size_exact: bool) -> list[str]:
    left_to_inspect = ("lengths", "returns", "longest idle", "recipe", "warning")
    texts = facts(summary)
    if not is_size_exact:
        texts["size"] = f"about {texts['size']}"
    return [_fact_line(label, texts[label]) for label in texts if label not in left_to_inspect]


def _run_lines(outcome: Outcome) -> list[str]:
    """Say what the run has added and left. The facts that follow are those of the whole dataset."""
    lines = []
    if appended := outcome.appended:
        if appended.episodes:
            lines.append(_fact_line("new", _new_episodes(appended)))
        if appended.known:
            lines.append(_fact_line("already had", counted(appended.known, "recording")))
        if appended.copies:
            copies = [f"{name} (as {episode})" for name, episode in appended.copies.items()]
            lines.append(_fact_line("same content", listing(copies)))
    if outcome.still_out:
        count = counted(outcome.still_out, "recording")
        lines.append(
            _fact_line(
                "still out", f"{count} that an earlier filter left out; --include NAME takes one"
            )
        )
    if outcome.repaired:
        lines.append(_fact_line("repair", listing(outcome.repaired)))
    return lines


def _new_episodes(appended: Appended) -> str:
    text = f"{counted(appended.episodes, 'episode')}, {counted(appended.steps, 'step')}"
    if appended.exact_steps is None:
        return text
    share = appended.exact_steps / appended.steps
    return f"{text}; {appended.exact_steps:,} of the new steps ({share:.1%}) matched exactly"


def _fact_line(label: str, value: str) -> str:
    return f"  {label:<12}  {value}"


def _free_space(dry_outcome: DryOutcome) -> str:
    space = dry_outcome.space
    text = format_size(space.free)
    if dry_outcome.outcome.is_unchanged:
        return text
    if space.replaced:
        text += f", and {format_size(space.replaced)} in files to be replaced"
    verdict = "fits" if space.is_enough else "does not fit"
    return f"{text}; the run needs about {format_size(space.needed)}, so it {verdict}"


def _forecast_heading(out: Path, outcome: Outcome) -> str:
    if outcome.appended and outcome.appended.episodes:
        return f"Forecast: would add {counted(outcome.appended.episodes, 'episode')} to {out}"
    if outcome.appended:
        return f"Forecast: there is nothing new to add to {out}"
    if outcome.is_unchanged:
        return f"Forecast: {out} is already whole; every shard would be kept"
    if outcome.replaces_dataset:
        return f"Forecast: would replace the dataset in {out}{_keeping(outcome)}"
    return f"Forecast: would write {out}{_keeping(outcome)}"


def _heading(out: Path, outcome: Outcome, seconds: float) -> str:
    appended = outcome.appended
    if appended is None:
        if outcome.is_unchanged:
            return f"{out} is already whole; nothing was written"
        return f"Wrote {out} in {seconds:.1f} s{_keeping(outcome)}"
    if appended.episodes:
        added = counted(appended.episodes, "episode")
        return f"Added {added} to {out} in {seconds:.1f} s{_keeping(outcome)}"

    heading = f"There is nothing new to add to {out}"
    if outcome.repaired:
        return f"{heading}; repaired {counted(len(outcome.repaired), 'shard')}"
    if appended.is_noted:
        return f"{heading}; its manifest now lists the recordings that are left out"
    if not outcome.is_unchanged:
        return f"{heading}; its split is drawn anew"
    return f"{heading}; nothing was written"


def _keeping(outcome: Outcome) -> str:
    if not outcome.kept_shards:
        return ""
    return f", keeping {counted(outcome.kept_shards, 'finished shard')}"
