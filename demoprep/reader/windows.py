"""Windows: a step with any offsets around it, such as a few observations and a chunk of actions.

With `obs=[-1, 0]` and `actions=range(3)`, an episode of 4 steps has these. A step in brackets is
padding, which repeats the nearest step:

    window    obs      actions
    0        (0) 0     0  1  2
    1         0  1     1  2  3
    2         1  2     2  3 (3)
    3         2  3     3 (3)(3)

A *clip* is a window that has the offsets 0 to L - 1 for both, and needs no padding.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, ceil_div
from demoprep.base.wording import counted
from demoprep.errors import UsageError
from demoprep.reader.batch import WindowBatch
from demoprep.reader.events import steps_containing
from demoprep.reader.items import Items
from demoprep.reader.reader import Reader
from demoprep.reader.recycler import Recycler
from demoprep.reader.starts import Around, Starts, around
from demoprep.reader.store import LENGTH, TERMINATED
from demoprep.reader.views import DatasetView, Draft, Origins, Spans
from demoprep.reader.whole_columns import with_null_class


@dataclass(frozen=True, eq=False)
class Cut:
    """Which windows there are. `Dataset.windows` and `Dataset.clips` describe the attributes."""

    obs: Array
    actions: Array
    stride: int
    pad: bool
    containing: str | None = None

    @classmethod
    def checked(cls, obs: Any, actions: Any, stride: Any, pad: Any) -> "Cut":
        return cls(
            obs=_checked_offsets("obs", obs),
            actions=_checked_offsets("actions", actions),
            stride=checks.integer("stride", stride, 1, limits.TICKS),
            pad=checks.flag("pad", pad),
        )

    @property
    def is_clip(self) -> bool:
        steps = np.arange(len(self.obs))
        is_run = np.array_equal(self.obs, steps) and np.array_equal(self.actions, steps)
        return is_run and not self.pad

    def form(self) -> dict[str, Any]:
        """Return the offsets as plain values, in the words of the call that gives them."""
        if self.is_clip:
            return {"length": len(self.obs)}
        return {"obs": _spelt(self.obs), "actions": _spelt(self.actions)}

    def margins(self) -> tuple[int, int]:
        """Return how many steps must come before and after a window's own."""
        if self.pad:
            return 0, 0
        offsets = np.concatenate([[0], self.obs, self.actions])
        return -int(offsets.min()), int(offsets.max())


def _spelt(offsets: Array) -> str:
    run = range(offsets[0], offsets[0] + len(offsets))
    return str(run if len(run) > 2 and np.array_equal(offsets, run) else offsets.tolist())


def _checked_offsets(name: str, offsets: Any) -> Array:
    given = checks.ordered_items(name, offsets, most=limits.TICKS)
    if not given:
        raise UsageError(f"{name} has no offset; to read less, open the dataset with fields=")
    each = f"each offset of {name}"
    return np.array([checks.integer(each, offset, -limits.TICKS, limits.TICKS) for offset in given])


class WindowView(DatasetView[WindowBatch]):
    """A dataset's windows."""

    def __init__(self, reader: Reader, cut: Cut) -> None:
        self.reader = reader
        self.cut = cut
        self.noun = "clips" if cut.is_clip else "windows"
        self._starts = _starts(reader, cut)
        self._memory: dict[str, Recycler] = defaultdict(Recycler)  # by camera
        self.counts = self._starts.counts
        self.form = cut.form()
        self.settings = {
            "dataset": reader.identity,
            **self.form,
            "stride": cut.stride,
            "pad": cut.pad,
            "containing": cut.containing,
        }
        self.item_bytes = max(len(cut.obs), len(cut.actions)) * reader.step_bytes
        self.reach = self.lookback = int(np.ptp(cut.obs))

    def draft(self, index: Array) -> Draft[WindowBatch]:
        stored = self.reader.stored
        episode, step = self._starts.find(index)
        location = stored.locate(episode)
        seen = Around(step, self.cut.obs, location[LENGTH])
        acted = Around(step, self.cut.actions, location[LENGTH])
        values = stored.take_around("steps", location, acted)
        batch = WindowBatch(
            obs=stored.take_around("obs", location, seen),
            action=with_null_class(values["action"], self.reader),
            controls=stored.take_around("controls", location, acted),
            extras=stored.take_around("extras", location, acted),
            reward=values["reward"],
            raw_reward=values["raw_reward"],
            terminated=acted.is_last_step(among=location[TERMINATED] == 1),
            truncated=acted.is_last_step(among=location[TERMINATED] == 0),
            episode=episode,
            step=step,
            index=index,
            obs_valid=seen.valid,
            action_valid=acted.valid,
        )
        return Draft(batch, location, stacks=seen.steps()[None])  # To a store, it is one stack.

    def add_frames(self, batch: WindowBatch, stacks: Array, origins: Origins) -> WindowBatch:
        ((source, location),) = origins
        for camera, frame in source.cameras.items():
            frames = self._memory[camera].empty(stacks.shape + frame)
            source.frames(camera, location, stacks, frames)
            batch.obs[camera] = frames[0]
        return batch

    def spans(self, index: Array) -> Spans:
        episode, step = self._starts.find(index)
        outermost = np.array([self.cut.obs.min(), self.cut.obs.max()])
        steps, _ = around(step, outermost, self.reader.episode_steps[episode])
        oldest, newest = steps.T
        return Spans(episode=episode, last_step=newest, oldest=oldest, newest=newest)


def _starts(reader: Reader, cut: Cut) -> Starts:
    """Number the multiples of the stride that have room for their window. Some must have."""
    lengths = reader.episode_steps
    if len(lengths) == 0:
        raise UsageError("there are no episodes to cut windows or clips from; choose at least one")
    before, after = cut.margins()
    length = before + 1 + after
    longest = int(lengths.max())
    if length > longest:
        fix = f"ask for a length up to {longest:,}" if cut.is_clip else "use pad=True"
        raise UsageError(
            f"a {'clip' if cut.is_clip else 'window'} of {length:,} steps is longer than every "
            f"episode of {reader.folder}, where the longest has {counted(longest, 'step')}; {fix}"
        )
    first = ceil_div(before, cut.stride)
    last = (lengths - 1 - after) // cut.stride
    starts = Starts(np.maximum(last - first + 1, 0), cut.stride, first=first)
    if cut.containing is None:
        return starts
    return starts.containing(*steps_containing(reader, cut.containing), length)


class Windows(Items[WindowBatch]):
    """Windows by episode and then by step. Get them from `Dataset.windows` or `Dataset.clips`.

    It takes no memory for each window, and can be pickled and forked like its dataset.
    """

    _view: WindowView

    def __init__(self, reader: Reader, cut: Cut) -> None:
        super().__init__(WindowView(reader, cut))

    def __reduce__(self) -> tuple[Any, ...]:
        return Windows, (self._view.reader, self._view.cut)

    def __repr__(self) -> str:
        cut = self._view.cut
        folder = self._view.reader.folder
        if not cut.is_clip:
            shape = f"{counted(len(cut.obs), 'observation')}, {counted(len(cut.actions), 'action')}"
            return f"<Windows of {folder}: {counted(len(self), 'window')} of {shape}>"
        containing = "" if cut.containing is None else f", containing {cut.containing!r}"
        steps = counted(len(cut.obs), "step")
        return f"<Clips of {folder}: {counted(len(self), 'clip')} of {steps}{containing}>"


def clips(reader: Reader, length: int, stride: int, containing: str | None) -> Windows:
    """Return the windows that are runs of `length` steps."""
    steps = np.arange(checks.integer("length", length, 1, limits.TICKS))
    stride = checks.integer("stride", stride, 1, limits.TICKS)
    return Windows(reader, Cut(steps, steps, stride, pad=False, containing=containing))
