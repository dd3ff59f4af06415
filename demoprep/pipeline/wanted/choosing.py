"""Choosing, among the recordings that can be read, those that become episodes.

One that is not chosen is either skipped, because something is wrong with it, or excluded, because a
filter leaves it out. Each rule below gives its reasons by the recordings' names.
"""

from collections import Counter

from demoprep.base.frames import Cameras, FrameShape
from demoprep.data.names import VECTOR
from demoprep.data.notices import ignore, on_evidence
from demoprep.data.trajectory import cameras_of
from demoprep.errors import TrajectoryError, UsageError
from demoprep.pipeline.fit.declared_actions import with_declared_defaults
from demoprep.pipeline.minecraft.absence import damaged_by_fields, has_minerl_vector
from demoprep.pipeline.minecraft.downloads import has_minerl_frames
from demoprep.pipeline.survey import Reasons, Survey, Surveyed
from demoprep.pipeline.wanted.filters import below_top, best_first, failing_limits, old_ahead
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Episodes, Images
from demoprep.recipe.settings import Table
from demoprep.shaping.images import image_shape
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.manifest import EpisodeRecord, Manifest


def choose(
    survey: Survey, recipe: Recipe, *, given: Table, filters: Episodes, base: Manifest | None
) -> Recipe:
    """Narrow the survey down, and return the recipe with the defaults that its sources imply.

    `given` has the recipe's keys that the user or a source dataset has set. `base` is the dataset
    that the recordings are to be appended to. Its episodes are judged with them, but always stay.
    """
    _check_same_pace(survey.chosen, base)
    if recipe.episodes.trim_idle:
        _check_idleness_shows(survey.chosen)
    survey.skip(damaged_by_fields(survey.chosen, base))
    survey.exclude(failing_limits(survey.chosen, filters))
    if base is None:
        recipe = _with_default_size(recipe, survey.chosen)
        recipe = with_declared_defaults(recipe, survey.chosen, given)
    survey.skip(_unusual_frames(survey.chosen, recipe.images, base))
    if filters.top:
        old_episodes = base.episodes if base else []
        survey.skip(_broken_in_top(survey.chosen, filters.top, old_episodes))
        survey.exclude(below_top(survey.chosen, filters.top, old_episodes))
    return recipe


def _check_same_pace(chosen: list[Surveyed], base: Manifest | None) -> None:
    """Refuse to mix a dataset's steps with the game's ticks, or with steps of another length."""
    first_with_pace = {base.source_frame_skip: "the dataset"} if base else {}
    for surveyed in chosen:
        if pace := surveyed.recording.origin.source_frame_skip:
            first_with_pace.setdefault(pace, surveyed.name)
    if len(first_with_pace) > 1:
        longest = max(first_with_pace)
        shortest = min(first_with_pace)
        raise UsageError(
            f"{first_with_pace[longest]} is made of a dataset's steps of {longest} ticks, and "
            f"{first_with_pace[shortest]} has another pace; convert the recordings instead"
        )


def _check_idleness_shows(chosen: list[Surveyed]) -> None:
    for surveyed in chosen:
        if VECTOR in surveyed.schema.actions and has_minerl_vector(surveyed):
            raise UsageError(
                f"the actions of {surveyed.name} are obfuscated, so a held button cannot be told "
                "from an idle step; leave out --trim-idle"
            )


def _broken_in_top(chosen: list[Surveyed], top: int, old_episodes: list[EpisodeRecord]) -> Reasons:
    """Check the best trajectories' videos now, until `top` good ones are found.

    A broken video that showed only in the write stage would have taken a good one's place.
    """
    reasons = {}
    good_count = 0
    for surveyed in best_first(chosen):
        if good_count + old_ahead(surveyed, old_episodes) >= top:
            break
        warn = on_evidence(ignore, accept_unchecked=surveyed.recording.origin.is_accepted)
        try:
            for frames in cameras_of(surveyed.load()).values():
                frames.check(warn)
        except TrajectoryError as error:
            reasons[surveyed.name] = str(error)
        else:
            good_count += 1
    return reasons


def _with_default_size(recipe: Recipe, chosen: list[Surveyed]) -> Recipe:
    """Give a recipe that has no image size the default size of its sources, if they have one."""
    names = {surveyed.recording.origin.default_size: surveyed.name for surveyed in chosen}
    size = next(filter(None, names), None)
    if recipe.images.size or size is None:
        return recipe
    if len(names) > 1:
        other = next(name for default, name in names.items() if default != size)
        raise UsageError(
            f"the frames of {names[size]} are resized to {size[0]}x{size[1]} by default, and those "
            f"of {other} are not; give one size with --size, or convert them separately"
        )
    return recipe.replace(images={"size": size})


def _unusual_frames(chosen: list[Surveyed], images: Images, base: Manifest | None) -> Reasons:
    """Episodes have the same cameras. A new dataset takes the most common, in a tie MineRL's."""
    stored = {
        one.name: {name: image_shape(shape, images) for name, shape in one.schema.cameras.items()}
        for one in chosen
    }
    counts = Counter(frozenset(cameras.items()) for cameras in stored.values())

    def rank(cameras: Cameras) -> tuple[int, bool]:
        return counts[frozenset(cameras.items())], has_minerl_frames(cameras)

    usual = DatasetSpec(base.recipe).cameras if base else max(stored.values(), key=rank, default={})
    return {
        name: _describe_difference(cameras, usual, may_reshape=base is None)
        for name, cameras in stored.items()
        if cameras != usual
    }


def _describe_difference(cameras: Cameras, usual: Cameras, *, may_reshape: bool) -> str:
    names = sorted({*cameras, *usual})
    camera = next(name for name in names if cameras.get(name) != usual.get(name))
    shape = cameras.get(camera)
    rest = usual.get(camera)
    fix = "convert it separately"
    if may_reshape and cameras.keys() != usual.keys() and cameras.keys() & usual.keys():
        fix = "choose the cameras that all have with --camera, or convert it separately"
    if may_reshape and shape and rest:
        has_same_channels = shape[-1] == rest[-1]
        fix = f"set {'--size' if has_same_channels else '--gray'} to make them alike"
    where = f" in {camera}" if len(names) > 1 else ""
    return f"its frame size{where} is {_size(shape)}, and that of the rest {_size(rest)}; {fix}"


def _size(shape: FrameShape | None) -> str:
    if shape is None:
        return "none (no images)"
    height, width, channels = shape
    return f"{height}x{width} gray" if channels == 1 else f"{height}x{width}"
