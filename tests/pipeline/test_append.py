"""`--append`: which recordings are added, under which names and settings, and with which fields."""

import builtins
import io
import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from by_hand import read_manifest
from helpers import (
    assert_same,
    assert_same_dataset,
    cli,
    flip_bit,
    hashes,
    id_episodes,
    inspect,
    numbered,
    pack,
    play,
    read_paint,
    stamps,
    video_bytes,
    vpt_line,
    write_minerl,
    write_vpt,
)

import demoprep
from demoprep import DatasetError, DemoprepError, Recipe, Trajectory, UsageError

TASK = "MineRLTreechop-v0"
FORMAT_1 = Path(__file__).parents[1] / "data/format-1"


def names(dataset):
    return [episode.name for episode in dataset.episodes]


def append(sources, out, recipe=None, **options):
    """What one call adds goes into one shard, which is quicker to write than several."""
    return demoprep.convert(sources, out, recipe, append=True, shard_size="1GB", **options)


def write_busy(folder, ticks, episode):
    """A recording with no idle tick, for which the fit of `source` has no id."""
    return write_minerl(folder, ticks, episode, arrays={"action$forward": np.ones(ticks, int)})


def every_file(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def no_decoding(monkeypatch):
    def forbid():
        monkeypatch.setattr("av.open", lambda *_, **__: pytest.fail("a video was opened"))

    return forbid


@pytest.fixture
def settled(monkeypatch):
    """Trust the stamps of files that were written a moment ago."""
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 10**10)


@pytest.mark.parametrize(
    ("compression", "only_new"), [("none", False), ("gzip", True), ("h264", False)]
)
def test_old_rows_stay_and_new_ones_follow(source, tmp_path, out, compression, only_new):
    recipe = Recipe(frame_skip=2, macros={"discover": 2})
    old = append(source, out, recipe, compression=compression)
    old_rows = old[:]
    old_shards = stamps(out)
    new = write_minerl(source / TASK / "v3_a-first-by-name", 14, 3)

    grown = append(new if only_new else source, out)
    assert names(grown) == [*names(old), "v3_a-first-by-name"]
    assert grown.recipe == old.recipe
    assert old_shards.items() < stamps(out).items()
    assert_same(grown[: len(old)], old_rows)
    assert_same(old[:], old_rows)
    alone = demoprep.convert(new, tmp_path / "alone", old.recipe, compression=compression)
    assert_same(grown.subset([3])[:], alone[:])
    steps = demoprep.open(out, macros=False).subset([3])[:]
    episode, tick = read_paint(steps.obs["pov"][:, -1])
    assert (episode.tolist(), tick.tolist()) == ([3] * 7, list(range(0, 14, 2)))
    assert cli("verify", out).status == cli("inspect", out).status == 0


def test_the_summary(out, tmp_path):
    still = {f"action${name}": np.zeros_like(values) for name, values in play(40).items()}
    ticks = np.arange(40)
    apart = {"action$jump": (ticks < 10) * 1, "action$attack": (ticks >= 30) * 1}
    write_minerl(tmp_path / "src/a", 40, 0, arrays=still | apart)
    assert cli("convert", tmp_path / "src", out, "--append").out.startswith("Wrote")
    together = dict.fromkeys(apart, (ticks < 10) * 1)
    write_minerl(tmp_path / "src/b", 40, 0, arrays=still | together)

    before = every_file(out)
    forecast = cli("convert", tmp_path / "src", out, "--append", "--dry-run").out
    assert forecast.startswith("Forecast: would add 1 episode")
    assert every_file(out) == before
    summary = cli("convert", tmp_path / "src", out, "--append").out
    assert summary.startswith("Added 1 episode")
    for text in (forecast, summary):
        assert "1 episode, 40 steps; 30 of the new steps (75.0%) matched exactly" in text


@pytest.mark.parametrize("place", ["same", "moved", "archive", "renamed", "dataset"])
def test_with_nothing_new_nothing_happens(source, tmp_path, out, no_decoding, place):
    append(source, out)
    if place == "moved":
        source = (source / TASK).rename(tmp_path / "elsewhere")
    elif place == "archive":
        source = pack(source, tmp_path / "all.zip")
    elif place == "renamed":
        shutil.copytree(source / TASK / "v3_run-1", source / TASK / "a-copy")
    elif place == "dataset":
        source = demoprep.convert(out, tmp_path / "reshaped", Recipe(gamma=0.5)).path
    before = every_file(out)
    no_decoding()
    result = cli("convert", source, out, "--append")
    assert result.out.startswith(f"There is nothing new to add to {out}; nothing was written")
    assert ("a-copy (as v3_run-1)" in result.out) == (place == "renamed")
    assert every_file(out) == before


def test_untouched_recordings_are_not_read_again(source, out, settled, monkeypatch):
    append(source, out)
    read = []
    for module in (builtins, io):

        def noting(file, *args, open=module.open, **kwargs):
            read.append(str(file))
            return open(file, *args, **kwargs)

        monkeypatch.setattr(module, "open", noting)
    for number in (3, 4):
        new = write_busy(source / TASK / f"v3_run-{number}", 9, number)
        read.clear()
        append(source, out)
        assert {Path(file).parent for file in read if TASK in file} == {new}


@pytest.mark.parametrize("change", ["arrays", "video", "video elsewhere"])
def test_a_known_name_with_other_content_is_refused(source, tmp_path, out, settled, change):
    append(source, out)
    before = hashes(out)
    known = source / TASK / "v3_run-1"
    write_minerl(source / TASK / "v3_run-3", 9, 3)
    if change == "arrays":
        write_minerl(known, 9, 1, arrays={"reward": np.ones(9)})
    else:
        if change == "video elsewhere":
            source = known = shutil.copytree(known, tmp_path / "elsewhere/v3_run-1")
        original = shutil.copy2(known / "recording.mp4", tmp_path)
        flip_bit(known / "recording.mp4", 900)
        shutil.copystat(original, known / "recording.mp4")  # The same size and time.
    with pytest.raises(DatasetError, match="already has v3_run-1, made from other content"):
        append(source, out)
    assert hashes(out) == before


@pytest.mark.parametrize("only_new", [False, True])
def test_a_namesake_renames_no_episode(source, out, only_new):
    old_names = names(append(source, out))
    new = write_minerl(source / "MineRLNavigate-v0/v3_run-1", 12, 5)
    expected = [*old_names, "MineRLNavigate-v0/v3_run-1"]
    assert names(append(new if only_new else source, out)) == expected
    assert names(append(source, out)) == names(append(new, out)) == expected
    write_minerl(new, 13, 5)
    with pytest.raises(DatasetError, match="already has MineRLNavigate-v0/v3_run-1,"):
        append(source, out)


def test_trajectories_generators_and_datasets(tmp_path, out):
    episodes = id_episodes([9, 6, 7, 8, 5])
    append(episodes[:2], out)
    append(iter(episodes[1:3]), out)
    other = demoprep.convert(episodes[2:4], tmp_path / "other", Recipe(gamma=0.5)).path
    with pytest.raises(UsageError, match="two copies of run-002.*--resplit"):
        append(other, out)
    append(other, out, resplit=True)
    grown = append(episodes, out)
    assert_same_dataset(grown, demoprep.convert(episodes, tmp_path / "at-once"))
    assert names(append(episodes[0].replace(name="twin"), out))[-1] == "twin"
    with pytest.raises(DatasetError, match="already has run-001"):
        append(episodes[0].replace(name="run-001"), out)


def test_an_error_in_a_generator_leaves_the_dataset(out):
    first, second = id_episodes([9, 6])
    before = hashes(append(first, out).path)

    def failing():
        yield second
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        append(failing(), out)
    assert hashes(out) == before


def test_a_setting_that_disagrees_is_refused(source, out):
    own_flags = ["--frame-skip", "2", "--compression", "h264", "--quality", "30"]
    cli("convert", source, out, *own_flags)
    before = hashes(out)
    write_minerl(source / TASK / "v3_run-3", 9, 3)
    refusals = {
        "--frame-skip 1": "frame_skip = 2, not 1",
        "--gray": "images.gray = False, not True",
        "--cut-ticks 2": "episodes.cut_ticks = none, not 2",
        "--refit": "action ids that --refit would change",
        "--compression none": "compression (h264), not none",
        "--quality 9": "quality (30), not 9",
        "--overwrite": "--overwrite replaces it",
    }
    for flags, named in refusals.items():
        result = cli("convert", source, out, "--append", *flags.split())
        assert (result.status, hashes(out)) == (2, before)
        assert named in result.err
    assert cli("convert", source, out, "--append", *own_flags).out.startswith("Added 1")


def test_the_fit_and_the_macro_reward_must_be_the_datasets(source, tmp_path, out):
    def doubled(total, length):
        return 2 * total

    own = append(source, out, Recipe(macros={"discover": 1}), macro_reward=doubled).recipe
    new = write_busy(tmp_path / "new", 50, 3)
    with pytest.raises(UsageError, match="function doubled"):
        append(new, out)
    with pytest.raises(UsageError, match="not the function"):
        append(new, out, macro_reward=lambda total, length: total)
    other = demoprep.convert(new, tmp_path / "other", Recipe(macros={"discover": 1})).recipe
    with pytest.raises(UsageError, match="other action ids"):
        append(new, out, other, macro_reward=doubled)
    assert len(append(new, out, own, macro_reward=doubled).episodes) == 4


def test_vpt_with_a_recipe_that_gives_no_size(tmp_path, out):
    for number in range(2):
        write_vpt(tmp_path / f"src/part-{number}", [vpt_line(keys=["w"], hotbar=number)] * 6)
        grown = append(tmp_path / "src", out, Recipe(images={"size": None}))
    assert grown[:].obs["pov"].shape[:4] == (12, 4, 128, 128)


def test_a_broken_video_is_tried_again_only_when_it_has_changed(source, out, no_decoding):
    append(source, out)
    late = write_minerl(source / TASK / "v3_run-3", 20, 3)
    (late / "recording.mp4").write_bytes(video_bytes(3, 9))
    before = hashes(out)
    with pytest.raises(DemoprepError, match="no usable trajectory"):
        append(late, out)
    assert hashes(out) == before
    assert [one.name for one in append(source, out).skipped] == ["v3_run-3"]

    write_minerl(late, 20, 3)
    mended = append(source, out)
    assert (names(mended)[-1], mended.skipped) == ("v3_run-3", [])

    (write_busy(source / TASK / "v3_run-4", 20, 4) / "recording.mp4").write_bytes(video_bytes(4, 9))
    append(source, out)
    before = every_file(out)
    no_decoding()
    assert "skipped v3_run-4" in cli("convert", source, out, "--append").err
    assert cli("convert", source, out, "--append", "--strict").status == 1
    assert every_file(out) == before


def test_a_mended_trajectory_is_tried_again(tmp_path, out):
    (tmp_path / "v.mp4").write_bytes(video_bytes(0, 8))
    good = Trajectory("good", [0, 1] * 3 + [0], np.zeros(7), tmp_path / "v.mp4")
    late = Trajectory("late", [0, 1] * 2, np.zeros(4), tmp_path / "v.mp4")
    assert names(append([good, late], out)) == ["good"]
    late = Trajectory("late", [0, 1] * 2, np.zeros(4), tmp_path / "v.mp4", first_frame=3)
    assert names(append([good, late], out)) == ["good", "late"]


def test_filters_that_are_repeated_apply_and_top_counts_the_old_episodes(out):
    returns = [5, 3, 1, 3, 9, 4, 8]
    episodes = [numbered(n, [0, 1], [0, total]) for n, total in enumerate(returns)]
    filters = Recipe(episodes={"top": 2, "exclude": ["run-006"]})
    append(episodes[:3], out, filters)
    assert names(append(episodes[3], out, filters)) == ["run-000", "run-001"]
    assert names(append(episodes, out, filters)) == ["run-000", "run-001", "run-004"]
    excluded = sorted(one["name"] for one in inspect(out)["excluded"])
    assert excluded == ["run-002", "run-003", "run-005", "run-006"]
    before = every_file(out)
    append(episodes, out)
    assert every_file(out) == before


def with_fields(name, actions=None, **observations):
    fields = {"count": np.arange(5, dtype=np.uint8), "held": ["none"] * 5} | observations
    given = {key: values for key, values in fields.items() if values is not None}
    all_actions = play(4) | {"craft": ["none"] * 4} | (actions or {})
    return Trajectory(name, all_actions, np.zeros(4), observations=given)


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (with_fields("new", {"use": [0, 1, 0, 0]}), "uses the action use"),
        (with_fields("new", count=[0, 1, 2, 3, 256]), "'count' has int.* to 256.* as uint8"),
        (with_fields("new", count=[0, 1, 2, 3, 0.5]), "'count' has float64"),
        (with_fields("new", count=np.zeros((5, 2), int)), r"'count' has numbers of shape \(2,\)"),
        (with_fields("new", held=[0] * 5), "'held' has numbers"),
        (Trajectory("new", [0, 1], [0, 0]), "cannot be combined"),
    ],
)
def test_data_that_the_columns_cannot_hold_is_refused(out, new, cause):
    before = hashes(append(with_fields("old"), out).path)
    with pytest.raises(UsageError, match=f"^new .*({cause})"):
        append(new, out)
    assert hashes(out) == before


def test_data_that_they_can_hold(out):
    append(with_fields("old"), out)
    grown = append(with_fields("wide", count=np.array([0, 255, 2, 3, 4], np.int64)), out)
    assert grown[:].obs["count"].reshape(2, 4).tolist() == [[0, 1, 2, 3], [0, 255, 2, 3]]


def test_an_id_beyond_the_fit_is_refused(out):
    append(numbered(0, [0, 1, 2]), out)
    with pytest.raises(UsageError, match="run-001 has the action id 3"):
        append(numbered(1, [0, 3]), out)


def test_new_enum_values_get_the_next_codes(out):
    first = with_fields("old", held=["pick"] * 5)
    old = append(first, out, Recipe(actions={"kind": "raw"}))
    pickled = pickle.dumps(old)
    old_hashes = hashes(out)
    new = with_fields("new", {"craft": ["none", "anvil", "torch", "torch"]}, held=["axe"] * 5)
    grown = append(new, out)
    assert grown.enums["held"] == ("none", "pick", "axe")
    assert grown[:].obs["held"].tolist() == [1] * 4 + [2] * 4
    crafted = [grown.enums["craft"][code] for code in grown[4:].controls["craft"]]
    assert crafted == ["none", "anvil", "torch", "torch"]
    assert grown.action_names == old.action_names
    assert pickle.loads(pickled).recipe == old.recipe

    for reader in (old, grown):
        reader.close()
    (out / "shard-00000.h5").unlink()
    append(first, out)
    assert hashes(out)["shard-00000.h5"] == old_hashes["shard-00000.h5"]


def test_other_frames_and_a_damaged_download_are_skipped(source, out):
    append(source, out)
    for number in range(4):
        write_minerl(source / TASK / f"small-{number}", 9, number, size=(32, 32))
    write_minerl(source / TASK / "lacking", 9, 7, arrays={"action$jump": None})
    grown = append(source, out)
    reasons = {one.name: one.reason for one in grown.skipped}
    assert len(grown.episodes) == 3
    assert "32x32, and that of the rest 64x64" in reasons["small-0"]
    assert "lacks jump" in reasons["lacking"]


def test_an_empty_generator_appends_nothing(out):
    with pytest.raises(DemoprepError, match="generator of sources is empty"):
        append(iter([]), out)
    append(id_episodes([3, 4]), out).close()
    before = hashes(out)
    assert len(append(iter([]), out).episodes) == 2
    assert hashes(out) == before


def test_extras_must_be_the_datasets(out):
    append(numbered(0, [0, 1], extras={"label": [1, 0]}), out)
    with pytest.raises(UsageError, match="'label' .* is missing in .*run-001"):
        append(numbered(1, [0, 1]), out)
    grown = append(numbered(1, [0, 1], extras={"label": [7, 8]}), out)
    assert grown[:].extras["label"].tolist() == [1, 0, 7, 8]


def test_a_plain_conversion_leaves_a_grown_dataset_alone(source, tmp_path, out):
    demoprep.convert(source, out)
    append(write_minerl(tmp_path / "new", 9, 3), out).close()
    before = hashes(out)
    for sources in (source, [source, tmp_path / "new"]):
        with pytest.raises(DatasetError, match="has grown by --append; pass --append"):
            demoprep.convert(sources, out)
    assert hashes(out) == before
    demoprep.convert(source, out, overwrite=True)
    assert hashes(out) == hashes(demoprep.convert(source, tmp_path / "fresh").path)


def test_a_grown_dataset_reshapes_and_merges(tmp_path, out):
    episodes = id_episodes([9, 6, 7, 8, 5, 4])
    for count in (2, 3, 5):
        grown = append(episodes[:count], out)
    reshaped = demoprep.convert(out, tmp_path / "reshaped")
    assert_same_dataset(reshaped, grown)
    for seed in range(10):
        assert names(reshaped.split(0.4, seed=seed)[1]) == names(grown.split(0.4, seed=seed)[1])
    merged = demoprep.convert([out, episodes[5]], tmp_path / "merged")
    assert_same_dataset(merged, demoprep.convert(episodes, tmp_path / "at-once"))


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_dataset_of_the_first_release(tmp_path, out, compression):
    shutil.copytree(FORMAT_1 / compression, out)
    old = demoprep.open(out)
    pickled = pickle.dumps(old)
    old_shards = stamps(out)
    other = demoprep.convert(out, tmp_path / "other").path
    assert names(append(other, out)) == names(old)

    schema = old.recipe.fitted.schema
    new = Trajectory(
        "new",
        {name: f.decode(np.zeros((6, *f.shape), f.dtype)) for name, f in schema.actions.items()},
        np.ones(6),
        np.full((7, *old[:1].obs["pov"].shape[2:]), 9, np.uint8),
        {name: np.zeros((7, *f.shape), f.dtype) for name, f in schema.observations.items()},
    )
    grown = append(new, out)
    assert read_manifest(out)["format_version"] == 3
    assert old_shards.items() < stamps(out).items()
    assert_same(grown[: len(old)], old[:])
    assert (grown[len(old) :].obs["pov"][:, -1] == 9).all()
    assert_same(pickle.loads(pickled)[:], old[:])
    assert cli("verify", out).status == cli("inspect", out).status == 0
    assert_same_dataset(demoprep.convert(out, tmp_path / "reshaped"), grown)


@pytest.mark.parametrize("way", ["flag", "trajectories", "dataset"])
def test_a_guess_that_was_skipped_is_added_once_it_is_accepted(source, tmp_path, out, way):
    guess = write_minerl(source / TASK / "v3_run-3", 20, 3, true_video_frame_count=27)
    assert [one.name for one in append(source, out).skipped] == ["v3_run-3"]
    assert len(append(source, out).episodes) == 3
    if way == "flag":
        grown = append(source, out, accept_unchecked=True)
    elif way == "trajectories":
        grown = append(demoprep.trajectories(source, accept_unchecked=True), out)
    else:
        grown = append(demoprep.convert(guess, tmp_path / "other", accept_unchecked=True).path, out)
    assert (names(grown)[-1], grown.skipped) == ("v3_run-3", [])
