"""What `demoprep convert` prints at the end of a run, or of a dry run."""

import os
import shlex
from pathlib import Path

from demoprep.base.sizes import format_size
from demoprep.base.wording import counted
from demoprep.errors import listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.forecast.forecast import Forecast
from demoprep.pipeline.run import Outcome
from demoprep.report.contents import Contents
from demoprep.report.facts import facts
from demoprep.report.summary import summarise
from demoprep.shaping.actions.combinations import Combinations
from demoprep.shaping.spec import DatasetSpec

_LEFT_TO_INSPECT = ("lengths", "returns", "longest idle", "recipe", "warning")


def closing_summary(out: Path, context: Context, outcome: Outcome, seconds: float) -> str:
    """Say what was or would be done, and then give the main facts of the whole dataset."""
    folder = os.path.expanduser(out)
    summary = summarise(Contents(Path(folder), outcome.manifest))
    rows = _run_facts(context, outcome)
    rows |= {label: text for label, text in facts(summary).items() if label not in _LEFT_TO_INSPECT}
    if outcome.space:
        heading = f"Forecast: {_forecast_heading(out, context, outcome)}"
        rows["free space"] = format_size(outcome.space.free)
        if not outcome.is_unchanged:
            rows["size"] = f"about {rows['size']}"
            rows["free space"] += _needed_space(outcome.space)
        closing = "This was a dry run, and nothing was written."
    else:
        heading = _heading(out, context, outcome, seconds)
        count = len(summary["warnings"])
        warnings = f", with {counted(count, 'warning')}" if count else ""
        closing = f"Look at it{warnings}: demoprep inspect {shlex.quote(folder)}"
    lines = [f"  {label:<12}  {text}" for label, text in rows.items()]
    return "\n".join([heading, *lines, closing])


def _heading(out: Path, context: Context, outcome: Outcome, seconds: float) -> str:
    plan = outcome.plan
    how = f"in {seconds:.1f} s{_keeping(context, outcome)}"
    if not context.appended_to:
        if outcome.is_unchanged:
            return f"{out} is already whole; nothing was written"
        return f"Wrote {out} {how}"
    if outcome.added:
        return f"Added {counted(len(outcome.added), 'episode')} to {out} {how}"

    heading = f"There is nothing new to add to {out}"
    if plan.repaired:
        return f"{heading}; repaired {counted(len(plan.repaired), 'shard')}"
    if outcome.manifest.appends != context.appended_to.appends:
        return f"{heading}; its manifest now lists the recordings that are left out"
    if not outcome.is_unchanged:
        return f"{heading}; its split is drawn anew"
    return f"{heading}; nothing was written"


def _forecast_heading(out: Path, context: Context, outcome: Outcome) -> str:
    if context.appended_to:
        if outcome.added:
            return f"would add {counted(len(outcome.added), 'episode')} to {out}"
        return f"there is nothing new to add to {out}"
    if outcome.is_unchanged:
        return f"{out} is already whole; every shard would be kept"
    if context.options.overwrite and context.folder.manifest:
        return f"would replace the dataset in {out}{_keeping(context, outcome)}"
    return f"would write {out}{_keeping(context, outcome)}"


def _keeping(context: Context, outcome: Outcome) -> str:
    """Count the shards that the command asks for, and that an earlier run had written."""
    plan = outcome.plan
    count = len([staged for staged in plan.staged if staged.record.episodes])
    if plan.base and not context.options.append:
        count = len(plan.base.shards) - len(plan.repaired)
    return f", keeping {counted(count, 'finished shard')}" if count else ""


def _run_facts(context: Context, outcome: Outcome) -> dict[str, str]:
    """Say what the run has added, and what it has left."""
    plan = outcome.plan
    rows = {}
    if plan.base and outcome.added:
        rows["new"] = _new_episodes(outcome)
    if context.options.append and (known := plan.wanted.sorted.known):
        rows["already had"] = counted(len(known), "recording")
    if copies := plan.wanted.sorted.copies:
        rows["same content"] = listing(f"{name} (as {episode})" for name, episode in copies.items())
    if plan.wanted.still_out:
        count = counted(plan.wanted.still_out, "recording")
        rows["still out"] = f"{count} that an earlier filter left out; --include NAME takes one"
    if losses := [one.part.trimmed for one in plan.wanted.episodes if any(one.part.trimmed)]:
        starts, ends = map(sum, zip(*losses, strict=True))
        rows["trimmed"] = (
            f"{counted(len(losses), 'episode')}, by {counted(starts, 'idle tick')} at the start "
            f"and {ends:,} at the end in all"
        )
    if plan.repaired:
        rows["repair"] = listing(plan.repaired)
    return rows


def _new_episodes(outcome: Outcome) -> str:
    """Count an append's steps, and where ids can be inexact, those that have one of their own."""
    recipe = outcome.manifest.recipe
    steps = sum(episode.steps for episode in outcome.added)
    text = f"{counted(len(outcome.added), 'episode')}, {counted(steps, 'step')}"
    if isinstance(DatasetSpec(recipe).primitives, Combinations):
        shards = outcome.manifest.shards[len(outcome.plan.manifest.shards) :]
        exact = steps - sum(shard.counts["totals"]["approximate"] for shard in shards)
    elif recipe.actions.kind == "rules":
        exact = sum(episode.labelled for episode in outcome.added)
    else:
        return text
    return f"{text}; {exact:,} of the new steps ({exact / steps:.1%}) matched exactly"


def _needed_space(space: Forecast) -> str:
    text = f", and {format_size(space.replaced)} in files to be replaced" if space.replaced else ""
    verdict = "fits" if space.fits else "does not fit"
    return f"{text}; the run needs about {format_size(space.needed)}, so it {verdict}"
