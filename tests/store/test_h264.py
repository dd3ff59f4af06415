"""Video shards: their pixels, the ways to read them, and damage."""

import functools
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import av
import h5py
import numpy as np
import pytest
from by_hand import bytes_of
from fixed_mappings import without_fixed_mappings
from helpers import assert_same, cli, hashes, painted, pyav_frames, read_paint

import demoprep
from demoprep import Recipe
from demoprep.replay import Replay
from demoprep.store.codecs.h264 import decoder

RUN_LENGTH = 8
LENGTHS = [40, 15, 16, 1, 70]  # The second episode's frames are exactly two runs.
PIXELS = ["obs/pov", "next_obs/pov", "n_step/next_obs/pov"]


def trajectory(frames, name="run"):
    ticks = len(frames) - 1
    return demoprep.Trajectory(name, np.arange(ticks) % 3, np.arange(ticks) + 1.0, frames)


@functools.cache
def painted_episodes():
    episodes = []
    for episode, ticks in enumerate(LENGTHS):
        frames = np.array([painted(episode, tick, (32, 32)) for tick in range(ticks + 1)])
        episodes.append(trajectory(frames, f"run-{episode}"))
    return episodes


def frames_without_demoprep(folder):
    """Every frame in stored order, from whole runs that FFmpeg parses by itself."""
    frames = []
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as shard:
            for _, _, offset, size, _ in shard["video/runs"][:].tolist():
                codec = av.CodecContext.create("h264", "r")
                packets = codec.parse(shard["video/data"][offset : offset + size].tobytes())
                for packet in [*packets, *codec.parse(), None]:
                    frames += [frame.to_ndarray(format="rgb24") for frame in codec.decode(packet)]
    return np.array(frames)


def round_trip(frames, out, **options):
    dataset = demoprep.convert(trajectory(frames), out, Recipe(frame_stack=1), **options)
    rows = dataset[:]
    return np.concatenate([rows.obs["pov"][:, 0], rows.next_obs["pov"][-1]])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = tmp_path_factory.mktemp("original") / "out"
    demoprep.convert(painted_episodes(), out, compression="h264", shard_size="1GB").close()
    return out


@pytest.fixture(scope="module")
def five_shards(tmp_path_factory):
    out = tmp_path_factory.mktemp("five") / "out"
    demoprep.convert(painted_episodes(), out, compression="h264", shard_size=1).close()
    return out


@pytest.fixture
def video(original, out):
    """One shard with all of the episodes."""
    return shutil.copytree(original, out)


@pytest.fixture
def decoded(monkeypatch):
    """A list that gets an item for each packet that is decoded."""
    sizes = []
    packet_class = av.Packet

    def counted_packet(size):
        sizes.append(size)
        return packet_class(size)

    monkeypatch.setattr(av, "Packet", counted_packet)
    return sizes


def test_runs_start_with_each_episode(video):
    with h5py.File(video / "shard-00000.h5") as shard:
        assert (shard.attrs["format_version"], shard.attrs["run_length"]) == (3, RUN_LENGTH)
        assert "obs/pov" not in shard
        by_episode = [[8] * 5 + [1], [8, 8], [8, 8, 1], [2], [8] * 8 + [7]]
        assert shard["video/runs"][:, 1].tolist() == [n for runs in by_episode for n in runs]
    assert 32 % RUN_LENGTH == 0


@pytest.mark.parametrize(
    ("sides", "longest"), [([512], 4), ([512, 16], RUN_LENGTH), ([16, 512], RUN_LENGTH)]
)
def test_the_run_length_is_that_of_the_longest_runs(out, sides, longest):
    frames = {f"camera{n}": np.zeros((10, side, side, 3), np.uint8) for n, side in enumerate(sides)}
    demoprep.convert(demoprep.Trajectory("a", [0] * 9, frames=frames), out, compression="h264")
    with h5py.File(out / "shard-00000.h5") as shard:
        lengths = [shard[f"cameras/{camera}/video/runs"][:, 1].max() for camera in frames]
        assert shard.attrs["run_length"] == max(lengths) == longest


@pytest.mark.parametrize("padding", ["zeros", Recipe().padding])
def test_all_but_the_pixels_equals_the_plain_dataset(tmp_path, padding):
    recipe = Recipe(padding=padding)
    demoprep.convert(painted_episodes(), tmp_path / "plain", recipe, shard_size="1GB")
    demoprep.convert(
        painted_episodes(), tmp_path / "video", recipe, compression="h264", shard_size="60kB"
    )
    rows = np.random.default_rng(0).integers(sum(LENGTHS), size=300)
    plain = demoprep.open(tmp_path / "plain", n_step=20)[rows]
    video = demoprep.open(tmp_path / "video", n_step=20)[rows]
    assert_same(video, plain, ignore=PIXELS)
    assert_same(read_paint(video.obs["pov"]), read_paint(plain.obs["pov"]))
    assert_same(read_paint(video.n_step.next_obs["pov"]), read_paint(plain.n_step.next_obs["pov"]))


@pytest.mark.parametrize(
    ("threads", "shards", "is_joined"),
    [(1, "original", True), (3, "five_shards", True), (3, "five_shards", False)],
)
def test_every_way_of_reading_gives_the_pixels(request, monkeypatch, threads, shards, is_joined):
    out = request.getfixturevalue(shards)
    if not is_joined:
        without_fixed_mappings(monkeypatch)
    frames = frames_without_demoprep(out)
    first_frame = np.cumsum([0, *(ticks + 1 for ticks in LENGTHS)])
    dataset = demoprep.open(out, n_step=3, threads=threads)

    batches = [Replay(dataset, n_step=3).sample(50), pickle.loads(pickle.dumps(dataset))[:]]
    for shuffle in (None, "transitions", "blocks"):
        batches += dataset.batches(23, shuffle=shuffle, prefetch=2)
    for batch in batches:
        number = first_frame[batch.episode] + batch.step
        assert_same(batch.obs["pov"][:, -1], frames[number])
        assert_same(batch.next_obs["pov"][:, -1], frames[number + 1])
        assert_same(batch.n_step.next_obs["pov"][:, -1], frames[number + batch.n_step.duration])
    for clips in dataset.clips(20).batches(16, shuffle=True):
        number = first_frame[clips.episode] + clips.step
        assert_same(clips.obs["pov"], frames[number[:, None] + np.arange(20)])
    assert len(dataset[[]].obs["pov"]) == 0


GRAYS = [(0,), (3,), (255,)]
COLOURS = [(0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 255, 0), (40, 90, 200)]


@pytest.mark.parametrize("colours", [GRAYS, COLOURS], ids=["gray", "colour"])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 9), (7, 2), (33, 47), (18, 70), (257, 261)])
def test_colours_come_back_at_any_size(out, size, colours):
    by_frame = np.array(colours, np.uint8).repeat(RUN_LENGTH, axis=0)
    frames = by_frame[:, None, None].repeat(size[1], axis=2).repeat(size[0], axis=1)
    read = round_trip(frames, out, compression="h264", quality=10)
    assert read.shape == frames.shape
    assert np.abs(read.astype(np.int16) - frames).max() <= 3


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(33, 47), (4096, 3), (3, 4096)])
def test_no_pixel_moves(out, size, channels):
    levels = np.random.default_rng(0).integers(256, size=(3, *size, 1), dtype=np.uint8)
    frames = levels.repeat(channels, axis=-1)
    read = round_trip(frames, out, compression="h264", quality=0)
    assert np.abs(read.astype(np.int16) - frames).max() <= (0 if channels == 1 else 3)


def test_real_frames_keep_their_brightness(real, out):
    frames = pyav_frames(real / "video64/caves1.mp4")[:300]
    error = round_trip(frames, out, compression="h264").astype(float) - frames
    assert abs(error.mean()) < 0.5
    assert 10 * np.log10(255**2 / np.square(error).mean()) > 32


def test_a_run_is_decoded_once_and_only_as_far_as_needed(video, decoded):
    demoprep.open(video).clips(4)[[0, 1, 0, 17]]
    assert len(decoded) == 5 + 5


def test_small_batches_in_stored_order_decode_each_frame_once(video, decoded):
    list(demoprep.open(video, n_step=3).batches(2, shuffle=None))
    assert len(decoded) == sum(LENGTHS) + len(LENGTHS)


def test_the_cache_is_bounded(video, monkeypatch):
    alive = weakref.WeakSet()

    class CountedDecoder(decoder.RunDecoder):
        def __init__(self, frame):
            super().__init__(frame)
            alive.add(self)

    monkeypatch.setattr(decoder, "RunDecoder", CountedDecoder)
    monkeypatch.setattr(decoder, "_MOST_CACHED_RUNS", 3)
    dataset = demoprep.open(video, threads=2)
    list(dataset.batches(9, shuffle="transitions"))
    assert 0 < len(alive) <= 3


def test_threads_may_share_a_dataset(video, monkeypatch):
    monkeypatch.setattr(decoder, "_MOST_CACHED_RUNS", 2)
    # Other threads run while FFmpeg frees a decoder. This makes sure that they do.
    monkeypatch.setattr(decoder.RunDecoder, "__del__", lambda _: time.sleep(0.001), raising=False)
    dataset = demoprep.open(video, threads=2)
    expected = dataset[:].obs["pov"]
    draws = np.random.default_rng(0).integers(len(dataset), size=(60, 5))
    with ThreadPoolExecutor(4) as pool:
        for rows, batch in zip(draws, pool.map(dataset.__getitem__, draws), strict=True):
            assert_same(batch.obs["pov"], expected[rows])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_goes_on_with_a_half_decoded_run(video):
    expected = demoprep.open(video)[:]
    dataset = demoprep.open(video, threads=2)
    dataset[:3]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(dataset[:], expected)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_reading_plain_shards_imports_no_pyav(out):
    demoprep.convert(painted_episodes()[0], out)
    script = "import demoprep, sys; demoprep.open(sys.argv[1])[:]; print('av' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, out], text=True) == "False\n"


def assert_refused(folder):
    with pytest.raises(demoprep.DatasetError, match="shard-00000.h5 is damaged.*again to repair"):
        demoprep.open(folder, threads=2)[:]


@pytest.mark.parametrize("column", ["data", "runs", "run", "packet_size"])
def test_a_flipped_bit_is_an_error(video, column):
    path = video / "shard-00000.h5"
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    for offset in rng.choice(bytes_of(path, f"video/{column}"), size=12):
        damaged = bytearray(whole)
        damaged[offset] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        assert_refused(video)


@pytest.mark.parametrize(
    ("column", "target", "origin"),
    [
        ("run", 3, 20),  # A frame points at a later run,
        ("run", 20, 3),  # or at an earlier one.
        ("runs", 0, 1),  # A whole row is another run's.
        ("runs", np.s_[0, 1:], np.s_[1, 1:]),  # So is all of it but the first frame.
    ],
)
def test_an_index_that_leads_to_another_whole_run_is_an_error(video, column, target, origin):
    path = video / "shard-00000.h5"
    with h5py.File(path) as shard:
        values = shard[f"video/{column}"][:]
    values[target] = values[origin]
    start = bytes_of(path, f"video/{column}").start
    with path.open("r+b") as file:
        file.seek(start)
        file.write(values.tobytes())
    assert_refused(video)


def test_a_cached_run_is_checked_too_and_can_be_repaired(video):
    whole = hashes(video)
    path = video / "shard-00000.h5"
    with demoprep.open(video) as dataset:
        dataset[0]
        with path.open("r+b") as file:
            file.seek(bytes_of(path, "video/data").start + 100)
            file.write(bytes(8))
        with pytest.raises(demoprep.DatasetError, match="frame 0 fails its checksum"):
            dataset[0]
        assert read_paint(dataset[30].obs["pov"][0, -1]) == (0, 30)
    assert "shard-00000.h5 is damaged" in cli("verify", video).err
    demoprep.convert(painted_episodes(), video, compression="h264", shard_size="1GB")
    assert hashes(video) == whole
    assert cli("verify", video).status == 0


def test_a_damaged_gzip_frame_names_its_shard(out):
    demoprep.convert(painted_episodes()[:3], out, compression="gzip", shard_size=1)
    path = out / "shard-00002.h5"
    with h5py.File(path) as shard:
        offset = shard["chunks/offset"][3]
    with path.open("r+b") as file:
        file.seek(offset + 10)
        file.write(bytes(8))
    with pytest.raises(demoprep.DatasetError, match="shard-00002.h5 is damaged.*again to repair"):
        demoprep.open(out)[:]
