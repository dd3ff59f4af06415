"""Jitter in the time stamps is told from lost and extra frames."""

import numpy as np
import pytest

from demoprep.media.timeline import Break, from_times


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        ([0, 1, 2.5, 3, 4, 5, 6, 7], ()),
        ([0, 1, 2.5, 3, 4, 6, 7, 8], (Break(frame=105, lost=1),)),
        ([0, 1, 2, 3, 4, 8, 9, 10], (Break(frame=105, lost=3),)),
        ([0, 1, 2, 3, 4, 4, 5, 6], (Break(frame=105, lost=-1),)),
    ],
)
def test_only_a_lasting_shift_is_a_break(ticks, expected):
    timeline = from_times(np.array(ticks) / 20, count=108, first_frame=100, tick_rate=20)
    assert timeline.rate == pytest.approx(20)
    assert timeline.breaks == expected
