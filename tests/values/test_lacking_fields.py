"""A field that some episodes lack is refused, unless their format says what that means."""

import numpy as np
import pytest
from helpers import hashes, play, vpt_line, write_minerl, write_vpt

import demoprep
from demoprep import Recipe, Trajectory, UsageError

SMALL = Recipe(images={"size": [16, 16]})
OBTAIN = {"action$craft": np.array(["planks"] * 3), "observation$inventory$log": np.arange(4)}
MORE = {
    "use": {"actions": play(2) | {"use": [0, 0]}},
    "health": {"observations": {"health": [20.0, 19.0, 17.0]}},
    "inventory.log": {"observations": {"inventory.log": [0, 1, 1]}},
    "pose": {"extras": {"pose": np.zeros((2, 7))}},
    "gui_open": {"extras": {"gui_open": [True, False]}},
    "info.success": {"extras": {"info.success": [False, True]}},
}


def own(name, **fields):
    return Trajectory(name, **{"actions": play(2), "rewards": [0, len(name)]} | fields)


@pytest.mark.parametrize("field", MORE)
def test_the_users_trajectories_must_have_the_same_fields(field, tmp_path):
    less = own("less")
    more = own("with-more", **MORE[field])
    with pytest.raises(UsageError, match=f"'{field}' of with-more is missing in .*less"):
        demoprep.convert([less, more], tmp_path / "together")

    for old, new in [(less, more), (more, less)]:
        before = hashes(demoprep.convert(old, tmp_path / old.name).path)
        with pytest.raises(UsageError, match=field):
            demoprep.convert(new, tmp_path / old.name, append=True)
        assert hashes(tmp_path / old.name) == before
    with pytest.raises(UsageError, match=f"'{field}' of with-more is missing in .*less"):
        demoprep.convert([tmp_path / "less", tmp_path / "with-more"], tmp_path / "merged", "raw")


def test_a_kept_fit_makes_up_no_field(tmp_path):
    fitted = demoprep.convert(own("a", **MORE["use"], **MORE["health"]), tmp_path / "a").recipe
    with pytest.raises(UsageError, match=r"'use' of the fitted recipe is missing .* --refit"):
        demoprep.convert(own("b", **MORE["health"]), tmp_path / "b", fitted)
    blind = demoprep.convert(own("c", **MORE["use"]), tmp_path / "c", fitted)
    assert blind[:].obs == {}
    assert blind.action_names == demoprep.open(tmp_path / "a").action_names


@pytest.mark.parametrize("tasks", [("MineRLTreechop-v0", "MineRLObtainDiamond-v0"), ("a", "b")])
def test_minerl_tasks_join_in_every_way(tasks, tmp_path):
    chop = write_minerl(tmp_path / tasks[0] / "v3_chop", 3, 0)
    obtain = write_minerl(tmp_path / tasks[1] / "v3_obtain", 3, 1, arrays=OBTAIN)
    chop_set = demoprep.convert(chop, tmp_path / "chop", "raw").path
    obtain_set = demoprep.convert(obtain, tmp_path / "obtain", "raw")
    pieces = [run[:3] for run in demoprep.trajectories([chop, obtain])]
    joined = [
        demoprep.convert([chop, obtain], tmp_path / "direct", "raw"),
        demoprep.convert(tmp_path / "direct", tmp_path / "reshaped", Recipe(gamma=0.5)),
        demoprep.convert(pieces, tmp_path / "pieces", "raw"),
        demoprep.convert([chop_set, obtain_set.path], tmp_path / "merged", obtain_set.recipe),
        demoprep.convert(chop, obtain_set.path, append=True),
    ]
    for dataset in joined:
        assert dataset.subset(["v3_obtain"])[:].obs["inventory.log"].tolist() == [0, 1, 2]
        rows = dataset.subset(["v3_chop"])[:]
        assert rows.obs["inventory.log"].tolist() == rows.controls["craft"].tolist() == [0, 0, 0]
    with pytest.raises(UsageError, match=r"uses the action craft.* merge"):
        demoprep.convert(obtain, chop_set, append=True)


def test_one_folder_is_one_task(tmp_path, out):
    write_minerl(tmp_path / "runs/v3_a", 3, 0)
    write_minerl(tmp_path / "runs/v3_b", 3, 1, arrays={"action$jump": None})
    with pytest.raises(UsageError, match=r"'jump' of v3_a is missing .* give each task a folder"):
        demoprep.convert(tmp_path / "runs", out)


def test_a_task_says_nothing_of_a_field_that_the_user_added(tmp_path, out):
    chop = write_minerl(tmp_path / "MineRLTreechop-v0/v3_chop", 3, 0)
    (run,) = demoprep.trajectories(write_minerl(tmp_path / "MineRLNavigate-v0/v3_walk", 3, 1))
    added = demoprep.convert(run.replace(observations={"speed": np.ones(4)}), tmp_path / "added")
    with pytest.raises(UsageError, match=r"'speed' of v3_walk is missing in .*v3_chop"):
        demoprep.convert([added.path, chop], out)


def test_minerl_beside_vpt_has_no_menu_and_no_pose(tmp_path, out):
    pose = {"xpos": 1.0, "ypos": 2.0, "zpos": 3.0, "pitch": 4.0, "yaw": 5.0}
    write_vpt(tmp_path / "src/a", [vpt_line(gui=gui) | pose for gui in (False, True)])
    write_minerl(tmp_path / "src/MineRLTreechop-v0/v3_b", 2)
    demoprep.convert(tmp_path / "src", out, SMALL)
    dataset = demoprep.convert(out, tmp_path / "reshaped", Recipe(gamma=0.5))
    assert dataset.subset(["a"])[:].extras["gui_open"].tolist() == [False, True]
    extras = dataset.subset(["v3_b"])[:].extras
    assert extras["gui_open"].tolist() == [False, False]
    assert np.isnan(extras["pose"]).all()


def test_a_vpt_episode_without_gui_open_is_not_taken_to_have_no_menus(tmp_path, out):
    (run,) = demoprep.trajectories(write_vpt(tmp_path / "old/a", [vpt_line(gui=True)] * 2))
    demoprep.convert(run.replace(extras={}), out)
    log = write_vpt(tmp_path / "new/b", [vpt_line(["w"])] * 2)
    with pytest.raises(UsageError, match="'gui_open' of b is missing"):
        demoprep.convert([out, log], tmp_path / "merged")
