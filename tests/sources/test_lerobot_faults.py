"""Synthetic LeRobot datasets with faults. Each is named, and the good episodes still convert."""

import shutil
import sys

import numpy as np
import pyarrow as pa
import pytest
from helpers import cli, painted, read_paint
from lerobot_files import (
    FRONT,
    TASKS,
    V3_EPISODES,
    WRIST,
    assert_aligned,
    convert,
    data_path,
    edit_episodes,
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

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cubes"


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def set_column(path, key, values):
    table = read_table(path).drop_columns([key])
    write_table(path, table.append_column(key, pa.array(values)))


def action_with(cell):
    return lambda path: set_column(path, "action", [[1.0, 1.0]] * 4 + [cell] + [[1.0, 1.0]] * 7)


def filmed(frames):
    return lambda path: path.write_bytes(video_of(paints_of(1, frames)))


FAULTS = {
    "missing video": (video_path, lambda path: path.unlink(), ".mp4 is missing"),
    "video pointer": (video_path, lambda path: path.write_bytes(POINTER), "Git LFS pointer"),
    "empty video": (video_path, lambda path: path.write_bytes(b""), ".mp4 is empty"),
    "cut video": (video_path, cut, "cut short"),
    "short video": (video_path, filmed(11), "11 frames for the episode's 12 rows"),
    "one frame": (video_path, filmed(1), "1 frame for the episode's 12 rows"),
    "missing table": (data_path, lambda path: path.unlink(), ".parquet is missing"),
    "table pointer": (data_path, lambda path: path.write_bytes(POINTER), "Git LFS pointer"),
    "cut table": (data_path, cut, ".parquet is damaged or cut short"),
    "NaN": (data_path, action_with([1.0, np.nan]), "NaN or infinite at tick 4"),
    "null": (data_path, action_with(None), "row 4 of 12"),
    "ragged": (data_path, action_with([1.0]), "row 4 of 12"),
    "two in one": (
        data_path,
        lambda path: set_column(path, "frame_index", [*range(6)] * 2),
        "falls from 5 to 0 at row 6",
    ),
}


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_costs_only_its_episode(root, out, fault, version):
    path_of, spoil, words = FAULTS[fault]
    spoil(path_of(write_lerobot(root, version=version, per_file=1), 1, version))
    (line,) = [line for line in convert(root, out).err.splitlines() if line.startswith("skipped")]
    assert line.startswith("skipped cubes/episode_000001: ")
    assert words in line
    assert_aligned(out, {0: 9, 2: 10})


def test_a_broken_camera_costs_nothing_unless_it_is_wanted(root, out):
    write_lerobot(root, cameras=[FRONT, WRIST])
    video_path(root, 0, key=WRIST).write_bytes(POINTER)
    convert(root, out, "--strict", "--camera", "*front")
    assert assert_aligned(out).cameras == ("images.front",)


def test_inspect_names_all_unpaired_episodes_at_once(root):
    write_lerobot(root, version="v2.1")
    filmed(5)(video_path(root, 0, "v2.1"))
    filmed(7)(video_path(root, 2, "v2.1"))
    shown = " ".join(cli("inspect", root).out.split())
    assert "5 frames for the episode's 9 rows" in shown
    assert "7 frames for the episode's 10 rows" in shown


def test_a_short_episode_takes_no_frame_of_the_next(root, out):
    write_lerobot(root)
    write_bytes(
        video_path(root, 0), video_of(paints_of(0, 9) + paints_of(1, 10) + paints_of(2, 10))
    )
    times = [(0.0, 0.9), (0.9, 2.1), (1.9, 2.9)]
    keys = [f"videos/{FRONT}/from_timestamp", f"videos/{FRONT}/to_timestamp"]
    edit_episodes(root, lambda e: e | dict(zip(keys, times[e["episode_index"]], strict=True)))
    assert "10 frames for the episode's 12 rows" in convert(root, out).err
    assert_aligned(out, {0: 9, 2: 10})


@pytest.mark.parametrize(
    ("lengths", "accepted"), [([9, 11, 10], 2), ([9, 13, 10], 3), ([10, 13, 11], 3)]
)
def test_frames_lost_or_added_at_an_unknown_place(root, out, lengths, accepted):
    write_lerobot(root, [9, 12, 10, 8], per_file=3, cameras=[FRONT, WRIST])
    paints = [one for episode, rows in enumerate(lengths) for one in paints_of(episode, rows, 1)]
    write_bytes(video_path(root, 0, key=WRIST), video_of(paints))
    errors = convert(root, out).err
    assert errors.count("skipped cubes/") == 3
    assert errors.count(f"{sum(lengths)} frames for the 31 rows of 3 episodes") == accepted
    assert "--accept-unchecked" in errors
    assert_aligned(out, {3: 8})

    convert(root, out, "--overwrite", "--accept-unchecked")
    assert len(demoprep.open(out).episodes) == accepted + 1
    assert cli("convert", root, out, "--overwrite", "--accept-unchecked", "--strict").status == 1
    convert(root, out, "--overwrite", "--strict", "--camera", "*front")
    assert_aligned(out, {0: 9, 1: 12, 2: 10, 3: 8})


def test_different_parts_of_a_download_are_not_paired(root, out):
    write_lerobot(root, [9] * 4, per_file=2)
    for path in [root / V3_EPISODES, data_path(root, 0), video_path(root, 1)]:
        path.unlink()
    result = cli("convert", root, out)
    assert result.status == 1
    assert f"its video of {FRONT} is missing" in result.err


def test_a_shared_video_gives_the_episodes_before_its_cut(root, out):
    write_lerobot(root)
    parts = [video_of(paints_of(n, rows)) for n, rows in enumerate([9, 12, 10])]
    write_bytes(video_path(root, 0), joined(parts)[:-30])
    assert "the file is cut short" in convert(root, out).err
    assert_aligned(out, {0: 9, 1: 12})


def test_without_times_the_counts_must_add_up(root, out):
    write_lerobot(root)
    (root / V3_EPISODES).unlink()
    filmed(40)(video_path(root, 0))
    result = cli("convert", root, out)
    assert result.status == 1
    assert "40 frames for the 31 rows of 3 episodes" in result.err


def test_stamps_that_do_not_rise_pair_nothing(root, out):
    write_lerobot(root, version="v2.1")
    set_column(data_path(root, 1, "v2.1"), "timestamp", [0.0] * 12)
    filmed(20)(video_path(root, 1, "v2.1"))
    assert "no rising time stamps" in convert(root, out).err
    assert_aligned(out, {0: 9, 2: 10})


def test_a_partial_download_is_completed_by_an_append(root, out):
    write_lerobot(root, [9, 12, 10, 8, 7], per_file=2)
    data_path(root, 0).unlink()
    video_path(root, 2).unlink()
    assert convert(root, out).err.count("is missing") == 3
    assert_aligned(out, {2: 10, 3: 8})
    write_lerobot(root, [9, 12, 10, 8, 7], per_file=2)
    convert(root, out, "--append")
    assert_aligned(out, {2: 10, 3: 8, 0: 9, 1: 12, 4: 7})


def test_an_episode_in_two_files_is_not_halved(root, out):
    table = read_table(data_path(write_lerobot(root, cameras=()), 0))
    write_table(data_path(root, 0), table.slice(0, 15))
    write_table(data_path(root, 1), table.slice(15))
    assert "its rows are in several places" in convert(root, out).err
    assert_aligned(out, {0: 9, 2: 10})


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_cut_image_is_named(root, out, suffix):
    write_lerobot(root, version="v2.1", codec=suffix)
    cells = image_column([painted(1, row) for row in range(12)], suffix).to_pylist()
    cells[5]["bytes"] = cells[5]["bytes"][:-60]
    set_column(data_path(root, 1, "v2.1"), FRONT, cells)
    assert f"row 5 of '{FRONT}'" in convert(root, out).err
    assert_aligned(out, {0: 9, 2: 10})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda root: (root / "meta/info.json").write_bytes(POINTER), "Git LFS pointer"),
        (lambda root: cut(root / "meta/info.json"), "meta/info.json is not valid JSON"),
        (lambda root: shutil.rmtree(root / "data"), "file-000.parquet is missing"),
        (lambda root: video_path(root, 0).write_bytes(POINTER), "Git LFS pointer"),
        (lambda root: write_lerobot(root, columns=lambda *_: {"action": None}), "'action.NAME'"),
    ],
)
def test_a_dataset_with_nothing_to_read_says_why(root, out, spoil, words):
    spoil(write_lerobot(root))
    result = cli("convert", root, out)
    assert result.status == 1
    assert words in result.err
    assert "recording.mp4" not in result.err


def test_without_pyarrow_the_extra_is_named(root, out, monkeypatch):
    write_lerobot(root)
    for name in [name for name in sys.modules if name.startswith("demoprep.sources.lerobot")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "demoprep[lerobot]" in cli("convert", root, out).err


def keep_rows(root, rows):
    """Leave episode 1 of a dataset of version 2.1 with these of its 12 rows."""
    path = data_path(root, 1, "v2.1")
    write_table(path, read_table(path).take(rows))


@pytest.mark.parametrize("cameras", [(), [FRONT]])
@pytest.mark.parametrize("lacking", [(), ["frame_index"]])
def test_rows_lost_within_an_episode_are_not_bridged(root, out, cameras, lacking):
    write_lerobot(root, version="v2.1", cameras=cameras, columns=lambda *_: dict.fromkeys(lacking))
    keep_rows(root, [0, 1, 2, 3, 7, 8, 9, 10, 11])
    errors = convert(root, out).err
    assert "skipped cubes/episode_000001: it has 9 rows, and is listed with 12" in errors
    assert "row 4 does not follow" in errors
    assert_aligned(out, {0: 9, 2: 10})

    convert(root, out, "--overwrite", "--accept-unchecked")
    assert [one.steps for one in demoprep.open(out).episodes] == [9, 9, 10]


@pytest.mark.parametrize("per_file", [1, 3])
def test_lost_rows_shift_no_frame_where_no_end_is_listed(root, out, per_file):
    write_lerobot(root, per_file=per_file)
    edit_episodes(root, lambda e: {key: e[key] for key in e if "to_timestamp" not in key})
    path = data_path(root, 2 // per_file)
    table = read_table(path)
    write_table(path, table.take([*range(len(table) - 8), len(table) - 2, len(table) - 1]))
    assert "row 2 does not follow" in convert(root, out).err
    assert_aligned(out, {0: 9, 1: 12})

    edit_episodes(root, lambda e: e | {"length": 4} if e["episode_index"] == 2 else e)
    convert(root, out, "--overwrite")
    _, ticks = read_paint(steps_of(out).obs["images.front"][-4:, 0])
    assert ticks.tolist() == [0, 1, 8, 9]


def test_a_row_written_twice_is_no_step(root, out):
    keep_rows(write_lerobot(root, version="v2.1", cameras=()), [0, 1, 2, *range(2, 12)])
    assert "row 3 does not follow" in convert(root, out).err
    assert_aligned(out, {0: 9, 2: 10})


def test_rows_without_numbers_or_stamps_must_be_as_many_as_listed(root, out):
    lacking = dict.fromkeys(["frame_index", "timestamp"])
    write_lerobot(root, version="v2.1", cameras=(), columns=lambda *_: lacking)
    keep_rows(root, list(range(9)))
    assert "--accept-unchecked" in convert(root, out).err
    assert_aligned(out, {0: 9, 2: 10})


@pytest.mark.parametrize("cameras", [(), [FRONT]])
def test_a_table_without_its_last_rows_is_shortened(root, out, cameras):
    keep_rows(write_lerobot(root, version="v2.1", cameras=cameras), list(range(9)))
    assert "is shortened" in cli("convert", root, out, "--strict").err
    convert(root, out, "--overwrite")
    assert_aligned(out, {0: 9, 1: 9, 2: 10})


@pytest.mark.parametrize(("cameras", "listed"), [((), 5), ([FRONT], 5), ([FRONT], 99)])
def test_a_stale_length_costs_nothing(root, out, cameras, listed):
    edit_episodes(write_lerobot(root, cameras=cameras), lambda entry: entry | {"length": listed})
    convert(root, out, "--strict")
    assert_aligned(out)


def test_rows_that_were_removed_with_their_frames_are_sound(root, out):
    rows = [0, 1, 2, 7, 8, 11]
    keep_rows(write_lerobot(root, version="v2.1"), rows)
    write_bytes(video_path(root, 1, "v2.1"), video_of([(1, row) for row in rows]))
    convert(root, out, "--strict")
    assert demoprep.open(out).column("controls/vector")[9:15, 1].tolist() == rows


@pytest.mark.parametrize(
    ("numbers", "listed"), [([7] * 12, []), ([0] * 6 + [7] * 6, []), ([0] * 6 + [7] * 6, TASKS[:1])]
)
def test_an_episode_does_not_lose_its_instruction(root, out, numbers, listed):
    write_lerobot(root, per_file=1)
    set_column(data_path(root, 1), "task_index", numbers)
    edit_episodes(root, lambda e: e | {"tasks": listed} if e["episode_index"] == 1 else e)
    skipped = "skipped cubes/episode_000001: meta/tasks has no text for its task 7"
    assert skipped in convert(root, out).err
    assert [one.text for one in assert_aligned(out, {0: 9, 2: 10}).episodes] == [TASKS[0]] * 2

    tasks = {"task_index": [0, 7], "task": TASKS}
    write_table(root / "meta/tasks.parquet", pa.table(tasks))
    convert(root, out, "--overwrite", "--strict")


def test_tasks_without_any_text_keep_their_numbers(tmp_path, root, out):
    write_lerobot(root)
    (root / "meta/tasks.parquet").unlink()
    (root / V3_EPISODES).unlink()
    convert(root, out, "--strict")
    dataset = assert_aligned(out)
    numbers = [0] * 9 + [1] * 12 + [0] * 10
    assert [one.text for one in dataset.episodes] == ["", "", ""]
    assert dataset.column("extras/task_index").tolist() == numbers
    exported = demoprep.export(dataset, tmp_path / "export", "lerobot")
    assert read_table(data_path(exported, 0))["extras.task_index"].to_pylist() == numbers


def test_a_done_within_an_episode_does_not_cut_it(root, out):
    def columns(episode, rows):
        return {"next.done": np.isin(range(rows), [3, 4, 11])}

    convert(write_lerobot(root, columns=columns), out)
    assert [one.terminated for one in assert_aligned(out).episodes] == [False, True, False]
