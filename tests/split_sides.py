"""The sides of a split, for episodes that need not be converted."""

from msgspec.structs import fields

from demoprep.store.catalogue import EpisodeRecord
from demoprep.store.old_formats import seated_as_before
from demoprep.store.sides import held_out

_REQUIRED = {field.name: None for field in fields(EpisodeRecord) if field.required}


def old_record(name, **values):
    """What the manifest of format 1 or 2 says of an episode, as far as a split looks."""
    return EpisodeRecord(**_REQUIRED | {"name": name, "task": "", "source": name} | values)


def held_out_of_old(names, share, seed, appends=None):
    appends = appends or [0] * len(names)
    records = [old_record(name, append=one) for name, one in zip(names, appends, strict=True)]
    return held_out(*seated_as_before(records), share=share, seed=seed, is_subset=False)
