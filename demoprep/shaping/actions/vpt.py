"""`kind = "vpt"`: the button head and the camera head of the released VPT agents.

The action id is the *button class*. It is a number in mixed bases, with one digit for each group
of buttons that exclude each other. A digit is 0 for none of the group, and otherwise counts the
group's members from 1. The last digit says whether the camera moves.

    group   hotbar  forward  left   sprint  use  drop  attack  jump  camera
                    back     right  sneak
    base      10      3       3       3      2    2      2      2      2

That makes 8,640 classes. One more stands for `inventory`, which is pressed alone.

The *camera class* is stored beside the id. Each axis falls into one of 11 bins, and the class is
`11 * pitch_bin + yaw_bin`.
"""

from functools import cache
from itertools import product
from types import MappingProxyType

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.minecraft import HOTBAR
from demoprep.data.names import CAMERA
from demoprep.errors import UsageError
from demoprep.recipe.sections import Actions
from demoprep.shaping.actions.base import ActionSet, Labels, describe_fields
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.skip import Aggregation

CAMERA_CLASS = "camera_class"
"""The control that holds the camera head."""

# The VPT agents were trained with these numbers, so none of them can change.
_MAX_DEGREES = 10
_MU = 10
_BINS = 11
_CENTRE_BIN = _BINS // 2
CAMERA_CLASSES = _BINS * _BINS
STILL = _BINS * _CENTRE_BIN + _CENTRE_BIN
"""The camera class of no movement."""

_OPPOSITES = (("forward", "back"), ("left", "right"))
"""The groups whose members cancel each other. In the others, the last pressed member wins."""
_BUTTON_GROUPS = (
    HOTBAR,
    *_OPPOSITES,
    ("sprint", "sneak"),
    ("use",),
    ("drop",),
    ("attack",),
    ("jump",),
)
NULL_CLASS = 0
"""The button class of a step in which the player does nothing."""
_INVENTORY_CLASS = 8640


def camera_bins(degrees: Array) -> Array:
    """Return the int64 bin of each angle, from 0 to 10, with 5 for no movement.

    The mu-law makes the bins narrow near zero, where aiming needs precision.
    """
    linear = np.clip(degrees.astype(np.float64), -_MAX_DEGREES, _MAX_DEGREES) / _MAX_DEGREES
    compressed = np.sign(linear) * np.log1p(_MU * np.abs(linear)) / np.log1p(_MU)  # -1 to 1
    bins: Array = np.rint(_CENTRE_BIN * compressed + _CENTRE_BIN).astype(np.int64)
    return bins


def camera_degrees(camera_class: int) -> Array:
    """Return the (2,) pitch and yaw at the centre of a camera class. It undoes `camera_bins`."""
    bins = np.array(divmod(camera_class, _BINS))
    compressed = (bins - _CENTRE_BIN) / _CENTRE_BIN
    linear = np.sign(compressed) * ((1 + _MU) ** np.abs(compressed) - 1) / _MU
    degrees: Array = linear * _MAX_DEGREES
    return degrees


class VptHeads(ActionSet):
    """Labels each step with its button class, and adds the control `camera_class`."""

    heads = MappingProxyType({CAMERA_CLASS: CAMERA_CLASSES})
    null_id = NULL_CLASS

    def __init__(self, settings: Actions, aggregation: Aggregation) -> None:
        if CAMERA not in aggregation.fields:
            raise UsageError(
                'kind = "vpt" needs buttons and a camera, but the data has '
                f"{describe_fields(aggregation.tick_fields)}; choose another kind"
            )
        self._aggregation = aggregation
        self._drop_null = bool(settings.drop_null)
        self.names = ["+".join(pressed) or "noop" for pressed in _button_classes()]

    def label(self, controls: Columns) -> Labels:
        pitch_bins, yaw_bins = camera_bins(controls[CAMERA]).T
        camera_classes = _BINS * pitch_bins + yaw_bins

        actions = np.zeros(len(camera_classes), np.int64)
        for group in _BUTTON_GROUPS:
            base = len(group) + 1
            actions = base * actions + _group_digits(controls, group)
        camera_digits = (camera_classes != STILL).astype(np.int64)
        actions = 2 * actions + camera_digits

        opens_inventory = _is_pressed(controls, "inventory")
        actions[opens_inventory] = _INVENTORY_CLASS
        camera_classes[opens_inventory] = STILL
        if self._drop_null:
            actions[actions == NULL_CLASS] = UNLABELLED
        return Labels(actions, controls={CAMERA_CLASS: camera_classes})

    def play(self, action: int, camera_class: int = STILL) -> Columns:
        """Return what to send on each tick. `camera_class` counts if the id moves the camera."""
        pressed = _button_classes()[action]
        play = {name: np.array(1) for name in pressed if name in self._aggregation.fields}
        if CAMERA in pressed:
            play[CAMERA] = self._aggregation.per_tick(CAMERA, camera_degrees(camera_class))
        return play


@cache
def _button_classes() -> list[tuple[str, ...]]:
    """Return what each button class presses, by id. `camera` stands among the buttons."""
    digit_meanings = [(None, *group) for group in (*_BUTTON_GROUPS, (CAMERA,))]
    classes = []
    for choices in product(*digit_meanings):  # The last digit changes fastest, as in counting.
        classes.append(tuple(name for name in choices if name is not None))
    classes.append(("inventory",))
    return classes


def _group_digits(controls: Columns, group: tuple[str, ...]) -> Array:
    """Return the (S,) int64 digit of one group of buttons."""
    pressed = [_is_pressed(controls, name) for name in group]
    digits = np.zeros(len(controls[CAMERA]), np.int64)
    for digit, is_pressed in enumerate(pressed, start=1):
        digits[is_pressed] = digit
    if group in _OPPOSITES:
        digits[pressed[0] & pressed[1]] = 0
    return digits


def _is_pressed(controls: Columns, name: str) -> Array:
    """Return an (S,) bool array. A button that the data lacks is never pressed."""
    if name not in controls:
        return np.zeros(len(controls[CAMERA]), bool)
    return controls[name] > 0
