"""Synthetic episodes as robots record them: cameras, a rate, a text, and no closing observation."""

import json
import pickle

import h5py
import numpy as np
import pytest
from films import accepted, film, shown, without
from helpers import assert_same, cli, painted, read_paint, vpt_line, write_vpt
from lerobot_files import edit_info, write_lerobot

import demoprep
from demoprep import Recipe, Trajectory, TrajectoryError, UsageError, convert, trajectories
from demoprep.replay import Replay, SequenceReplay, lanes
from demoprep.store.manifest import Manifest

SIZES = {"front": (16, 24), "images.wrist": (32, 16)}
PLAIN = {"frame_stack": 1, "actions": {"kind": "ids"}}
# By episode: its ticks, and whether it is truncated and has a closing observation.
EPISODES = [(1, True, False), (7, True, False), (6, False, False), (1, False, False)]
EPISODES += [(5, True, True), (2, True, False)]


def shots(camera, ticks):
    """A frame shows its camera's position in place of an episode."""
    return np.array([painted(list(SIZES).index(camera), tick, SIZES[camera]) for tick in ticks])


def robot(name, ticks, *, has_closing=False, **fields):
    seen = range(ticks + has_closing)
    given = {
        "actions": np.arange(ticks) % 2,
        "frames": {camera: shots(camera, seen) for camera in SIZES},
        "observations": {"state": np.array(seen, float)},
    }
    return Trajectory(name, **(given | fields))


def episodes():
    for number, (ticks, truncated, has_closing) in enumerate(EPISODES):
        fields = {"rewards": np.ones(ticks), "fps": 30, "text": f"task {number}"}
        yield robot(f"take-{number}", ticks, has_closing=has_closing, truncated=truncated, **fields)


def ticks_shown(obs):
    """The tick of each observation, on which the state and every camera must agree."""
    for position, camera in enumerate(SIZES):
        frames = obs[camera]
        which, tick = read_paint(frames if frames.ndim - 3 == obs["state"].ndim else frames[:, -1])
        assert (which == position).all()
        np.testing.assert_array_equal(tick, obs["state"])
    return obs["state"].astype(int).tolist()


def rows_of(batch):
    columns = (batch.episode.tolist(), ticks_shown(batch.obs), ticks_shown(batch.next_obs))
    return list(zip(*columns, batch.terminated.tolist(), batch.truncated.tolist(), strict=True))


def expected_rows(skip=1):
    rows = []
    for episode, (ticks, truncated, has_closing) in enumerate(EPISODES):
        seen = list(range(0, ticks, skip))
        if has_closing:
            seen.append(ticks)
        elif not truncated:
            seen.append(seen[-1])
        for step in range(len(seen) - 1):
            done = step == len(seen) - 2
            rows.append(
                (episode, *seen[step : step + 2], done and not truncated, done and truncated)
            )
    return rows


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return convert(episodes(), tmp_path_factory.mktemp("robot") / "all", Recipe(**PLAIN))


# No closing observation


@pytest.mark.parametrize("skip", [1, 2, 3])
@pytest.mark.parametrize("compression", ["none", "h264"])
def test_no_row_leads_to_a_made_up_observation(tmp_path, skip, compression):
    whole = convert(episodes(), tmp_path / "whole", Recipe(**PLAIN), compression=compression)
    recipe = Recipe(**PLAIN, frame_skip=skip)
    direct = convert(list(episodes()), tmp_path / "direct", recipe, compression=compression)
    reshaped = convert(whole.path, tmp_path / "reshaped", recipe, compression=compression)
    edited = (run.replace(success=True) for run in trajectories(direct.path))
    again = convert(edited, tmp_path / "again")
    for one in direct, reshaped, again:
        assert rows_of(one[:]) == expected_rows(skip)
        assert one.fps == 30 / skip
        assert one.cameras == tuple(SIZES)
        assert [episode.text for episode in one.episodes] == [f"task {n}" for n in range(6)]
    assert_same(direct[:], again[:])


def test_windows_columns_and_statistics_have_every_real_step(dataset):
    steps = [tick for ticks, _, _ in EPISODES for tick in range(ticks)]
    assert ticks_shown(dataset.windows()[:].obs) == [[tick] for tick in steps]
    assert dataset.column("obs/state").tolist() == steps
    assert len(dataset.clips(7)) == 1
    real = [tick for ticks, _, has_closing in EPISODES for tick in range(ticks + has_closing)]
    assert dataset.statistics()["obs/state"].mean == pytest.approx(np.mean(real))


def test_n_step_targets_stop_at_the_last_row(dataset):
    ends = {episode: (end, terminated) for episode, _, end, terminated, _ in expected_rows()}
    counts = [episode.transitions for episode in dataset.episodes]
    batch = demoprep.open(dataset.path, n_step=3, gamma=0.5)[:]
    shown = ticks_shown(batch.n_step.next_obs)
    for row, (episode, step, *_) in enumerate(expected_rows()):
        end, terminated = ends[episode]
        steps = min(3, counts[episode] - step)
        assert shown[row] == min(step + 3, end)
        assert batch.n_step.reward[row] == sum(0.5**later for later in range(steps))
        is_over = terminated and step + steps == counts[episode]
        assert batch.n_step.discount[row] == (0 if is_over else 0.5**steps)


@pytest.mark.parametrize(
    ("mode", "spans"),
    [("augment", [(0, 1), (1, 2), (0, 2), (2, 3)]), ("segment", [(0, 2), (2, 3)])],
)
def test_no_macro_holds_the_last_step(out, mode, spans):
    recipe = Recipe(**PLAIN, macros={"define": {"pair": [0, 1]}, "mode": mode})
    dataset = convert(robot("a", 4, truncated=True), out, recipe)
    assert rows_of(dataset[:]) == [(0, start, end, False, end == 3) for start, end in spans]
    assert len(demoprep.open(out, macros=False)) == 3


def steps_of(batch):
    episode = np.broadcast_to(batch.episode[:, None], batch.valid.shape)
    columns = [episode, batch.obs["state"], batch.next_obs["state"], batch.terminated]
    return list(
        zip(*(one[batch.valid].tolist() for one in [*columns, batch.truncated]), strict=True)
    )


def test_sequences_lanes_and_buffers_have_the_same_rows(dataset):
    sequences = SequenceReplay(dataset, length=3, n_step=2)
    assert steps_of(sequences[sequences.indices()]) == expected_rows()
    played = [row for batch in lanes(dataset, 3, 2) for row in steps_of(batch)]
    assert sorted(played) == expected_rows()
    replay = Replay(dataset)
    assert rows_of(replay[replay.indices()]) == expected_rows()
    blocks = [row for batch in dataset.batches(4, shuffle="blocks") for row in rows_of(batch)]
    assert sorted(blocks) == expected_rows()


def test_the_shards_own_flags_mark_the_last_rows(dataset):
    truncated = []
    for path in sorted(dataset.path.glob("*.h5")):
        with h5py.File(path) as shard:
            truncated += shard["transitions/truncated"][:].tolist()
    assert truncated == [row[-1] for row in expected_rows()]
    assert cli("verify", dataset.path).status == 0


def test_episodes_without_a_row(out):
    dataset = convert([robot(name, 1, truncated=True) for name in "ab"], out, Recipe(**PLAIN))
    assert (len(dataset), len(dataset.windows())) == (0, 2)
    with pytest.raises(UsageError, match="next observation"):
        lanes(dataset, 2, 2, epochs=None)


def test_a_cut_has_a_true_closing_observation(tmp_path):
    expected = [(0, 0, 1, False, False), (0, 1, 2, False, True)]
    recipe = Recipe(**PLAIN, episodes={"cut_ticks": 2})
    cut = convert(robot("a", 3, truncated=True), tmp_path / "cut", recipe)
    piece = convert(robot("a", 3)[:2], tmp_path / "piece", Recipe(**PLAIN))
    assert rows_of(cut[:]) == rows_of(piece[:]) == expected
    (run,) = trajectories(cut.path)
    assert ticks_shown(run.observations | run.frames | {"state": np.arange(3)}) == [0, 1, 2]


def test_append_and_merge(dataset, tmp_path):
    runs = list(episodes())
    first = convert(runs[:3], tmp_path / "first", Recipe(**PLAIN))
    second = convert(runs[3:], tmp_path / "second", first.recipe)
    assert rows_of(convert([first.path, second.path], tmp_path / "merged")[:]) == expected_rows()
    assert rows_of(convert(runs[3:], first.path, append=True)[:]) == expected_rows()


def test_gains_need_no_closing_observation():
    run = Trajectory("a", [0, 0, 0, 0], observations={"inventory.log": [0, 1, 1, 3]})
    assert run.events.tick.tolist() == [0, 2]
    assert run[[0, 2, 3]].events.amount.tolist() == [1, 2]


def test_an_agent_joins_the_demonstrations(dataset, out):
    replay = Replay(dataset, capacity=10)
    seen = [{name: shots(name, [tick])[0] for name in SIZES} | {"state": tick} for tick in range(3)]
    for tick in range(2):
        replay.add(seen[tick], action=0, reward=0, next_obs=seen[tick + 1], truncated=tick == 1)
    played = [(6, 0, 1, False, False), (6, 1, 2, False, True)]
    assert rows_of(replay[replay.indices()]) == expected_rows() + played
    own = convert(replay.trajectories(), out)
    assert (own.fps, ticks_shown(own[:].next_obs)) == (30, [1, 2])


# Cameras


def filmed(folder, count, rate=30):
    video = folder / f"front-{count}.mp4"
    film(video, range(count), rate=rate)
    return robot("a", 8, frames={"front": video, "images.wrist": shots("images.wrist", range(8))})


def test_what_went_in_comes_back(dataset):
    for given, run in zip(episodes(), trajectories(dataset.path), strict=True):
        for copy in run, pickle.loads(pickle.dumps(run)), run.replace(name="b"):
            assert (copy.fps, copy.text, copy.truncated) == (30, given.text, given.truncated)
            assert_same(copy.observations, given.observations)
            assert_same({name: np.asarray(copy.frames[name]) for name in SIZES}, given.frames)
            np.testing.assert_array_equal(list(copy.images("front")), given.frames["front"])


def test_pieces_of_a_video_beside_an_array(tmp_path, out):
    run = pickle.loads(pickle.dumps(filmed(tmp_path, 8)))
    assert run.frames["front"] == tmp_path / "front-8.mp4"
    pieces = (run[ticks].replace(truncated=True) for ticks in (slice(2), [3, 6, 7]))
    rows = rows_of(convert(pieces, out, Recipe(**PLAIN))[:])
    assert [row[:3] for row in rows] == [(0, 0, 1), (0, 1, 2), (1, 3, 6), (1, 6, 7)]


@pytest.mark.parametrize("rate", [5, 30, 120])
@pytest.mark.parametrize("count", [12, 13])
def test_a_video_of_any_rate_tells_whether_it_has_a_closing_frame(tmp_path, out, rate, count):
    film(tmp_path / "v.mp4", range(count), rate=rate)
    run = Trajectory("a", [0] * 12, frames={"pov": tmp_path / "v.mp4"}, truncated=True)
    _, ticks = read_paint(convert(run, out, strict=True)[:].next_obs["pov"][:, -1])
    assert ticks.tolist() == list(range(1, count))


# A loss of the first two has the very stamps that the delay of B-frames gives to a whole video.
@pytest.mark.parametrize("lost", [[0], [5], [0, 1, 2]])
@pytest.mark.parametrize("observations", [{}, {"state": np.zeros(12)}])
def test_a_lost_frame_is_not_taken_for_a_missing_closing_one(tmp_path, out, lost, observations):
    video = film(tmp_path / "v.mp4", without(12 + len(lost), *lost), rate=30)
    accepted(Trajectory("a", [0] * 12, None, {"pov": video}, observations), out, "lost")


def test_a_bare_video_that_is_one_frame_short_needs_evidence(tmp_path, out):
    """Nothing in the file shows whether it lacks its first frame or a closing one."""
    video = film(tmp_path / "v.mp4", range(1, 13), times=range(12))
    run = Trajectory("a", [0] * 12, frames=video, truncated=True)
    (skipped,) = convert([run, Trajectory("b", [0] * 11, frames=video)], out).skipped
    assert "need exactly 13; if none was recorded after the last action" in skipped.reason

    named = Trajectory("a", [0] * 12, frames={"pov": video}, truncated=True)
    assert not convert(
        [named, Trajectory("b", [0] * 11, frames=video)], out, overwrite=True
    ).skipped
    observed = Trajectory("a", [0] * 12, None, video, {"state": np.zeros(12)}, truncated=True)
    assert shown(convert(observed.replace(observations={}), tmp_path / "c")) == list(range(1, 13))


def test_a_first_frame_that_is_one_too_high_is_refused(tmp_path, out):
    video = film(tmp_path / "v.mp4", range(13))
    for frames in video, {"front": video}:
        with pytest.raises(demoprep.DemoprepError, match="13 frames.*need exactly 14"):
            convert(Trajectory("a", [0] * 12, frames=frames, first_frame=1), out)


def test_a_copy_keeps_the_closing_observation():
    frames = shots("front", range(4))
    blind = Trajectory("a", [0] * 3)
    assert len(blind.replace(frames=frames[:3]).frames) == 3
    with pytest.raises(TrajectoryError, match="^a: .*3 ticks need 4 frames"):
        blind.replace(frames=frames).replace(frames=frames[1:])


def test_a_video_must_agree_with_the_other_cameras(tmp_path, out):
    dataset = convert([filmed(tmp_path, 9), filmed(tmp_path, 8).replace(name="b")], out)
    (skipped,) = dataset.skipped
    assert "has 9 frames" in skipped.reason
    assert "in all cameras and fields, or in none" in skipped.reason


def test_swapped_cameras_are_no_untouched_trajectory(dataset, out):
    run = list(trajectories(dataset.path))[1]
    front, wrist = run.frames.values()
    swapped = convert(run.replace(frames={"front": wrist, "images.wrist": front}), out)
    np.testing.assert_array_equal(swapped.column("obs/front"), shots("images.wrist", range(7)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"frames": {"state": shots("front", range(3))}}, "both a camera and an observation"),
        ({"frames": {"a/b": shots("front", range(3))}}, "camera 'a/b' needs another name"),
        ({"frames": {1: shots("front", range(3))}}, "camera 1 needs another name"),
        ({"frames": {"top": None}}, r"frames\['top'\]"),
        ({"frames": {"top": shots("front", range(4))}}, "'state' has 3 rows.*'top' has 4"),
        ({"observations": {"x": [0] * 5}}, "3 actions need 4 rows, or 3"),
        ({"actions": 3}, "one value for each tick"),
        ({"fps": 0}, "fps must be"),
        ({"fps": "30"}, "fps must be"),
        ({"text": ["a", "b"]}, "one for each of the 3 actions"),
        ({"text": [1, 2, 3]}, "text must be"),
        ({"text": list("abc"), "observations": {"text": [0] * 3}}, "rename that observation"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(TrajectoryError, match=f"^take: .*{message}"):
        robot("take", 3, **fields)


def test_cameras_are_named_and_replaced(out):
    run = robot("a", 3)
    with pytest.raises(UsageError, match=r"front, images\.wrist; name one"):
        run.images()
    del run.frames["front"]
    with pytest.raises(UsageError, match="changed in place"):
        convert(run, out)
    assert len(list(run.replace(frames=run.frames).images())) == 3


# The rate and the text


def test_rates_that_differ_are_refused(tmp_path, out):
    convert(robot("slow", 3, fps=30000 / 1001), out)
    with pytest.raises(UsageError, match="fast is recorded at 30 fps, and the dataset at 29.97"):
        convert(robot("fast", 4, fps=30), out, append=True)
    with pytest.raises(UsageError, match=r"fast.* 30 fps.*slow|slow.*fast at 30"):
        convert([out, robot("fast", 4, fps=30)], tmp_path / "merged")
    assert convert(robot("alike", 4, fps=29.97), out, append=True).fps == 30000 / 1001
    assert convert(robot("unknown", 5), out, append=True).fps is None
    assert robot("a", 9, fps=30)[::3].fps == 10


def test_minecraft_has_its_own_rate(source, tmp_path, out):
    assert convert(source, out, Recipe(frame_skip=4)).fps == 5
    log = write_vpt(tmp_path / "vpt/a", [vpt_line(["w"])] * 3)
    assert convert(log.parent, tmp_path / "played").fps == 20
    assert next(trajectories(source)).fps is None


@pytest.mark.parametrize("frame_skip", [None, 1, 4])
def test_a_slices_step_divides_the_rate_of_minecraft(frame_skip, source, tmp_path, out):
    """Without a frame skip, the recordings themselves are sliced."""
    if frame_skip:
        source = convert(source, tmp_path / "steps", Recipe(frame_skip=frame_skip)).path
    rate = 20 / (frame_skip or 1)
    run = next(trajectories(source))
    assert convert(run[::2], out).fps == rate / 2
    assert run[::2][::2].fps == rate / 4
    assert convert(run[1:], tmp_path / "cut").fps == rate
    with pytest.raises(UsageError, match="their steps last differently long"):
        convert([run, run[::2]], tmp_path / "both")


def test_a_slices_step_divides_the_rate_of_vpt(tmp_path, out):
    log = write_vpt(tmp_path / "vpt/a", [vpt_line(["w"])] * 8)
    assert convert(next(trajectories(log.parent))[::4], out).fps == 5


def test_a_slice_that_was_stored_without_its_rate_is_still_recognised(source, out):
    piece = next(trajectories(source))[::2]
    convert(piece.replace(fps=None), out)
    assert len(convert(piece, out, append=True).episodes) == 1


def texts_of(dataset):
    return [dataset.enums["text"][code] for code in dataset.column("obs/text")]


def test_text_that_changes_is_observed_by_every_episode(tmp_path, out):
    runs = [robot("a", 2, text=["lift"] * 2), robot("b", 3, text=["lift", "drop", "drop"])]
    dataset = convert([*runs, robot("c", 1)], out, Recipe(**PLAIN))
    assert [episode.text for episode in dataset.episodes] == ["lift", "", ""]
    assert texts_of(dataset) == ["lift"] * 3 + ["drop"] * 2 + [""]

    grown = convert(robot("d", 1, text="wave"), out, append=True)
    assert texts_of(grown) == [*texts_of(dataset), "wave"]
    assert texts_of(convert(out, tmp_path / "copy")) == texts_of(grown)
    first, second, *_ = trajectories(out)
    pieces = convert([first.replace(text="raise"), second[1:]], tmp_path / "pieces")
    assert [episode.text for episode in pieces.episodes] == ["raise", "drop"]
    assert texts_of(pieces) == ["raise"] * 2 + ["drop"] * 2
    assert texts_of(convert(runs[0], tmp_path / "held-out", dataset.recipe)) == ["lift"] * 2


def test_a_new_text_replaces_the_observed_one(out):
    run = robot("a", 3, text=["lift", "drop", "drop"])
    copies = [run.replace(text=["x", "y", "z"]), run[1:].replace(text="put down")]
    dataset = convert(copies, out, Recipe(**PLAIN))
    assert [episode.text for episode in dataset.episodes] == ["", "put down"]
    assert texts_of(dataset) == ["x", "y", "z", "put down", "put down"]


def test_a_constant_text_that_is_padded_with_nul_is_observed(out):
    dataset = convert([robot("a", 1, text="lift\0"), robot("b", 2, text=["x", "y"])], out)
    assert texts_of(dataset) == ["lift", "x", "y"]


def test_some_recordings_may_be_given_changing_text(source, out):
    first, *others = trajectories(source)
    runs = [run.replace(text=["find"] + ["chop"] * (len(run) - 1)) for run in others]
    dataset = convert([first.replace(text="walk"), *runs], out, strict=True)
    assert texts_of(dataset)[len(first) - 1 :][:3] == ["walk", "find", "chop"]


def test_changing_text_is_merged_and_not_appended(tmp_path, out):
    convert(robot("a", 2, text="lift"), out, Recipe(**PLAIN))
    changing = robot("b", 2, text=["x", "y"], has_closing=True)
    with pytest.raises(UsageError, match="observation text.*merge"):
        convert(changing, out, append=True)
    assert sorted(texts_of(convert([out, changing], tmp_path / "all"))) == ["lift"] * 2 + ["x", "y"]


@pytest.mark.parametrize("change", [{"text": "b"}, {"fps": 5}])
def test_another_text_or_rate_is_other_content(dataset, out, change):
    run = list(trajectories(dataset.path))[1].replace(**change)
    changed = convert(run, out)
    assert (changed.episodes[0].text, changed.fps) == (run.text, run.fps)


def test_rewards_left_out_are_zero(out):
    assert convert(robot("a", 3), out)[:].raw_reward.tolist() == [0, 0, 0]
    assert json.loads(cli("inspect", out, "--json").out)["warnings"] == []


def test_what_a_robot_source_declares_reaches_every_dataset_made_from_it(tmp_path):
    def declared(dataset):
        manifest = Manifest.read(dataset.path)
        return [manifest.declaration_of(one).robot for one in manifest.episodes]

    arm = write_lerobot(tmp_path / "arm", [4], cameras=())
    other = write_lerobot(tmp_path / "other", [5], cameras=())
    edit_info(arm, {"action": {"names": ["x", "y"]}}, robot_type="arm")
    edit_info(other, robot_type="other")
    whole = convert(arm, tmp_path / "whole")
    (of_arm,) = declared(whole)
    assert of_arm.fields["controls/vector"].names == ("x", "y")

    recipe = Recipe(frame_skip=2, actions={"aggregate": {"vector": "last"}})
    reshaped = convert(whole.path, tmp_path / "reshaped", recipe)
    runs = [*trajectories(arm), *trajectories(reshaped.path)]
    pieces = [pickle.loads(pickle.dumps(run[1:].replace(text="new"))) for run in runs]
    edited = [convert(piece, tmp_path / f"piece-{n}") for n, piece in enumerate(pieces)]
    for dataset in reshaped, *edited:
        assert declared(dataset) == [of_arm]

    merged = convert([whole.path, other], tmp_path / "merged")
    for dataset in merged, convert(other, whole.path, append=True):
        assert sorted(robot.robot_type for robot in declared(dataset)) == ["arm", "other"]
