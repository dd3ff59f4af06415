"""A line that is lost from a synthetic VPT log, or extra in it, never shifts a row."""

import pytest
from films import accepted, film, seen, shown, without
from helpers import vpt_line, write_vpt

import demoprep


def recording(folder, ticks, frames):
    """The log has a line for each of `ticks`, and the video a frame for each of `frames`."""
    log = write_vpt(folder / "run", [vpt_line() | {"tick": tick} for tick in ticks])
    film(folder / "run.mp4", frames, range(len(frames)))
    return log


@pytest.mark.parametrize(
    ("ticks", "frames"),
    [
        (without(30, 12), 30),
        (without(30, 12), 31),
        (without(30, 12, 13, 20), 35),
        ([*range(12), *range(11, 30)], 31),
        ([float(tick) if tick % 2 else str(tick) for tick in without(30, 12)], 31),
    ],
)
def test_the_ticks_before_a_jump_are_kept(tmp_path, out, caplog, ticks, frames):
    log = recording(tmp_path, ticks, range(frames))
    assert shown(demoprep.convert(log, out)) == [*range(12)]
    assert "tick numbers jump after 12 lines" in caplog.text
    with pytest.raises(demoprep.DemoprepError, match="tick numbers jump"):
        demoprep.convert(log, tmp_path / "strict", strict=True)


@pytest.mark.parametrize(("frames", "expected"), [(8, [*range(8), 7]), (20, [*range(12)])])
def test_the_first_of_two_faults_decides(tmp_path, out, frames, expected):
    log = recording(tmp_path, without(30, 12), range(frames))
    assert shown(demoprep.convert(log, out)) == expected


def test_a_log_that_has_lost_its_start_is_a_guess(tmp_path, out):
    assert len(accepted(recording(tmp_path, range(4, 30), range(31)), out, "start at tick 4")) == 26


HARMLESS = {
    "from 0": (range(30), range(35)),
    "from 1": (range(1, 31), range(31)),
    "a later file of a session": (range(6000, 6030), range(35)),
    "both pause": (without(33, 12, 13, 14), without(34, 12, 13, 14)),
    "both are joined": ([*range(15), *range(15)], range(31)),
    "no counter": ([0] * 30, range(35)),
    "no numbers": (["x"] * 30, range(35)),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_numbers_that_show_no_loss(tmp_path, caplog, case):
    ticks, frames = HARMLESS[case]
    assert seen(recording(tmp_path, ticks, frames)) == [*frames[:31]]
    assert not caplog.text
