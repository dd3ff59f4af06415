"""Cameras of different sizes, through the summary, the page and the export."""

import re

import minari
import numpy as np
from helpers import cli, inspect
from report.markup import decoded, figures_of, page_of, player_data, stacks
from trajectory.test_cameras import CAMERAS, TICKS, frames_of, robot  # noqa: F401

import demoprep


def test_each_camera_is_listed_shown_and_exported(robot, out, tmp_path):  # noqa: F811
    demoprep.convert(robot, out)
    for path in (robot, out):
        shapes = {field["name"]: field["shape"] for field in inspect(path)["fields"]}
        sections = page_of(path)
        (last_row,) = figures_of(sections, "last row")
        films = player_data(sections)["pictures"]
        titles = re.findall(r'<canvas[^>]*title="(\w+)"', sections["watch"])
        assert sorted(titles) == sorted(CAMERAS)
        for camera, jpegs in zip(titles, films, strict=True):
            assert shapes[f"obs/{camera}"] == [4, *CAMERAS[camera]]
            newest = frames_of(camera, range(TICKS - 3, TICKS + 1))
            assert np.array_equal(stacks(last_row)[f"next_obs/{camera}"], newest.squeeze())
            expected = frames_of(camera, range(TICKS))
            np.testing.assert_allclose(decoded(jpegs)[..., 0], expected[..., 0].astype(int), atol=1)

    assert cli("export", out, tmp_path / "robot-v0").status == 0
    (episode,) = minari.MinariDataset(tmp_path / "robot-v0/data")
    for camera in CAMERAS:
        assert np.array_equal(episode.observations[camera], frames_of(camera, range(TICKS + 1)))
