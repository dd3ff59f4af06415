"""The page as a file: its size, what its lists hold, and the commands that are refused."""

import numpy as np
import pytest
from helpers import cli, vpt_line, write_vpt

import demoprep
from demoprep import Recipe, Trajectory


def sections_of(runs, folder, recipe=None):
    """The markup of each section of the page of these runs, by its id."""
    demoprep.convert(runs, folder / "out", recipe, shard_size="1GB")
    assert cli("inspect", folder / "out", "--html", folder / "page.html").status == 0
    assert (folder / "page.html").stat().st_size < 15_000_000
    _, *sections = (folder / "page.html").read_text("utf-8").split('<section id="')
    return {section.partition('"')[0]: " ".join(section.split()) for section in sections}


def test_5000_episodes_fit_in_the_table(tmp_path):
    runs = [Trajectory(f"run-{n}", [n % 3], [1]) for n in range(5000)]
    assert sections_of(runs, tmp_path)["episodes"].count('<td class="place">') == 5000


def test_long_lists_say_what_they_leave_out(tmp_path):
    runs = [Trajectory(str(n) + "'" * 250, [0], [n % 2]) for n in range(400)]
    sections = sections_of(runs, tmp_path)
    for section, item, total in [
        ("episodes", '<td class="place">', 400),
        ("warnings", "<li ", 200),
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
    figures = sections_of(runs, tmp_path)["transitions"].split("<figure")
    (figure,) = [one for one in figures if "The largest raw reward" in one]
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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--episode", "v3_rum-1"], "the nearest are v3_run-1"),
        (["--episode", "*", "--episode", "zzz"], "'zzz' matches no episode; the names are v3_"),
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
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "its video is short, so the first 8 are shown" in page
