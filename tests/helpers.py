"""Synthetic recordings whose frames and rewards carry their own number, and ways to compare."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import json
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import xxhash

import demoprep
from demoprep.cli import main
from demoprep.synthetic.record import write_video

ROOT = Path(__file__).parent.parent
SAMPLE_DATA = ROOT / "sample_data"
FIRST_RELEASE = ROOT / "tests/data/7a52d17"
"""Datasets of format 1, which that release made from the synthetic data of some tests."""
COMMAND = [sys.executable, "-m", "demoprep"]
BUTTONS = ["attack", "back", "forward", "jump", "left", "right", "sneak", "sprint"]
LOBBY = 4095


def painted(episode, tick, size=(64, 64)):
    """Sixteen blocks that survive H.264: four bits of the episode and twelve of the tick."""
    bits = ((episode << 12 | tick) >> np.arange(16) & 1).reshape(4, 4, 1)
    colours = np.where(bits, [230, 200, 120], [60, 30, 10]).astype(np.uint8)
    return colours.repeat(size[0] // 4, 0).repeat(size[1] // 4, 1)


def read_paint(frames):
    """The (episode, tick) in each of (..., H, W, C) painted frames."""
    height, width = frames.shape[-3:-1]
    bits = frames[..., height // 8 :: height // 4, width // 8 :: width // 4, 0] > 128
    number = (bits.reshape(*bits.shape[:-2], 16) << np.arange(16)).sum(-1)
    return number >> 12, number & 4095


@functools.cache
def video_bytes(episode, frames, lead=0, size=(64, 64)):
    ticks = [LOBBY] * lead + [tick % 4096 for tick in range(frames - lead)]
    with tempfile.TemporaryDirectory() as folder:
        write_video(Path(folder, "v.mp4"), (painted(episode, tick, size) for tick in ticks))
        return Path(folder, "v.mp4").read_bytes()


def pyav_frames(path):
    """Every frame of a video, as plain PyAV decodes it."""
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def play(ticks, seed=0):
    """Random Treechop actions."""
    rng = np.random.default_rng(seed)
    actions = {name: (rng.random(ticks) < 0.3).astype(np.int64) for name in BUTTONS}
    camera = rng.normal(0, 6, (ticks, 2)) * (rng.random((ticks, 2)) < 0.5)
    return actions | {"camera": camera.astype(np.float32)}


def minerl_arrays(ticks, episode=0):
    arrays = {f"action${name}": values for name, values in play(ticks, episode).items()}
    return arrays | {"reward": (1000 * episode + np.arange(ticks)).astype(np.float32)}


def write_minerl(folder, ticks, episode=0, *, lead=5, arrays=None, size=(64, 64), **metadata):
    """Tick t has the reward 1000 * episode + t. `arrays` adds keys, or removes them with None."""
    folder.mkdir(parents=True, exist_ok=True)
    frames = lead + ticks + 1
    merged = minerl_arrays(ticks, episode) | (arrays or {})
    np.savez_compressed(
        folder / "rendered.npz", **{k: v for k, v in merged.items() if v is not None}
    )
    (folder / "recording.mp4").write_bytes(video_bytes(episode, frames, max(lead, 0), size))
    metadata = {"success": "True", "true_video_frame_count": frames} | metadata
    kept = {key: value for key, value in metadata.items() if value is not None}
    (folder / "metadata.json").write_text(json.dumps(kept))
    return folder


def vpt_line(keys=(), dx=0.0, dy=0.0, buttons=(), new=(), hotbar=0, gui=False, x=640.0, y=360.0):
    mouse = {"x": x, "y": y, "dx": dx, "dy": dy, "buttons": [*buttons], "newButtons": [*new]}
    keyboard = {"keys": [f"key.keyboard.{key}" for key in keys], "newKeys": [], "chars": ""}
    return {"mouse": mouse, "keyboard": keyboard, "hotbar": hotbar, "isGuiOpen": gui}


def write_vpt(stem, lines, frames=None, size=(72, 128)):
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.jsonl").write_text("\n".join(map(json.dumps, lines)) + "\n")
    Path(f"{stem}.mp4").write_bytes(video_bytes(0, frames or len(lines) + 1, 0, size))
    return Path(f"{stem}.jsonl")


def numbered(episode, actions, rewards=None, **options):
    """A Trajectory whose 2x2 frames are never zero, and hold their episode and tick."""
    ticks = len(actions["camera"]) if isinstance(actions, dict) else len(actions)
    frames = np.zeros((ticks + 1, 2, 2, 3), np.uint8)
    frames[..., 0] = episode + 1
    frames[..., 1], frames[..., 2] = (
        part[:, None, None] for part in divmod(np.arange(ticks + 1), 256)
    )
    return demoprep.Trajectory(
        f"run-{episode:03d}",
        actions,
        np.arange(ticks) + 1.0 if rewards is None else rewards,
        frames,
        {"tick": np.arange(ticks + 1), "place": np.arange(2.0 * ticks + 2).reshape(-1, 2)},
        **options,
    )


def id_episodes(lengths, seed=0, actions=3):
    rng = np.random.default_rng(seed)
    return [numbered(n, rng.integers(actions, size=ticks)) for n, ticks in enumerate(lengths)]


def flatten(value, prefix=""):
    """Every array of a batch by its path."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if not isinstance(value, dict):
        return {} if value is None else {prefix: np.asarray(value)}
    parts = (flatten(item, f"{prefix}/{key}".lstrip("/")) for key, item in value.items())
    return {path: array for part in parts for path, array in part.items()}


def assert_same(one, other, ignore=()):
    one, other = flatten(one), flatten(other)
    assert one.keys() == other.keys()
    for path in one.keys() - set(ignore):
        assert (one[path].dtype, one[path].shape) == (other[path].dtype, other[path].shape), path
        if not np.array_equal(one[path], other[path]):  # This is far quicker than the assertion.
            np.testing.assert_array_equal(one[path], other[path], path)


def assert_same_dataset(one, other):
    one, other = (d if isinstance(d, demoprep.Dataset) else demoprep.open(d) for d in (one, other))
    assert one.episodes == other.episodes
    assert (one.action_names, one.enums) == (other.action_names, other.enums)
    assert_same(one[:], other[:])


def hashes(folder):
    """The hash of each file in the folder itself, but for a lock that a killed run has left."""
    files = [path for path in folder.glob("*") if path.is_file() and path.suffix != ".lock"]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def file_hash(path):
    return xxhash.xxh3_128_hexdigest(path.read_bytes())


def stamps(folder):
    return {p.name: (p.stat().st_ino, p.stat().st_mtime_ns) for p in folder.glob("shard-*.h5")}


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 4
    path.write_bytes(data)


def cli(*arguments):
    """Run the command in this process, with one job."""
    arguments = [str(argument) for argument in arguments]
    if arguments[:1] == ["convert"] and not {"--jobs", "--scheduler"} & set(arguments):
        arguments += ["--jobs", "1"]
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            main(arguments)
        except SystemExit as stop:
            status = stop.code
    return SimpleNamespace(
        status=status, out=stdout.buffer.getvalue().decode(), err=stderr.getvalue()
    )


def inspect(path):
    result = cli("inspect", path, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def pack(source, path, prefix="", times=1, method=zipfile.ZIP_DEFLATED):
    files = sorted(file for file in source.rglob("*") if file.is_file()) * times
    is_zip = path.suffix == ".zip"
    with zipfile.ZipFile(path, "w", method) if is_zip else tarfile.open(path, "w") as archive:
        for file in files:
            (archive.write if is_zip else archive.add)(file, prefix + str(file.relative_to(source)))
    return path


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
