"""Turns the manifest of an earlier format into today's. Nothing is ever written in those.

Format 2 lacks `split`, `ties` and `seat`, which follow from each episode's name, `group` and
`append`. Its `plan` has further keys that nothing reads. Other missing keys have defaults.

Format 1 also lacks a shard's `events` and `skipped_sources`, the plan's `quality`, `extras` and
`appends`, an episode's optional keys but for `source`, and the `values` of a macro reward function.
"""

from demoprep.base.hashing import digest
from demoprep.data.ties import recording_ties, with_group
from demoprep.shaping.actions.combinations import TURN_NAMES
from demoprep.store.catalogue import EpisodeRecord, Table
from demoprep.store.json_file import NEWEST_FORMAT
from demoprep.store.rounds import grown
from demoprep.store.splits import arrival_of

_STILL_BIN = 7
"""The bin of a tally that counts the ticks without a turn."""
_KEPT_PLAN_KEYS = ("compression", "quality", "extras", "skipped", "excluded", "appends")


def upgraded(table: Table, version: int) -> Table:
    """Return a manifest's table as the newest format has it. Format 1 is a subset of format 2."""
    if version == NEWEST_FORMAT:
        return table
    recipe = table["recipe"]
    episodes, split = seated_as_before([EpisodeRecord.from_table(one) for one in table["episodes"]])
    return table | {
        "recipe": recipe | {"fitted": _upgraded_fit(recipe["fitted"], table["shards"])},
        "episodes": episodes,
        "split": split,
        "plan": _upgraded_plan(table["plan"]),
    }


def seated_as_before(episodes: list[EpisodeRecord]) -> tuple[list[EpisodeRecord], Table]:
    """Give the episodes their ties, and a history with the sides that they had.

    Their sessions went by name alone, and they came in the order of their `append`.
    """
    episodes = [episode.replace(ties=_ties(episode)) for episode in episodes]
    arrivals = [arrival_of(episode) for episode in episodes]
    history, seats = grown(arrivals, times=[episode.append for episode in episodes])
    seated = [episode.replace(seat=seat) for episode, seat in zip(episodes, seats, strict=True)]
    return seated, history.to_table()


def _ties(episode: EpisodeRecord) -> tuple[str, ...]:
    """Any group counts as stated, for the older formats do not say which were only implied."""
    name = episode.name
    if episode.group and name.startswith(f"{episode.group}@"):
        name = episode.group
    identity = episode.source or digest([episode.name, episode.ticks, episode.raw_return])
    return with_group(recording_ties(identity, name, episode.task), episode.group)


def _upgraded_fit(old: Table, shards: list[Table]) -> Table:
    """A fit did not note which buttons and turns occur in its data. The shards' tallies tell."""
    if not any("when" in action for action in old["actions"]):
        return old
    buttons = [name for name, field in old["controls"].items() if field["kind"] == "button"]
    ranges = [shard["tally"]["ranges"] for shard in shards]
    pressed = [name for name in buttons if any(one[f"controls/{name}"][1] for one in ranges)]
    for axis, names in TURN_NAMES.items():
        bins = {int(number) for shard in shards for number in shard["tally"][axis]}
        signs = {1 if number > _STILL_BIN else -1 for number in bins - {_STILL_BIN}}
        pressed += [names[sign] for sign in sorted(signs)]
    return old | {"pressed": pressed}


def _upgraded_plan(old: Table) -> Table:
    """Leave out how the first conversion was planned. The records say what came of it."""
    plan = {key: old[key] for key in _KEPT_PLAN_KEYS if key in old}
    plan.setdefault("extras", {})
    shard_size = old["request"].get("another shard size", "")
    plan["shard_size"] = int(shard_size) if shard_size.isdigit() else None
    return plan
