"""The summary in words, alike in the text report, on the page and at the end of `convert`."""

from demoprep.base.sizes import format_size
from demoprep.base.wording import counted
from demoprep.report import minecraft
from demoprep.report.summary import Entry, Summary
from demoprep.store.codecs import load_codec


def title(summary: Summary) -> str:
    """The line that says what was inspected."""
    path = summary["path"]
    if summary["kind"] == "dataset":
        return f"Dataset {path}"
    return f"Source {path}, as convert with no options would make it (videos not decoded)"


def facts(summary: Summary) -> dict[str, str]:
    """The headline figures by their labels, without those that have nothing to say."""
    episodes = summary["episodes"]
    terminated = summary["terminated"]
    truncated = episodes - terminated
    dropped = ", ".join(summary["dropped_buttons"])
    zero_returns = counted(summary["zero_returns"], "episode")
    settings = "skip {frame_skip}, stack {frame_stack}, gamma {gamma}".format(**summary["recipe"])
    texts = {
        "episodes": f"{episodes:,} ({terminated:,} terminated, {truncated:,} truncated)",
        "steps": f"{summary['steps']:,} ({counted(summary['ticks'], 'tick')})",
        "transitions": f"{summary['transitions']:,}",
        "actions": _actions(summary),
        "dropped": dropped and f"{dropped}: pressed by the players, and by no id",
        "warning": minecraft.escape_warning(summary["escape_ids"]),
        "unlabelled": _unlabelled(summary["unlabelled"]),
        "lengths": f"{_spread(summary['lengths'])} steps",
        "returns": f"{_spread(summary['returns'])}; zero in {zero_returns}",
        "longest idle": summary["longest_idle"] and counted(summary["longest_idle"], "tick"),
        "recipe": f"{settings}, fingerprint {summary['fingerprint']}",
        "size": _size(summary),
        "skipped": f"{len(summary['skipped']):,}",
        "filtered out": summary["excluded"] and f"{len(summary['excluded']):,}",
    }
    return {label: text for label, text in texts.items() if text}


def _actions(summary: Summary) -> str:
    if summary["recipe"]["actions"]["kind"] == "raw":
        return "raw: every row has the id 0, and its action in the controls"
    text = f"{counted(summary['primitives'], 'primitive')}, {counted(summary['macros'], 'macro')}"
    if summary["matched_exactly"] is not None:
        text += f"; {summary['matched_exactly']:.1%} of steps matched exactly"
    return text


def _unlabelled(unlabelled: Entry) -> str:
    if not unlabelled["steps"]:
        return ""
    steps = counted(unlabelled["steps"], "step")
    ends = counted(unlabelled["episode_ends"], "episode end")
    return f"{steps} in no transition, with a reward of {unlabelled['reward']:g} and {ends}"


def _spread(spread: Entry) -> str:
    return ", ".join(f"{key} {format_number(spread[key])}" for key in ("min", "median", "max"))


def _size(summary: Summary) -> str:
    size = format_size(summary["bytes"])
    if summary["kind"] == "source":
        return f"{size} of recordings; about {format_size(summary['estimated_bytes'])} as a dataset"
    size += f" in {counted(summary['shards'], 'shard')}"
    if label := load_codec(summary["compression"], summary["quality"]).label:
        size += f", {label}"
    if summary["lossy"]:
        size += ", lossy" if summary["quality"] is not None else ", lossy from an earlier encoding"
    return size


def format_number(number: float) -> str:
    """A number to four significant digits, or to a whole number if it is 1,000 or more."""
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def action_label(action: Entry) -> str:
    """The name of one of the summary's actions. A macro's label also tells its steps."""
    name: str = action["name"]
    if "macro" not in action:
        return name
    # A macro that the user did not name is named for its steps, with these signs between them.
    if ">" in name or "*" in name:
        return f"{name} (macro)"
    return f"{name} (macro: {', '.join(action['macro'])})"


def field_cells(field: Entry) -> tuple[str, str, str, str]:
    """The name, the shape, the type and the values of one of the summary's fields."""
    values = ""
    if "names" in field:
        values = f"codes of {', '.join(field['names'])}"
    elif "min" in field:
        values = f"{format_number(field['min'])} to {format_number(field['max'])}"
    if field["filled_episodes"]:
        episodes = counted(field["filled_episodes"], "episode")
        values += f" (filled with {minecraft.filler_of(field['name'])} in {episodes})"
    return field["name"], str(tuple(field["shape"])), field["dtype"], values.lstrip()
