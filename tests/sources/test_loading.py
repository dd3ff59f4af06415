"""`demoprep.trajectories`, and the frames of the pieces that are cut from what it yields."""

import dataclasses
import pickle
import shutil
from functools import partial

import av
import numpy as np
import pytest
from by_hand import edited_manifest
from films import film, minerl_video, vpt_video, without
from helpers import (
    assert_same,
    assert_same_dataset,
    hashes,
    pack,
    read_paint,
    vpt_line,
    write_minerl,
    write_vpt,
)

import demoprep
from demoprep import DatasetError, DemoprepError, Recipe, TrajectoryError, UsageError, trajectories

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.
TASK = "MineRLTreechop-v0"
ATTACK = {"name": "attack", "when": {"attack": 1}}
# In no order, overlapping, spliced, and with the very first and the very last tick.
SELECTIONS = [range(20, 30), range(5), range(3, 22), [1, 8, 9, 17, 28], range(29, 30)]


def count_openings(monkeypatch):
    """Return a list that grows by one whenever a video is opened."""
    calls = []
    open_video = av.open

    def counted(*arguments, **named):
        calls.append(arguments)
        return open_video(*arguments, **named)

    monkeypatch.setattr(av, "open", counted)
    return calls


def touched(runs):
    """Keep the rows, but make `convert` take the objects in place of their recordings."""
    return (run.replace(extras=run.extras | {"mark": np.zeros(len(run))}) for run in runs)


def painted_ticks(dataset):
    """For each episode, the ticks painted on its observations."""
    rows = dataset[:]
    before = read_paint(rows.obs["pov"][:, -1])[1]
    after = read_paint(rows.next_obs["pov"][:, -1])[1]
    episodes = [rows.episode == number for number in range(len(dataset.episodes))]
    return [[*before[mask].tolist(), int(after[mask][-1])] for mask in episodes]


def skipped_names(dataset):
    return [skipped.name for skipped in dataset.skipped]


def without_groups(dataset):
    return [dataclasses.replace(episode, group=None) for episode in dataset.episodes]


def assert_same_rows(dataset, expected):
    assert without_groups(dataset) == without_groups(expected)
    assert dataset.action_names == expected.action_names
    assert_same(vars(dataset[:]) | {"extras": None}, vars(expected[:]) | {"extras": None})


def test_nothing_is_decoded_until_it_is_asked_for(source, monkeypatch):
    runs = [pickle.loads(pickle.dumps(run)) for run in trajectories(source)]
    decodings = count_openings(monkeypatch)
    piece = runs[2][4:9].replace(frames=runs[2].frames[4:10])
    assert piece.frames.shape == (6, 64, 64, 3)
    assert not decodings
    episodes, ticks = read_paint(np.array(list(piece.images())))
    assert (episodes.tolist(), ticks.tolist()) == ([2] * 6, [4, 5, 6, 7, 8, 9])


@pytest.mark.parametrize("kind", ["vpt", "zip"])
def test_untouched_trajectories_convert_as_their_source(kind, source, tmp_path):
    if kind == "vpt":
        source = tmp_path / "vpt"
        write_vpt(source / "cursor", [vpt_line(gui=True, x=300.0)] * 12)
        write_vpt(source / "short", [vpt_line(keys="w")] * 12, frames=7)
    elif kind == "zip":
        source = pack(source, tmp_path / "all.zip")
    expected = convert(source, tmp_path / "expected")
    convert(trajectories(source), tmp_path / "untouched")
    assert hashes(tmp_path / "untouched") == hashes(expected.path)

    marked = convert(touched(trajectories(source)), tmp_path / "marked")
    assert_same_rows(marked, expected)
    assert without_groups(marked.split(0.4)[1]) == without_groups(expected.split(0.4)[1])


def test_a_change_in_place_is_converted(source, out):
    def zeroed():
        for run in trajectories(source):
            run.rewards[:] = 0
            yield run

    assert not convert(zeroed(), out)[:].reward.any()


def test_broken_recordings_are_skipped_and_named(source, out, caplog):
    (source / TASK / "v3_run-0/rendered.npz").write_bytes(b"broken")
    film(minerl_video(source / TASK / "v3_run-1", 9, count=14), without(14, 8))
    late, _ = trajectories(source)
    assert "skipped v3_run-0: rendered.npz" in caplog.text
    with pytest.raises(TrajectoryError, match=r"^v3_run-1: recording\.mp4 has 13 frames"):
        list(late.images())

    def pieces():
        return (piece for run in trajectories(source) for piece in (run[:2], run[6:]))

    dataset = convert(pieces(), out)
    assert skipped_names(dataset) == ["v3_run-0", "v3_run-1@0-2", "v3_run-1@6-9"]
    assert len(dataset.episodes) == 2
    with pytest.raises(DemoprepError, match="v3_run-0 cannot be read, and --strict"):
        convert(pieces(), out, strict=True, overwrite=True)


def test_a_wrong_source_is_refused_at_once(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        trajectories(tmp_path / "absent")
    with pytest.raises(UsageError, match="there is no recording in"):
        trajectories(tmp_path)


@pytest.mark.parametrize(
    ("kind", "skip"),
    [
        ("B-frames", 1),
        ("lost in the lead-in", 3),
        ("tar", 3),
        ("vpt", 1),
        ("vpt", 3),
        ("own video", 3),
    ],
)
def test_pieces_have_their_own_frames_from_one_decoding(kind, skip, tmp_path, out, monkeypatch):
    source = tmp_path / "src"
    last = 30
    if kind == "vpt":
        film(vpt_video(source, 30), range(31))
    elif kind == "own video":
        path = film(tmp_path / "own.mp4", [99, 99, *range(31)], range(33))
        source = demoprep.Trajectory("own", [0] * 30, [0] * 30, path, first_frame=2)
    else:
        last = 29  # MineRL's last observation repeats the frame before it.
        times = without(42, 4) if kind == "lost in the lead-in" else range(42)
        ticks = [time - 11 if time >= 11 else 99 for time in times]
        film(minerl_video(source / "run", 30, count=42), ticks, times)
    if kind == "tar":
        source = pack(source, tmp_path / "all.tar")

    (run,) = trajectories(source)
    decodings = count_openings(monkeypatch)
    dataset = convert((run[ticks] for ticks in SELECTIONS), out, Recipe(frame_skip=skip))
    expected = [[*ticks[::skip], min(ticks[-1] + 1, last)] for ticks in SELECTIONS]
    assert painted_ticks(dataset) == expected
    # A video with uneven time stamps is begun, then counted, and then read.
    # An own video is opened for its frames' shape too.
    assert len(decodings) <= {"lost in the lead-in": 3, "own video": 2}.get(kind, 1)


@pytest.mark.parametrize("shard_size", ["1GB", 1], ids=["together", "apart"])
@pytest.mark.parametrize("frames", [range(13), without(31, 13)], ids=["short", "lost frame"])
def test_pieces_of_a_vpt_video_keep_the_ticks_that_have_frames(frames, shard_size, tmp_path, out):
    film(vpt_video(tmp_path / "src", 30), frames)
    recipe = Recipe(frame_skip=2)
    (whole,) = painted_ticks(convert(tmp_path / "src", tmp_path / "whole", recipe))
    (run,) = trajectories(tmp_path / "src")
    dataset = convert([run[:6], run[6:20], run[20:]], out, recipe, shard_size=shard_size)
    assert painted_ticks(dataset) == [whole[:4], whole[3:]]
    assert skipped_names(dataset) == ["run@20-30"]


def test_pieces_stay_on_one_side_of_a_split(source, out):
    pieces = (run[start : start + 3] for run in trajectories(source) for start in (0, 3, 6))
    _, held_out = convert(pieces, out).split(0.3)
    assert len({episode.name.partition("@")[0] for episode in held_out.episodes}) == 1
    assert len(held_out.episodes) == 3


def test_recordings_that_went_away_are_refused(source, out):
    def runs():
        yield from trajectories(source)
        shutil.rmtree(source)

    with pytest.raises(UsageError, match="v3_run-0: its files changed or went away"):
        convert(runs(), out)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"frame_skip": 4, "images": {"size": [32, 32], "gray": True}, "macros": {"discover": 2}},
        {"frame_skip": 3, "episodes": {"cut_ticks": 11}, "reward": {"steps": ["log"]}},
        {"frame_skip": 2, "actions": {"aggregate": {"camera": "sum"}}},
        {"frame_skip": 2, "actions": {"kind": "rules", "rules": [ATTACK]}},
        {"frame_skip": 2, "actions": {"kind": "vpt"}},
    ],
    ids=["plain", "shaped", "cut", "summed", "unlabelled", "vpt"],
)
def test_a_dataset_yields_steps_that_are_not_shaped_again(settings, tmp_path, out):
    for episode, ticks in enumerate([30, 9]):
        crafts = {"action$craft": np.resize(["none", "none", "stick", "none", "none"], ticks)}
        write_minerl(tmp_path / f"src/run-{episode}", ticks, episode, arrays=crafts)
    dataset = convert(tmp_path / "src", tmp_path / "first", Recipe(**settings))
    runs = list(trajectories(dataset.path))
    assert [len(run) for run in runs] == [episode.steps for episode in dataset.episodes]
    assert "stick" in runs[0].actions["craft"]
    assert np.asarray(runs[0].frames).shape[1:] == dataset[:1].obs["pov"].shape[2:]

    again = convert(trajectories(dataset.path), out)
    assert again.action_names == dataset.action_names
    assert_same(again[:], dataset[:])


def test_steps_are_not_divided_or_resized_again(source, tmp_path, out):
    recipe = Recipe(frame_skip=2, images={"size": [32, 32]})
    steps = list(trajectories(convert(source, tmp_path / "first", recipe).path))
    with pytest.raises(UsageError, match="v3_run-0@1-5 is made of a dataset's steps of 2 ticks"):
        convert([steps[0][1:5]], out, Recipe(frame_skip=1))
    with pytest.raises(UsageError, match="already resized"):
        convert(steps, out, Recipe(images={"size": [16, 16]}))
    assert painted_ticks(convert([steps[0][1:5]], out, recipe)) == [[2, 4, 6, 8, 10]]


def test_lossy_frames_are_copied_or_encoded_again_on_request(source, tmp_path, out):
    lossy = convert(source, tmp_path / "lossy", compression="h264")
    assert_same_dataset(convert(trajectories(lossy.path), out), lossy)
    pieces = [run[2:5] for run in trajectories(lossy.path)]
    with pytest.raises(UsageError, match="lossy already"):
        convert(pieces, tmp_path / "cut")
    cut = convert(pieces, tmp_path / "cut", compression="h264")
    assert painted_ticks(cut) == [[2, 3, 4, 5]] * 3


def test_a_dataset_is_checked_and_is_replaced_from_itself_only_by_an_overwrite(source, out):
    convert(source, out).close()
    before = hashes(out)
    with pytest.raises(UsageError, match="is also a source"):
        convert((run[1:] for run in trajectories(out)), out)
    assert hashes(out) == before
    with convert((run[1:] for run in trajectories(out)), out, overwrite=True) as pieces:
        # MineRL's last observation repeats the frame before it.
        assert painted_ticks(pieces) == [[*range(1, ticks), ticks - 1] for ticks in (30, 9, 21)]

    with (out / "shard-00000.h5").open("r+b") as shard:
        shard.seek(50_000)
        shard.write(b"damage")
    with pytest.raises(DatasetError, match="shard-00000"):
        next(trajectories(out))


def with_speed(run):
    return run.replace(observations={"speed": np.ones(len(run) + 1)})


def without_jump(run):
    return run.replace(actions={name: run.actions[name] for name in run.actions if name != "jump"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_speed, "'speed' of v3_run-0 is missing in v3_run-1, v3_run-2"),
        (without_jump, "'jump' of v3_run-1 is missing in v3_run-0"),
        (lambda run: run.replace(frames=None), "'pov' of v3_run-1 is missing in v3_run-0"),
    ],
)
def test_a_field_must_be_changed_in_every_trajectory(source, out, change, message):
    first, *others = trajectories(source)
    with pytest.raises(UsageError, match=message):
        convert([change(first), *others], out)
    assert len(convert(map(change, [first, *others]), out).episodes) == 3


def test_a_field_that_the_dataset_has_cannot_be_removed_in_an_append(source, out):
    first, *others = trajectories(source)
    convert(others, out)
    with pytest.raises(UsageError, match="'jump' of the dataset is missing in v3_run-0"):
        convert(without_jump(first), out, append=True)


def test_pieces_of_a_recording_that_lacks_an_array_are_skipped(source, out):
    write_minerl(source / TASK / "v3_run-3", 9, 3, arrays={"action$jump": None})
    dataset = convert((with_speed(run)[1:] for run in trajectories(source)), out)
    assert [skipped.name for skipped in dataset.skipped] == ["v3_run-3@1-9"]


def test_steps_and_ticks_do_not_meet_in_an_append_or_a_merge(source, tmp_path):
    skipped = convert(source, tmp_path / "skipped")
    with edited_manifest(skipped.path) as manifest:  # Release 0.1 stored steps as ticks like this.
        for episode in manifest["episodes"]:
            episode["source_frame_skip"] = 2
    first, second, third = trajectories(skipped.path)
    of_steps = convert(first, tmp_path / "steps").path
    reshaped = convert(of_steps, tmp_path / "reshaped", Recipe(frame_stack=2)).path
    recording = write_minerl(tmp_path / "new", 9, 3)
    of_ticks = convert(recording, tmp_path / "ticks").path

    for sources, out in [(second, of_ticks), (recording, of_steps), (recording, reshaped)]:
        with pytest.raises(UsageError, match=r"steps of 2 ticks, and .* has another pace"):
            convert(sources, out, append=True)
    with pytest.raises(UsageError, match="another pace"):
        convert([of_steps, of_ticks], tmp_path / "merged")
    assert len(convert([second, third[1:]], of_steps, append=True).episodes) == 3


def test_a_function_or_an_open_dataset_is_refused_with_the_fix(source, out):
    with pytest.raises(UsageError, match="call the function"):
        convert(with_speed, out)
    with pytest.raises(UsageError, match="give its path"):
        trajectories(convert(source, out))
