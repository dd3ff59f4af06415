"""Converting the edited trajectories of a dataset changes only what was edited."""

import dataclasses
from functools import partial

import numpy as np
import pytest
from helpers import assert_same, read_paint, write_minerl

import demoprep
from demoprep import Recipe, Trajectory, UsageError, trajectories

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.
SKIP = 3
TICKS = 11  # The last step is short.
RECIPE = Recipe(frame_skip=SKIP, actions={"aggregate": {"camera": "sum"}})
RULES = [{"name": "forward", "when": {"forward": 1}}, {"name": "stand", "when": {"forward": 0}}]


def recording(number, has_frames=True):
    rng = np.random.default_rng(number)
    actions = {
        "forward": rng.integers(0, 2, TICKS),
        "camera": rng.normal(0, 5, (TICKS, 2)),
        "craft": rng.choice(["none", "stick"], TICKS),
    }
    frames = rng.integers(0, 256, (TICKS + 1, 16, 16, 3), np.uint8)
    return Trajectory(
        f"run-{number}",
        actions,
        rng.integers(0, 3, TICKS),
        frames if has_frames else None,
        {"inventory.log": rng.integers(0, 3, TICKS + 1)},
        extras={"tick": np.arange(TICKS)},
    )


def labelled(run):
    return run.replace(extras=run.extras | {"label": np.arange(len(run))})


def events_of(dataset):
    events = dataset.events()
    return sorted(zip(events.episode, events.step, events.name, events.amount, strict=True))


@pytest.mark.parametrize(("compression", "cut"), [("none", 8), ("h264", None), ("h264", 8)])
def test_a_new_column_keeps_the_skip_the_ids_and_the_pixels(compression, cut, tmp_path, out):
    recipe = RECIPE.replace(episodes={"cut_ticks": cut}, macros={"discover": 1})
    old = convert([recording(0), recording(1)], tmp_path / "old", recipe, compression=compression)
    new = convert(map(labelled, trajectories(old.path)), out)
    assert new.recipe.frame_skip == SKIP
    assert new.action_names == old.action_names
    assert [one.ticks for one in new.episodes] == [one.ticks for one in old.episodes]
    assert_same(new[:], dataclasses.replace(old[:], extras=old[:].extras | {"label": old[:].step}))
    assert events_of(new) == events_of(old)


def test_the_start_of_an_h264_episode_keeps_its_pixels(tmp_path, out):
    old = convert(recording(0), tmp_path / "old", RECIPE, compression="h264")
    new = convert((run[:length] for run in trajectories(old.path) for length in (2, 3)), out)
    assert_same(new[:].next_obs["pov"], old[[0, 1, 0, 1, 2]].next_obs["pov"])


def test_recordings_can_be_appended_afterwards(source, tmp_path, out):
    old = convert(source, tmp_path / "old", Recipe(frame_skip=2, actions={"kind": "raw"}))
    convert((run.replace(rewards=-run.rewards) for run in trajectories(old.path)), out)
    new = convert(write_minerl(tmp_path / "new", 6, 3), out, append=True)
    assert read_paint(new.subset(["new"])[:].obs["pov"][:, -1])[1].tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("kept", "method", "frames"),
    [
        ([0, 1, 2, 3], "sum", "array"),
        ([1, 2], "mean", "none"),
        ([0, 2, 3], "first", "stored"),
        ([0, 2, 3], "sum", "array"),
    ],
)
def test_every_changed_field_comes_back_as_it_was_given(kept, method, frames, tmp_path, out):
    recipe = Recipe(
        frame_skip=SKIP, actions={"kind": "rules", "rules": RULES, "aggregate": {"camera": method}}
    )
    (run,) = trajectories(convert(recording(0), tmp_path / "old", recipe).path)
    rng = np.random.default_rng(0)
    run = run.replace(
        actions={name: values[::-1] for name, values in run.actions.items()},
        rewards=rng.random(4),
        observations={"inventory.log": [0, 1, 1, 4, 5], "speed": rng.random(5, np.float32)},
        extras={"tick": -run.extras["tick"]},
        frames={"stored": run.frames, "array": np.asarray(run.frames) // 2, "none": None}[frames],
    )
    piece = run[kept].replace(name="piece")
    new = convert(piece, out)
    (back,) = trajectories(out)
    assert new.recipe.frame_skip == SKIP
    for name in ("actions", "rewards", "observations", "extras", "events"):
        assert_same(getattr(back, name), getattr(piece, name))
    if frames != "none":
        assert_same(np.asarray(back.frames), np.asarray(piece.frames))


def test_a_new_float_action_needs_no_method_and_is_not_summed(tmp_path, out):
    recipe = Recipe(frame_skip=SKIP, actions={"kind": "rules", "rules": RULES})
    (run,) = trajectories(convert(recording(0), tmp_path / "old", recipe).path)
    grip = np.float32([0.1, 0.2, 0.3, 0.4])
    run = run.replace(actions=run.actions | {"grip": grip})
    summed = Recipe(actions={"aggregate": {"grip": "sum"}})
    with pytest.raises(UsageError, match="'grip' of run-0 has one value for each step"):
        convert(run, out, summed)
    assert convert(run, out)[:].controls["grip"].tolist() == grip.tolist()


def test_an_action_that_has_a_method_can_be_removed(tmp_path, out):
    (run,) = trajectories(convert(recording(0), tmp_path / "old", RECIPE).path)
    new = convert(
        run.replace(actions={"forward": run.actions["forward"]}),
        out,
        Recipe(actions={"kind": "raw"}),
    )
    assert new[:].controls["forward"].tolist() == run.actions["forward"].tolist()


def test_a_trajectory_of_another_length_has_whole_steps(tmp_path, out):
    plain = Trajectory("run", [0, 1] * 4, [0] * 8)
    (run,) = trajectories(convert(plain, tmp_path / "old", Recipe(frame_skip=SKIP)).path)
    new = convert(run.replace(actions=[1, 0, 0, 1], rewards=[1, 2, 3, 4]), out)
    assert (new[:].action.tolist(), new[:].reward.tolist()) == ([1, 0, 0, 1], [1, 2, 3, 4])
    assert new.episodes[0].ticks == 4 * SKIP


def test_only_recorded_ticks_can_be_had_with_a_finer_skip(tmp_path, out):
    whole = recording(0, has_frames=False)
    (run,) = trajectories(convert(whole, tmp_path / "old", RECIPE).path)
    finer = Recipe(frame_skip=1)
    piece = convert(run[1:], tmp_path / "piece")
    assert convert(piece.path, out, finer)[:].reward.tolist() == whole.rewards[SKIP:].tolist()

    held = convert(labelled(run), tmp_path / "held")
    again = convert((one[1:] for one in trajectories(held.path)), tmp_path / "again")
    for source in (labelled(run), held.path, again.path):
        with pytest.raises(UsageError, match="steps of 3 ticks"):
            convert(source, tmp_path / "refused", finer)
    coarser = convert(held.path, tmp_path / "coarser", Recipe(frame_skip=2 * SKIP))
    assert coarser[:].extras["label"].tolist() == [0, 2]


def raw(skip, **methods):
    return Recipe(frame_skip=skip, actions={"kind": "raw", "aggregate": methods})


def with_grip(folder, values, **methods):
    """Return the four steps of a dataset with these methods, and give them a new `grip`."""
    actions = {"forward": np.arange(12) % 2} | dict.fromkeys(methods, np.zeros(12))
    old = convert(Trajectory("run", actions, np.zeros(12)), folder / "old", raw(SKIP, **methods))
    (run,) = trajectories(old.path)
    return run.replace(actions=run.actions | {"grip": values})


def edited_and_stored(run, folder):
    """Return a trajectory, its dataset, and an edit of that dataset which leaves the actions."""
    stored = convert(run, folder / "stored").path
    return [run, stored, [labelled(one) for one in trajectories(stored)]]


def test_a_new_float_needs_a_method_once_its_values_are_joined(tmp_path, out):
    grip = [0.1, 0.7, -0.1, 1e-3]
    sources = edited_and_stored(with_grip(tmp_path, grip), tmp_path)
    for number, source in enumerate(sources):
        assert convert(source, tmp_path / f"same-{number}")[:].controls["grip"].tolist() == grip
        with pytest.raises(UsageError, match="--aggregate grip=METHOD"):
            convert(source, out, Recipe(frame_skip=2 * SKIP))
        chosen = convert(source, tmp_path / f"last-{number}", raw(2 * SKIP, grip="last"))
        assert chosen[:].controls["grip"].tolist() == grip[1::2]


def test_a_method_that_nobody_chose_joins_no_recorded_ticks(tmp_path, out):
    stored = convert(with_grip(tmp_path, np.ones(4)), tmp_path / "stored")
    stored.recipe.save(tmp_path / "recipe.toml")
    ticks = Trajectory("new", {"forward": [0, 1, 0], "grip": [1.0, -1.0, 1.0]}, np.zeros(3))
    with pytest.raises(UsageError, match="--aggregate grip=METHOD"):
        convert(ticks, stored.path, append=True)
    with pytest.raises(UsageError, match="--aggregate grip=METHOD"):
        convert(ticks, out, Recipe.load(tmp_path / "recipe.toml"))
    with pytest.raises(UsageError, match="--aggregate grip=METHOD"):
        convert([stored.path, ticks], out)

    (run,) = trajectories(stored.path)
    assert len(convert(run[1:], stored.path, append=True)) == 7
    merged = convert([stored.path, ticks], out, raw(SKIP, grip="first"))
    assert merged[:].controls["grip"].tolist() == [1] * 8


@pytest.mark.parametrize(
    ("method", "other", "coarser"), [("sum", "first", [3, 12]), ("first", "sum", [1, 4])]
)
def test_a_changed_action_stays_summed_or_not(method, other, coarser, tmp_path, out):
    run = with_grip(tmp_path, [1.0, 2.0, 4.0, 8.0], grip=method)
    for number, source in enumerate(edited_and_stored(run, tmp_path)):
        with pytest.raises(UsageError, match="'grip' of run has one value for each step"):
            convert(source, out, raw(SKIP, grip=other))
        with pytest.raises(UsageError, match="steps of 3 ticks"):
            convert(source, out, Recipe(episodes={"cut_ticks": 4}))
        dataset = convert(source, tmp_path / str(number), raw(2 * SKIP, grip=method))
        assert dataset[:].controls["grip"].tolist() == coarser


@pytest.mark.parametrize(
    "values",
    [np.float32([1, 2, 3]), np.int64([1, 2, 3]), np.ones((3, 2)), np.array(["a", "b", "a"])],
    ids=["float32", "integers", "shape", "text"],
)
def test_a_kept_fit_leaves_observations_and_raw_actions_as_edited(values, tmp_path, out):
    actions = {"forward": [0, 1], "grip": [0.5, 0.25], "vector": np.ones((2, 2))}
    observations = {"x": [0.1, 0.2, 0.3], "word": ["b", "c", "a"]}
    old = convert(Trajectory("run", actions, [0, 0], None, observations), tmp_path / "old", "raw")
    (run,) = trajectories(old.path)
    run = run.replace(
        actions={"forward": [0, 1], "grip": values[:2]},
        observations={"x": values, "word": ["c"] * 3},
    )
    assert convert(run, out).enums["word"] == old.enums["word"]
    (back,) = trajectories(out)
    assert back.actions.keys() == {"forward", "grip"}
    for given, found in [(values, back.observations["x"]), (values[:2], back.actions["grip"])]:
        assert found.tolist() == given.tolist()
        assert found.dtype == given.dtype or given.dtype.kind == "U"
