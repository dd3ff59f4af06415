"""The counters, the inventory and the pose of synthetic VPT logs."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from helpers import (
    FIRST_RELEASE,
    assert_same,
    cli,
    hashes,
    inspect,
    read_paint,
    vpt_line,
    write_vpt,
)

import demoprep
from demoprep import Recipe
from demoprep.sources.vpt import game_state

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.

LOG = "minecraft.mine_block:minecraft.oak_log"
CLOCK = "minecraft.custom:minecraft.play_one_minute"
MINED = "mine_block:oak_log"


def follow(lines):
    warnings = []
    state = game_state.GameState("a.jsonl", warnings.append)
    for line in lines:
        state.add(line)
    events = state.events()
    return list(zip(events.tick, events.name, events.amount, strict=True)), warnings


def counting(*counts):
    """None leaves the counter out."""
    return [
        {"stats": {CLOCK: 100 + tick} | ({} if count is None else {LOG: count})}
        for tick, count in enumerate(counts)
    ]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param(counting(5, 5, 6, 8), [(1, 1), (2, 2)], id="a file starts in mid-session"),
        pytest.param([{"stats": {}}, {}, *counting(5, 6)], [(2, 1)], id="empty first lines"),
        pytest.param(counting(None, None, 1), [(1, 1)], id="a counter appears"),
        pytest.param(counting(5, 0, 1), [(1, 1)], id="a fall"),
        pytest.param(counting(5, None, 1), [(1, 1)], id="a reset"),
        pytest.param(counting(5, None, 5, 6), [(2, 1)], id="a line leaves it out"),
        pytest.param([*counting(5), {"stats": {}}, *counting(6)], [(1, 1)], id="an empty line"),
        pytest.param([*counting(1, 1), *counting(None, 1)], [(2, 1)], id="a new world"),
        pytest.param([*counting(1, 1), *counting(70, 70)], [], id="another world"),
    ],
)
def test_a_rise_belongs_to_the_line_before(lines, expected):
    assert follow(lines) == ([(tick, MINED, amount) for tick, amount in expected], [])


def test_the_stacks_of_an_item_count_together():
    inventories = [[3], [1, 2], [1, 2, 4], None, [7], [], [2]]
    lines = [
        {"inventory": sizes and [{"type": "dirt", "quantity": size} for size in sizes]}
        for sizes in inventories
    ]
    assert follow(lines) == ([(1, "gain:dirt", 4), (5, "gain:dirt", 2)], [])


@pytest.mark.parametrize(
    "odd",
    [
        {"stats": [1]},
        {"stats": {LOG: "many"}},
        {"stats": {LOG: float("inf")}},
        {"stats": {"x" * 999: 1}},
        {"inventory": {"dirt": 1}},
        {"inventory": [{"type": "dirt"}]},
    ],
)
def test_state_of_another_form_costs_one_warning(odd):
    events, warnings = follow([*counting(5, 6), odd, odd])
    assert events == [(0, MINED, 1)]
    assert len(warnings) == 1
    assert "tick 2 of a.jsonl" in warnings[0]
    assert warnings[0].effect == "none"


def test_the_events_are_bounded(monkeypatch):
    monkeypatch.setattr(game_state, "_MOST_EVENTS", 3)
    assert len(follow(counting(*range(4)))[0]) == 3
    with pytest.raises(demoprep.TrajectoryError, match="tick 4 of a.jsonl passes the limit of 3"):
        follow(counting(*range(9)))


def holding(counts, gui, crafted=None):
    """Lines with so many planks in the inventory. `gui` has a # for each line with an open GUI."""
    lines = []
    for count, mark, made in zip(counts, gui, crafted or [0] * len(gui), strict=True):
        inventory = [{"type": "oak_planks", "quantity": count}] if count else []
        stats = {"minecraft.craft_item:minecraft.oak_planks": made}
        lines.append(vpt_line(gui=mark == "#") | {"inventory": inventory, "stats": stats})
    return lines


GUI_VISITS = {
    "moved": (holding([5, 5, 0, 0, 5, 5], ".####."), []),
    "put down one by one, twice": (holding([3, 0, 1, 2, 3, 0, 3], "#######"), []),
    "back on closing": (holding([5, 0, 5], "##."), []),
    "more come back": (holding([5, 0, 7, 0, 7], "#####"), [(1, 2)]),
    "from a chest, then moved": (holding([0, 4, 0, 4], "####"), [(0, 4)]),
    "stored, and others found": (holding([5, 0, 0, 2], "##.."), [(2, 2)]),
    "stored, and fetched later": (holding([5, 0, 0, 0, 5], "##.##"), [(3, 5)]),
    "used before the GUI opens": (holding([5, 0, 0, 5], "..##"), [(2, 5)]),
    "used up, and crafted anew": (holding([4, 0, 0, 4], "####", [0, 0, 4, 4]), [(2, 4)]),
    "crafted while some are away": (holding([4, 0, 4, 8], "####", [0, 0, 4, 4]), [(1, 4)]),
    "counted late, then moved": (holding([0, 4, 4, 0, 4], "#####", [0, 0, 4, 4, 4]), [(0, 4)]),
}


@pytest.mark.parametrize("visit", GUI_VISITS)
def test_what_comes_back_within_one_gui_is_no_gain(visit):
    lines, expected = GUI_VISITS[visit]
    events, _ = follow(lines)
    assert [(tick, n) for tick, name, n in events if name == "gain:oak_planks"] == expected


def test_a_gain_reaches_the_dataset(tmp_path, out):
    lines, _ = GUI_VISITS["more come back"]
    gains = convert(write_vpt(tmp_path / "run", lines), out).events("gain:oak_planks")
    assert (gains.step.tolist(), gains.amount.tolist()) == ([1], [2])


def write_play(stem, mined=(3, 4, 20), ticks=24, has_pose=True, frames=None):
    """The player mines a log with the actions of the ticks `mined`."""
    lines = []
    for tick, state in enumerate(counting(*(sum(m < t for m in mined) for t in range(ticks)))):
        line = vpt_line(keys="w" * (tick % 2), gui=tick % 3 == 0, x=0, y=0) | state
        if has_pose and tick != 1:
            line |= {"xpos": 1e7 + tick / 8, "ypos": 63, "zpos": -2, "yaw": 5, "pitch": 4}
        lines.append(line)
    return write_vpt(stem, lines, frames)


def test_events_and_extras_reach_the_dataset_and_survive_a_merge(tmp_path):
    write_play(tmp_path / "a/one")
    write_play(tmp_path / "a/two", mined=[0, 15], frames=10)  # The video ends early.
    write_play(tmp_path / "b/three", mined=[9])
    first = convert(tmp_path / "a", tmp_path / "first")
    assert first.events().step.tolist() == [3, 4, 20, 0]
    rows = first.subset([0])[:]
    assert rows.extras["gui_open"].tolist() == [tick % 3 == 0 for tick in range(24)]
    assert rows.extras["pose"][3].tolist() == [1e7 + 3 / 8, 63, -2, 4, 5]
    assert np.isnan(rows.extras["pose"]).any(axis=1).nonzero()[0].tolist() == [1]

    merged = convert([first.path, tmp_path / "b"], tmp_path / "both", Recipe(frame_skip=2))
    events = merged.events("mine_block:*")
    names = [merged.episodes[episode].name for episode in events.episode]
    expected = [("one", 1), ("one", 2), ("one", 10), ("three", 4), ("two", 0)]
    assert sorted(zip(names, events.step, strict=True)) == expected
    assert cli("verify", first.path).status == cli("verify", merged.path).status == 0


def test_training_only_on_clips_in_which_a_log_is_mined(tmp_path, out):
    logs = [write_play(tmp_path / "src/a"), write_play(tmp_path / "src/b", mined=[0, 12])]
    expected = []
    for episode, log in enumerate(logs):
        counts = [json.loads(line)["stats"][LOG] for line in log.read_text().splitlines()]
        for start in range(len(counts) - 4 + 1):
            if counts[min(start + 4, len(counts) - 1)] > counts[start]:
                expected.append((episode, list(range(start, start + 4))))

    clips = convert(tmp_path / "src", out).clips(4, containing="mine_block:*_log")
    seen = []
    for batch in clips.batches(8, shuffle=True):
        _, ticks = read_paint(batch.obs["pov"])
        seen += zip(batch.episode.tolist(), ticks.tolist(), strict=True)
    assert sorted(seen) == expected


def test_a_log_without_a_pose_gets_nan(tmp_path):
    write_play(tmp_path / "src/a")
    write_play(tmp_path / "src/b", has_pose=False)
    dataset = convert(tmp_path / "src", tmp_path / "mixed")
    assert np.isnan(dataset.subset(["b"])[:].extras["pose"]).all()
    assert "filled with NaN in 1 episode" in cli("inspect", dataset.path).out
    alone = convert(dataset.path, tmp_path / "b", Recipe(episodes={"include": ["b"]}))
    assert list(alone[:].extras) == ["gui_open"]


def test_a_format_1_dataset_is_found_finished_repaired_and_merged(tmp_path, out):
    recordings = FIRST_RELEASE / "vpt-recordings"
    small = Recipe(images={"size": [8, 8]})
    with demoprep.open(shutil.copytree(FIRST_RELEASE / "vpt", out)) as old:
        assert (old[:].extras, len(old.events())) == ({}, 0)
        rows = old[:]
    before = hashes(out)
    demoprep.convert(recordings, out, small).close()
    assert hashes(out) == before
    (out / "shard-00000.h5").unlink()
    with demoprep.convert(recordings, out, small) as repaired:
        # FFmpeg's way from YUV to RGB rounds differently on different processors.
        assert_same(repaired[:], rows, ignore=["obs/pov", "next_obs/pov"])
        assert np.abs(repaired[:].obs["pov"].astype(int) - rows.obs["pov"]).max() <= 3
    assert cli("verify", out).status == 0

    write_play(tmp_path / "new/b", mined=[7])
    new = [run.replace(extras={}) for run in demoprep.trajectories(tmp_path / "new")]
    merged = convert([FIRST_RELEASE / "vpt", *new], tmp_path / "merged")
    assert merged.events().step.tolist() == [7]


def test_inspect_lists_them_for_a_source_and_its_dataset(tmp_path, out):
    write_play(tmp_path / "src/a")
    convert(tmp_path / "src", out)
    for path in tmp_path / "src", out:
        summary = inspect(path)
        assert summary["events"] == [{"name": MINED, "count": 3}]
        pose = {"name": "extras/pose", "shape": [5], "dtype": "float64", "filled_episodes": 0}
        assert pose in summary["fields"]
        text = cli("inspect", path, "--html", tmp_path / "page.html").out
        for report in text, (tmp_path / "page.html").read_text(encoding="utf-8"):
            assert MINED in report
            assert "extras/gui_open" in report


def test_an_append_to_a_format_1_dataset_has_events_and_no_extras(tmp_path, out):
    shutil.copytree(FIRST_RELEASE / "vpt-recordings", tmp_path / "src")
    shutil.copytree(FIRST_RELEASE / "vpt", out)
    write_play(tmp_path / "src/b", mined=[7])
    with pytest.raises(demoprep.UsageError, match="b has the extra 'gui_open'"):
        convert(tmp_path / "src", out, append=True)
    (new,) = demoprep.trajectories(tmp_path / "src/b.jsonl")
    grown = convert(new.replace(extras={}), out, append=True)
    assert grown[:].extras == {}
    assert (grown.events().episode.tolist(), grown.events().step.tolist()) == ([1], [7])
    assert inspect(out)["format_version"] == 3
    assert cli("verify", out).status == 0
