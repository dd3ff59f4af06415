"""An episode keeps its side of a split: what a conversion hands to `store.splits`."""

from demoprep.data.ties import Kinship
from demoprep.pipeline.context import Context
from demoprep.pipeline.survey import Surveyed
from demoprep.pipeline.wanted.wanted import Wanted
from demoprep.sources.dataset import ConvertedRecording
from demoprep.store.catalogue import Table
from demoprep.store.json_file import NEWEST_FORMAT
from demoprep.store.manifest import Manifest
from demoprep.store.splits import Member, check_seats, seated


def check_sides(context: Context, wanted: Wanted) -> None:
    """Refuse, before anything is written, to join episodes that each have a side already.

    Recordings in files have no side yet, so their videos need not be hashed for this.
    """
    found = context.found
    base = context.appended_to
    if context.options.resplit or not found.splits:
        return
    members = (
        [Member(one.name, Kinship(one.ties, one.seat)) for one in base.episodes] if base else []
    )
    for episode in wanted.episodes:
        if not episode.recording.files():
            members.append(Member(episode.name, _kinship(context, episode)))
    # An episode that gives way to a copy of it would take that copy's side.
    for name, known in wanted.sorted.known.items():
        if isinstance(known, ConvertedRecording):
            members.append(Member(name, known.kinship(known.episode.source, known.episode.group)))
    names = {member.name for member in members}
    members += [copy for copy in found.copies if copy.name in names]
    check_seats(members, _histories(context))


def with_seats(context: Context, manifest: Manifest) -> Manifest:
    """Seat the episodes that have no side yet."""
    histories = _histories(context)
    return manifest.with_seats(*seated(manifest.episodes, histories, anew=context.options.resplit))


def has_wanted_sides(context: Context, dataset: Manifest, wanted: Wanted) -> bool:
    """Whether a dataset of the wanted episodes has the sides that they would be given now."""
    if dataset.format_version < NEWEST_FORMAT:
        return True  # Its sessions went by other rules, and it keeps its sides.
    kinships = {episode.name: _kinship(context, episode) for episode in wanted.episodes}
    episodes = [
        episode.replace(ties=kinships[episode.name].ties, seat=kinships[episode.name].seat)
        for episode in dataset.episodes
    ]
    again = with_seats(context, dataset.with_seats(episodes, split={}))
    return [one.seat for one in again.episodes] == [one.seat for one in dataset.episodes]


def _kinship(context: Context, episode: Surveyed) -> Kinship:
    return episode.recording.kinship(context.digests.identity(episode.recording), episode.group)


def _histories(context: Context) -> list[Table]:
    base = context.appended_to
    return ([base.split] if base else []) + context.found.splits
