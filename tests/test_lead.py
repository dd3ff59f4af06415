"""Passing over the frames before an episode never changes a frame, or its number."""

import av
import numpy as np
import pytest
from helpers import painted, read_paint, write_minerl

import demoprep
from demoprep.sources import h264
from demoprep.sources.blobs import Blob
from demoprep.sources.video import Decoder

FRAMES, TICKS = 40, 10
CLOSED = "keyint=8:scenecut=0:bframes=3:b-adapt=0"


def write(path, parameters=CLOSED, change=list, codec="libx264", pixels="yuv420p"):
    """Frame n is painted n, with noise. `change` edits the list of packets."""
    rng, packets = np.random.default_rng(0), []
    with av.open(str(path), "w") as container:
        options = {"x264-params": parameters} if codec == "libx264" else {"g": "8"}
        stream = container.add_stream(codec, 20, options, width=64, height=64, pix_fmt=pixels)
        for tick in range(FRAMES):
            image = painted(0, tick) + rng.integers(20, size=(64, 64, 3), dtype=np.uint8)
            packets += stream.encode(av.VideoFrame.from_ndarray(image, "rgb24"))
        container.mux(change([*packets, *stream.encode()]))
    return path


def with_data(packet, data):
    new = av.Packet(data)
    for name in ("stream", "time_base", "pts", "dts", "is_keyframe"):
        setattr(new, name, getattr(packet, name))
    return new


def plainly(path):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.fixture
def passed(monkeypatch):
    """How many frames each decoder passed over."""
    counts, original = [], h264.pass_over

    def noting(*arguments):
        count, packets = original(*arguments)
        counts.append(count)
        return count, packets

    monkeypatch.setattr(h264, "pass_over", noting)
    return counts


def check_from(path, firsts):
    expected = plainly(path)
    for first in firsts:
        decoder = Decoder(Blob(path.name, path))
        frames = list(decoder.frames(range(first, len(expected)), len(expected)))
        assert np.array_equal(frames, expected[first:]) and decoder.count == len(expected), first


@pytest.mark.parametrize(
    "options",
    [{}, {"pixels": "yuv444p"}, {"parameters": f"{CLOSED}:slices=2:aud=1:repeat-headers=1"}],
)
def test_decoding_starts_at_the_last_idr_frame(tmp_path, passed, options):
    check_from(write(tmp_path / "v.mp4", **options), range(1, FRAMES))
    assert all(first // 8 * 8 <= count <= first for first, count in enumerate(passed, 1))
    assert passed[7::8] == [8, 16, 24, 32] and passed[14] > 8


@pytest.mark.parametrize(
    "options",
    [
        {"parameters": f"{CLOSED}:open-gop=1"},
        {"parameters": "keyint=8:scenecut=0:intra-refresh=1"},
        {"codec": "mpeg4"},
    ],
)
def test_other_key_frames_are_no_place_to_start(tmp_path, passed, options):
    check_from(write(tmp_path / "v.mp4", **options), range(1, FRAMES))
    assert all(count <= first / 2 for first, count in enumerate(passed, 1))


def test_timestamps_that_hide_the_order_of_showing(tmp_path, passed):
    def in_decoding_order(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = number
        return packets

    check_from(write(tmp_path / "v.mp4", change=in_decoding_order), range(1, FRAMES))
    assert passed[14] > 8


def test_a_container_without_a_full_index_is_decoded_whole(tmp_path, passed):
    check_from(write(tmp_path / "v.mkv"), [9, 30])
    assert passed == [0, 0]


def test_few_packets_are_held(tmp_path, passed, monkeypatch):
    monkeypatch.setattr(h264, "_MOST_HELD", 5)
    check_from(write(tmp_path / "v.mp4"), [30])
    assert passed == [1]


def recording(tmp_path, count, change):
    folder = write_minerl(tmp_path / "src/run", TICKS, true_video_frame_count=count)
    write(folder / "recording.mp4", change=change)
    return folder


def stored_ticks(folder, out):
    dataset = demoprep.convert(folder, out, strict=True)
    assert not dataset._manifest.episodes[0].warnings
    return read_paint(dataset[:].obs["pov"][:, -1])[1].tolist()


def without_start(packets):
    return packets[3:]


def without_a_picture(packets):
    filler = b"\0\0\0\1\x0c\xff\xff\x80"
    return [*packets[:3], with_data(packets[3], filler), *packets[4:]]


@pytest.mark.parametrize("count", [FRAMES, None])
def test_rows_are_aligned_at_the_end(tmp_path, out, passed, count):
    assert stored_ticks(recording(tmp_path, count, list), out) == [*range(29, 39)]
    assert passed[0] >= 24


def test_packets_that_give_no_frame_shift_no_row(tmp_path, out, passed):
    folder = recording(tmp_path, 32, without_start)
    assert len(plainly(folder / "recording.mp4")) == 32
    assert stored_ticks(folder, out) == [*range(29, 39)] and passed == [0]


def test_a_count_of_packets_in_the_metadata_is_still_refused(tmp_path, out):
    folder = recording(tmp_path, FRAMES - 3, without_start)
    with pytest.raises(demoprep.DemoprepError, match=r"has 32 frames but metadata\.json says 37"):
        demoprep.convert(folder, out)


def test_a_picture_lost_before_the_start_shifts_no_row(tmp_path, out):
    assert stored_ticks(recording(tmp_path, FRAMES, without_a_picture), out) == [*range(29, 39)]


def test_damage_that_the_episode_builds_on_is_found(tmp_path, out):
    folder = recording(tmp_path, FRAMES, list)
    video = folder / "recording.mp4"
    with av.open(str(video)) as container:
        reference = list(container.demux(video=0))[25]
    data = bytearray(video.read_bytes())
    data[reference.pos : reference.pos + 5] = b"\x7f\xff\xff\xff\x01"
    video.write_bytes(data)
    write_minerl(tmp_path / "short", 8)
    (folder / "rendered.npz").write_bytes((tmp_path / "short/rendered.npz").read_bytes())
    with pytest.raises(demoprep.DemoprepError, match=r"recording\.mp4 is damaged"):
        demoprep.convert(folder, out)


def test_real_videos_from_either_side_of_their_first_key_frames(real, passed):
    starts = {"caves1": 5, "navigate2": 8, "navigate_2019": 4, "survival7": 25}
    for name, start in starts.items():
        check_from(real / f"video64/{name}.mp4", [start - 1, start])
    assert passed[1::2] == list(starts.values())
