"""How numbers, actions and fields are worded, alike in the text report and on the page."""

from typing import Any, NamedTuple

from demoprep.base.wording import counted
from demoprep.data.extras import POSE
from demoprep.report.summary import Summary


class FieldRow(NamedTuple):
    """The cells of one row in the table of fields."""

    name: str
    shape: str
    dtype: str
    values: str


def title(summary: Summary) -> str:
    """The line that says what was inspected."""
    path = summary["path"]
    if summary["kind"] == "dataset":
        return f"Dataset {path}"
    return f"Source {path}, as convert with no options would make it (videos not decoded)"


def format_number(number: float) -> str:
    """A number to four significant digits, or to a whole number if it is 1,000 or more."""
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.4g}"


def action_label(action: dict[str, Any]) -> str:
    """The name of one of the summary's actions. A macro's label also tells its steps."""
    name: str = action["name"]
    if "macro" not in action:
        return name
    # A macro that the user did not name is named for its steps, with these signs between them.
    name_lists_steps = ">" in name or "*" in name
    if name_lists_steps:
        return f"{name} (macro)"
    steps = ", ".join(action["macro"])
    return f"{name} (macro: {steps})"


def field_row(field: dict[str, Any]) -> FieldRow:
    """Words one of the summary's fields."""
    values = ""
    if "names" in field:
        values = f"codes of {', '.join(field['names'])}"
    elif "min" in field:
        values = f"{format_number(field['min'])} to {format_number(field['max'])}"
    if field["filled_episodes"]:
        filler = "NaN" if field["name"] == f"extras/{POSE}" else "0"
        values += f" (filled with {filler} in {counted(field['filled_episodes'], 'episode')})"
    return FieldRow(
        name=field["name"],
        shape=str(tuple(field["shape"])),
        dtype=field["dtype"],
        values=values.lstrip(),
    )
