"""What a dataset's action ids do with the players' buttons, where that could surprise a user."""

import logging
from dataclasses import dataclass

from demoprep.data.minecraft import ESCAPE
from demoprep.data.names import ACTION_ID, VECTOR
from demoprep.errors import listing
from demoprep.shaping.actions.base import ActionSet
from demoprep.shaping.actions.combinations import Combinations
from demoprep.shaping.actions.vpt import VptHeads
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.counts import Counts
from demoprep.store.manifest import Manifest

log = logging.getLogger("demoprep")

_MOST_NAMED_BUTTONS = 24  # This is enough for all of Minecraft's.


@dataclass(frozen=True)
class ButtonUse:
    """How the primitives' ids relate to the buttons in the data.

    Attributes:
        dropped: The buttons that the players pressed, and that no id presses.
        escape_ids: The ids that press ESC, which ends a live BASALT episode.
    """

    dropped: list[str]
    escape_ids: list[int]


def button_use(spec: DatasetSpec, counts: Counts) -> ButtonUse:
    """Compare what the ids play with the controls that occur in the counted episodes."""
    fields = spec.schema.actions
    is_played_whole = spec.has_raw_actions or ACTION_ID in fields or VECTOR in fields
    if is_played_whole:
        return ButtonUse(dropped=[], escape_ids=[])

    presses = _presses(spec.primitives)
    played = set().union(*presses)
    escape_ids = [action for action, pressed in enumerate(presses) if ESCAPE in pressed]
    dropped = []
    for name, field in fields.items():
        _, highest = counts.ranges.get(f"controls/{name}", (0, 0))
        if field.kind == "button" and highest > 0 and name not in played:
            dropped.append(name)
    return ButtonUse(dropped=dropped, escape_ids=escape_ids)


def _presses(primitives: ActionSet) -> list[set[str]]:
    """Name what each id presses."""
    if isinstance(primitives, VptHeads):  # Its 8,641 ids are named so, and are slow to play.
        return [set(name.split("+")) for name in primitives.names]
    plays = map(primitives.play, range(len(primitives.names)))
    return [{name for name, value in play.items() if value.any()} for play in plays]


def warn_of_buttons(manifest: Manifest) -> None:
    """Warn, at the end of a conversion, of buttons that are dropped and of ids that press ESC."""
    spec = DatasetSpec(manifest.recipe)
    use = button_use(spec, manifest.counts)

    # Rules and VPT's heads leave buttons out on purpose. Only `auto` does so by itself.
    if use.dropped and isinstance(spec.primitives, Combinations):
        log.warning(
            "warning: no action id presses %s, which the players did; those steps have the "
            "nearest id. Raise actions.count, or choose other actions",
            listing(use.dropped, _MOST_NAMED_BUTTONS),
        )
    if use.escape_ids:
        log.warning(
            "warning: %s ends a live BASALT episode, and these action ids press it: %s. Keep the "
            "agent from choosing them, or use --recipe vpt",
            ESCAPE,
            listing(use.escape_ids),
        )
