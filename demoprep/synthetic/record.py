"""Records the scripted player in MineRL's own layout, quirks included.

Under the root folder it writes these files:

    VERSION
    TASK/RECORDING/recording.mp4    the lobby, and then one frame more than there are ticks
    TASK/RECORDING/rendered.npz     an action and a reward for every tick
    TASK/RECORDING/metadata.json
"""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.minecraft import TICK_RATE
from demoprep.errors import DemoprepError, writing
from demoprep.synthetic.player import scripted_action
from demoprep.synthetic.render import FRAME_SIDE, render
from demoprep.synthetic.world import World

TASK = "MineRLTreechopSynthetic-v0"
_DATA_VERSION = "3"  # the generation of MineRL's data whose layout is written
_MILLISECONDS_PER_TICK = 1000 // TICK_RATE

# As in the published data, a video begins before its episode does. These frames are plain gray.
_LOBBY_FRAME = np.full((FRAME_SIDE, FRAME_SIDE, 3), 70, np.uint8)
_MIN_LOBBY_FRAMES = 10
_MAX_LOBBY_FRAMES = 39


def write_sample(root: Path, episodes: int, seed: int) -> int:
    """Write recordings into a new or empty folder, and return their total number of ticks."""
    is_new = not root.exists()
    if not is_new and (not root.is_dir() or any(root.iterdir())):
        raise DemoprepError(f"{root} exists and is not an empty folder; choose another name")
    try:
        with writing(root):
            return _record_all(root, episodes, seed)
    except BaseException:
        # Half a sample would pass for a complete one, and would be in the way of the next attempt.
        shutil.rmtree(root / TASK, ignore_errors=True)
        with suppress(OSError):
            (root / "VERSION").unlink(missing_ok=True)
            if is_new:
                root.rmdir()
        raise


def _record_all(root: Path, episodes: int, seed: int) -> int:
    task_folder = root / TASK
    task_folder.mkdir(parents=True)
    (root / "VERSION").write_text(_DATA_VERSION)

    ticks = 0
    episode_seeds = np.random.SeedSequence(seed).spawn(episodes)
    try:
        for number, episode_seed in enumerate(episode_seeds):
            ticks += _record(task_folder, number, np.random.default_rng(episode_seed))
    except av.FFmpegError as error:
        # `writing` explains an OSError to the user, and only some of FFmpeg's errors are one.
        raise OSError(error.errno, error.strerror) from error
    return ticks


def _record(task_folder: Path, number: int, rng: np.random.Generator) -> int:
    """Play one game and write its recording. Return its number of ticks."""
    lobby_frames = int(rng.integers(_MIN_LOBBY_FRAMES, _MAX_LOBBY_FRAMES + 1))
    world = World(rng)
    frames = [_LOBBY_FRAME] * lobby_frames + [render(world)]
    actions = []
    rewards = []
    while not (world.is_won or world.is_timed_out):
        actions.append(scripted_action(world))
        rewards.append(world.step(actions[-1]))
        frames.append(render(world))

    folder = task_folder / f"v3_synthetic_woodcutter-{number:02d}_{lobby_frames}-{len(frames)}"
    folder.mkdir()
    write_video(folder / "recording.mp4", frames)
    arrays: dict[str, Any] = {
        f"action${name}": np.array([action[name] for action in actions]) for name in actions[0]
    }
    np.savez_compressed(folder / "rendered.npz", **arrays, reward=np.array(rewards, np.float32))
    metadata = {
        "success": str(world.is_won),  # MineRL has text here, and no JSON boolean
        "duration_ms": _MILLISECONDS_PER_TICK * world.tick,
        "duration_steps": world.tick,
        "total_reward": sum(rewards),
        "stream_name": folder.name,
        "true_video_frame_count": len(frames),
    }
    (folder / "metadata.json").write_text(json.dumps(metadata))
    return world.tick


def write_video(path: Path, frames: Iterable[Array]) -> None:
    """Encode (H, W, 3) uint8 RGB frames as H.264, at 20 frames a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", rate=TICK_RATE, options={"crf": "16", "preset": "veryfast"}
        )
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        encoder.thread_count = 1  # so that the bytes do not depend on the number of cores
        reformatter = av.video.reformatter.VideoReformatter()
        for number, image in enumerate(frames):
            if number == 0:
                encoder.height, encoder.width = image.shape[:2]
            rgb_frame = av.VideoFrame.from_ndarray(image, "rgb24")
            yuv_frame = reformatter.reformat(rgb_frame, format="yuv420p", threads=1)
            container.mux(stream.encode(yuv_frame))
        # Without a frame, `encode` gives the packets that the encoder still holds.
        container.mux(stream.encode())
