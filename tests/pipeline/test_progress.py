"""The progress bar."""

import itertools
import re

from helpers import id_episodes

import demoprep


def test_a_bar_in_a_log_is_redrawn_only_now_and_then(out, capfd, monkeypatch):
    def drawn(seconds_between_looks):
        clock = itertools.count(step=seconds_between_looks)
        monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
        demoprep.convert(id_episodes([4] * 4), out, overwrite=True, progress=True)
        return sorted(set(map(int, re.findall(r"converting: +(\d+)%", capfd.readouterr().err))))

    assert drawn(seconds_between_looks=0.2) == [0, 100]
    assert drawn(seconds_between_looks=11) == [0, 25, 50, 75, 100]
