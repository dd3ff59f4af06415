import numpy as np
import pytest
from helpers import play

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.reader import statistics, whole_columns


def run(number, ticks):
    rng = np.random.default_rng(number)
    return Trajectory(
        f"run-{number}",
        play(ticks, number) | {"craft": rng.choice(["none", "stick"], ticks)},
        rng.integers(3, size=ticks),
        rng.integers([0, 50, 100], [256, 60, 101], (ticks + 1, 4, 4, 3)).astype(np.uint8),
        {"far": 10**9 + rng.integers(3, size=ticks + 1), "grid": rng.random((ticks + 1, 2, 3))},
    )


def assert_describes(found, values):
    values = np.asarray(values, np.float64)
    for name in "mean", "std", "min", "max":
        expected = getattr(values, name)(axis=0)
        assert found[name].shape == expected.shape
        np.testing.assert_allclose(getattr(found, name), expected, rtol=1e-6)
    for name, share in {"q01": 0.01, "median": 0.5, "q99": 0.99}.items():
        assert found[name].shape == expected.shape
        np.testing.assert_allclose(found[name], np.quantile(values, share, axis=0), rtol=1e-6)


@pytest.mark.parametrize("part_bytes", [1, 5000, 10**7])
def test_each_step_counts_once_whatever_the_macros(out, monkeypatch, part_bytes):
    monkeypatch.setattr(whole_columns, "_PART_BYTES", part_bytes)
    monkeypatch.setattr(statistics, "_HELD_VALUES", part_bytes // 20)
    monkeypatch.setattr(statistics, "_FRAME_PART_BYTES", part_bytes)
    runs = [run(0, 30), run(1, 7), run(2, 19)]
    recipe = Recipe(macros={"discover": 2}, reward={"steps": ["log"]})
    found = demoprep.convert(runs, out, recipe).subset([0, 2]).statistics()
    del runs[1]

    def joined(pick):
        return np.concatenate([pick(one) for one in runs])

    assert "controls/craft" not in found
    assert_describes(found["obs/pov"], joined(lambda one: one.frames).reshape(-1, 3))
    assert_describes(found["obs/far"], joined(lambda one: one.observations["far"]))
    assert_describes(found["obs/grid"], joined(lambda one: one.observations["grid"]))
    assert_describes(found["controls/camera"], joined(lambda one: one.actions["camera"]))
    assert_describes(found["controls/jump"], joined(lambda one: one.actions["jump"]))
    assert_describes(found["raw_reward"], joined(lambda one: one.rewards))
    assert_describes(found["reward"], np.log1p(joined(lambda one: one.rewards)))
    assert list(dict(found["reward"])) == ["mean", "std", "min", "max", "q01", "median", "q99"]


def test_frames_are_judged_from_the_same_bounded_sample(out, monkeypatch):
    monkeypatch.setattr(statistics, "_SAMPLE_FRAMES", 50)
    source = run(0, 400)
    dataset = demoprep.convert(source, out)
    mean = dataset.statistics()["obs/pov"].mean
    exact = source.frames.mean(axis=(0, 1, 2))
    assert mean[0] != exact[0]
    assert mean == pytest.approx(exact, rel=0.05)
    assert np.array_equal(mean, demoprep.open(out).statistics()["obs/pov"].mean)


def test_no_episodes_have_no_statistics(out):
    assert demoprep.convert(run(0, 3), out).subset([]).statistics() == {}


@pytest.mark.parametrize("part_bytes", [1, 10**7])
def test_an_unknown_pose_is_left_out(out, monkeypatch, part_bytes):
    monkeypatch.setattr(whole_columns, "_PART_BYTES", part_bytes)
    monkeypatch.setattr(statistics, "_HELD_VALUES", part_bytes // 20)
    pose = np.random.default_rng(0).normal(1000, 1, (9, 5))
    pose[4, 0] = np.nan
    runs = [run(0, 4), run(1, 9).replace(extras={"pose": pose}), run(2, 3)]
    dataset = demoprep.convert(runs, out)

    found = dataset.statistics()["extras/pose"]
    never_known = dataset.subset([0]).statistics()["extras/pose"]
    for name in "mean", "std", "min", "max":
        np.testing.assert_allclose(found[name], getattr(np, f"nan{name}")(pose, axis=0))
        assert np.isnan(never_known[name]).all()
    np.testing.assert_allclose(found.median, np.nanmedian(pose, axis=0))
    assert np.isnan(never_known.median).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("part_bytes", [1, 10**7])
def test_an_infinite_extra_is_left_out(out, monkeypatch, part_bytes):
    monkeypatch.setattr(whole_columns, "_PART_BYTES", part_bytes)
    distance = np.array([np.inf, 1, 4, -np.inf, np.nan, 2, np.inf])
    extras = {"distance": distance, "beyond": np.full(7, np.inf)}
    dataset = demoprep.convert(run(0, 7).replace(extras=extras), out)
    found = dataset.statistics()
    assert_describes(found["extras/distance"], [1, 4, 2])
    assert np.isnan(list(dict(found["extras/beyond"]).values())).all()
    np.testing.assert_array_equal(dataset.column("extras/distance"), distance)
