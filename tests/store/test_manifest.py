"""A manifest with a right checksum is still read only if its keys and types are right."""

import re

import pytest
from by_hand import edited_manifest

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


def test_a_name_may_hold_a_lone_surrogate(out):
    demoprep.convert(demoprep.Trajectory("a", [0, 1], [0, 0]), out).close()
    with edited_manifest(out) as manifest:
        manifest["episodes"][0]["name"] = "caf\udce9"
    assert demoprep.open(out).episodes[0].name == "caf\udce9"
