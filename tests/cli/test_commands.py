import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    BUTTONS,
    COMMAND,
    SAMPLE_DATA,
    cli,
    hashes,
    inspect,
    minerl_arrays,
    write_minerl,
)

import demoprep


def test_convert_prints_results_and_progress_apart(source, out):
    result = subprocess.run([*COMMAND, "convert", source, out], capture_output=True, text=True)
    assert result.returncode == 0
    assert "transitions   60" in result.stdout and "frames/s" not in result.stdout
    assert "63.0/63.0" in result.stderr and "frames/s" in result.stderr
    quiet = cli("convert", source, out, "--quiet", "--overwrite")
    assert (quiet.status, quiet.out, quiet.err) == (0, "", "")


def test_flags_override_the_recipe(source, tmp_path, out):
    (tmp_path / "r.toml").write_text('frame_skip = 3\ngamma = 0.5\n[episodes]\ncut = "goal"\n')
    flags = "--frame-skip 2 --frame-stack 3 --macro a=0,1 --macro b=1,1 --macro-mode segment"
    flags += " --macro-bonus 0.2 --reward scale:2 --reward sign --goal-return 9 --top 2 --size 8x4"
    assert cli("convert", source, out, "--recipe", tmp_path / "r.toml", *flags.split()).status == 0
    assert demoprep.open(out).recipe.replace(fitted=None) == demoprep.Recipe(
        frame_skip=2,
        frame_stack=3,
        gamma=0.5,
        episodes={"cut": "goal", "goal_return": 9, "top": 2},
        images={"size": [8, 4]},
        macros={"mode": "segment", "define": {"a": ["0", "1"], "b": ["1", "1"]}},
        reward={"macro_bonus": 0.2, "steps": ["scale:2", "sign"]},
    )


def test_a_macro_reward_from_a_file(source, tmp_path, out):
    (file := tmp_path / "mine.py").write_text(
        "SIZE = 7\ndef f(total, length):\n    return SIZE * length\n"
    )
    flags = ["--macro", "m=0,0", "--macro-reward", f"{file}:f", "--jobs", 2]
    assert cli("convert", source, out, "--recipe", "intro-bc", *flags).status == 0
    file.write_text("raise SystemExit('opening must not run this')")
    batch = demoprep.open(out, frame_stack=1)[:]
    assert set(batch.reward[batch.duration == 2]) == {14}
    assert "hand it over again" in cli("convert", out, tmp_path / "again").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert SRC OUT --frame-stak 2", "--frame-stack"),
        ("convert SRC OUT --frame-stack 0", "--frame-stack must be"),
        ("convert SRC OUT --gamma x", "--gamma"),
        ("convert SRC OUT --jobs 0", "--jobs must be"),
        ("convert SRC OUT --macro chop", "write it like"),
        ("convert SRC OUT --macro m=forwrd,forward --recipe dqfd", "did you mean 'forward'"),
        ("convert SRC OUT --macro-mode segmnt", "did you mean 'segment'"),
        ("convert SRC OUT --reward double", "--reward"),
        ("convert SRC OUT --size big", "like 84x84"),
        ("convert SRC OUT --shard-size lots", "like 256MB"),
        ("convert SRC OUT --recipe dqdf", "did you mean 'dqfd'"),
        ("convert SRC OUT --recipe FILE", "not valid TOML"),
        ("convert SRC OUT --macro-reward nowhere.py:f", "no file nowhere.py"),
        ("convert SRC FILE", "is a file"),
        ("convert FILE OUT", "is no folder"),
        ("convert nowhere OUT", "nowhere does not exist"),
        ("inspect nowhere", "nowhere does not exist"),
        ("verify nowhere", "nowhere"),
        ("recipe nowhere", "is no preset"),
        ("covnert", "covnert"),
    ],
)
def test_a_wrong_call_gets_one_line(source, tmp_path, out, arguments, message):
    (file := tmp_path / "file").write_text("not = = toml")
    paths = {"SRC": source, "OUT": out, "FILE": file}
    result = cli(*(paths.get(word, word) for word in arguments.split()))
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err and not out.exists()


def test_help_imports_no_heavy_library():
    script = """
import sys
from demoprep.cli import main
for arguments in ["--help"], ["convert", "--help"]:
    try:
        main(arguments)
    except SystemExit:
        pass
assert not {"numpy", "h5py", "av", "scipy", "tqdm"} & set(sys.modules)
import demoprep.replay
demoprep.convert, demoprep.open
assert not {"torch", "gymnasium", "minari", "dask", "cv2"} & set(sys.modules)
"""
    assert b"--frame-stack" in subprocess.check_output([sys.executable, "-c", script])


def test_inspect_a_dataset(source, out):
    cli("convert", source, out, "--recipe", "intro-bc", "--macro", "m=forward,forward")
    summary, dataset = inspect(out), demoprep.open(out)
    batch = dataset[:]
    assert [summary[key] for key in ("episodes", "steps", "transitions", "shards")] == [
        3,
        60,
        len(batch),
        3,
    ]
    assert summary["lengths"] == {"min": 9, "median": 21, "mean": 20, "max": 30}
    assert summary["returns"]["max"] == sum(range(2000, 2021))
    assert summary["bytes"] == sum(path.stat().st_size for path in out.glob("*.h5"))
    assert [action["name"] for action in summary["actions"]] == dataset.action_names
    shares = np.bincount(batch.action, minlength=8) / len(batch)
    assert [action["share"] for action in summary["actions"]] == pytest.approx(shares)
    assert summary["unlabelled"]["steps"] == 60 - np.sum(batch.duration == 1) > 0
    camera = np.concatenate(
        [minerl_arrays(n, e)["action$camera"] for e, n in enumerate([30, 9, 21])]
    )
    (field,) = (field for field in summary["fields"] if field["name"] == "controls/camera")
    assert (field["shape"], field["min"], field["max"]) == ([2], camera.min(), camera.max())
    assert sum(summary["camera"]["yaw"]) == 60
    text = cli("inspect", out).out
    assert all(
        part in text for part in ["m (macro: forward, forward)", "v3_run-2", "(1, 64, 64, 3)"]
    )


def test_inspect_a_source_foretells_the_dataset(source, out):
    (source / "MineRLTreechop-v0/v3_run-1/rendered.npz").write_bytes(b"")
    before = inspect(source)
    after = inspect(demoprep.convert(source, out).path)
    for summary in (before, after):
        for entry in [*summary["warnings"], *summary["remedies"]]:
            assert summary["path"] in entry.pop("command")
    differing = {key for key in before if before[key] != after[key]}
    assert differing == {"path", "kind", "format_version", "shards", "bytes", "compression"}
    assert "v3_run-1: rendered.npz is empty" in cli("inspect", source).out


def test_inspect_a_root_whose_tasks_cannot_be_combined(source):
    arrays = dict.fromkeys(minerl_arrays(4)) | {
        "reward": np.zeros(4),
        "action$vector": np.ones((4, 64)),
    }
    write_minerl(source / "MineRLTreechopVectorObf-v0/v3_obf", 4, arrays=arrays)
    summary = inspect(source)
    assert summary["episodes"] == 3
    assert summary["skipped"][0]["name"] == "v3_obf" and "vector" in summary["skipped"][0]["reason"]


def test_warnings_about_doubtful_episodes(tmp_path, out):
    def write(name, ticks, rewards, success, task="MineRLObtainDiamond-v0", **actions):
        reward = np.zeros(ticks)
        reward[list(rewards)] = list(rewards.values())
        arrays = {f"action${key}": value for key, value in actions.items()} | {"reward": reward}
        write_minerl(
            tmp_path / "src" / task / name, ticks, arrays=arrays, success=success, size=(16, 16)
        )

    write("fine", 30, {29: 1571}, "True")
    write("died", 30, {3: 35}, "True")
    write("modest", 30, {29: 1571}, "False")
    write("nothing", 30, {}, "False")
    write("lingers", 214, {49: 1571}, "True")
    write("spike", 30, {3: 1}, "False", camera=np.eye(30, 2) * 300)
    write(
        "idle",
        1000,
        {3: 1},
        "False",
        camera=np.zeros((1000, 2)),
        **dict.fromkeys(BUTTONS, np.zeros(1000)),
    )
    write("cave", 30, {}, False, task="MineRLBasaltFindCave-v0")
    demoprep.convert(tmp_path / "src", out)
    for path in tmp_path / "src", out:
        summary, text = inspect(path), cli("inspect", path).out
        assert [(w["episode"], w["kind"]) for w in summary["warnings"]] == [
            ("died", "success_mismatch"),
            ("idle", "idle"),
            ("lingers", "after_goal"),
            ("modest", "success_mismatch"),
            ("nothing", "no_return"),
            ("spike", "camera_spike"),
        ]
        assert (summary["longest_idle"], summary["zero_returns"]) == (1000, 2)
        assert all(w["message"] in text for w in summary["warnings"]) and "164 ticks" in text


def test_inspect_reads_no_column(source, out, monkeypatch):
    demoprep.convert(source, out)
    monkeypatch.delattr("h5py.File")
    monkeypatch.delattr("mmap.mmap")
    assert inspect(out)["transitions"] == 60


def test_sample_data_is_what_sample_writes(tmp_path):
    assert cli("sample", tmp_path / "new").status == 0
    old, new = sorted(SAMPLE_DATA.glob("*/*")), sorted(tmp_path.glob("new/*/*"))
    assert [path.name for path in old] == [path.name for path in new]
    for one, other in zip(old, new, strict=True):
        assert hashes(one)["metadata.json"] == hashes(other)["metadata.json"]
    assert sum(path.stat().st_size for path in SAMPLE_DATA.rglob("*")) < 2_000_000
    assert cli("sample", tmp_path / "new").status == 1


def test_the_samples_pictures_actions_and_rewards_belong_together(out):
    batch = demoprep.convert(SAMPLE_DATA, out, demoprep.Recipe(frame_stack=1), strict=True)[:]

    def is_cracked(obs):
        middle = obs["pov"][:, 0, 26:50, 12:52].astype(int)
        return (np.abs(middle - [236, 208, 150]).sum(-1) < 50).sum((1, 2)) > 60

    paid = batch.reward > 0
    assert paid.sum() == 8 * 8 and batch.controls["attack"][paid].all()
    assert is_cracked(batch.obs)[paid].all()
    assert not is_cracked(batch.next_obs)[paid & ~batch.done].any()
    assert batch.obs["pov"][batch.step == 0].std((1, 2, 3, 4)).min() > 20  # not the gray lobby


def test_macro_flags_name_the_macros_that_they_replace(source, tmp_path):
    first = cli("convert", source, tmp_path / "a", "--macro", "one=0,0", "--macro", "two=0,1")
    assert "replaces" not in first.err
    for given in [tmp_path / "a"], [source, "--recipe", tmp_path / "a"]:
        result = cli("convert", *given, tmp_path / "b", "--macro", "two=0,1", "--overwrite")
        assert "to keep one, give" in result.err
        assert list(demoprep.open(tmp_path / "b").macros) == ["two"]


def test_another_recipe_is_refused_with_its_keys(source, out):
    cli("convert", source, out)
    refused = cli("convert", source, out, "--gray", "--frame-skip", "2")
    assert "recipe (frame_skip = 1, not 2, images.gray = False, not True)" in refused.err


def test_a_folder_of_datasets_points_to_them(source, tmp_path):
    cli("convert", source, tmp_path / "all/one")
    (tmp_path / "all/foreign").mkdir()
    (tmp_path / "all/foreign/manifest.json").write_text("{}")
    assert f"give its own folder: {tmp_path / 'all/one'}" in cli("inspect", tmp_path / "all").err


def test_a_flags_value_may_start_with_a_minus_and_may_not_be_left_out(source, out):
    result = cli("convert", source, out, "--macro", "pair=0,0", "--macro-bonus", "-0.1")
    assert result.status == 0, result.err
    assert demoprep.open(out).recipe.reward.macro_bonus == -0.1
    result = cli("convert", source, out, "--gamma", "--jobs")
    assert result.status == 2 and "'--gamma'" in result.err
