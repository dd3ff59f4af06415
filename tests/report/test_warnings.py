"""Each warning names its steps, and its command removes it when pasted."""

import html
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    FIRST_RELEASE,
    cli,
    hashes,
    inspect,
    numbered,
    vpt_line,
    write_minerl,
    write_vpt,
)
from lerobot_files import paints_of, video_of

import demoprep

TICKS = 260
SIZE = (16, 16)
TREECHOP = "MineRLTreechop-v0"
ONE_SHARD = ("--shard-size", "1GB")


def record(folder, *, goal_tick=TICKS - 1, idle=(), spikes=(), success=True, reward=64):
    """A recording that is sound, but for the (first, last) idle ticks and the spikes given."""
    camera = np.ones((TICKS, 2), np.float32)
    camera[list(spikes), 1] = 100 + np.arange(len(spikes))
    for first, last in idle:
        camera[first : last + 1] = 0
    rewards = np.zeros(TICKS, np.float32)
    rewards[goal_tick] = reward
    arrays = {"action$camera": camera, "reward": rewards}
    for button in ("attack", "back", "forward", "jump", "left", "right", "sneak", "sprint"):
        arrays[f"action${button}"] = np.zeros(TICKS, np.int64)
    write_minerl(folder, TICKS, arrays=arrays, size=SIZE, success=success)


def record_every_kind(task):
    record(task / "good")
    record(task / "it's [idle] *", idle=[(21, 230)])
    record(task / "it's i too")  # The name above matches this one if it is taken for a glob.
    record(task / "-spike $HOME\t", spikes=[6, 7, 50])
    record(task / "failure", reward=0, success=False)
    record(task / "modest", success=False)
    record(task / "late", goal_tick=99)


def paste(command):
    """Run a command, and return the summary of what it wrote."""
    program, *arguments = shlex.split(command)
    out = Path(arguments[2])
    assert program == "demoprep" and not out.exists()
    result = cli(*arguments, *ONE_SHARD)
    assert result.status == 0, result.err
    assert "matches no trajectory" not in result.err
    return inspect(out.absolute())


def names(summary):
    return {episode["name"] for episode in summary["episode_list"]}


def steps_by_kind(path):
    return {warning["kind"]: warning["steps"] for warning in inspect(path)["warnings"]}


def spiky(name):
    camera = np.full((5, 2), 120, np.float32)
    return numbered(0, {"camera": camera}).replace(name=name)


def calm(name):
    return numbered(1, {"camera": np.ones((5, 2), np.float32)}).replace(name=name)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warned")
    record_every_kind(folder / TREECHOP)
    return folder


@pytest.mark.parametrize("skip", [1, 3, 4])
def test_the_steps_hold_the_ticks(recordings, out, skip):
    cli("convert", recordings, out, "--frame-skip", skip, *ONE_SHARD)
    last = (TICKS - 1) // skip
    assert steps_by_kind(out) == {
        "idle": [[21 // skip, 230 // skip]],
        "camera_spike": [[6 // skip, 7 // skip], [50 // skip, 50 // skip]],
        "no_return": [[0, last]],
        "success_mismatch": [[last, last]],
        "after_goal": [[100 // skip, last]],
    }
    if skip == 1:
        assert steps_by_kind(recordings) == steps_by_kind(out)
        assert "up to 102 (steps 6-7, 50)" in cli("inspect", out).out


def test_the_pages_commands_work_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demoprep.convert([spiky("spiky"), calm("calm")], "data").close()
    result = cli("inspect", "data", "--html", "page.html")
    assert "demoprep convert data " in result.out
    (command,) = re.findall(r"demoprep convert [^<]*", Path("page.html").read_text("utf-8"))

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert names(paste(html.unescape(command))) == {"calm"}


def test_the_pages_command_keeps_every_character_of_a_path(tmp_path):
    path = tmp_path / "a\n  <b>&'"
    demoprep.convert([spiky("spiky"), calm("calm")], path)
    cli("inspect", path, "--html", tmp_path / "page.html")
    (command,) = re.findall(r"demoprep convert [^<]*", (tmp_path / "page.html").read_text("utf-8"))
    assert names(paste(html.unescape(command))) == {"calm"}


def test_a_name_cannot_begin_a_line_of_the_text(out):
    demoprep.convert([spiky("a\n    demoprep \x1b"), calm("b")], out)
    text = cli("inspect", out).out
    assert text.count("a\\n    demoprep \\x1b") == 2
    assert text.count("\n    demoprep") == 1


def test_the_summary_counts_the_episodes_with_no_return(recordings):
    assert "; zero in 1 episode\n" in cli("inspect", recordings).out


def test_the_steps_end_at_a_cut(tmp_path, out):
    record(tmp_path / TREECHOP / "run", goal_tick=9, idle=[(10, 240)], spikes=[250], success=False)
    cli("convert", tmp_path / TREECHOP, out, "--cut-ticks", 221, "--frame-skip", 2)
    expected = {"idle": [[5, 110]], "after_goal": [[5, 110]], "success_mismatch": [[4, 4]]}
    assert steps_by_kind(out) == expected


def test_of_many_places_the_worst_eight_are_kept(tmp_path):
    record(tmp_path / "run", spikes=range(0, 200, 10))
    assert steps_by_kind(tmp_path)["camera_spike"] == [[tick, tick] for tick in range(120, 200, 10)]


@pytest.mark.parametrize("is_dataset", [False, True])
def test_each_command_removes_its_warning_and_nothing_else(tmp_path, monkeypatch, is_dataset):
    monkeypatch.chdir(tmp_path)
    path = "./-my 'data' $x"
    record_every_kind(Path("raw" if is_dataset else path, TREECHOP))
    if is_dataset:
        cli("convert", "raw", path, "--discover-macros", 1, "--frame-skip", 2, "--gray", *ONE_SHARD)
    before = inspect(path)
    assert len(before["warnings"]) == 5
    for warning in before["warnings"]:
        after = paste(warning["command"])
        others = [one["message"] for one in before["warnings"] if one is not warning]
        assert [one["message"] for one in after["warnings"]] == others
        left_out = set() if warning["kind"] == "after_goal" else {warning["episode"]}
        assert names(before) - names(after) == left_out
        if is_dataset:
            ids = [[action["name"] for action in one["actions"]] for one in (before, after)]
            assert ids[0] == ids[1]


@pytest.mark.parametrize("typed", [".", "~", "../~/"])
def test_the_new_folder_is_outside_the_source_and_never_an_old_one(tmp_path, monkeypatch, typed):
    demoprep.convert([spiky("a"), calm("b")], tmp_path / "~")
    monkeypatch.chdir(tmp_path if typed == "~" else tmp_path / "~")
    before = hashes(tmp_path / "~")
    for _ in range(2):
        assert names(paste(inspect(typed)["warnings"][0]["command"])) == {"b"}
    assert hashes(tmp_path / "~") == before


def test_namesakes_in_other_folders_stay(tmp_path):
    record(tmp_path / "src/one/run", spikes=[3])
    record(tmp_path / "src/two/run")
    assert names(paste(inspect(tmp_path / "src")["warnings"][0]["command"])) == {"two/run"}


@pytest.mark.parametrize("others", [[], ["x/run"]])
def test_no_command_takes_the_last_episode_or_a_namesake(out, others):
    demoprep.convert([spiky("run"), *map(calm, others)], out)
    (warning,) = inspect(out)["warnings"]
    assert warning["remedy"] and not warning["command"]


def test_a_macro_reward_has_to_be_given_again(out):
    demoprep.convert([spiky("a"), calm("b")], out, macro_reward=lambda total, length: total)
    (warning,) = inspect(out)["warnings"]
    assert "--macro-reward and --exclude=a" in warning["remedy"]
    assert not warning["command"]


def test_earlier_exclusions_stay(recordings, out):
    cli("convert", recordings, out, "--exclude", "good", *ONE_SHARD)
    warning = next(one for one in inspect(out)["warnings"] if one["kind"] == "no_return")
    assert [one["name"] for one in paste(warning["command"])["excluded"]] == ["good", "failure"]


@pytest.mark.parametrize(
    ("other_task", "other_reward", "flags"),
    [
        ("MineRLNavigate-v0", 100, []),
        (TREECHOP, 64, ["--frame-skip", 3]),
        (TREECHOP, 5, ["--cut", "last_reward"]),
    ],
)
def test_no_cut_is_offered_that_cannot_be_made(tmp_path, out, other_task, other_reward, flags):
    rewards = np.zeros(TICKS, np.float32)
    rewards[[99, 200]] = 64
    write_minerl(tmp_path / "src" / TREECHOP / "late", TICKS, arrays={"reward": rewards}, size=SIZE)
    other = np.zeros(TICKS, np.float32)
    other[250] = other_reward
    write_minerl(
        tmp_path / "src" / other_task / "other", TICKS, arrays={"reward": other}, size=SIZE
    )
    cli("convert", tmp_path / "src", out, *flags)
    before = inspect(out)
    (warning,) = [one for one in before["warnings"] if one["kind"] == "after_goal"]
    untouched = [one for one in before["episode_list"] if one["name"] == "other"]
    assert paste(warning["command"])["episode_list"] == untouched


def test_the_command_for_a_mixed_source_keeps_to_the_part_described(tmp_path):
    record(tmp_path / "src" / TREECHOP / "good")
    record(tmp_path / "src" / TREECHOP / "spike", spikes=[3])
    vectors = tmp_path / "src/MineRLTreechopVectorObf-v0/vectors"
    write_minerl(vectors, 9, size=SIZE)
    np.savez(vectors / "rendered.npz", **{"action$vector": np.ones((9, 64)), "reward": np.ones(9)})
    assert names(paste(inspect(tmp_path / "src")["warnings"][0]["command"])) == {"good"}


def test_many_warnings_get_few_lines_and_one_command(out):
    runs = [calm("calm"), *(spiky(f"run {number}") for number in range(50))]
    demoprep.convert(runs, out, shard_size="1GB")
    _, _, section = cli("inspect", out).out.partition("\nWarnings\n")
    *lines, command = section.splitlines()
    assert len(lines) == 10 and "and 42 more" in lines[8]
    after = paste(command)
    assert (names(after), after["warnings"]) == ({"calm"}, [])


def test_faults_in_reading_have_their_places_after_a_reshape_too(tmp_path, out):
    lines = [vpt_line(["w"])] * 12
    write_vpt(tmp_path / "src/good", lines)
    write_vpt(tmp_path / "src/short", lines, frames=8)
    write_vpt(tmp_path / "src/surplus", lines, frames=40)
    with write_vpt(tmp_path / "src/torn", lines).open("a") as log:
        log.write('{"mouse')
    (torn,) = inspect(tmp_path / "src")["warnings"]
    assert torn["steps"] == [[11, 11]]
    assert "torn" not in names(paste(torn["command"]))

    cli("convert", tmp_path / "src", out, "--jobs", 2)
    cli("convert", out, tmp_path / "skipped", "--frame-skip", 2)
    summary = inspect(tmp_path / "skipped")
    steps = {warning["episode"]: warning["steps"] for warning in summary["warnings"]}
    assert steps == {"short": [[3, 3]], "surplus": [], "torn": [[5, 5]]}
    lost_ends, _ = summary["remedies"]
    assert names(paste(lost_ends["command"])) == {"good", "surplus"}


def test_format_1_stores_no_places_and_still_gets_remedies(out):
    shutil.copytree(FIRST_RELEASE / "warned", out)
    assert "places" not in (out / "manifest.json").read_text()
    steps = steps_by_kind(out)
    assert (steps["idle"], steps["after_goal"]) == ([], [[100, TICKS - 1]])
    for group in inspect(out)["remedies"]:
        assert group["kind"] not in {one["kind"] for one in paste(group["command"])["warnings"]}


def test_no_step_is_called_sound_while_the_frames_may_be_shifted(tmp_path, out):
    write_vpt(tmp_path / "src/short", [vpt_line(["w"])] * 12, frames=8)
    (tmp_path / "src/short.mp4").write_bytes(video_of(paints_of(0, 8), fps=30))
    cli("convert", tmp_path / "src", out, "--accept-unchecked")
    text = cli("inspect", out).out
    assert "only the first 8 ticks are kept" in text and "belong to other ticks" in text
    assert "are sound" not in text
