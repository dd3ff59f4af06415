"""The survey keeps small arrays for the later passes, and reads large ones again."""

import numpy as np
from helpers import assert_same, write_minerl

import demoprep


def test_arrays_too_large_to_hold_give_the_same_rows(tmp_path):
    recipe = demoprep.Recipe(frame_skip=2, macros={"discover": 2})
    rows = {}
    for name, width in ("small", 1), ("large", 40_000):  # The large take 5 MB.
        arrays = {"observation$map": np.zeros((31, width), np.float32)}
        source = write_minerl(tmp_path / name / "run", 30, arrays=arrays)
        rows[name] = demoprep.convert(source, tmp_path / f"{name}-out", recipe)[:]
        del rows[name].obs["map"], rows[name].next_obs["map"]
    assert_same(rows["large"], rows["small"])
