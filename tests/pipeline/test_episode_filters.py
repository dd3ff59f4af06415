"""The filters of [episodes] choose the trajectories."""

import pytest
from helpers import inspect, numbered, write_minerl

import demoprep
from demoprep import Recipe


@pytest.mark.parametrize(
    ("episodes", "kept"),
    [
        ({"include": ["*-00[01]"]}, [0, 1]),
        ({"exclude": "run-001"}, [0, 2, 3]),
        ({"success": True}, [0]),
        ({"success": False}, [1, 3]),
        ({"min_return": 10}, [1, 2]),
        ({"max_ticks": 3}, [0, 3]),
        ({"top": 2}, [1, 2]),
        ({"top": 1, "max_ticks": 4}, [1]),
        ({"min_return": 15, "cut_ticks": 1}, [2]),
    ],
)
def test_filters_judge_the_whole_trajectory(out, episodes, kept):
    claims = [(3, True), (4, False), (5, None), (2, False)]
    sources = [numbered(n, [0] * ticks, success=claim) for n, (ticks, claim) in enumerate(claims)]
    dataset = demoprep.convert(sources, out, Recipe(episodes=episodes), strict=True)
    assert [episode.name for episode in dataset.episodes] == [f"run-00{n}" for n in kept]
    assert len(inspect(out)["excluded"]) == 4 - len(kept) and not dataset.skipped


def test_the_string_false_is_no_success(tmp_path, out):
    for number, claim in enumerate(["False", "True", False, True]):
        write_minerl(tmp_path / f"src/{number}", 9, 1, success=claim)
    dataset = demoprep.convert(tmp_path / "src", out, Recipe(episodes={"success": True}))
    assert [episode.name for episode in dataset.episodes] == ["1", "3"]


def test_a_broken_video_takes_no_place_in_the_top(source, out):
    write_minerl(source / "MineRLTreechop-v0/best", 30, 9, true_video_frame_count=50)
    dataset = demoprep.convert(source, out, Recipe(episodes={"top": 1}))
    assert ([e.name for e in dataset.episodes], dataset.skipped[0].name) == (["v3_run-2"], "best")
