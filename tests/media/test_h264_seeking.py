"""Passing over the frames before an episode never changes a frame, or its number."""

import av
import numpy as np
import pytest
from by_hand import read_manifest
from helpers import painted, pyav_frames, read_paint, write_minerl

import demoprep
from demoprep.media import h264
from demoprep.media.blobs import Blob
from demoprep.media.video import Decoder

FRAMES, TICKS = 40, 10
FIRSTS = [1, 2, 3, 7, 8, 9, 10, 11, 16, 33]  # These lie on both sides of the key frames.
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
    expected = pyav_frames(path)
    for first in firsts:
        decoder = Decoder(Blob(path.name, path), tick_rate=20)
        frames = list(decoder.frames(range(first, len(expected)), len(expected)))
        assert np.array_equal(frames, expected[first:]) and decoder.count == len(expected), first


@pytest.mark.parametrize(
    "options",
    [{}, {"pixels": "yuv444p"}, {"parameters": f"{CLOSED}:slices=2:aud=1:repeat-headers=1"}],
)
def test_decoding_starts_at_the_last_idr_frame(tmp_path, passed, options):
    check_from(write(tmp_path / "v.mp4", **options), FIRSTS)
    assert passed == [first // 8 * 8 for first in FIRSTS]


@pytest.mark.parametrize(
    "options",
    [
        {"parameters": f"{CLOSED}:open-gop=1"},
        {"parameters": "keyint=8:scenecut=0:intra-refresh=1"},
        {"codec": "mpeg4"},
    ],
)
def test_other_key_frames_are_no_place_to_start(tmp_path, passed, options):
    check_from(write(tmp_path / "v.mp4", **options), FIRSTS)
    assert set(passed) == {0}


def test_packets_that_are_never_shown_are_not_counted(tmp_path, passed):
    def cut_by_stream_copy(packets):
        for packet in packets:
            packet.pts, packet.dts = packet.pts - 5, packet.dts - 5
        return packets

    path = write(tmp_path / "v.mp4", change=cut_by_stream_copy)
    assert read_paint(pyav_frames(path))[1].tolist() == [*range(5, FRAMES)]
    check_from(path, FIRSTS)
    assert passed == [max((first + 5) // 8 * 8 - 5, 0) for first in FIRSTS]


def test_parameter_sets_before_the_start_are_read(tmp_path, passed):
    def with_other_parameters_from_frame_8(packets):
        other = encoded(f"{CLOSED}:cabac=0:repeat-headers=1")
        sent_once = [other[8], *encoded(f"{CLOSED}:cabac=0")[9:]]
        pairs = zip(packets[8:], sent_once, strict=True)
        return [*packets[:8], *(with_data(packet, bytes(data)) for packet, data in pairs)]

    def encoded(parameters):
        kept = []
        write(tmp_path / "other.mp4", parameters, lambda packets: kept.extend(packets) or [])
        return kept

    path = write(tmp_path / "v.mp4", change=with_other_parameters_from_frame_8)
    assert read_paint(pyav_frames(path))[1].tolist() == [*range(FRAMES)]
    check_from(path, [20])
    assert passed == [16]


def test_a_container_without_a_full_index_is_decoded_whole(tmp_path, passed):
    check_from(write(tmp_path / "v.mkv"), [9, 30])
    assert passed == [0, 0]


def test_few_packets_are_held(tmp_path, passed, monkeypatch):
    monkeypatch.setattr(h264, "_MOST_HELD", 5)
    check_from(write(tmp_path / "v.mp4"), [30])
    assert passed == [0]


def recording(tmp_path, count, change, parameters=CLOSED):
    folder = write_minerl(tmp_path / "src/run", TICKS, true_video_frame_count=count)
    write(folder / "recording.mp4", parameters, change)
    return folder


def stored_ticks(folder, out):
    dataset = demoprep.convert(folder, out, strict=True)
    assert not any(episode["warnings"] for episode in read_manifest(out)["episodes"])
    return read_paint(dataset[:].obs["pov"][:, -1])[1].tolist()


def without_start(packets):
    return packets[3:]


def without_picture(tick):
    """The packet holds only an end of sequence, which decodes to nothing, without an error."""
    return lambda packets: [
        with_data(p, b"\0\0\0\1\x0a\x80") if p.pts == tick else p for p in packets
    ]


@pytest.mark.parametrize("count", [FRAMES, None])
def test_rows_are_aligned_at_the_end(tmp_path, out, passed, count):
    assert stored_ticks(recording(tmp_path, count, list), out) == [*range(29, 39)]
    assert passed == [24]


def test_packets_that_give_no_frame_shift_no_row(tmp_path, out, passed):
    folder = recording(tmp_path, 32, without_start)
    assert len(pyav_frames(folder / "recording.mp4")) == 32
    assert stored_ticks(folder, out) == [*range(29, 39)] and set(passed) == {0}


def test_a_count_of_packets_in_the_metadata_is_still_refused(tmp_path, out):
    folder = recording(tmp_path, FRAMES - 3, without_start)
    with pytest.raises(demoprep.DemoprepError, match=r"has 32 frames but metadata\.json says 37"):
        demoprep.convert(folder, out)


def test_a_picture_lost_before_the_start_shifts_no_row(tmp_path, out):
    assert stored_ticks(recording(tmp_path, FRAMES, without_picture(1)), out) == [*range(29, 39)]


def test_a_picture_lost_within_the_episode_is_refused(tmp_path, out):
    folder = recording(tmp_path, FRAMES, without_picture(33), "keyint=8:bframes=0")
    with pytest.raises(demoprep.DemoprepError, match=r"has 39 frames.*lost before the end"):
        demoprep.convert(folder, out)


def test_a_lost_last_picture_only_warns(tmp_path, out, caplog):
    folder = recording(tmp_path, FRAMES, without_picture(FRAMES - 1), "keyint=8:bframes=0")
    batch = demoprep.convert(folder, out, strict=True)[:]
    assert read_paint(batch.obs["pov"][:, -1])[1].tolist() == [*range(29, 39)]
    assert "has 39 frames" in caplog.text


def test_a_damaged_frame_is_not_taken_for_an_idr_frame(tmp_path, passed):
    path = write(tmp_path / "v.mp4")
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        start = next(p.pos + 4 for p in container.demux(video=0) if data[p.pos + 4] == 0x01)
    data[start] = 0x05
    path.write_bytes(data)
    with pytest.raises(demoprep.TrajectoryError, match="is damaged"):
        list(Decoder(Blob(path.name, path), tick_rate=20).frames([7], FRAMES))
    assert passed == [0]


def test_a_trajectorys_own_video(tmp_path, out, passed):
    own = demoprep.Trajectory("t", [0] * 10, [0] * 10, write(tmp_path / "v.mp4"), first_frame=29)
    frames = demoprep.convert(own, out)[:].next_obs["pov"][:, -1]
    assert read_paint(frames)[1].tolist() == [*range(30, 40)] and passed == [24]


def test_real_videos_from_either_side_of_their_first_key_frames(real, passed):
    starts = {"caves1": 5, "navigate2": 8, "navigate_2019": 4, "survival7": 25}
    for name, start in starts.items():
        check_from(real / f"video64/{name}.mp4", [start - 1, start])
    assert passed == [count for start in starts.values() for count in (0, start)]
