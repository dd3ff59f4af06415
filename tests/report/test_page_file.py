"""The page as a file: its pictures, its lists, its size, and the commands that are refused."""

import html
import re
from unittest import mock

import numpy as np
import pytest
from helpers import (
    cli,
    id_episodes,
    inspect,
    read_paint,
    video_bytes,
    vpt_line,
    write_minerl,
    write_vpt,
)
from report.markup import figures_of, lanes, page_of, pixels, player_data

import demoprep
from demoprep import Recipe, Trajectory

TABLE_BYTES = 2_200_000


def sections_of(runs, folder, recipe=None):
    return page_of(demoprep.convert(runs, folder / "out", recipe, shard_size="1GB").path)


@pytest.mark.parametrize("is_dataset", [True, False])
def test_pictures_show_what_the_learner_gets(source, out, is_dataset):
    recipe = Recipe(actions={"count": 1}, macros={"define": {"twice": [0, 0]}})
    sections = page_of(demoprep.convert(source, out, recipe).path if is_dataset else source)
    assert len(figures_of(sections)) >= 4
    assert bool(figures_of(sections, ">twice</b>")) == is_dataset
    for figure in figures_of(sections):
        number, step = map(int, re.search(r"v3_run-(\d)<.*?>step (\d+)<", figure).groups())
        episode, ticks = read_paint(pixels(figure))
        end = step + (2 if ">twice</b>" in figure else 1)
        expected = np.add.outer([step, end], np.arange(-3, 1)).ravel()
        assert set(episode) == {number}
        assert np.array_equal(ticks, expected.clip(0, [30, 9, 21][number] - 1))


@pytest.mark.parametrize("gray", [False, True])
def test_zero_padding_is_shown_as_the_learner_gets_it(out, gray):
    recipe = Recipe(padding="zeros", images={"gray": gray})
    batch = demoprep.convert(id_episodes([5]), out, recipe)[0]
    (figure,) = figures_of(page_of(out), "first row")
    expected = np.concatenate([batch.obs["pov"][0], batch.next_obs["pov"][0]])
    assert np.array_equal(pixels(figure), expected.squeeze())
    assert "padded with zeros" in figure


def test_a_sources_page_names_a_broken_video_and_invents_no_end(source):
    task, rewards = source / "MineRLTreechop-v0", np.zeros(700)
    rewards[599] = 1e6
    write_minerl(task / "long", 700, arrays={"reward": rewards})
    (task / "v3_run-0/recording.mp4").write_bytes(video_bytes(0, 20))
    sections = page_of(source)
    assert "recording.mp4 has 20 frames" in sections["skipped"]
    assert "v3_run-0" not in sections["episodes"]
    assert '>long</h3> <span class="reason">highest return<' in sections["watch"]
    assert "truncated" not in sections["transitions"]


def test_a_sources_page_has_its_links_notes_and_remedies(source):
    (source / "MineRLTreechop-v0/broken").mkdir()
    sections = page_of(source)
    navigation = sections["head"].partition("<nav")[2]
    assert ["head", *re.findall(r'href="#(\w+)', navigation)] == list(sections)

    (last_row,) = figures_of(sections, "last row")
    frames = pixels(last_row)
    assert np.array_equal(frames[-1], frames[-2])
    assert "The last frame may be a repeat" in last_row

    summary = inspect(source)
    text = html.unescape(sections["warnings"])
    assert summary["warnings"]
    for remedy in summary["remedies"]:
        assert text.count(remedy["command"]) == text.count(remedy["remedy"]) == 1


def test_globs_follow_the_rule_of_include(source):
    write_minerl(source / "MineRLNavigate-v0/v3_walk", 5)
    sections = page_of(source, "--episode", "MineRLNavigate-v0/*", "--episode", "*-[01]")
    assert re.findall(r">([^<]*)</h3>", sections["watch"]) == ["v3_walk", "v3_run-0", "v3_run-1"]


def test_a_long_timeline_keeps_every_reward_and_the_rare_actions(out):
    actions = np.arange(100_000) % 20
    actions[70_001] = 20
    rewards = np.zeros(100_000)
    rewards[[5, 6, 50_001, 99_999]] = [1, -1, 1e-6, 1e6]
    dataset = demoprep.convert(Trajectory("long", actions, rewards), out)
    marks = lanes(page_of(out))
    assert marks["raw reward"] == 4
    assert marks[dataset.action_names[20]] == 1
    assert "13 other actions" in marks


def test_the_legend_names_the_macros_of_segment_mode(out):
    recipe = Recipe(macros={"define": {"pair": [0, 1]}, "mode": "segment"})
    dataset = demoprep.convert(Trajectory("run", [0, 1, 2, 0, 1], [0] * 5), out, recipe)
    sections = page_of(out)
    assert lanes(sections) == {"pair": 2, dataset.action_names[2]: 1}
    actions, *_ = player_data(sections)["texts"]
    assert actions[0].endswith("step 1 of 2 in pair")


def test_a_row_is_small_enough_for_5000_in_the_table(tmp_path):
    runs = [Trajectory(f"run-{n}", [n % 3], [1]) for n in range(4990, 5000)]
    rows = re.findall(r'<tr> <td class="place.*?</tr> ', sections_of(runs, tmp_path)["episodes"])
    assert len(rows) == 10 and 5000 * max(len(row.encode()) for row in rows) < TABLE_BYTES


def test_long_lists_are_filled_and_say_what_they_leave_out(tmp_path):
    runs = [Trajectory(str(n) + "'" * 250, [0], [n % 2]) for n in range(400)]
    sections = sections_of(runs, tmp_path)
    assert len(sections["episodes"].encode()) == pytest.approx(TABLE_BYTES, rel=0.01)
    for section, item, total in [
        ("episodes", '<td class="place', 400),
        ("warnings", "<li>", 200),
    ]:
        shown = sections[section].count(item)
        assert 0 < shown < total
        assert f"room for {shown:,} and leaves out {total - shown:,}" in sections[section]


def test_large_noisy_frames_and_deep_stacks_stay_under_the_size(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(41, 200, 300, 3), dtype=np.uint8)
    runs = [Trajectory(str(n), [0] * 40, np.arange(40) * n, frames) for n in range(4)]
    sections = sections_of(runs, tmp_path, Recipe(frame_stack=32, macros={"discover": 1}))
    assert "the newest 6 of 32, scaled down" in sections["transitions"]


def test_the_largest_reward_is_the_largest_of_all_samples(tmp_path):
    pays = {2: 1, 3: 2, 4: 99}
    runs = [Trajectory(str(n), [0] * n, [0] * (n - 1) + [pay]) for n, pay in pays.items()]
    (figure,) = figures_of(sections_of(runs, tmp_path), "The largest raw reward")
    assert "reward 99" in figure
    assert "in the episodes above" in figure


def test_another_file_is_not_overwritten(source, out):
    demoprep.convert(source, out)
    assert cli("inspect", out, "--html", out / "manifest.json").status == 2
    assert len(demoprep.open(out)) == 60


def test_the_page_stays_small_with_the_worst_of_everything(tmp_path, out):
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(521, 64, 64, 3), dtype=np.uint8)
    awkward = "<'>" * 60
    runs = []
    for number in range(13):
        actions = {f"{awkward}{field}": rng.integers(2, size=520) for field in range(6)}
        actions["camera"] = rng.normal(0, 200, (520, 2))
        rewards = rng.normal(0, 1e9, 520)
        runs.append(Trajectory(f"long{number}{awkward}", actions, rewards, noise))
    demoprep.convert(runs, out, Recipe(frame_stack=16, macros={"discover": 2}), shard_size="1GB")
    page = tmp_path / "page.html"
    result = cli("inspect", out, "--html", page, "--episode", "long*")
    assert "matches 13 episodes, and a page plays the first 12" in result.err
    assert page.stat().st_size < 11_500_000  # The lists can add 3.4 MB to this.


def test_twenty_cameras_leave_room_for_the_player(out):
    frames = {f"view_{number}": np.zeros((2, 128, 128, 3), np.uint8) for number in range(20)}
    demoprep.convert(Trajectory("run", [0, 1], frames=frames), out)
    assert len(player_data(page_of(out))["pictures"]) == 20


def test_the_page_stays_small_with_three_large_cameras_and_many_plots(out):
    rng = np.random.default_rng(0)
    noise = np.broadcast_to(
        rng.integers(256, size=(480, 640, 3), dtype=np.uint8), (30, 480, 640, 3)
    )
    actions = {f"arm_{number}": rng.normal(size=(30, 50)) for number in range(6)}
    run = Trajectory("run", actions, frames=dict.fromkeys("abc", noise))
    demoprep.convert(run, out, Recipe(actions={"kind": "raw"}, frame_stack=1))
    # So few steps fill only a smaller page.
    with mock.patch("demoprep.report.budget.PICTURE_BYTES", 3_000_000):
        sections = page_of(out)
    assert len(sections["watch"]) + len(sections["transitions"]) < 3_000_000
    assert "Too large to plot: controls/arm_5" in sections["watch"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--episode", "v3_rum-1"], "did you mean 'v3_run-1'?"),
        (["--episode", "2"], "use *; choose from v3_run-2\n"),
        (
            ["--episode", "*", "--episode", "zzz"],
            "'zzz' matches no episode; give a whole name or use *; choose from v3_",
        ),
        (["--episode", "broken"], "broken was left out: "),
        (["--episode", "*-1", "--from-step", "9"], "has 9 steps; give at most 8"),
        (["--from-step", "3"], "add --episode GLOB"),
    ],
)
def test_a_bad_choice_is_refused(source, tmp_path, options, message):
    (source / "MineRLTreechop-v0/broken").mkdir()
    result = cli("inspect", source, "--html", tmp_path / "page.html", *options)
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "page.html").exists()


def test_episode_needs_html(source):
    result = cli("inspect", source, "--episode", "*")
    assert result.status == 2
    assert "add --html FILE" in result.err


def test_a_short_video_is_played_as_far_as_it_goes(tmp_path):
    write_vpt(tmp_path / "src/short", [vpt_line(["w"])] * 12, frames=8)
    result = cli("inspect", tmp_path / "src", "--html", tmp_path / "page.html")
    assert result.status == 0 and "warning: short: " in result.err
    assert player_data(page_of(tmp_path / "src"))["length"] == 8


def test_a_source_whose_only_video_is_broken_is_refused_as_by_convert(tmp_path, out):
    folder = write_minerl(tmp_path / "src/run", 30)
    (folder / "recording.mp4").write_bytes(video_bytes(0, 20))
    result = cli("inspect", tmp_path / "src", "--html", tmp_path / "page.html")
    assert result.status == cli("convert", tmp_path / "src", out).status != 0
    assert "recording.mp4 has 20 frames" in result.err
