"""What a run has done, for the closing summary."""

from dataclasses import dataclass

from demoprep.pipeline.context import Context
from demoprep.pipeline.plan import Plan
from demoprep.shaping.actions.combinations import Combinations
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.manifest import Manifest


@dataclass(frozen=True, kw_only=True)
class Appended:
    """What an append has added.

    Attributes:
        episodes: How many episodes are new.
        steps: How many steps those have.
        exact_steps: How many of these have an id of their very own. It is None for the kinds of
            action in which no id is exact, or every one is.
        known: How many of the sources the dataset had already.
        copies: For each of those that has another name there, the episode's name.
        is_noted: Whether the manifest says anything new of recordings that are left out.
    """

    episodes: int
    steps: int
    exact_steps: int | None
    known: int
    copies: dict[str, str]
    is_noted: bool


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The finished dataset, and how the run came to it.

    Attributes:
        manifest: The dataset.
        kept_shards: How many of the shards that it wanted an earlier run had written.
        repaired: The files of the old shards that were written again.
        is_unchanged: Whether the folder had the whole dataset already.
        replaces_dataset: Whether it takes the place of another dataset.
        still_out: How many of the sources stay out because an earlier filter left them out.
        appended: What was added, if this was an append to a dataset.
    """

    manifest: Manifest
    kept_shards: int
    repaired: list[str]
    is_unchanged: bool
    replaces_dataset: bool
    still_out: int
    appended: Appended | None


def outcome_of(context: Context, plan: Plan, manifest: Manifest) -> Outcome:
    repaired = [job.file for job in plan.jobs if job.repaired_id]
    kept_shards = len([staged for staged in plan.staged if staged.record.episodes])
    appended = None
    if plan.base and context.options.append:
        appended = _appended(plan, before=plan.base, after=manifest)
    elif plan.base:
        kept_shards = len(plan.base.shards) - len(repaired)
    return Outcome(
        manifest=manifest,
        kept_shards=kept_shards,
        repaired=repaired,
        is_unchanged=manifest == plan.base and not plan.jobs,
        replaces_dataset=context.options.overwrite and context.folder.manifest is not None,
        still_out=plan.wanted.still_out,
        appended=appended,
    )


def _appended(plan: Plan, *, before: Manifest, after: Manifest) -> Appended:
    episodes = after.episodes[len(before.episodes) :]
    steps = sum(episode.steps for episode in episodes)
    exact_steps = None
    if isinstance(DatasetSpec(after.recipe).primitives, Combinations):
        shards = after.shards[len(before.shards) :]
        exact_steps = steps - sum(shard.counts["totals"]["approximate"] for shard in shards)
    elif after.recipe.actions.kind == "rules":
        exact_steps = sum(episode.labelled for episode in episodes)
    return Appended(
        episodes=len(episodes),
        steps=steps,
        exact_steps=exact_steps,
        known=len(plan.wanted.sorted.known),
        copies=plan.wanted.sorted.copies,
        is_noted=len(after.appends) > len(before.appends),
    )
