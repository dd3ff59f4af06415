"""The numbers behind the page's charts. The macros in `templates/charts.html` draw them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from demoprep.report.facts import format_number
from demoprep.report.readout import DIRECTIONS
from demoprep.report.summary import Entry, Summary
from demoprep.shaping.macros import UNLABELLED

# A colour is the name of a class in charts.css. These go to the most frequent primitives, in order.
RANKED_COLOURS = ("c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7", "c8")
OTHER_COLOUR = "other"

_BINS = 20


def action_colours(summary: Summary) -> Mapping[int, str]:
    """The colour that each action id has in every chart. The rarer primitives share gray."""
    used = [action for action in summary["actions"] if action["rows"] and "macro" not in action]
    ranked = [action["id"] for action in sorted(used, key=itemgetter("rows"), reverse=True)]
    colours = defaultdict(lambda: OTHER_COLOUR, zip(ranked, RANKED_COLOURS, strict=False))
    colours |= {action["id"]: "macro" for action in summary["actions"] if "macro" in action}
    colours[UNLABELLED] = "none"
    return colours


class Histogram(NamedTuple):
    """Columns side by side.

    Attributes:
        counts: The height of each.
        labels: The values that each counts, such as "10 to 20".
        axis: What stands under the left end, the middle and the right end.
    """

    counts: list[int]
    labels: list[str]
    axis: tuple[str, str, str]


def histograms(summary: Summary) -> dict[str, Histogram]:
    """The charts that describe all the data, by their titles."""
    episodes = summary["episode_list"]
    charts = {
        "Episode lengths, in steps": _histogram([episode["steps"] for episode in episodes]),
    }
    if summary["has_rewards"]:
        charts["Returns"] = _histogram([episode["raw_return"] for episode in episodes])
    if camera := summary["camera"]:
        charts |= {f"Camera {axis} per tick": _turn_histogram(camera, axis) for axis in DIRECTIONS}
    return charts


def _histogram(values: Sequence[float]) -> Histogram:
    """Counts the values in bins of equal width, from the lowest to the highest."""
    lowest = min(values)
    highest = max(values)
    if lowest == highest:
        # One column in the middle, with empty bins on both sides to give it the usual width.
        label = format_number(lowest)
        empty = [0] * (_BINS // 2)
        return Histogram([*empty, len(values), *empty], [label] * (_BINS + 1), ("", label, ""))

    # Large values may be too close for a float to tell the edges between them apart.
    counts, _ = np.histogram(np.array(values) - lowest, _BINS)
    edges = [format_number(edge) for edge in np.linspace(lowest, highest, _BINS + 1)]
    labels = [f"{low} to {high}" for low, high in pairwise(edges)]
    return Histogram(counts.tolist(), labels, (edges[0], edges[_BINS // 2], edges[-1]))


def _turn_histogram(camera: Entry, axis: str) -> Histogram:
    """Charts the camera's turns along one axis.

    The edges are in degrees and symmetric about 0, and the outer bins are open. The middle bin
    holds the ticks with no turn. Those are most ticks and would dwarf the rest, so they get a
    percentage in place of a column.
    """
    counts = list(camera[axis])
    middle = len(counts) // 2
    still = f"{counts[middle] / sum(counts):.0%} still"
    counts[middle] = 0

    edges = [f"{edge:g}" for edge in camera["edges"]]
    labels = [f"{low}° to {high}°" for low, high in pairwise(["-∞", *edges, "∞"])]
    left, right = DIRECTIONS[axis]
    return Histogram(counts, labels, (f"{edges[-1]}°+ {left}", still, f"{right} {edges[-1]}°+"))
