"""Every codec keeps the protocol's promises, for any number of cameras."""

import errno
import io
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
from by_hand import edited_manifest
from helpers import assert_same

import demoprep
from demoprep.shaping.shaper import Shaper
from demoprep.store.codecs import CODEC_NAMES, load_codec
from demoprep.store.frames import Threads
from demoprep.store.mapping import JoinedMapping, SeparateMappings
from demoprep.store.shard_file import ShardFile
from demoprep.store.writer import ShardWriter

CAMERAS = {"pov": (5, 7, 3), "wrist": (12, 10, 1)}


def noise(count, seed, frame=CAMERAS["pov"]):
    rng = np.random.default_rng(seed)
    return rng.integers(256, size=(count, *frame[:2], 1), dtype=np.uint8).repeat(frame[2], axis=3)


def plain_run(frame_count):
    return demoprep.Trajectory("a", [0] * (frame_count - 1), [0] * (frame_count - 1))


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    """Write a shard from (frame count, is kept) episodes, and return its record."""
    recipe = demoprep.convert(plain_run(2), tmp_path_factory.mktemp("fit") / "out").recipe

    def write_shard(path, codec, episodes, planned):
        writer = ShardWriter(path, recipe=recipe, cameras=CAMERAS, planned=planned, codec=codec)
        try:
            for count, is_kept in episodes:
                for camera, frame in CAMERAS.items():
                    writer.append_frames(noise(count, count, frame), camera=camera)
                if is_kept:
                    writer.end_episode("a", Shaper(recipe, None).episode(plain_run(count), {}), "")
                else:
                    writer.discard_episode()
            return writer.finish().replace(file=writer.path.name)
        except OSError:
            writer.abort()
            raise

    return write_shard


@pytest.mark.parametrize("name", CODEC_NAMES)
def test_each_of_two_cameras_comes_back(tmp_path, write, name):
    codec = load_codec(name, quality=0 if name == "h264" else None)
    counts = [3, 10, 17]
    shards = [write(tmp_path / f"{n}.tmp", codec, [(n, True)], planned=n) for n in counts]
    shard_numbers = np.array([2, 0, 1])
    numbers = np.array([[[16, 8], [0, 2], [9, 9]]])
    for camera, frame in CAMERAS.items():
        given = [noise(count, count, frame) for count in counts]
        streamed = []
        for shard, frames in zip(shards, given, strict=True):
            with ShardFile(tmp_path, shard) as file:
                streamed += [np.array([*file.frames(codec, camera, frame, np.arange(len(frames)))])]
            assert np.abs(streamed[-1].astype(int) - frames).max() <= (3 if name == "h264" else 0)
        for mapping in JoinedMapping, SeparateMappings:
            data = mapping(tmp_path, shards, CAMERAS)
            batch = np.empty((*numbers.shape, *frame), np.uint8)
            reader = codec.reader(data, camera=camera, frame=frame, threads=Threads(1))
            reader.read(shard_numbers, numbers, batch)
            for row, shard in enumerate(shard_numbers):
                assert_same(batch[0, row], streamed[shard][numbers[0, row]])
    with h5py.File(tmp_path / shards[0].file) as hdf:
        assert ("cameras/wrist/video/data" if name == "h264" else "obs/wrist") in hdf


@pytest.mark.parametrize("name", CODEC_NAMES)
@pytest.mark.parametrize("planned", [7, 12])
def test_a_discarded_episode_leaves_no_trace(tmp_path, write, name, planned):
    codec = load_codec(name)
    clean = write(tmp_path / "clean.tmp", codec, [(3, True), (4, True)], planned=7)
    mended = write(tmp_path / "mended.tmp", codec, [(3, True), (2, False), (4, True)], planned)
    assert (tmp_path / mended.file).read_bytes() == (tmp_path / clean.file).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {clean.file, mended.file}


def test_a_codec_of_a_later_release_is_refused(out):
    demoprep.convert(demoprep.Trajectory("a", [0, 1], [0, 0], noise(3, seed=0)), out)
    with edited_manifest(out) as manifest:
        manifest["plan"]["compression"] = "unheard-of"
    with pytest.raises(demoprep.DatasetError, match="'unheard-of'.*upgrade"):
        demoprep.open(out)


def test_frames_are_not_moved_out_of_a_file_that_failed(tmp_path, write, monkeypatch):
    """The disk is full when the first file is read back, and has room again for the second."""

    class FullAtFirst(io.FileIO):
        def write(self, data):
            if Path(self.name).name == "first.tmp":
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    monkeypatch.setattr(io, "FileIO", FullAtFirst)
    with pytest.raises(OSError, match="No space"):
        write(tmp_path / "first.tmp", load_codec("none"), [(3, True)], planned=5)


@pytest.mark.parametrize("name", CODEC_NAMES)
def test_every_codec_can_write_here(name):
    load_codec(name).check_writable()


def test_without_libx264_video_is_read_and_not_written(tmp_path, out, monkeypatch):
    run = demoprep.Trajectory("a", [0, 1], [0, 0], noise(3, seed=0))
    demoprep.convert(run, out, compression="h264").close()
    find_codec = av.Codec

    def without_x264(name, mode):
        return find_codec("absent" if name == "libx264" else name, mode)

    monkeypatch.setattr(av, "Codec", without_x264)
    with pytest.raises(demoprep.UsageError, match="libx264.*--compression gzip"):
        load_codec("h264").check_writable()
    with pytest.raises(demoprep.UsageError, match="libx264"):
        demoprep.convert(run, tmp_path / "new", compression="h264")
    assert len(demoprep.open(out)[:]) == 2
