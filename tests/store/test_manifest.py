"""A manifest with a right checksum is still read only if its keys and types are right."""

import re

import numpy as np
import pytest
from by_hand import edited_manifest, read_manifest

import demoprep


@pytest.mark.parametrize(
    ("records", "key", "value", "named"),
    [
        ("episodes", "steps", "2", "`$.episodes[0].steps`"),
        ("episodes", "mood", "", "unknown field `mood`"),
        ("shards", "offsets", [], "`$.offsets`"),
        ("shards", "episodes", "1", "not laid out"),
    ],
)
def test_a_wrong_key_or_type_is_refused(out, records, key, value, named):
    demoprep.convert(demoprep.Trajectory("a", [0, 1], [0, 0]), out).close()
    with edited_manifest(out) as manifest:
        manifest[records][0][key] = value
    with pytest.raises(demoprep.DatasetError, match=f"{re.escape(named)}.*--overwrite"):
        demoprep.open(out)


class Label(str):
    pass


@pytest.mark.parametrize("text", [np.str_("a"), Label("a"), "caf\udce9"], ids=type)
def test_any_kind_of_text_is_stored(out, text):
    run = demoprep.Trajectory(text, [0, 1], [0, 0], group=text)
    recipe = demoprep.Recipe(actions={"kind": "ids", "names": [text, "b"]})
    dataset = demoprep.convert(run, out, recipe)
    [episode] = dataset.episodes
    assert episode.name == episode.group == dataset.action_names[0] == text


@pytest.mark.parametrize("frame", [None, [2, 4, 3]])
def test_the_recorded_frame_is_where_the_manual_says(out, frame):
    frames = frame and np.zeros((3, *frame), np.uint8)
    demoprep.convert(demoprep.Trajectory("a", [0, 1], [0, 0], frames), out)
    assert read_manifest(out)["episodes"][0]["recorded_frame"] == frame
