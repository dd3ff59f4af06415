"""The habits of the published MineRL and VPT recordings that a conversion allows for."""

from demoprep.base.frames import Cameras
from demoprep.data.minecraft import MINERL_FRAME, is_minerl_task
from demoprep.data.ties import last_part
from demoprep.recipe.sections import Images
from demoprep.sources.minerl.recording import is_blacklisted
from demoprep.sources.vpt.recording import VPT_MODEL_SIZE


def are_other_tasks(task: str, other_task: str) -> bool:
    """MineRL publishes different recordings under one name in different tasks."""
    return task != other_task and is_minerl_task(task) and is_minerl_task(other_task)


def is_published_broken(name: str) -> bool:
    """The recording that MineRL blacklists is part of an intact download."""
    return is_blacklisted(last_part(name))


def has_minerl_frames(cameras: Cameras) -> bool:
    return MINERL_FRAME in cameras.values()


def has_default_size(images: Images) -> bool:
    """A conversion writes VPT's default size into a recipe that has none."""
    return images.size == VPT_MODEL_SIZE
