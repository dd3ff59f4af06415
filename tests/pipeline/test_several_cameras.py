"""Synthetic cameras of different sizes through every path of a conversion, and `--camera`."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import assert_same, cli, hashes, painted, read_paint, video_bytes
from minari_helpers import collect

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.errors import UsageError
from demoprep.interop.gymnasium import RecipeEnv

SIZES = {"front": (32, 48), "wrist": (16, 16)}
RAW = Recipe(frame_stack=1, actions={"kind": "raw"})
FRONT = RAW.replace(images={"cameras": ["fr*"]})


def mark(camera, number):
    """Each camera of each episode is painted with a number of its own."""
    return 2 * number + list(SIZES).index(camera)


def take(number, ticks=12):
    frames = {
        camera: np.array([painted(mark(camera, number), tick, size) for tick in range(ticks)])
        for camera, size in SIZES.items()
    }
    actions = {"vector": np.linspace(0, 1, 2 * ticks, dtype=np.float32).reshape(ticks, 2)}
    return Trajectory(f"take-{number}", actions, frames=frames, fps=30)


def assert_painted(dataset, cameras=tuple(SIZES)):
    assert dataset.cameras == cameras
    rows = dataset[:]
    for camera in cameras:
        marks, ticks = read_paint(rows.obs[camera][:, -1])
        assert np.array_equal(marks, mark(camera, rows.episode))
        assert np.array_equal(ticks, rows.step * dataset.recipe.frame_skip)
    assert cli("verify", dataset.path).status == 0


@pytest.mark.parametrize("compression", ["none", "gzip", "h264"])
def test_convert_append_and_reshape(tmp_path, out, compression):
    demoprep.convert([take(0), take(1, 21)], out, RAW, compression=compression)
    dataset = demoprep.convert([take(1, 21), take(2)], out, append=True)
    assert_painted(dataset)
    assert {name: one.shape[2:4] for name, one in dataset[:].obs.items()} == SIZES

    assert cli("convert", out, tmp_path / "wrist", "--camera", "w*").status == 0
    wrist = demoprep.open(tmp_path / "wrist")
    assert_painted(wrist, ("wrist",))
    assert np.array_equal(wrist[:].obs["wrist"], dataset[:].obs["wrist"])

    smaller = Recipe(
        frame_skip=2, images={"size": [8, 8]}, actions={"aggregate": {"vector": "last"}}
    )
    assert_painted(demoprep.convert(out, tmp_path / "small", smaller, compression=compression))


@pytest.mark.parametrize("compression", ["none", "gzip", "h264"])
@pytest.mark.parametrize("flags", [[], ["--camera", "wrist"]])
def test_the_dry_run_foretells_the_size(tmp_path, out, compression, flags):
    demoprep.convert([take(0, 64)], out, RAW)
    command = ["convert", out, tmp_path / "new", "--compression", compression, *flags]

    def kilobytes(text):
        (line,) = [line for line in text.splitlines() if line.startswith("  size")]
        return float(line.replace("about", "").split()[1])

    foretold = kilobytes(cli(*command, "--dry-run").out)
    assert foretold == pytest.approx(kilobytes(cli(*command).out), rel=0.2)


def test_a_shard_counts_every_camera(tmp_path):
    runs = [take(number, 99) for number in range(4)]
    for name, recipe, count in ("both", RAW, 4), ("front", FRONT, 2):
        demoprep.convert(runs, tmp_path / name, recipe, shard_size="1MB")
        assert len(list((tmp_path / name).glob("*.h5"))) == count


def test_the_alignment_check_says_that_it_cannot_judge(out):
    demoprep.convert(take(0), out, RAW)
    result = cli("verify", out, "--alignment")
    assert result.status == 0
    assert "cannot be checked" in result.out and "says nothing for or against" in result.out


@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_broken_video_that_is_left_out_skips_nothing(tmp_path, out, in_pieces):
    (tmp_path / "front.mp4").write_bytes(video_bytes(0, 12, size=SIZES["front"]))
    (tmp_path / "wrist.mp4").write_bytes(b"no video")
    run = take(0).replace(frames={camera: tmp_path / f"{camera}.mp4" for camera in SIZES})
    dataset = demoprep.convert([run[:5], run[5:]] if in_pieces else run, out, FRONT, strict=True)
    assert dataset.cameras == ("front",)
    assert read_paint(dataset.windows()[:].obs["front"][:, 0])[1].tolist() == list(range(12))


def test_an_append_and_a_repeat_keep_the_choice(out):
    demoprep.convert(take(0), out, FRONT)
    before = hashes(out)
    demoprep.convert(take(0), out, FRONT)
    assert hashes(out) == before
    assert_painted(demoprep.convert(take(1), out, append=True), ("front",))
    with pytest.raises(UsageError, match=r"images\.cameras"):
        demoprep.convert(take(2), out, Recipe(images={"cameras": "wrist"}), append=True)


def test_an_inherited_choice_loses_no_new_camera(tmp_path, out):
    recipe = demoprep.convert(take(0), out, FRONT).recipe
    (run,) = demoprep.trajectories(out)
    added = run.replace(frames=run.frames | {"wrist": take(0).frames["wrist"]})
    renamed = run.replace(frames={"top": run.frames["front"]})
    for sources in added, renamed, [out, take(1)]:
        with pytest.raises(UsageError, match=r"would leave out (wrist|top); repeat"):
            demoprep.convert(sources, tmp_path / "new")
    with pytest.raises(UsageError, match="choose from top"):
        demoprep.convert(renamed, tmp_path / "new", recipe)

    assert_painted(demoprep.convert(added, tmp_path / "all", Recipe(images={"cameras": None})))
    assert_painted(demoprep.convert([out, take(1)], tmp_path / "front", FRONT), ("front",))
    assert demoprep.convert(run.replace(frames=None), tmp_path / "blind").cameras == ()


def test_a_glob_that_matches_nothing_lists_the_cameras(tmp_path, out):
    demoprep.convert(take(0), out, RAW)
    result = cli("convert", out, tmp_path / "new", "--camera", "front", "--camera", "top")
    assert result.status == 2
    assert "'top' of --camera matches no camera; choose from front, wrist" in result.err
    assert not (tmp_path / "new").exists()


def test_an_episode_that_lacks_a_camera_is_taken_for_the_others(tmp_path):
    runs = [take(0), take(1), take(2).replace(frames={"front": take(2).frames["front"]})]
    (skipped,) = demoprep.convert(runs, tmp_path / "both", RAW).skipped
    assert skipped.name == "take-2" and "--camera" in skipped.reason
    assert len(demoprep.convert(runs, tmp_path / "front", FRONT).episodes) == 3


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_a_minari_dataset_that_names_its_cameras(tmp_path, out, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    images = {name: spaces.Box(0, 255, (*size, 3), np.uint8) for name, size in SIZES.items()}
    (episode,) = collect(spaces.Dict(images), count=1)
    path = tmp_path / "store/toy-v0/data/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"demoprep_cameras": list(SIZES)}))
    rows = demoprep.convert(tmp_path / "store", out, RAW)[:]
    assert_same(rows.obs, {name: one[:-1, None] for name, one in episode.observations.items()})


class Arm(gymnasium.Env):
    """It shows what `take(1)` has, and ends after five ticks."""

    action_space = spaces.Box(-1, 1, (2,), np.float32)
    observation_space = spaces.Dict(
        {name: spaces.Box(0, 255, (*size, 3), np.uint8) for name, size in SIZES.items()}
    )

    def reset(self, *, seed=None, options=None):
        self.tick = 0
        return self.observe(), {}

    def step(self, action):
        self.tick += 1
        return self.observe(), 0.0, self.tick == 5, False, {}

    def observe(self):
        return {name: painted(mark(name, 1), self.tick, size) for name, size in SIZES.items()}


@pytest.mark.parametrize("images", [{}, {"size": [8, 8], "gray": True}, {"cameras": ["wrist"]}])
def test_live_play_is_seen_and_recorded_as_the_dataset_is(out, images):
    dataset = demoprep.convert(take(0), out, RAW.replace(frame_stack=2, images=images))
    runs = []
    env = RecipeEnv(Arm(), dataset, record=runs.append)
    seen = [env.reset()[0], *(env.step(np.float32([0.5, 0]))[0] for _ in range(5))]
    assert all(obs in env.observation_space for obs in seen)

    grown = demoprep.convert(runs, out, append=True)
    assert_painted(grown, dataset.cameras)
    assert grown.fps == 30
    played = grown.subset([1])[:]
    assert_same(played.obs, {name: [obs[name] for obs in seen[:-1]] for name in dataset.cameras})


def test_a_fitted_recipe_can_leave_out_a_live_camera(out):
    recipe = demoprep.convert(take(0), out, RAW).recipe
    env = RecipeEnv(Arm(), recipe.replace(images={"cameras": "wrist"}))
    assert list(env.reset()[0]) == ["wrist"]
    with pytest.raises(UsageError, match="choose from front, wrist"):
        RecipeEnv(Arm(), recipe.replace(images={"cameras": "top"}))
