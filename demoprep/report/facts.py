"""The summary in words, alike in the text report, on the page and at the end of `convert`."""

import math
from datetime import timedelta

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
    caveat = " (videos not decoded)" if summary["cameras"] else ""
    return f"Source {path}, as convert with no options would make it{caveat}"


def facts(summary: Summary) -> dict[str, str]:
    """The headline figures by their labels, without those that have nothing to say."""
    episodes = summary["episodes"]
    terminated = summary["terminated"]
    truncated = episodes - terminated
    dropped = ", ".join(summary["dropped_buttons"])
    texts = {
        "episodes": f"{episodes:,} ({terminated:,} terminated, {truncated:,} truncated)",
        "steps": _steps(summary),
        "transitions": f"{summary['transitions']:,}",
        "robot": ", ".join(summary["robots"]),
        "cameras": ", ".join(map(_camera, summary["cameras"])),
        "rate": _rate(summary),
        "instructions": _instructions(summary["instructions"]),
        "actions": _actions(summary),
        "dropped": dropped and f"{dropped}: pressed by the players, and by no id",
        "warning": minecraft.escape_warning(summary["escape_ids"]),
        "unlabelled": _unlabelled(summary["unlabelled"]),
        "lengths": f"{_spread(summary['lengths'])} steps",
        "returns": _returns(summary),
        "longest idle": summary["longest_idle"] and counted(summary["longest_idle"], "tick"),
        "recipe": _recipe(summary),
        "size": _size(summary),
        "skipped": f"{len(summary['skipped']):,}",
        "filtered out": summary["excluded"] and f"{len(summary['excluded']):,}",
    }
    return {label: text for label, text in texts.items() if text}


def has_ids(summary: Summary) -> bool:
    """Whether the action ids say anything. With raw actions they are all 0."""
    return bool(summary["recipe"]["actions"]["kind"] != "raw")


def _steps(summary: Summary) -> str:
    steps = f"{summary['steps']:,}"
    if summary["steps"] == summary["ticks"]:
        return steps
    return f"{steps} ({counted(summary['ticks'], 'tick')})"


def _camera(camera: Entry) -> str:
    height, width, _ = camera["shape"]
    return f"{camera['name']} {height}x{width}"


def _rate(summary: Summary) -> str:
    if not (fps := summary["fps"]):
        return ""
    duration = timedelta(seconds=round(summary["steps"] / fps))
    return f"{format_number(fps)} steps a second, {duration} in all"


def _instructions(instructions: list[Entry]) -> str:
    return f"{len(instructions):,}" if instructions else ""


def _actions(summary: Summary) -> str:
    if not has_ids(summary):
        controls = [one for one in summary["fields"] if one["name"].startswith("controls/")]
        numbers = sum(math.prod(field["shape"]) for field in controls)
        return f"raw: {counted(numbers, 'number')} in {counted(len(controls), 'field')}"
    text = counted(summary["primitives"], "primitive")
    if summary["macros"]:
        text += f", {counted(summary['macros'], 'macro')}"
    if summary["matched_exactly"] is not None:
        text += f"; {summary['matched_exactly']:.1%} of steps matched exactly"
    return text


def _returns(summary: Summary) -> str:
    if not summary["has_rewards"]:
        return ""
    return f"{_spread(summary['returns'])}; zero in {counted(summary['zero_returns'], 'episode')}"


def _recipe(summary: Summary) -> str:
    recipe = summary["recipe"]
    settings = [f"skip {recipe['frame_skip']}", f"stack {recipe['frame_stack']}"]
    if summary["has_rewards"]:
        settings.append(f"gamma {recipe['gamma']}")
    return ", ".join([*settings, f"fingerprint {summary['fingerprint']}"])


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


def shown_fields(summary: Summary) -> list[Entry]:
    """The summary's fields, without a reward that is always zero."""
    return [one for one in summary["fields"] if one["name"] != "reward" or summary["has_rewards"]]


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
