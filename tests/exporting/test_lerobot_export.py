"""LeRobot exports, read with PyArrow and PyAV. tests/peer reads them with lerobot itself."""

import json
import tracemalloc
from dataclasses import replace

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from exporting.arms import (
    FORMATS,
    LENGTHS,
    SIZES,
    arm,
    convert_arms,
    frames_of,
    listed,
    meta,
    psnr,
    table_of,
    texts_of,
)
from helpers import (
    assert_same,
    cli,
    numbered,
    painted,
    pyav_frames,
    read_paint,
    vpt_line,
    write_vpt,
)

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.exporting.lerobot import part, statistics, versions

EPISODES = range(len(LENGTHS))
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    return convert_arms(tmp_path_factory.mktemp("arms"))


@pytest.fixture(scope="module", params=FORMATS)
def exported(request, arms, tmp_path_factory):
    return demoprep.export(arms, tmp_path_factory.mktemp("export"), request.param)


@pytest.fixture
def export(tmp_path):
    def export(sources, recipe="raw", **options):
        dataset = demoprep.convert(sources, tmp_path / "dataset", recipe)
        return demoprep.export(dataset, tmp_path / "export", "lerobot", **options)

    return export


def columns_of(episode):
    source = arm(episode)
    return {
        "action": source.actions["vector"],
        **{f"observation.{name}": source.observations[name] for name in ("state", "touch")},
        **source.extras,
        "next.reward": source.rewards.astype(np.float32),
    }


def joined(key):
    return np.concatenate([columns_of(episode)[key] for episode in EPISODES])


def videos_of(folder, key):
    return sorted(path for path in folder.rglob("*.mp4") if key in path.parts)


def assert_figures(figures, values):
    values = values.astype(float).reshape(len(values), *values.shape[1:] or (1,))
    assert figures["count"] == [len(values)]
    expected = {name: getattr(np, name)(values, axis=0) for name in ("min", "max", "mean", "std")}
    expected |= {name: np.quantile(values, share, axis=0) for name, share in QUANTILES.items()}
    for name, numbers in expected.items():
        assert np.shape(figures[name]) == numbers.shape
        np.testing.assert_allclose(figures[name], numbers, atol=1e-9)


def test_values_and_their_types(exported):
    table = table_of(exported)
    features = meta(exported, "info")["features"]
    assert table.keys() == {key for key in features if features[key]["dtype"] != "video"}
    for key in columns_of(0):
        values = joined(key)
        assert np.array_equal(table[key], values), key
        assert features[key]["dtype"] == values.dtype.name
        assert features[key]["shape"] == list(values.shape[1:] or (1,))
    assert table["action.tool"] == [tool for n in EPISODES for tool in arm(n).actions["tool"]]


def test_positions_ends_and_tasks(exported):
    table = table_of(exported)
    tasks = listed(exported, "tasks")
    assert [task["task_index"] for task in tasks] == [0, 1, 2]
    places = [(episode, step) for episode in EPISODES for step in range(LENGTHS[episode])]
    assert table["index"] == list(range(len(places)))
    for row, (episode, step) in enumerate(places):
        assert (table["episode_index"][row], table["frame_index"][row]) == (episode, step)
        assert table["timestamp"][row] == np.float32(step / 30)
        assert table["next.done"][row] == table["next.success"][row] == ((episode, step) == (2, 13))
        assert tasks[table["task_index"][row]]["task"] == texts_of(episode)[step]
    for number, episode in enumerate(listed(exported, "episodes")):
        assert (episode["name"], episode["length"]) == (f"take-{number}", LENGTHS[number])
        assert sorted(episode["tasks"]) == sorted(set(texts_of(number)))
    assert "observation.text" not in table


@pytest.mark.parametrize("camera", SIZES)
def test_frames(exported, camera):
    frames = np.concatenate(list(map(pyav_frames, videos_of(exported, f"observation.{camera}"))))
    expected = np.concatenate([frames_of(camera, n, range(LENGTHS[n])) for n in EPISODES])
    assert frames.shape == expected.shape and psnr(frames, expected) > 40

    figures = meta(exported, "stats")[f"observation.{camera}"]
    for name in ("min", "max", "mean", "std"):
        channels = getattr(np, name)(expected / 255, axis=(0, 1, 2))
        np.testing.assert_allclose(figures[name], channels.reshape(3, 1, 1), atol=0.02)


def test_statistics(exported):
    by_episode = listed(exported, "episodes")
    if (exported / "meta/episodes_stats.jsonl").exists():
        by_episode = listed(exported, "episodes_stats")
    for key in ("action", "observation.touch", "is_helped", "next.reward"):
        assert_figures(meta(exported, "stats")[key], joined(key))
        for number, row in enumerate(by_episode):
            flat = {name.removeprefix(f"stats/{key}/"): value for name, value in row.items()}
            assert_figures(row["stats"][key] if "stats" in row else flat, columns_of(number)[key])


def test_a_round_trip(arms, exported, out):
    back = demoprep.convert(exported, out, "raw")
    assert (back.cameras, back.fps, back.enums) == (arms.cameras, arms.fps, arms.enums)
    for ours, theirs in zip(arms.episodes, back.episodes, strict=True):
        assert replace(theirs, name=ours.name, task=ours.task, group=ours.group) == ours
    before, after = arms.windows()[:], back.windows()[:]
    assert_same(before, after, ignore=[f"obs/{camera}" for camera in SIZES])
    for camera in SIZES:
        assert psnr(after.obs[camera][:, 0], before.obs[camera][:, 0]) > 40


def source_with(export, renamed):
    """A LeRobot dataset with other keys than an export's, whose components have names."""
    run = Trajectory("a", np.ones((3, 2)), observations={"state": np.ones((3, 2))}, fps=5)
    folder = export(run)
    (file,) = folder.glob("data/*/*.parquet")
    table = pq.ParquetFile(file).read()
    pq.write_table(table.rename_columns(renamed), file)
    info = meta(folder, "info") | {"robot_type": "so101"}
    for old, new in renamed.items():
        info["features"][new] = info["features"].pop(old) | {"names": [f"{new}-x", f"{new}-y"]}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def test_the_keys_and_the_names_of_a_source_come_back(export, out, tmp_path):
    source = source_with(export, {"action": "actions", "observation.state": "state"})
    again = demoprep.export(demoprep.convert(source, out), tmp_path / "again", "lerobot")
    assert meta(again, "info") == meta(source, "info")


def test_a_key_or_names_that_do_not_fit_stay_behind(export, out, tmp_path):
    source = source_with(export, {"action": "actions", "observation.state": "observation/state"})
    (run,) = demoprep.trajectories(source)
    dataset = demoprep.convert(run.replace(actions=np.ones((3, 5))), out)
    features = meta(demoprep.export(dataset, tmp_path / "again", "lerobot"), "info")["features"]
    assert (features["actions"]["shape"], features["actions"]["names"]) == ([5], None)
    assert len(features["observation.state"]["names"]) == 2


def test_an_observed_enum_comes_back(export, out):
    modes = ["walk", "swim", "walk"]
    folder = export(Trajectory("a", np.ones((3, 2)), observations={"mode": modes}, fps=5))
    back = demoprep.convert(folder, out)
    assert [back.enums["mode"][code] for code in back.column("obs/mode")] == modes


def test_gr00ts_annotations_name_the_same_tasks(real, out, tmp_path):
    source = real / "robots/gr00t_v20"
    dataset = demoprep.convert(source, out, Recipe(episodes={"include": ["*3"]}))
    folder = demoprep.export(dataset, tmp_path / "export", "lerobot-v2.1")
    tasks = [row["task"] for row in listed(folder, "tasks")]
    table = table_of(folder)
    for key in ("task_index", "annotation.human.action.task_description"):
        assert {tasks[number] for number in table[key]} == {dataset.episodes[0].text}
    assert {tasks[number] for number in table["annotation.human.validity"]} == {"valid"}


def test_only_the_quantiles_of_many_rows_come_from_a_sample(export, monkeypatch):
    monkeypatch.setattr(statistics, "_HELD_VALUES", 2000)
    values = np.linspace(0, 1, 20_000)
    runs = [Trajectory(f"run-{n}", run[:, None]) for n, run in enumerate(np.split(values, [500]))]
    figures = meta(export(runs, fps=50), "stats")["action"]
    for name in ("min", "max", "mean", "std"):
        assert figures[name] == pytest.approx([getattr(values, name)()])
    for name, share in QUANTILES.items():
        assert figures[name] == pytest.approx([share], abs=0.03)


def test_statistics_pass_over_nan(export):
    run = Trajectory("a", np.ones((3, 2)), extras={"x": [[1, np.nan], [np.nan] * 2, [3, np.nan]]})
    figures = meta(export(run, fps=5), "stats")["x"]
    np.testing.assert_equal([figures["mean"], figures["q50"]], [[2, np.nan]] * 2)


def test_full_files_and_chunks_roll_over(arms, out, monkeypatch):
    monkeypatch.setattr(part, "DATA_MEGABYTES", 1e-9)
    monkeypatch.setattr(versions, "CHUNK_PARTS", 2)
    demoprep.export(arms, out, "lerobot")
    assert table_of(out)["index"] == list(range(sum(LENGTHS)))
    places = []
    for number, episode in enumerate(listed(out, "episodes")):
        video = "videos/observation.images.top"
        chunk, file = episode[f"{video}/chunk_index"], episode[f"{video}/file_index"]
        frames = pyav_frames(out / f"{video}/chunk-{chunk:03d}/file-{file:03d}.mp4")
        assert read_paint(frames)[0].tolist() == [number] * LENGTHS[number]
        assert episode[f"{video}/from_timestamp"] == 0
        assert episode["dataset_from_index"] == sum(LENGTHS[:number])
        places.append((episode["data/chunk_index"], episode["data/file_index"]))
    assert places == [(0, 0), (0, 1), (1, 0)]


def test_short_episodes_never_lie_where_float32_times_are_coarse(export):
    folder = export([numbered(number, [0, 1] * 15) for number in range(5)], fps=0.1)
    video = "videos/observation.pov"
    episodes = listed(folder, "episodes")
    assert [episode[f"{video}/to_timestamp"] for episode in episodes] == [300, 600, 300, 600, 300]
    assert [episode[f"{video}/file_index"] for episode in episodes] == [0, 0, 1, 1, 2]


def test_the_pixels_of_a_long_episode_take_little_memory(out, tmp_path):
    steps = 4000
    frames = np.zeros((steps, 4, 4, 3), np.uint8)
    frames[: steps // 4] = 255
    run = Trajectory("a", np.ones((steps, 2)), frames=frames, fps=20)
    dataset = demoprep.convert(run, out, "raw")
    tracemalloc.start()
    try:
        folder = demoprep.export(dataset, tmp_path / "export", "lerobot")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 60e6
    np.testing.assert_allclose(meta(folder, "stats")["observation.pov"]["mean"], 0.25)


def test_large_frames_keep_their_brightness(export):
    colours = np.random.default_rng(0).integers(20, 236, size=(2, 16, 16, 3), dtype=np.uint8)
    frames = colours.repeat(16, axis=1).repeat(16, axis=2)
    folder = export(Trajectory("a", np.ones((2, 2)), frames=frames, fps=5))
    assert pyav_frames(*folder.rglob("*.mp4")).mean() == pytest.approx(frames.mean(), abs=0.4)


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 7, 1), (256, 256, 1), (257, 256, 3)])
def test_any_frame_keeps_its_size_and_its_levels(export, shape):
    frames = np.broadcast_to(np.array([0, 77, 255], np.uint8).reshape(3, 1, 1, 1), (3, *shape))
    folder = export(Trajectory("a", np.ones((3, 2)), frames=frames, fps=5))
    (video,) = folder.rglob("*.mp4")
    decoded = pyav_frames(video)
    assert decoded.shape == (3, *shape[:2], 3)
    assert np.abs(decoded - frames.astype(int)).max() <= 2
    assert meta(folder, "info")["features"]["observation.pov"]["shape"] == [*shape[:2], 3]
    assert meta(folder, "stats")["observation.pov"]["max"] == [[[1]]] * 3


def test_only_the_chosen_episodes_and_fields(arms, out):
    dataset = demoprep.open(arms.path, fields=["obs/wrist", "controls/vector"]).subset([0, 2])
    demoprep.export(dataset, out, "lerobot")
    table = table_of(out)
    keys = [key for key in meta(out, "info")["features"] if not key.endswith("index")]
    own = ["next.reward", "next.done", "next.success", "timestamp"]
    assert keys == ["observation.wrist", "action", *own]
    assert table["episode_index"] == [0] * 9 + [1] * 14
    assert np.array_equal(table["action"], np.delete(joined("action"), 9, axis=0))
    assert_figures(meta(out, "stats")["action"], np.array(table["action"]))
    tasks = listed(out, "tasks")
    assert [tasks[index]["task"] for index in table["task_index"]] == texts_of(0) + texts_of(2)
    assert len(dataset[:].reward)  # It is still open.


def test_minecraft_gets_one_action_of_all_its_controls(export):
    actions = {"forward": [1, 0], "camera": [[0, 7.25], [-4.5, 0]], "craft": ["none", "stick"]}
    held = {"equipped_items.mainhand.type": ["none", "none", "stone_axe"]}
    frames = np.array([painted(0, tick) for tick in range(3)])
    folder = export(Trajectory("a", actions, [0, 1], frames, held), Recipe(), fps=20)
    features = meta(folder, "info")["features"]
    table = table_of(folder)
    rows = [dict(zip(features["action"]["names"], row, strict=True)) for row in table["action"]]
    assert [{name: value for name, value in row.items() if value} for row in rows] == [
        {"forward": 1, "camera.yaw": 7.25, "craft=none": 1},
        {"camera.pitch": -4.5, "craft=stick": 1},
    ]
    assert features["action"]["dtype"] == "float32"
    assert {name: table[f"action.{name}"] for name in actions} == actions
    key = "observation.equipped_items.mainhand.type"
    assert [features[key]["categories"][code] for code in table[key]] == ["none", "none"]
    assert read_paint(pyav_frames(*folder.rglob("*.mp4")))[1].tolist() == [0, 1]


def test_vpt_keeps_its_null_steps_and_has_no_ids(export, tmp_path):
    log = write_vpt(tmp_path / "run", [vpt_line(), vpt_line(["space"], dx=999)])
    folder = export(log, "vpt")
    dataset = demoprep.open(tmp_path / "dataset")
    table = table_of(folder)
    assert table["action.jump"] == [0, 1]
    assert {key for key in table if key.startswith("action.")} == {
        f"action.{name}" for name in next(iter(demoprep.trajectories(log))).actions
    }
    assert meta(folder, "info")["fps"] == dataset.fps == 20


def test_a_frame_skip_lowers_the_rate(export):
    folder = export(numbered(0, [0, 1] * 5, fps=20), Recipe(frame_skip=3))
    assert meta(folder, "info")["fps"] == 20 / 3
    assert table_of(folder)["observation.tick"] == [0, 3, 6, 9]
    with av.open(str(*folder.rglob("*.mp4"))) as video:
        assert [frame.time for frame in video.decode()] == pytest.approx([0, 0.15, 0.3, 0.45])


def test_without_a_rate_the_stamps_count_steps(out, tmp_path):
    demoprep.convert(Trajectory("a", np.ones((3, 2))), out, "raw")
    result = cli("export", out, tmp_path / "steps", "--format", "lerobot")
    assert "has no rate" in result.err and "1 episode, 3 rows" in result.out
    assert table_of(tmp_path / "steps")["timestamp"] == [0, 1, 2]
    assert meta(tmp_path / "steps", "info")["video_path"] is None
    assert meta(tmp_path / "steps", "info")["features"]["timestamp"]["unit"] == "step"
    assert demoprep.convert(tmp_path / "steps", tmp_path / "back").fps is None

    assert not cli("export", out, tmp_path / "timed", "--format", "lerobot", "--fps", 4).err
    assert table_of(tmp_path / "timed")["timestamp"] == [0, 0.25, 0.5]
    assert "unit" not in meta(tmp_path / "timed", "info")["features"]["timestamp"]


@pytest.mark.parametrize(("fps", "message"), [(25, "has 30 steps a second"), (0, "fps must be")])
def test_a_wrong_rate_is_refused(arms, out, fps, message):
    with pytest.raises(demoprep.UsageError, match=message):
        demoprep.export(arms, out, "lerobot", fps=fps)


def test_an_extra_never_takes_a_key_that_means_something_else(export):
    names = ("timestamp", "task", "action.noise", "state", "next.truncated", "own")
    extras = {name: [5, 6] for name in names}
    table = table_of(export(Trajectory("a", np.ones((2, 2)), extras=extras, fps=1)))
    assert table["timestamp"] == [0, 1] and table["own"] == [5, 6]
    assert all(table[f"extras.{name}"] == [5, 6] for name in extras.keys() - {"own"})


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({"index": [1], "extras.index": [2]}, "would both be extras.index"),
        ({"deep": np.ones((1,) * 7)}, "extras/deep has the shape"),
    ],
)
def test_what_lerobot_cannot_hold_is_refused(export, extras, message):
    with pytest.raises(demoprep.UsageError, match=message):
        export(Trajectory("a", np.ones((1, 2)), extras=extras, fps=1))


def test_an_unknown_success_is_not_called_a_failure(out, tmp_path):
    runs = [numbered(0, [0], success=True, fps=1), numbered(1, [1], fps=1)]
    demoprep.convert(runs, out)
    assert "no next.success" in cli("export", out, tmp_path / "x", "--format", "lerobot").out
    assert "next.success" not in table_of(tmp_path / "x")


@pytest.mark.filterwarnings("error")
def test_the_statistics_are_of_the_finite_values(export):
    distance = [np.inf, 1, 3, -np.inf]
    folder = export(Trajectory("a", np.ones((4, 2)), extras={"distance": distance}, fps=1))
    assert table_of(folder)["distance"] == distance
    found = meta(folder, "stats")["distance"]
    expected = {"min": 1, "max": 3, "mean": 2, "std": 1, "q01": 1.02, "q50": 2, "q99": 2.98}
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)
