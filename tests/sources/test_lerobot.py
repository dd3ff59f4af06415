"""LeRobot datasets whose data is sound, whatever their metadata says. Most are synthetic."""

import functools
import json
import pickle
import shutil
import subprocess
import sys

import av
import numpy as np
import pyarrow as pa
import pytest
from helpers import cli, pack, painted, read_paint, write_minerl
from lerobot_files import (
    FPS,
    FRONT,
    TASKS,
    V2_DATA,
    V2_VIDEO,
    V3_EPISODES,
    WRIST,
    assert_aligned,
    convert,
    data_path,
    edit_episodes,
    edit_info,
    image_column,
    joined,
    paints_of,
    read_table,
    steps_of,
    video_of,
    video_path,
    write_bytes,
    write_lerobot,
    write_table,
)

import demoprep
from demoprep.media import h264
from demoprep.recipe.sections import Images
from demoprep.shaping.images import shape_image
from demoprep.sources.lerobot import tables

START = f"videos/{FRONT}/from_timestamp"
STOP = f"videos/{FRONT}/to_timestamp"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cubes"


@pytest.mark.parametrize(
    ("version", "codec"),
    [
        ("v2.0", "libx264"),
        ("v2.1", "libsvtav1"),
        ("v2.1", ".jpg"),
        *(("v3.0", codec) for codec in ["libsvtav1", "libx264", "libx265", "mpeg4", ".png"]),
    ],
)
def test_every_layout(root, out, version, codec):
    write_lerobot(root, version=version, codec=codec, cameras=[FRONT, WRIST], per_file=2)
    result = convert(root, out, "--strict")
    assert "warning" not in result.err and "note: cubes" not in result.err
    dataset = assert_aligned(out)
    assert dataset.cameras == ("images.front", "images.wrist")
    assert dataset.fps == FPS
    assert [one.name for one in dataset.episodes] == [f"cubes/episode_00000{n}" for n in range(3)]
    assert [one.text for one in dataset.episodes] == [TASKS[0], TASKS[1], TASKS[0]]
    assert not dataset[:].terminated.any()


def test_no_images(root, out):
    convert(write_lerobot(root, cameras=()), out)
    assert assert_aligned(out).cameras == ()


def test_png_is_exact(root, out):
    convert(write_lerobot(root, [3], codec=".png"), out)
    frames = steps_of(out).obs["images.front"][:, 0]
    np.testing.assert_array_equal(frames, [painted(0, row) for row in range(3)])


def test_keys_and_dtypes(root, out):
    def columns(episode, rows):
        numbers = np.arange(rows)
        return {
            "action": None,
            "actions": pa.array([[0.1, 0.2]] * rows),
            "action.gripper": numbers.astype(np.float32),
            "state": numbers.astype(np.float32),
            "state.grid": pa.array([[[1.5, 2], [3, 4], [5, row]] for row in range(rows)]),
            "observation.mode": ["slow"] * rows,
            "force": pa.array([[row] for row in range(rows)], pa.list_(pa.int16())),
            "next.reward": pa.array([[row / 2] for row in range(rows)]),
            "next.done": (numbers == rows - 1) & (episode > 0),
            "next.truncated": (numbers == rows - 1) & (episode == 2),
            "next.success": (numbers == 3) & (episode == 1),
        }

    convert(write_lerobot(root, cameras=["image"], columns=columns), out)
    runs = list(demoprep.trajectories(root))
    assert [run.truncated for run in runs] == [True, False, True]
    assert [run.success for run in runs] == [False, True, False]
    run = runs[0]
    assert {name: (one.dtype, one.shape) for name, one in run.actions.items()} == {
        "vector": (np.float64, (9, 2)),
        "gripper": (np.float32, (9,)),
    }
    assert set(run.observations) == {"state", "observation.state", "state.grid", "mode"}
    assert run.observations["state.grid"][4].tolist() == [[1.5, 2], [3, 4], [5, 4]]
    assert set(run.extras) == {"force", "next.truncated"}
    assert (run.extras["force"].dtype, run.extras["force"].shape) == (np.int16, (9, 1))
    assert run.rewards.tolist() == [row / 2 for row in range(9)]
    assert demoprep.open(out).cameras == ("image",)


def test_minecrafts_names_mean_nothing_to_a_robot(root, out):
    values = {
        "action.left": [[0.5, -2.0]] * 3,
        "action.forward": [0.0, 1.0, 0.0],
        "action.camera": [[0.1, 0.2, 0.3]] * 3,
        "observation.inventory.x": [0.0, 1.0, 2.0],
    }
    convert(write_lerobot(root, [3], cameras=(), columns=lambda *_: values), out, "--strict")
    steps = steps_of(out)
    for key, expected in values.items():
        found = {**steps.controls, **steps.obs}[key][:, 0]
        assert (found.dtype, found.tolist()) == (np.float64, expected)
    (run,) = demoprep.trajectories(root)
    assert not len(run.events)


def test_minecraft_keeps_its_names_through_an_export(tmp_path, root, out):
    actions = {"forward": [1, 0], "camera": [[0, 7.25], [-4.5, 0]]}
    run = demoprep.Trajectory("a", actions, observations={"inventory.log": [0, 1, 1]}, fps=20)
    demoprep.convert([run], out, demoprep.Recipe(), jobs=1)
    demoprep.export(demoprep.open(out), root, format="lerobot")
    (back,) = demoprep.trajectories(root)
    assert {name: back.actions[name].tolist() for name in actions} == actions
    assert "inventory.log" in back.observations


def test_the_manifest_has_the_original_keys_and_names(root, out):
    convert(write_lerobot(root), out)
    (declared,) = json.loads((out / "manifest.json").read_text())["plan"]["declared"].values()
    assert declared["robot"] == {
        "fields": {
            "controls/vector": {"key": "action", "names": ["episode", "row"]},
            "obs/images.front": {"key": FRONT, "names": []},
            "obs/state": {"key": "observation.state", "names": ["a", "b", "c"]},
        },
        "robot_type": "synthetic",
        "tasks": {},
        "speeds": [],
    }


def test_a_task_that_changes_is_an_observation(root):
    write_lerobot(root, [4], columns=lambda episode, rows: {"task_index": [0, 0, 1, 1]})
    (run,) = demoprep.trajectories(root)
    assert run.observations["text"].tolist() == [TASKS[0], TASKS[0], TASKS[1], TASKS[1]]


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("a column was unpickled",)


def test_what_cannot_be_read_is_named_once_and_left_out(root, out):
    def columns(episode, rows):
        return {
            "notes": [pickle.dumps(Explosive())] * rows,
            "operator": ["someone"] * rows,
            "boxes": [[1.0] * (row % 3) for row in range(rows)],
            "action.base": pa.array([[]] * rows, pa.list_(pa.float32())),
            "next.reward": np.full(rows, np.nan),
            "observation.paths": [f"{row}.png" for row in range(rows)],
            "observation.effort": np.full(rows, np.nan),
            "observation.range": image_column([np.full((8, 8), 999, np.uint16)] * rows),
        }

    write_lerobot(root, cameras=[FRONT, "said.depth", "found.depth", "gone"], columns=columns)
    edit_info(root, {"said.depth": {"dtype": "video", "info": {"video.is_depth_map": True}}})
    edit_info(root, {"observation.paths": {"dtype": "image"}})
    deep = video_of(paints_of(0, 31), "libx265", pixels="gray12le")
    write_bytes(video_path(root, 0, key="found.depth"), deep)
    video_path(root, 0, key="gone").rename(video_path(root, 0, key="gone").with_suffix(".bak"))
    write_bytes(video_path(root, 0, key="undeclared"), deep)

    result = convert(root, out, "--strict")
    left_out = ["notes", "operator", "boxes", "observation.effort", "observation.range"]
    left_out += ["action.base", "next.reward", "observation.paths"]
    for key in [*left_out, "said.depth", "found.depth", "gone", "undeclared"]:
        assert result.err.count(f" {key}") == 1, key
    assert assert_aligned(out).cameras == ("images.front",)
    assert not steps_of(out).extras


def without(*parts):
    return lambda entry: {key: entry[key] for key in entry if not key.endswith(parts)}


def other_templates(root):
    edit_info(root, data_path="data/{episode_file}.parquet", video_path="{oops")


def templates_of_version_2(root):
    edit_info(root, codebase_version="v2.1", data_path=V2_DATA, video_path=V2_VIDEO)


def stray_tables(root):
    write_table(root / "data/chunk-000/index.parquet", pa.table({"episode_index": [0, 1]}))
    write_table(root / "data/old/file-000.parquet", read_table(data_path(root, 0)).slice(0, 5))


def tasks_as_pandas_index(root):
    table = pa.table({"task_index": [1, 0], "__index_level_0__": TASKS[::-1]})
    write_table(root / "meta/tasks.parquet", table)


def stale_list_of_version_2(root):
    (root / "meta/episodes.jsonl").write_text('{"episode_index": 0, "length": 99}\n')
    (root / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "stale"}\n')


def late_clock(root):
    paints = paints_of(0, 9) + paints_of(1, 12) + paints_of(2, 10)
    write_bytes(video_path(root, 0), video_of(paints, first_stamp=2))


SLIPS_OF_VERSION_3 = {
    "other templates": other_templates,
    "templates of version 2": templates_of_version_2,
    "video for videos": lambda root: (root / "videos").rename(root / "video"),
    "a short folder": lambda root: (root / "videos" / FRONT).rename(root / "videos/front"),
    "stray tables": stray_tables,
    "no file indices": lambda root: edit_episodes(root, without("chunk_index", "file_index")),
    "no times": lambda root: edit_episodes(root, without("_timestamp")),
    "no ends": lambda root: edit_episodes(root, without("to_timestamp")),
    "all start at 0": lambda root: edit_episodes(root, lambda e: e | {START: 0.0}),
    "sums of floats": lambda root: edit_episodes(root, lambda e: e | {START: e[START] + 1e-6}),
    "ends too late": lambda root: edit_episodes(root, lambda e: e | {STOP: e[STOP] + 0.5}),
    "ends at the last frame": lambda root: edit_episodes(root, lambda e: e | {STOP: e[STOP] - 0.1}),
    "times of a merge": lambda root: edit_episodes(
        root, lambda e: e | {START: e[START] + 0.5, STOP: e[STOP] + 0.5}
    ),
    "no list": lambda root: (root / V3_EPISODES).unlink(),
    "an unfinished list": lambda root: (root / V3_EPISODES).write_bytes(b"PAR1 and no more"),
    "no tasks": lambda root: (root / "meta/tasks.parquet").unlink(),
    "tasks as pandas' index": tasks_as_pandas_index,
    "both versions' lists": stale_list_of_version_2,
    "wrong numbers": lambda root: edit_info(root, fps=10.0, total_episodes=77, chunks_size=0),
    "a late clock": late_clock,
    "another rate": lambda root: write_bytes(
        video_path(root, 0), video_of(paints_of(0, 9) + paints_of(1, 12) + paints_of(2, 10), fps=30)
    ),
}


@pytest.mark.parametrize("slip", SLIPS_OF_VERSION_3)
def test_wrong_metadata_of_version_3(root, out, slip):
    SLIPS_OF_VERSION_3[slip](write_lerobot(root))
    result = convert(root, out, "--strict")
    assert "paired by time" not in result.err
    dataset = assert_aligned(out)
    assert dataset.cameras == ("images.front",)
    assert [one.text for one in dataset.episodes] == [TASKS[0], TASKS[1], TASKS[0]]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_files_of_version_2_with_few_columns(root, out, version):
    lacking = dict.fromkeys(["frame_index", "index", "task_index", "timestamp"])
    stale = {"episode_index": None}
    write_lerobot(root, version="v2.1", columns=lambda episode, rows: lacking | stale)
    edit_info(root, codebase_version=version, data_path=None, video_path="{chunk_index}/{x}")
    lines = [json.dumps({"episode_index": n, "tasks": [n % 2]}) for n in range(3)]
    (root / "meta/episodes.jsonl").write_text("\r\n\r\n".join(lines), "utf-8-sig")
    convert(root, out, "--strict")
    assert [one.text for one in assert_aligned(out).episodes] == [TASKS[0], TASKS[1], TASKS[0]]


@pytest.mark.parametrize("per_file", [1, 3])
def test_videos_of_version_3_beside_rows_of_version_2(tmp_path, root, out, per_file):
    shutil.rmtree(write_lerobot(root, version="v2.1") / "videos")
    (write_lerobot(tmp_path / "other", per_file=per_file) / "videos").rename(root / "videos")
    convert(root, out, "--strict")
    assert assert_aligned(out).cameras == ("images.front",)


@pytest.mark.parametrize("kept", [{0: 9, 2: 10}, {0: 9, 1: 12}, {1: 12, 2: 10}])
def test_an_episode_that_was_deleted_leaves_its_frames(root, out, kept):
    for path in [data_path(write_lerobot(root), 0), root / V3_EPISODES]:
        table = read_table(path)
        write_table(path, table.filter(np.isin(table["episode_index"].to_pylist(), list(kept))))
    assert "paired by time" not in convert(root, out, "--strict").err
    assert_aligned(out, kept)


def test_measured_times_count_although_the_totals_agree(root, out):
    write_lerobot(root)
    write_bytes(
        video_path(root, 0), video_of(paints_of(0, 8) + paints_of(1, 12) + paints_of(2, 11))
    )
    times = [0.0, 0.8, 2.0, 3.1]
    edit_episodes(
        root, lambda e: e | {START: times[e["episode_index"]], STOP: times[e["episode_index"] + 1]}
    )
    convert(root, out)
    assert_aligned(out, {1: 12, 2: 10})


def test_videos_that_roll_over_by_themselves_need_no_file_indices(tmp_path, root, out):
    shutil.rmtree(write_lerobot(root) / "videos")
    (write_lerobot(tmp_path / "other", per_file=2) / "videos").rename(root / "videos")
    edit_episodes(root, without("chunk_index", "file_index", "_timestamp"))
    convert(root, out, "--strict")
    assert assert_aligned(out).cameras == ("images.front",)


def test_a_template_without_the_camera_is_not_used_for_two(root, out):
    write_lerobot(root, version="v2.1", cameras=[FRONT, WRIST])
    edit_info(root, video_path=V2_VIDEO.replace("{video_key}", FRONT))
    convert(root, out, "--strict")
    assert len(assert_aligned(out).cameras) == 2


def test_a_renumbered_file_goes_by_its_name(root, out):
    write_lerobot(root, version="v2.1", columns=lambda _, rows: {"episode_index": [0] * rows})
    convert(root, out, "--strict")
    assert_aligned(out)


def test_a_template_of_its_own(root, out):
    write_lerobot(root, version="v2.1")
    (root / "films").mkdir()
    for episode in range(3):
        video_path(root, episode, "v2.1").rename(root / f"films/{FRONT}-{episode}.mp4")
    edit_info(root, video_path="films/{video_key}-{episode_index}.mp4")
    convert(root, out, "--strict")
    assert assert_aligned(out).cameras == ("images.front",)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_equal_counts_pair_by_position_whatever_the_stamps(root, out, version):
    def slow(episode, rows):
        return {"timestamp": np.arange(rows) * (0.15 if episode == 1 else 0.1) + 0.1}

    write_lerobot(root, version=version, columns=slow)
    shown = cli("inspect", root)
    assert shown.out.count("fell behind") == 1
    assert "0.55 s" in shown.out
    convert(root, out, "--strict")
    assert_aligned(out)


def test_other_counts_pair_by_time(root, out):
    write_lerobot(root, [8, 8])
    write_bytes(video_path(root, 0), video_of(paints_of(0, 20) + paints_of(1, 20), fps=25))
    assert "20 frames for the episode's 8 rows" in convert(root, out).err
    episodes, ticks = read_paint(steps_of(out).obs["images.front"][:, 0])
    assert episodes.tolist() == [0] * 8 + [1] * 8
    assert ticks.tolist() == [0, 2, 5, 7, 10, 12, 15, 17] * 2


@pytest.mark.parametrize("codec", ["libx264", "libx265", ".png"])
def test_pieces_read_their_own_frames(root, out, codec):
    write_lerobot(root, codec=codec)
    pieces = [run[start:] for run in demoprep.trajectories(root) for start in range(8)]
    demoprep.convert(pieces[::-1], out, jobs=1)
    steps = steps_of(out)
    paint = np.stack(read_paint(steps.obs["images.front"][:, 0]), axis=1)
    np.testing.assert_array_equal(paint, steps.controls["vector"][:, 0])


def test_a_folder_of_several_datasets_with_workers(tmp_path, out):
    write_lerobot(tmp_path / "all/a/train", [9])
    write_lerobot(tmp_path / "all/b/train", [8], "v2.1")
    pack(write_lerobot(tmp_path / "packed", [7]), tmp_path / "all/zipped.zip")
    convert(tmp_path / "all", out, "--strict", "--jobs", 2)
    names = [one.name.removesuffix("/episode_000000") for one in demoprep.open(out).episodes]
    assert names == ["a/train", "b/train", "zipped"]


def test_another_programs_info_is_no_dataset(tmp_path, out):
    write_minerl(tmp_path / "src/run", 5)
    write_bytes(tmp_path / "src/meta/info.json", b'{"name": "other"}')
    convert(tmp_path / "src", out, "--strict")


@pytest.mark.parametrize("codec", ["libx264", ".png"])
def test_append_knows_the_episodes_of_a_file_that_has_grown(root, out, codec):
    def write(lengths):
        write_lerobot(root, lengths, codec=codec)
        if codec == "libx264":  # As LeRobot does, join the episodes' videos by copying packets.
            parts = [video_of(paints_of(n, rows)) for n, rows in enumerate(lengths)]
            write_bytes(video_path(root, 0), joined(parts))

    write([9, 12])
    convert(root, out)
    write([9, 12, 10])
    convert(root, out, "--append")
    assert_aligned(out)


@pytest.mark.parametrize("what", ["action", "video", "task"])
def test_append_notices_other_content(root, out, what):
    convert(write_lerobot(root), out)
    if what == "action":
        write_lerobot(root, columns=lambda _, rows: {"action": [[0.5, 1.0]] * rows})
    elif what == "video":
        write_bytes(video_path(root, 0), video_of(paints_of(5, 31)))
    else:
        write_table(root / "meta/tasks.parquet", pa.table({"task": ["wave", "bow"]}))
    result = cli("convert", root, out, "--append")
    assert result.status == 1
    assert "cubes/episode_000000" in result.err


def test_shared_files_are_read_about_once_in_each_pass(root, out, monkeypatch):
    def noise(episode, rows):
        return {"noise": list(np.random.default_rng(episode).random((rows, 1000)))}

    write_lerobot(root, [20] * 40, columns=noise)
    counts = {"frames": 0, "bytes": 0}
    decode, read = h264.decode, tables._Unopened.read

    def counted(key, function):
        def call(*arguments):
            result = function(*arguments)
            counts[key] += len(result)
            return result

        return call

    monkeypatch.setattr(h264, "decode", counted("frames", decode))
    monkeypatch.setattr(tables._Unopened, "read", counted("bytes", read))
    convert(root, out)
    assert_aligned(out, dict.fromkeys(range(40), 20))
    assert counts["frames"] < 1.3 * 800
    assert counts["bytes"] < 10 * data_path(root, 0).stat().st_size


def test_it_needs_no_peer_and_leaves_no_thread(root, out):
    write_lerobot(root, codec="libsvtav1")
    program = """
import sys, psutil, av, pyarrow, scipy.linalg, demoprep
sys.modules.update(pandas=None, torch=None, lerobot=None, PIL=None, cv2=None)
before = psutil.Process().num_threads()
demoprep.convert(*sys.argv[1:], jobs=1)
assert psutil.Process().num_threads() == before
"""
    subprocess.run([sys.executable, "-c", program, root, out], check=True)


@pytest.mark.parametrize("name", ["g1/v21", "g1/v30", "gr00t_v20", "internvla_v21", "droid_v30"])
def test_real_datasets_equal_a_plain_loop(real, out, name):
    root = real / "robots" / name
    convert(root, out, "--strict", "--size", "32x32")
    steps = steps_of(out)
    table = pa.concat_tables(map(read_table, sorted(root.glob("data/*/*.parquet"))))
    fields = {f"action.{name}": values for name, values in steps.controls.items()}
    fields |= {f"observation.{name}": values for name, values in steps.obs.items()}
    fields |= {**steps.obs, **steps.extras, "action": steps.controls.get("vector")}
    for key in table.column_names:
        if key.startswith(("action", "observation.", "state.")):
            kind = getattr(table[key].type, "value_type", table[key].type)
            assert fields[key].dtype == pa.array([], kind).to_numpy(zero_copy_only=False).dtype
            assert fields[key][:, 0].tolist() == table[key].to_pylist()

    cameras = demoprep.open(out).cameras
    assert len(cameras) == (3 if name == "internvla_v21" else 1)
    for camera in cameras:
        # Both forms of g1 hold the same frames, so those are decoded once.
        filmed = root.with_name("v21") if name == "g1/v30" else root
        videos = sorted(filmed.glob(f"videos/**/*{camera}/**/*.mp4"))
        count, expected = every_tenth_frame(tuple(videos))
        assert count == len(table)
        np.testing.assert_array_equal(steps.obs[camera][::10, 0], expected)


@functools.cache
def every_tenth_frame(videos):
    """The number of frames in these videos, and every tenth at 32x32."""
    count = 0
    images = []
    for video in videos:
        with av.open(str(video)) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for frame in container.decode(video=0):
                if count % 10 == 0:
                    image = frame.to_ndarray(format="rgb24")
                    images.append(shape_image(image, Images(size=(32, 32))))
                count += 1
    return count, images
