"""Two cameras of different sizes, through every way of reading."""

import numpy as np
import pytest
from helpers import assert_same

import demoprep
from demoprep.data.frames import ArrayFrames
from demoprep.data.trajectory import loaded_trajectory
from demoprep.interop.gymnasium import RecipeEnv
from demoprep.replay import Replay, SequenceReplay, lanes

STEPS = 40
CAMERAS = {"front": (4, 6, 3), "wrist": (2, 2, 1)}


def frames_at(steps):
    """Each pixel is its frame's step, plus ten times the frame's height."""
    return {
        camera: np.add.outer(steps, np.full(shape, 10 * shape[0])).astype(np.uint8)
        for camera, shape in CAMERAS.items()
    }


def stacks_at(steps):
    return frames_at(np.maximum(steps[..., None] + [-1, 0], 0))


@pytest.fixture(scope="module", params=["none", "gzip"])
def dataset(request, tmp_path_factory):
    frames = frames_at(np.arange(STEPS + 1))
    cameras = {camera: ArrayFrames(values) for camera, values in frames.items()}
    run = loaded_trajectory("robot", {"id": [0] * STEPS}, [0] * STEPS, cameras=cameras)
    out = tmp_path_factory.mktemp("cameras")
    demoprep.convert(run, out, demoprep.Recipe(frame_stack=2), compression=request.param)
    return demoprep.open(out, n_step=3, share_frames=request.param == "gzip")


def assert_shows_its_steps(batch):
    assert_same(batch.obs, stacks_at(batch.step))
    assert_same(batch.next_obs, stacks_at(batch.step + 1))
    assert_same(batch.n_step.next_obs, stacks_at(batch.step + batch.n_step.duration))


def test_rows_blocks_lanes_and_clips(dataset):
    for batch in dataset[:], *dataset.batches(16, shuffle="blocks"), *lanes(dataset, 1, 20):
        assert_shows_its_steps(batch)
    clips = dataset.clips(3)[[5, 0]]
    assert_same(clips.obs, frames_at(clips.step[:, None] + np.arange(3)))


class Robot:
    def reset(self):
        self.steps = 0
        return frames_at(0), {}

    def step(self, action):
        self.steps += 1
        return frames_at(self.steps), 0, self.steps == 6, False, {}


@pytest.mark.parametrize(("kind", "options"), [(Replay, {}), (SequenceReplay, {"length": 2})])
def test_a_live_episode_in_a_buffer_and_converted_again(dataset, tmp_path, kind, options):
    replay = kind(dataset, capacity=9, **options)
    recorded = []
    env = RecipeEnv(Robot(), dataset, replay=replay, record=recorded.append)
    env.reset()
    for step in np.arange(1, 7):
        assert_same(env.step(0)[0], stacks_at(step))

    batch = replay[replay.indices()]
    assert not batch.is_demo.all()
    assert_shows_its_steps(batch)
    for name, runs in ("recorded", recorded), ("buffered", replay.trajectories()):
        demoprep.convert(runs, tmp_path / name)
        assert_same(demoprep.open(tmp_path / name, frame_stack=2)[:].obs, stacks_at(np.arange(6)))
