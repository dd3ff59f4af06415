"""What a path holds, in one form for a dataset and for a source."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from demoprep.errors import TrajectoryError, UsageError
from demoprep.pipeline.conversion import nothing_usable
from demoprep.pipeline.fit import fit
from demoprep.pipeline.profile import episode_record
from demoprep.pipeline.progress import counting
from demoprep.pipeline.survey import Surveyed, action_family, survey
from demoprep.pipeline.tally import Tally
from demoprep.pipeline.workers import Workers
from demoprep.recipe import Recipe
from demoprep.shaping.shaper import Shaper, Spaces
from demoprep.sources.find import find
from demoprep.sources.recording import Recording
from demoprep.store.files import LOCK
from demoprep.store.manifest import EpisodeRecord, Manifest, Skipped, is_ours
from demoprep.store.space import open_shard


@dataclass
class Contents:
    """A source is described as `convert` with no options would make it, without decoding."""

    path: Path
    spaces: Spaces
    size: int
    skipped: list[Skipped]
    excluded: list[Skipped] = field(default_factory=list)
    episodes: list[EpisodeRecord] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    manifest: Manifest | None = None
    recordings: dict[str, Recording] = field(default_factory=dict)


def read_contents(path: Path, progress: bool = False) -> Contents:
    if not path.exists():
        raise UsageError(f"{path} does not exist; give a dataset, or a folder of recordings")
    is_dataset = is_ours(path) or (path / LOCK).exists()
    return dataset_contents(path, Manifest.read(path)) if is_dataset else _of_source(path, progress)


def dataset_contents(path: Path, manifest: Manifest) -> Contents:
    tally = Tally()
    for shard in manifest.shards:
        with open_shard(path, shard):
            tally.merge(shard.tally)
    size = sum(shard.size for shard in manifest.shards)
    listed = (manifest.skipped, manifest.plan.excluded, manifest.episodes)
    return Contents(path, Spaces(manifest.recipe), size, *listed, tally, manifest)


def _of_source(path: Path, progress: bool) -> Contents:
    found = find(path)
    surveyed = survey(found.recordings, Recipe(), Workers(), progress)
    surveyed.drop(_other_families(surveyed.chosen), surveyed.skipped)
    skipped = [*found.skipped, *surveyed.skipped]
    if not surveyed.chosen:
        raise nothing_usable([path], skipped, [])
    shaper = Shaper(fit(surveyed.recipe, surveyed.chosen, Workers(), progress))
    size = sum(recording.size() for recording in found.recordings.values())
    contents = Contents(path, shaper, size, skipped, recordings=found.recordings)
    for one in counting(surveyed.chosen, len(surveyed.chosen), "counting", progress):
        try:
            _add(contents, shaper, one)
        except TrajectoryError as error:
            contents.skipped.append(Skipped(one.name, str(error)))
    return contents


def _other_families(chosen: list[Surveyed]) -> Iterator[str | None]:
    """`convert` refuses a mix of buttons and vectors. Describing the larger part helps more."""
    families = [action_family(one.schema) for one in chosen]
    usual = max(Counter(families).items(), key=lambda pair: pair[1], default=("", 0))[0]
    for one, family in zip(chosen, families, strict=True):
        folder = one.recording.origin.task
        fix = f"inspect and convert {folder} on its own"
        yield None if family == usual else f"its actions are {family}, not {usual}; {fix}"


def _add(contents: Contents, shaper: Shaper, one: Surveyed) -> None:
    warnings: list[str] = []
    trajectory = one.recording.load(warnings.append)
    episode = shaper.episode(trajectory)
    task, settings = one.recording.origin.task, shaper.recipe.episodes
    contents.tally.add(episode)
    contents.episodes.append(
        episode_record(one.name, task, trajectory, episode, one.schema.frame, settings, warnings)
    )
