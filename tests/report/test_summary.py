"""What `inspect` says of goals, sizes and buttons is true."""

import numpy as np
import pytest
from helpers import cli, inspect, vpt_line, write_minerl, write_vpt
from lerobot_files import TASKS, edit_info, write_lerobot

TICKS = 120
ITEM_REWARDS = {"iron_ingot": 128, "iron_pickaxe": 256, "cobblestone": 16, "diamond": 1024}


def goal_warnings(folder, task, gains, success, has_inventory=True):
    """The kinds of goal warning for a dense recording with these (tick, item, count) gains."""
    reward = np.zeros(TICKS, np.float32)
    inventory = {item: np.zeros(TICKS + 1, np.int64) for item in ITEM_REWARDS}
    for tick, item, count in gains:
        reward[tick] += ITEM_REWARDS[item] * count
        inventory[item][tick + 1 :] += count
    del inventory["diamond"]
    arrays = {"reward": reward}
    if has_inventory:
        arrays |= {f"observation$inventory${item}": held for item, held in inventory.items()}
    write_minerl(folder / f"MineRL{task}-v0/run", TICKS, arrays=arrays, success=success)
    return {warning["kind"] for warning in inspect(folder)["warnings"]}


@pytest.mark.parametrize(
    ("task", "gains", "success", "expected"),
    [
        ("IronPickaxe", [(10, "iron_ingot", 2)], False, set()),
        ("IronPickaxe", [(10, "iron_ingot", 3)], True, {"success_mismatch"}),
        ("IronPickaxe", [(10, "iron_ingot", 3), (119, "iron_pickaxe", 1)], True, set()),
        ("IronPickaxe", [(50, "iron_pickaxe", 1)], False, {"success_mismatch", "after_goal"}),
        ("Diamond", [(10, "iron_ingot", 8), (20, "cobblestone", 64)], False, set()),
        ("Diamond", [(10, "iron_ingot", 9), (119, "diamond", 1)], True, set()),
        ("Diamond", [(50, "diamond", 1), (50, "cobblestone", 2)], True, {"after_goal"}),
    ],
)
def test_the_inventory_decides_a_dense_goal(tmp_path, task, gains, success, expected):
    assert goal_warnings(tmp_path, f"Obtain{task}Dense", gains, success) == expected


@pytest.mark.parametrize(
    ("count", "success", "expected"),
    [(3, False, set()), (3, True, set()), (1, True, {"success_mismatch"})],
)
def test_without_an_inventory_only_small_rewards_tell(tmp_path, count, success, expected):
    task = "ObtainIronPickaxeDenseVectorObf"
    gains = [(10, "iron_ingot", count)]
    assert goal_warnings(tmp_path, task, gains, success, has_inventory=False) == expected


def test_a_source_has_its_own_size_and_that_of_its_dataset(tmp_path, out):
    for episode in range(2):
        write_minerl(tmp_path / f"src/run-{episode}", TICKS, episode)
    cli("convert", tmp_path / "src", out)
    source = inspect(tmp_path / "src")
    files = [path for path in (tmp_path / "src").rglob("*") if path.is_file()]
    assert source["bytes"] == sum(path.stat().st_size for path in files)
    assert source["estimated_bytes"] == pytest.approx(inspect(out)["bytes"], rel=0.03)
    assert "kB of recordings; about 3.1 MB as a dataset" in cli("inspect", tmp_path / "src").out


@pytest.fixture
def rare_buttons(tmp_path):
    """A VPT recording and a recipe with room for three ids: noop, forward and ESC."""
    lines = [vpt_line()] * 9 + [vpt_line(["w"])] * 9 + [vpt_line(["escape"])] * 2
    lines += [vpt_line(["w", "3"]), vpt_line(["q"])]
    (tmp_path / "three.toml").write_text("[actions]\ncount = 3")
    return write_vpt(tmp_path / "src/run", lines), "--recipe", tmp_path / "three.toml"


def test_inspect_names_dropped_buttons_and_ids_that_press_escape(rare_buttons, out):
    cli("convert", *rare_buttons, out)
    summary = inspect(out)
    assert summary["dropped_buttons"] == ["drop", "hotbar.3"]
    assert [summary["actions"][action]["name"] for action in summary["escape_ids"]] == ["ESC"]
    text = cli("inspect", out).out
    assert "drop, hotbar.3: pressed by the players" in text
    assert "ids that press it: 2" in text


def test_convert_warns_of_both_even_when_quiet(rare_buttons, out):
    warnings = cli("convert", *rare_buttons, out, "--quiet").err
    assert "no action id presses drop, hotbar.3" in warnings
    assert "ESC ends a live BASALT episode, and these action ids press it: 2" in warnings


def test_the_vpt_heads_never_press_escape(rare_buttons, out):
    result = cli("convert", rare_buttons[0], out, "--recipe", "vpt")
    assert "warning" not in result.err
    assert (inspect(out)["dropped_buttons"], inspect(out)["escape_ids"]) == (["ESC"], [])


def test_the_json_of_robot_data_has_its_cameras_rate_and_instructions(tmp_path, out):
    root = write_lerobot(tmp_path / "arm", columns=lambda _, rows: {"next.done": [True] * rows})
    edit_info(root, {"action": {"dtype": "float32", "shape": [2], "names": ["x", "y"]}})
    cli("convert", root, out)
    for summary in inspect(root), inspect(out):
        assert summary["cameras"] == [{"name": "images.front", "shape": [64, 64, 3]}]
        assert (summary["fps"], summary["has_rewards"], summary["warnings"]) == (10, False, [])
        assert [(one["text"], one["episodes"]) for one in summary["instructions"]] == [
            (TASKS[0], 2),
            (TASKS[1], 1),
        ]
        components = {field["name"]: field.get("components") for field in summary["fields"]}
        assert components["controls/vector"] == ["x", "y"]
