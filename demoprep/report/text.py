"""The summary as text for a terminal.

Each section is a list of lines, and is empty if it has nothing to show. Long lists are cut short
here, since `--json` gives them in full.
"""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from operator import itemgetter

from demoprep.base.wording import printable
from demoprep.report.commands import ONE_AT_A_TIME
from demoprep.report.facts import (
    action_label,
    facts,
    field_cells,
    format_number,
    has_ids,
    shown_fields,
    title,
)
from demoprep.report.summary import Entry, Summary

_MOST_PRIMITIVES = 128
_MOST_EPISODES = 20
_MOST_INSTRUCTIONS = 20
_MOST_EVENTS = 128
_MOST_WARNINGS_IN_GROUP = 8


def to_text(summary: Summary) -> str:
    """The whole report, with a blank line between sections."""
    sections = {
        title(summary): _table(list(facts(summary).items()), "<<"),
        "Instructions": _instructions(summary["instructions"]),
        "Episodes": _episodes(summary),
        "Actions": _actions(summary["actions"]) if has_ids(summary) else [],
        "Fields": _table([field_cells(field) for field in shown_fields(summary)], "<<<<"),
        "Events": _events(summary["events"]),
        "Warnings": _warnings(summary),
        "Skipped": [f"  {one['name']}: {one['reason']}" for one in summary["skipped"]],
    }
    return as_paragraphs([heading, *lines] for heading, lines in sections.items() if lines)


def as_paragraphs(paragraphs: Iterable[list[str]]) -> str:
    """Joins lists of lines. A name in them can neither steer the terminal nor begin a line."""
    return "\n\n".join("\n".join(map(_one_line, lines)) for lines in paragraphs if lines)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _instructions(instructions: list[Entry]) -> list[str]:
    if not instructions:
        return []
    rows = [("episodes", "text")]
    for one in instructions[:_MOST_INSTRUCTIONS]:
        rows.append((f"{one['episodes']:,}" if one["episodes"] else "", one["text"]))
    return _table(rows, "><") + _omission(instructions, _MOST_INSTRUCTIONS)


def _episodes(summary: Summary) -> list[str]:
    episodes = summary["episode_list"][:_MOST_EPISODES]
    columns = {
        "name": [episode["name"] for episode in episodes],
        "steps": [f"{episode['steps']:,}" for episode in episodes],
    }
    if fps := summary["fps"]:
        columns["seconds"] = [f"{episode['steps'] / fps:,.1f}" for episode in episodes]
    if summary["has_rewards"]:
        columns["return"] = [format_number(episode["raw_return"]) for episode in episodes]
    columns["end"] = ["terminated" if one["terminated"] else "truncated" for one in episodes]
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    alignments = "".join("<" if heading in ("name", "end") else ">" for heading in columns)
    return _table(rows, alignments) + _omission(summary["episode_list"], _MOST_EPISODES)


def _actions(actions: list[Entry]) -> list[str]:
    """Lists the most frequent primitives and every macro, in the order of their ids."""
    primitives = [action for action in actions if "macro" not in action]
    macros = [action for action in actions if "macro" in action]
    frequent = nlargest(_MOST_PRIMITIVES, primitives, key=itemgetter("rows"))
    rows = [("id", "rows", "share", "name")]
    for action in sorted(frequent + macros, key=itemgetter("id")):
        share = f"{action['share']:.1%}"
        rows.append((str(action["id"]), f"{action['rows']:,}", share, action_label(action)))
    return _table(rows, ">>><") + _omission(primitives, _MOST_PRIMITIVES)


def _events(events: list[Entry]) -> list[str]:
    """Lists the most frequent events, in the order of their names."""
    if not events:
        return []
    frequent = nlargest(_MOST_EVENTS, events, key=itemgetter("count"))
    rows = sorted((event["name"], f"{event['count']:,}") for event in frequent)
    return _table([("name", "count"), *rows], "<>") + _omission(events, _MOST_EVENTS)


def _warnings(summary: Summary) -> list[str]:
    """Lists the warnings in groups. Each group ends with one remedy for all of its episodes."""
    lines: list[str] = []
    for group in summary["remedies"]:
        warnings = [summary["warnings"][position] for position in group["warnings"]]
        lines += map(_warning_line, warnings[:_MOST_WARNINGS_IN_GROUP])
        lines += _omission(warnings, _MOST_WARNINGS_IN_GROUP)
        lines += [f"    {group[key]}" for key in ("remedy", "command") if group[key]]
        lines.append("")
    if sum(bool(group["command"]) for group in summary["remedies"]) > 1:
        return [*lines, f"  {ONE_AT_A_TIME}"]
    return lines[:-1]


def _warning_line(warning: Entry) -> str:
    line = f"  {warning['episode']}: {warning['message']}"
    steps = warning["steps"]
    if not steps:
        return line
    places = [str(first) if first == last else f"{first}-{last}" for first, last in steps]
    noun = "step" if steps[0][0] == steps[-1][1] else "steps"
    return f"{line} ({noun} {', '.join(places)})"


def _omission(entries: list[Entry], most: int) -> list[str]:
    omitted = len(entries) - most
    return [f"  and {omitted:,} more; --json lists them all"] if omitted > 0 else []


def _table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """The rows as indented lines. `alignments` has "<" or ">" for each column."""
    rows = [list(map(_one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    columns = zip(alignments, widths, strict=True)
    line = "".join(f"  {{:{alignment}{width}}}" for alignment, width in columns)
    return [line.format(*row).rstrip() for row in rows]
