"""A source format with several cameras, which these tests add."""

from dataclasses import dataclass

import numpy as np
import pytest

from demoprep import Recipe, convert, trajectories
from demoprep.data.frames import ArrayFrames
from demoprep.data.trajectory import loaded_trajectory
from demoprep.sources import find
from demoprep.sources.recording import Recording, origin_at
from demoprep.sources.source_format import SourceFormat

TICKS = 8
CAMERAS = {"front": (4, 6, 3), "pov": (8, 8, 3), "wrist": (2, 2, 1)}


def frames_of(camera, ticks):
    """Each pixel is its frame's tick, plus ten times the frame's height."""
    shape = CAMERAS[camera]
    values = np.array(ticks, np.uint8) + np.uint8(10 * shape[0])
    return np.broadcast_to(values[:, None, None, None], (len(values), *shape))


@dataclass(frozen=True)
class RobotRecording(Recording):
    def load(self, warn):
        cameras = {name: ArrayFrames(frames_of(name, range(TICKS + 1))) for name in CAMERAS}
        return loaded_trajectory("robot", {"id": [0] * TICKS}, [0] * TICKS, cameras=cameras)

    def signature(self):
        return "arrays"

    def image_digest(self):
        return "pixels"


def find_robot(search):
    for folder in search.folders:
        search.add(folder.source, [RobotRecording(origin_at(folder.path))])


@pytest.fixture
def robot(tmp_path, monkeypatch):
    monkeypatch.setattr(find, "SOURCE_FORMATS", (SourceFormat(find_robot),))
    (tmp_path / "robot").mkdir()
    (tmp_path / "robot/file").touch()
    return tmp_path / "robot"


def assert_shows(dataset, ticks, cameras=CAMERAS):
    observations = dataset[:].obs
    assert observations.keys() == set(cameras)
    for camera in cameras:
        np.testing.assert_array_equal(observations[camera][:, -1], frames_of(camera, ticks))


def test_each_camera_is_converted_and_reshaped(robot, tmp_path, out):
    dataset = convert(robot, out)
    assert_shows(dataset, range(TICKS))
    skipped = convert(out, tmp_path / "skipped", Recipe(frame_skip=2))
    assert_shows(skipped, [0, 2, 4, 6])
    assert_shows(
        convert((run[1:] for run in trajectories(skipped.path)), tmp_path / "cut"), [2, 4, 6]
    )


def test_pieces_take_each_camera_along(robot, out):
    pieces = (run[ticks] for run in trajectories(robot) for ticks in ([1, 4], [3, 4, 7]))
    assert_shows(convert(pieces, out), [1, 4, 3, 4, 7])


def test_neighbouring_pieces_may_take_different_cameras(robot, out):
    (run,) = trajectories(robot)
    pieces = {"front": run[:2], "pov": run[1:4]}
    chosen = [piece.replace(frames=piece.frames[camera]) for camera, piece in pieces.items()]
    dataset = convert(chosen, out, Recipe(images={"size": [2, 2]}))
    assert dataset.column("obs/pov")[:, 0, 0, 0].tolist() == [40, 41, 81, 82, 83]


def test_frames_are_replaced_whole(robot, tmp_path, out):
    (run,) = trajectories(robot)
    decoded = run.replace(frames=run.frames | {"pov": np.asarray(run.frames["pov"])})
    assert_shows(convert(iter([decoded[:2], decoded[5:]]), out), [0, 1, 5, 6, 7])
    fewer = convert(run.replace(frames={"wrist": run.frames["wrist"]}), tmp_path / "fewer")
    assert_shows(fewer, range(TICKS), cameras=["wrist"])
