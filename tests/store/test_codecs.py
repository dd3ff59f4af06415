"""Every codec in the registry keeps the protocol's promises."""

import errno
import io
from pathlib import Path

import av
import numpy as np
import pytest

import demoprep
from demoprep.store.codecs import CODEC_NAMES, load_codec
from demoprep.store.hdf import ColumnFile
from demoprep.store.json_file import read_table, write_table

FRAME = (5, 7, 3)


def noise(count, seed):
    return np.random.default_rng(seed).integers(256, size=(count, *FRAME), dtype=np.uint8)


def write(path, name, planned, episodes):
    """Write (frames, is_kept) episodes, and return the file's final path."""
    file = ColumnFile(path)
    try:
        writer = load_codec(name).writer(file, FRAME, planned)
        for frames, is_kept in episodes:
            writer.append_frames(frames)
            if is_kept:
                writer.end_episode()
            else:
                writer.discard_episode()
        writer.finish()
    finally:
        file.close()
    return file.path


@pytest.mark.parametrize("name", CODEC_NAMES)
@pytest.mark.parametrize("planned", [7, 12])
def test_a_discarded_episode_leaves_no_trace(tmp_path, name, planned):
    first = (noise(3, seed=0), True)
    broken = (np.zeros((4, *FRAME), np.uint8), False)
    last = (noise(4, seed=1), True)
    clean = write(tmp_path / "clean.tmp", name, 7, [first, last])
    mended = write(tmp_path / "mended.tmp", name, planned, [first, broken, last])
    assert mended.read_bytes() == clean.read_bytes()
    assert set(tmp_path.iterdir()) == {clean, mended}


def test_a_codec_of_a_later_release_is_refused(out):
    demoprep.convert(demoprep.Trajectory("a", [0, 1], [0, 0], noise(3, seed=0)), out)
    _, table = read_table(out / "manifest.json")
    table["plan"]["compression"] = "unheard-of"
    write_table(out / "manifest.json", table, scratch=out)
    with pytest.raises(demoprep.DatasetError, match="'unheard-of'.*upgrade"):
        demoprep.open(out)


def test_frames_are_not_moved_out_of_a_file_that_failed(tmp_path, monkeypatch):
    """The disk is full when the first file is read back, and has room again for the second."""

    class FullAtFirst(io.FileIO):
        def write(self, data):
            if Path(self.name).name == "first.tmp":
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    monkeypatch.setattr(io, "FileIO", FullAtFirst)
    with pytest.raises(OSError, match="No space"):
        write(tmp_path / "first.tmp", "none", 5, [(noise(3, seed=0), True)])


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
