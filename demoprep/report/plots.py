"""Plots each number of the action and of the state over an episode. `plots.html` draws them.

Every component has a small plot with a scale of its own, because a gripper and a joint share no
unit. An action and a state share their plots where their names show that they are the same joints.
"""

import base64
import math
from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.names import ACTION_ID
from demoprep.report.contents import Contents
from demoprep.report.excerpts import Excerpt

HEIGHT = 40
"""A line's heights are whole numbers, from 0 at the top to this at the bottom."""

# A larger field is a picture or an embedding, whose single numbers say nothing.
_MOST_COMPONENTS = 64
_MOST_LINES = 256
_MOST_POINTS = 300
# The most that the page takes for a line with its label, and for its value at a held step.
_LINE_BYTES = _MOST_POINTS * len("1 -40 ") + 800
_VALUE_BYTES = np.dtype(np.float32).itemsize * 4 / 3


class Panel(NamedTuple):
    """The keys of one or two fields that are plotted together, and a label for each component."""

    keys: list[str]
    labels: list[str]


class Layout(NamedTuple):
    """The panels that each player has, the keys that have no room, and the bytes of all players."""

    panels: list[Panel]
    left_out: list[str]
    size: int


class Line(NamedTuple):
    """A field's component: the height of its first point, and the change to each later one."""

    key: str
    start: int
    moves: list[int]


def plottable_fields(contents: Contents) -> dict[str, int]:
    """The number of components of each field that a plot suits, by its key. Actions come first."""
    if contents.is_minecraft:
        return {}
    schema = contents.spec.schema
    fields = {f"controls/{name}": one for name, one in schema.actions.items() if name != ACTION_ID}
    fields |= {f"obs/{name}": one for name, one in schema.observations.items()}
    sizes = {key: math.prod(field.shape) for key, field in fields.items() if field.kind != "enum"}
    return {key: size for key, size in sizes.items() if size}


def lay_out(contents: Contents, *, players: int, steps: int, most_bytes: int) -> Layout:
    """Chooses what to plot in players that hold so many steps together."""
    line_bytes = players * _LINE_BYTES + math.ceil(steps * _VALUE_BYTES)
    room = min(most_bytes // line_bytes, _MOST_LINES)
    panels = []
    left_out = []
    lines = 0
    for panel in _panels(contents):
        needed = len(panel.keys) * len(panel.labels)
        if len(panel.labels) <= _MOST_COMPONENTS and lines + needed <= room:
            panels.append(panel)
            lines += needed
        else:
            left_out += panel.keys
    return Layout(panels, left_out, size=lines * line_bytes)


def _panels(contents: Contents) -> list[Panel]:
    sizes = plottable_fields(contents)
    names = contents.robot.components
    unplaced = list(sizes)
    panels = []
    while unplaced:
        key = unplaced.pop(0)
        alike = (other for other in unplaced if sizes[other] == sizes[key])
        twin = next((other for other in alike if _is_state_of(other, key, names)), None)
        if twin:
            unplaced.remove(twin)
        labels = names.get(key, [])
        if len(labels) != sizes[key]:
            labels = [str(index) for index in range(sizes[key])]
        panels.append(Panel([key, twin] if twin else [key], labels))
    # Those that set an action against its state tell the most.
    return sorted(panels, key=lambda panel: len(panel.keys), reverse=True)


def _is_state_of(state: str, action: str, names: dict[str, list[str]]) -> bool:
    """Equal sizes are no evidence: seven joints are not the seven numbers of a hand's move."""
    if not (state.startswith("obs/") and action.startswith("controls/")):
        return False
    if state in names and action in names:
        return names[state] == names[action]
    return state == action.replace("controls/", "obs/state.", 1)


def panel_lines(excerpt: Excerpt, panel: Panel) -> list[list[Line]]:
    """For each component, the line of each field. The lines of a component share a scale."""
    points = np.stack([_thinned(excerpt.numbers(key)) for key in panel.keys])  # (fields, N, C)
    heights = _heights(points).transpose(2, 0, 1)  # (C, fields, N)
    return [
        [
            Line(key, int(line[0]), np.diff(line).tolist())
            for key, line in zip(panel.keys, component, strict=True)
        ]
        for component in heights
    ]


def _thinned(values: Array) -> Array:
    """At most `_MOST_POINTS` of (S, C) values. Each stretch keeps its two extremes."""
    if len(values) <= _MOST_POINTS:
        return values
    # The points are drawn evenly spaced, so the longer stretches must be spread evenly too.
    edges = np.linspace(0, len(values), _MOST_POINTS // 2 + 1).round().astype(int)
    points = []
    for stretch in np.split(values, edges[1:-1]):
        extremes = np.sort([stretch.argmin(axis=0), stretch.argmax(axis=0)], axis=0)
        points.append(np.take_along_axis(stretch, extremes, axis=0))
    return np.concatenate(points)


def _heights(points: Array) -> Array:
    """Scales each component of (fields, N, C) values. A constant one lies in the middle."""
    halves = np.nan_to_num(points) / 2  # The difference of two halves cannot overflow.
    highest = halves.max(axis=(0, 1))
    span = highest - halves.min(axis=(0, 1))
    depths = np.divide(highest - halves, span, out=np.full_like(halves, 0.5), where=span > 0)
    heights: Array = np.rint(depths * HEIGHT).astype(int)
    return heights


def packed_values(excerpt: Excerpt, panels: list[Panel], steps: Array) -> str:
    """The (steps, lines) values as base64 of float32, with the lines in the order of the page."""
    columns = [np.empty((len(steps), 0))]
    for panel in panels:
        values = np.stack([excerpt.numbers(key)[steps] for key in panel.keys], axis=-1)
        columns.append(values.reshape(len(steps), -1))
    with np.errstate(over="ignore"):
        table = np.concatenate(columns, axis=1).astype("<f4")
    return base64.b64encode(table.tobytes()).decode()
