"""`Origin`: where a demonstration comes from, and what follows from that for its conversion."""

from dataclasses import dataclass, field
from pathlib import Path

from demoprep.data.declared import UNDECLARED, Declaration
from demoprep.data.held import HeldActions
from demoprep.data.ties import Kinship


@dataclass(frozen=True)
class Origin:
    """All that is known of a recording without reading it. Most formats state only the first few.

    Attributes:
        name: What it is called, before the names of a conversion are made unique.
        task: The name of the folder that holds it. In MineRL that is the environment.
        path: The parts of its path. They order recordings, and tell apart namesakes.
        format: The format of the files that its frames are read from, such as "minerl".
        default_size: The (height, width) to resize to when the recipe gives none.
        declared: What its source declares of the spaces and the environment.
        is_accepted: Whether it is taken even if pairing its frames with its actions is a guess.

        dataset: The folder of the dataset that its frames are read from, if they are.
        compression, quality: How that dataset stores them.
        filled: The fields that it has filled in for the episode, as the manifest names them.
        stored_ticks: If it is an unedited episode of that dataset, the ticks that were kept.
        append: The append that brought that episode.
        identity, kinship: Its own, if they do not follow from its digests and its name.
        is_lossy: Whether its frames have been through a dataset's lossy codec.
        changed_fields: The fields that the user's code has added or removed since it was loaded.

        held_ticks: For how many ticks it holds the values that it has only for whole steps, or 0.
        held_actions: The actions that it holds so.
        ticks_per_frame: Above 1 if it was made from a dataset's steps, and has their frames only.
        steps_of: If its frame skip is applied for good, what a message calls its source.
        source_frame_skip: How many of the game's ticks each of its own stands for, if known. It is
            above 1 for the episodes that an earlier release made from a dataset's steps.
    """

    name: str
    task: str = ""
    path: tuple[str, ...] = ()
    format: str = ""
    default_size: tuple[int, int] | None = None
    declared: Declaration = UNDECLARED
    is_accepted: bool = False

    dataset: Path | None = None
    compression: str = ""
    quality: int | None = None
    filled: tuple[str, ...] = ()
    stored_ticks: int = 0
    append: int = 0
    identity: str | None = None
    kinship: Kinship | None = None
    is_lossy: bool = False
    changed_fields: frozenset[str] = frozenset()

    held_ticks: int = 0
    held_actions: HeldActions = field(default_factory=dict, hash=False)
    ticks_per_frame: int = 1
    steps_of: str = ""
    source_frame_skip: int | None = 1


UNKNOWN = Origin("", source_frame_skip=None)
"""That of a trajectory which the user has made."""
