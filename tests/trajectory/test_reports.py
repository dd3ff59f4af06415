"""`trajectories` reports what `convert` reports."""

from functools import partial

import numpy as np
import pytest
from films import film, vpt_video, without
from helpers import inspect

import demoprep
from demoprep import DemoprepError, Recipe, Trajectory, TrajectoryError, trajectories
from demoprep.data.notices import Effect, Notice
from demoprep.sources.vpt.recording import VptRecording

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.


@pytest.mark.parametrize("collect", [list, iter])
def test_a_warning_in_loading_is_logged_once(collect, tmp_path, out, caplog):
    log = film(vpt_video(tmp_path / "src", 6), range(7)).with_suffix(".jsonl")
    log.write_bytes(log.read_bytes()[:-30])
    assert len(next(trajectories(log.parent))) == 5
    assert caplog.text.count("run: the last line of run.jsonl") == 1

    caplog.clear()
    pieces = (piece for run in trajectories(log.parent) for piece in (run, run[:2]))
    convert(collect(pieces), out)
    assert caplog.text.count("the last line of run.jsonl") == 1


def test_a_guess_that_shows_in_loading_is_skipped_unless_accepted(tmp_path, caplog, monkeypatch):
    load = VptRecording.load

    def doubting(self, warn):
        warn(Notice("it is a guess", Effect.MAY_SHIFT))
        return load(self, warn)

    monkeypatch.setattr(VptRecording, "load", doubting)
    source = film(vpt_video(tmp_path / "src", 6), range(7)).parent
    assert not list(trajectories(source))
    assert "skipped run: it is a guess" in caplog.text
    (run,) = trajectories(source, accept_unchecked=True)
    assert len(convert([run, run[:2]], tmp_path / "out").episodes) == 2


@pytest.mark.parametrize("kind", ["recording", "own video"])
def test_a_guess_that_shows_in_decoding_raises_unless_accepted(kind, tmp_path, out):
    if kind == "recording":
        source = film(vpt_video(tmp_path / "src", 30), range(31), range(5, 36)).parent
    else:
        path = film(tmp_path / "own.mp4", range(31), without(34, 10, 11, 12))
        source = Trajectory("run", [0] * 30, [0] * 30, path)
    (run,) = trajectories(source)
    with pytest.raises(TrajectoryError, match="^run: .*accept.unchecked"):
        list(run.images())

    (run,) = trajectories(source, accept_unchecked=True)
    assert len(list(run.images())) == 31
    assert len(convert([run, run[:20], run[20:]], out).episodes) == 3
    assert [len(list(one.images())) for one in trajectories(out)] == [31, 21, 11]


def decoded(run):
    return run.replace(frames=np.stack(list(run.images())))


def made_anew(run):
    return Trajectory("new", run.actions, run.rewards, run.frames)


@pytest.mark.parametrize("kind", ["recording", "own video", "dataset"])
def test_what_is_made_of_unchecked_frames_stays_marked(kind, tmp_path, out):
    if kind == "own video":
        path = film(tmp_path / "own.mp4", range(31), without(34, 10, 11, 12))
        source = Trajectory("run", [0] * 30, [0] * 30, path)
    else:
        source = film(vpt_video(tmp_path / "src", 30), range(31), range(5, 36)).parent
    if kind == "dataset":
        source = convert(source, tmp_path / "old", accept_unchecked=True).path
    (run,) = trajectories(source, accept_unchecked=True)
    recipe = Recipe(images={"size": list(next(run.images()).shape[:2])})
    anew = made_anew(run[:20])
    for made in (decoded(run), decoded(run)[2:], anew, decoded(anew)):
        with pytest.raises(DemoprepError, match="--strict"):
            convert(made, out, recipe, strict=True)
    convert(decoded(run), tmp_path / "decoded")
    with pytest.raises(DemoprepError, match="--strict"):
        convert(tmp_path / "decoded", out, strict=True)


def test_what_is_made_of_lossy_frames_stays_marked(tmp_path, out):
    source = film(vpt_video(tmp_path / "src", 30), range(31)).parent
    (exact,) = trajectories(source)
    (lossy,) = trajectories(convert(source, tmp_path / "old", compression="h264").path)
    made = {
        "decoded": (decoded(lossy), True),
        "piece": (decoded(lossy)[:9], True),
        "borrowed": (decoded(exact.replace(frames=lossy.frames)), True),
        "exact": (decoded(exact), False),
        "restored": (decoded(lossy.replace(frames=exact.frames)), False),
    }
    for name, (run, is_lossy) in made.items():
        assert inspect(convert(run, tmp_path / name, strict=True).path)["lossy"] == is_lossy
