"""MineRL folders: alignment, generations, tasks, and the published files."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from films import accepted
from helpers import (
    assert_same,
    assert_same_dataset,
    inspect,
    minerl_arrays,
    pyav_frames,
    read_paint,
    video_bytes,
    write_minerl,
)
from minerl_generations import obtain_arrays

import demoprep
from demoprep import DemoprepError, Recipe, Trajectory, TrajectoryError

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.


@pytest.mark.parametrize("skip", [1, 4])
def test_frames_rewards_and_actions_belong_together(source, out, skip):
    dataset = convert(source, out, Recipe(frame_skip=skip))
    batch = dataset[:]
    ticks = np.array([30, 9, 21])[batch.episode]
    first = batch.step * skip
    episode, tick = read_paint(batch.obs["pov"])
    assert (episode == batch.episode[:, None]).all()
    assert np.array_equal(tick, np.maximum(first[:, None] + skip * np.arange(-3, 1), 0))
    # The last frame is the one before it again, as in MineRL's own loader.
    assert np.array_equal(
        read_paint(batch.next_obs["pov"][:, -1])[1], np.minimum(first + skip, ticks - 1)
    )
    for row in range(len(batch)):
        arrays = minerl_arrays(ticks[row], batch.episode[row])
        window = slice(first[row], first[row] + skip)
        assert batch.reward[row] == arrays["reward"][window].sum()
        assert batch.controls["camera"][row] == pytest.approx(
            arrays["action$camera"][window].mean(0), abs=1e-5
        )
    assert np.array_equal(batch.terminated, first + skip >= ticks)
    assert batch.obs["pov"][..., 0].mean() > batch.obs["pov"][..., 2].mean() + 30  # red, so RGB


def test_a_root_a_task_a_trajectory_or_its_file(source, tmp_path):
    task = source / "MineRLTreechop-v0"
    assert_same_dataset(convert(source, tmp_path / "a"), convert(task, tmp_path / "b"))
    for number, path in enumerate([task / "v3_run-1", task / "v3_run-1/rendered.npz"]):
        assert [e.name for e in convert(path, tmp_path / str(number)).episodes] == ["v3_run-1"]


@pytest.mark.parametrize(
    ("lead", "claimed", "first_tick", "message"),
    [
        (37, 138, 0, None),
        (37, None, 0, None),
        (0, 101, 0, None),
        (37, 139, 1, "138 frames but metadata.json says 139"),
        (37, 137, 4095, "138 frames but metadata.json says 137"),
    ],
)
def test_alignment_at_the_end(tmp_path, out, caplog, lead, claimed, first_tick, message):
    folder = write_minerl(tmp_path / "run", 100, lead=lead, true_video_frame_count=claimed)
    dataset = accepted(folder, out, message) if message else convert(folder, out)
    assert read_paint(dataset[0].obs["pov"][0, -1])[1] == first_tick
    assert message in caplog.text if message else not caplog.text


@pytest.mark.parametrize(
    ("lead", "claimed", "message"),
    [
        (37, 140, "138 frames but metadata.json says 140"),
        (37, 136, "138 frames but metadata.json says 136"),
        (-11, 90, "90 frames, but 100 ticks need 101"),
        (-11, None, "90 frames, but 100 ticks need 101"),
        (-1, 101, "100 frames, but 100 ticks need 101"),
    ],
)
def test_unknown_alignment_is_refused(tmp_path, out, lead, claimed, message):
    folder = write_minerl(tmp_path / "run", 100, lead=lead, true_video_frame_count=claimed)
    with pytest.raises(DemoprepError, match=message):
        convert(folder, out)
    assert not out.exists()


def test_the_same_play_in_every_generation(tmp_path):
    datasets = []
    for generation in 1, 3, 4:
        folder = tmp_path / f"gen{generation}/MineRLObtainDiamond-v0/run"
        count = {"true_video_frame_count": None} if generation == 1 else {}
        write_minerl(folder, 40, arrays=obtain_arrays(generation, 40), **count)
        datasets.append(convert(folder, tmp_path / f"out{generation}"))
    assert_same_dataset(datasets[0], datasets[1])
    assert_same_dataset(datasets[0], datasets[2])
    batch, arrays, enums = datasets[0][:], obtain_arrays(4, 40), datasets[0].enums
    assert np.array_equal(batch.next_obs["inventory.log"], arrays["observation$inventory$log"][1:])
    assert batch.obs["compass.angle"] == pytest.approx(arrays["observation$compass$angle"][:-1])
    held = "equipped_items.mainhand.type"
    assert np.array_equal(
        np.array(enums[held])[batch.obs[held]], arrays["observation$" + held.replace(".", "$")][:-1]
    )
    assert np.array_equal(np.array(enums["craft"])[batch.controls["craft"]], arrays["action$craft"])


def test_basalt_fields(tmp_path, out):
    arrays = {
        "action$use": np.array([0, 1, 0]),
        "action$equip": np.array(["none", "planks#4", "none"]),
        "observation$inventory$planks#4": np.arange(4),
    }
    dataset = convert(write_minerl(tmp_path / "v4_run", 3, arrays=arrays), out)
    assert dataset.action_names[dataset[1].action[0]] == "equip:planks#4"
    assert dataset[:].obs["inventory.planks#4"].tolist() == [0, 1, 2]


def test_tasks_with_different_fields_are_filled_and_say_so(source, out):
    arrays = {"action$place": np.array(["dirt"] * 4), "observation$compassAngle": np.full(5, 9.0)}
    write_minerl(source / "MineRLNavigate-v0/v3_walk", 4, arrays=arrays)
    batch = convert(source, out)[:]
    assert np.array_equal(batch.obs["compass.angle"], 9 * (batch.episode == 0))
    assert np.array_equal(batch.controls["place"], batch.episode == 0)
    assert {f["name"]: f["filled_episodes"] for f in inspect(out)["fields"]}["controls/place"] == 3


def test_vectors_and_buttons_are_refused_together(source, out):
    arrays = dict.fromkeys(minerl_arrays(4)) | {
        "reward": np.zeros(4),
        "action$vector": np.ones((4, 64)),
    }
    write_minerl(source / "MineRLTreechopVectorObf-v0/v3_run-0", 4, arrays=arrays)
    with pytest.raises(DemoprepError, match="attack, back.* vector"):
        convert(source, out)
    assert len(convert(source, out, Recipe(episodes={"include": "*VectorObf*"}))) == 4


def test_the_blacklisted_recording_is_left_out_without_failing_strict(source, out):
    write_minerl(source / "MineRLTreechop-v0/v3_tempting_capers_shapeshifter-14_0-9", 9)
    dataset = convert(source, out, strict=True)
    assert len(dataset.episodes) == 3 and "blacklists" in dataset.skipped[0].reason


def test_an_own_trajectory_with_a_video(tmp_path, out):
    (video := tmp_path / "play.mp4").write_bytes(video_bytes(2, 14, 3))
    own = [
        Trajectory(f"lead-{lead}", [0] * 10, [0] * 10, video, first_frame=lead) for lead in (0, 3)
    ]
    dataset = convert(own, out)
    assert (
        "14 frames" in dataset.skipped[0].reason and "set first_frame" in dataset.skipped[0].reason
    )
    assert read_paint(dataset[:].next_obs["pov"][:, -1])[1].tolist() == list(range(1, 11))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rewards": []}, "no steps"),
        ({"rewards": [0, np.nan]}, "NaN or infinite at tick 1"),
        ({"success": "False"}, "True or False"),
        ({"first_frame": 2}, "for a video"),
        ({"observations": {"inventory": {"log": [0] * 3}}}, "flat name"),
        ({"actions": [0]}, "2 rewards need 2 rows"),
        ({"actions": {"jump": [0, 2]}}, "must be 0 or 1"),
        ({"actions": {"camera": [1, 2]}}, "pitch, yaw"),
        ({"actions": {"a/b": [1, 2]}}, "another name"),
        ({"actions": [[1], [1, 2]]}, "different shapes"),
        ({"observations": {"x": [1]}}, "need 3 rows"),
        ({"observations": {"x": [None] * 3}}, "use numbers"),
        ({"frames": np.zeros((1, 4, 4, 3), np.uint8)}, "one more than"),
        ({"frames": np.zeros((3, 4, 4, 3))}, "uint8"),
    ],
)
def test_a_wrong_trajectory_object(arguments, message):
    with pytest.raises(TrajectoryError, match=message):
        Trajectory(**{"name": "t", "actions": [0, 1], "rewards": [0, 0]} | arguments)


def test_real_videos_give_pyavs_frames_bit_for_bit(real, tmp_path, out):
    videos, decoded = sorted((real / "video64").glob("*.mp4")), []
    for number, video in enumerate(videos):
        decoded.append(pyav_frames(video))
        folder = tmp_path / "src" / video.stem
        folder.mkdir(parents=True)
        shutil.copy(video, folder / "recording.mp4")
        np.savez(folder / "rendered.npz", **minerl_arrays(len(decoded[-1]) - 21, number))
        if number % 2:
            (folder / "metadata.json").write_text(
                json.dumps({"true_video_frame_count": len(decoded[-1])})
            )
    convert(tmp_path / "src", out, strict=True)
    dataset = demoprep.open(out, frame_stack=1)
    assert len(dataset.episodes) == len(videos) > 0
    for number, frames in enumerate(decoded):
        assert np.array_equal(dataset.subset([number])[:].obs["pov"][:, 0], frames[20:-1])


def test_real_vector_arrays(real, tmp_path, out):
    folders = sorted(real.glob("vector_obf/*/*"))
    for number, folder in enumerate(folders):
        copy = tmp_path / "src" / folder.parent.name / folder.name
        copy.mkdir(parents=True)
        for file in folder.iterdir():
            shutil.copyfile(file, copy / file.name)
        metadata = json.loads((copy / "metadata.json").read_text())
        frames = metadata["true_video_frame_count"]
        lead = frames - metadata["duration_steps"] - 1
        (copy / "recording.mp4").write_bytes(video_bytes(number, frames, lead, (16, 16)))
    dataset = convert(tmp_path / "src", out, strict=True)
    assert [(e.steps, e.raw_return, e.success) for e in dataset.episodes] == [
        (1840, 64, True),
        (2215, 64, True),
    ]
    batch, arrays = dataset.subset([1])[:], np.load(folders[1] / "rendered.npz")
    assert np.array_equal(read_paint(batch.obs["pov"][:, -1])[1], batch.step)
    assert_same(batch.obs["vector"], arrays["observation$vector"][:-1].astype(np.float32))
    centres = np.array([rule.play["vector"] for rule in dataset.recipe.fitted.actions])
    distances = np.linalg.norm(arrays["action$vector"][:, None] - centres, axis=2)
    assert len(centres) == 64 and np.array_equal(batch.action, distances.argmin(1))
    assert inspect(out)["warnings"] == []
