"""A broken trajectory is skipped and named, and the rest converts as if it were not there."""

import io
import random
import re
import shutil
import zipfile
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from helpers import (
    assert_same,
    cli,
    inspect,
    minerl_arrays,
    pack,
    read_paint,
    video_bytes,
    vpt_line,
    write_minerl,
    write_vpt,
)
from hypothesis import settings

import demoprep
from demoprep import Recipe

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def cut(name, share):
    def damage(folder):
        data = (folder / name).read_bytes()
        (folder / name).write_bytes(data[: int(len(data) * share)])

    return damage


def replace(name, data):
    return lambda folder: (folder / name).write_bytes(data)


def remove(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


def arrays(**changes):
    return lambda folder: write_minerl(
        folder, 9, 1, arrays={k.replace("_", "$"): v for k, v in changes.items()}
    )


def claims(shape, name="observation$vector"):
    def damage(folder):
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": "<f8", "fortran_order": False, "shape": shape}
        )
        with zipfile.ZipFile(folder / "rendered.npz", "a") as archive:
            archive.writestr(f"{name}.npy", header.getvalue())

    return damage


DAMAGE = {
    "recording.mp4 has .* bytes .* cut short": cut("recording.mp4", 0.5),
    "recording.mp4 is empty": cut("recording.mp4", 0),
    "recording.mp4 is damaged": replace("recording.mp4", b"<html>404</html>" * 99),
    "recording.mp4 is missing": remove("recording.mp4"),
    "recording.mp4 is a Git LFS pointer": replace("recording.mp4", LFS),
    "has 12 frames but metadata.json says 15": replace("recording.mp4", video_bytes(1, 12, 5)),
    "frame size is 32x32": lambda folder: write_minerl(folder, 9, 1, size=(32, 32)),
    "rendered.npz is damaged": cut("rendered.npz", 0.7),
    "rendered.npz is empty": cut("rendered.npz", 0),
    "rendered.npz is missing": remove("rendered.npz", "recording.mp4"),
    "rendered.npz is a Git LFS": replace("rendered.npz", LFS),
    "metadata.json is not valid JSON": cut("metadata.json", 0.5),
    "metadata.json is empty": cut("metadata.json", 0),
    "holds no object": replace("metadata.json", b"[1]"),
    "true_video_frame_count = 'many'": replace(
        "metadata.json", b'{"true_video_frame_count": "many"}'
    ),
    r"'jump' has shape \(8,\)": arrays(action_jump=np.zeros(8, int)),
    "'camera' is NaN or infinite": arrays(action_camera=np.full((9, 2), np.nan)),
    "reward is NaN or infinite": arrays(reward=np.full(9, np.inf)),
    "no steps": arrays(**minerl_arrays(0)),
    "no array named 'reward'": arrays(reward=None),
    "lacks attack": arrays(action_attack=None),
    "is pickled": arrays(action_craft=np.array([None] * 9)),
    "craft has a code outside": arrays(action_craft=np.full(9, 5)),
    "limit of 2,000,000 ticks": claims((10**12,)),
    "unpacks to 8.0 TB, past the limit": claims((10, 10**11)),
}


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """Two sound recordings, with one for each kind of damage between them, and their conversion."""
    folder = tmp_path_factory.mktemp("broken")
    task = folder / "src/MineRLTreechop-v0"
    sound = [write_minerl(task / "a", 30, 0), write_minerl(task / "z", 21, 2)]
    for number, damage in enumerate(DAMAGE.values()):
        damage(write_minerl(task / f"run-{number}", 9, 1))
    result = cli("convert", task, folder / "out", "--shard-size", "1GB", "--recipe", "dqfd")
    assert result.status == 0
    reasons = {one["name"]: one["reason"] for one in inspect(folder / "out")["skipped"]}
    return SimpleNamespace(task=task, sound=sound, out=folder / "out", err=result.err, why=reasons)


@pytest.mark.parametrize(("number", "reason"), list(enumerate(DAMAGE)))
def test_skipped_with_its_cause(broken, number, reason):
    name = f"run-{number}"
    assert re.search(reason, broken.why[name])
    assert f"skipped {name}: {broken.why[name]}" in broken.err


def test_the_rest_converts_as_if_they_were_not_there(broken, out):
    assert len(broken.why) == len(DAMAGE)
    without = demoprep.convert(broken.sound, out, "dqfd")
    assert_same(demoprep.open(broken.out)[:], without[:])


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_skip_fails_strict(broken, out, reason):
    name = f"run-{list(DAMAGE).index(reason)}"
    with pytest.raises(demoprep.DemoprepError, match=f"{name} .*{reason}"):
        demoprep.convert([*broken.sound, broken.task / name], out, strict=True)
    assert not (out / "manifest.json").exists()


@pytest.mark.parametrize(
    ("compression", "shard_size", "position"),
    [("none", "1GB", "v3_run-9"), ("gzip", "1GB", "v3_run-0a"), ("none", 1, "v3_run-0a")],
)
def test_a_video_that_fails_late_leaves_nothing(source, out, compression, shard_size, position):
    write_minerl(
        source / "MineRLTreechop-v0" / position, 400, 7, lead=-50, true_video_frame_count=401
    )
    dataset = demoprep.convert(source, out, shard_size=shard_size, compression=compression)
    assert [one.name for one in dataset.skipped] == [position] and len(dataset) == 60
    frames = []
    for path in sorted(out.glob("*.h5")):
        with h5py.File(path) as shard:
            frames += read_paint(shard["obs/pov"][:])[0].tolist()
    assert frames == [0] * 31 + [1] * 10 + [2] * 22
    assert np.array_equal(read_paint(dataset[:].obs["pov"][:, -1])[1], dataset[:].step)
    assert cli("verify", out).status == 0 and not list(out.glob("*.tmp"))
    again = cli("convert", source, out, "--shard-size", shard_size, "--compression", compression)
    assert "already whole" in again.out and position in again.err


def test_the_real_damaged_npz(real, source, out):
    shutil.copyfile(
        real / "damaged/treechop.npz", source / "MineRLTreechop-v0/v3_run-1/rendered.npz"
    )
    assert "rendered.npz is damaged" in demoprep.convert(source, out).skipped[0].reason


def test_a_real_video_with_a_hole_is_skipped(real, source, out):
    data = bytearray((real / "video64/navigate_2019.mp4").read_bytes())
    data[2_000_000:2_000_600] = bytes(600)
    folder = write_minerl(source / "MineRLTreechop-v0/v3_hole", 9, true_video_frame_count=1162)
    (folder / "recording.mp4").write_bytes(data)
    assert "recording.mp4 is damaged" in demoprep.convert(source, out).skipped[0].reason


def test_no_usable_trajectory_fails(tmp_path, out):
    (tmp_path / "empty").mkdir()
    result = cli("convert", tmp_path / "empty", out)
    assert result.status == 1 and "no usable trajectory" in result.err and not out.exists()


def harmed(data, rng):
    """Cut, flip, zero or drop a part of some bytes."""
    at, size = rng.randrange(len(data)), rng.randint(1, 40)
    flipped = bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    return data[:at] + rng.choice(
        [b"", flipped, bytes(size) + data[at + size :], data[at + size :]]
    )


HARMS_AT_ONCE = 40


@pytest.mark.parametrize(
    "victim",
    ["/recording.mp4", "/rendered.npz", "/metadata.json", ".jsonl", ".mp4", ".tar", ".zip"],
)
@pytest.mark.parametrize("seed", range(settings().max_examples // HARMS_AT_ONCE))
def test_any_damage_gives_an_episode_or_a_named_skip(tmp_path, victim, seed):
    rng = random.Random(f"{victim} {seed}")
    source = tmp_path / "src"
    names = ["a", *(f"b{number:02d}" for number in range(HARMS_AT_ONCE))]
    if victim in (".jsonl", ".mp4"):
        for name in names:
            write_vpt(source / name, [vpt_line(["w"], dx=3)] * 9, size=(16, 16))
    else:
        sound = write_minerl(source / "a", 9, 1, size=(16, 16))
        for name in names[1:]:
            if victim.startswith("/"):
                shutil.copytree(sound, source / name)
            else:
                pack(sound, source / (name + victim), prefix=f"{name}/")
    for name in names[1:]:
        path = source / (name + victim)
        path.write_bytes(harmed(path.read_bytes(), rng))

    small = Recipe(images={"size": [8, 8]})
    dataset = demoprep.convert(source, tmp_path / "out", small, shard_size="1GB")
    assert dataset.episodes[0].name == "a" and dataset.episodes[0].steps == 9
    named = {one.name.removesuffix(victim) for one in [*dataset.episodes, *dataset.skipped]}
    assert named >= set(names)
    if victim in ("/rendered.npz", ".zip"):  # These have checksums, so what passes is right.
        batch = dataset[:]
        for key, values in minerl_arrays(9, 1).items():
            expected = np.concatenate([values] * len(dataset.episodes))
            assert np.array_equal(batch.controls.get(key[7:], batch.reward), expected)


def test_any_damage_to_a_recipe_gives_a_recipe_or_one_line(tmp_path):
    rng = random.Random(0)
    run = write_minerl(tmp_path / "run", 9, 1)
    text = demoprep.convert(run, tmp_path / "a").recipe.to_toml().encode()
    for number in range(settings().max_examples):
        (tmp_path / "r.toml").write_bytes(harmed(text, rng))
        result = cli("convert", run, tmp_path / str(number), "--recipe", tmp_path / "r.toml")
        assert result.status == 0 or result.err.splitlines()[-1].startswith("error: ")
