"""`--dry-run` forecasts a conversion, and one that would not fit is refused before it starts."""

import re
import shutil
import zlib
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import cli, flip_bit, hashes, play, vpt_line, write_vpt

import demoprep
from demoprep import DatasetError, Recipe, Trajectory

UNITS = {"B": 1, "kB": 1000, "MB": 1000**2}


def parse_size(text):
    number, unit = text.rstrip(",").split()
    return float(number) * UNITS[unit]


def shard_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("*.h5"))


def forecast_bytes(*arguments):
    summary = cli("convert", *arguments, "--dry-run").out
    return parse_size(re.search(r"size +about (\S+ \S+)", summary)[1])


def trajectory(number, ticks, side, noisy=slice(0)):
    """Synthetic frames that are black, but for noise at the `noisy` ticks. Side 0 gives none."""
    frames = None
    if side:
        frames = np.zeros((ticks + 1, side, side, 3), np.uint8)
        frames[noisy] = np.random.default_rng(number).integers(256, size=frames[noisy].shape)
    return Trajectory(f"t{number}", play(ticks, number), np.zeros(ticks), frames)


def tree(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def fact_lines(summary):
    return [line.replace("about ", "") for line in summary.splitlines() if line.startswith("  ")]


def offers(message):
    """The size that the refusal gives for each set of flags."""
    found = re.findall(r"^  (--.*?) +about (\S+ \S+)", message, re.MULTILINE)
    return {flags: parse_size(size) for flags, size in found}


@pytest.fixture
def set_free(monkeypatch):
    def set_to(free):
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))

    return set_to


# The forecast


@pytest.mark.parametrize(
    ("side", "lengths", "recipe"),
    [
        (16, [600, 7, 150], Recipe()),
        (2, [900, 7, 150], Recipe(frame_skip=3, frame_stack=8)),
        (0, [900, 7, 150], Recipe(macros={"discover": 6})),
        (0, [2, 2], Recipe()),  # In these two, HDF5's own data is most of the size.
        (2, [2, 2], Recipe()),
    ],
)
def test_the_plain_size_is_within_one_percent(out, tmp_path, side, lengths, recipe):
    sources = [trajectory(number, ticks, side) for number, ticks in enumerate(lengths)]
    demoprep.convert(sources, out, recipe)
    assert forecast_bytes(out, tmp_path / "copy") == pytest.approx(shard_bytes(out), rel=0.01)


CONTENTS = {
    "black": lambda: [trajectory(0, 900, 32)],
    "noise": lambda: [trajectory(0, 900, 32, noisy=slice(None))],
    "noise at the end": lambda: [trajectory(0, 1200, 32, noisy=slice(900, None))],
    "one noisy recording": lambda: [
        trajectory(number, 240, 32, noisy=slice(None if number == 3 else 0)) for number in range(4)
    ],
    "tiny frames": lambda: [trajectory(0, 900, 2, noisy=slice(None))],
    "short episodes": lambda: [trajectory(n, 3, 32, noisy=slice(None)) for n in range(3)],
}


@pytest.mark.parametrize(
    ("content", "compression"),
    [
        ("black", "gzip"),
        ("noise", "h264"),
        ("noise at the end", "gzip"),
        ("one noisy recording", "h264"),
        ("tiny frames", "gzip"),
        ("tiny frames", "h264"),
        ("short episodes", "gzip"),
        ("short episodes", "h264"),
    ],
)
def test_a_compressed_size_is_measured_on_the_frames(out, tmp_path, content, compression):
    demoprep.convert(CONTENTS[content](), tmp_path / "plain", shard_size="1GB")
    command = [tmp_path / "plain", out, "--compression", compression]
    forecast = forecast_bytes(*command)
    assert cli("convert", *command).status == 0
    assert forecast == pytest.approx(shard_bytes(out), rel=0.2)


def test_it_prints_the_real_summary_and_writes_nothing(source, tmp_path):
    out = tmp_path / "new" / "out"
    flags = ["--frame-skip", "2", "--size", "8"]
    before = tree(tmp_path)
    dry = cli("convert", source, out, *flags, "--dry-run", "--jobs", "2")
    assert dry.status == 0
    assert tree(tmp_path) == before
    assert dry.out.startswith(f"Forecast: would write {out}\n")

    *facts, free_space = fact_lines(dry.out)
    assert "so it fits" in free_space
    real_facts = fact_lines(cli("convert", source, out, *flags).out)
    assert [line for line in facts if "size" not in line] == [
        line for line in real_facts if "size" not in line
    ]


def test_a_forecast_of_video_says_that_it_is_lossy(tmp_path, out):
    write_vpt(tmp_path / "vpt" / "run", [vpt_line(keys=["w"])] * 40)
    dry = cli("convert", tmp_path / "vpt", out, "--compression", "h264", "--dry-run")
    assert re.search(r"size +about .* h264 .*lossy", dry.out)


def test_it_says_what_would_be_kept_and_leaves_out_untouched(source, out):
    demoprep.convert(source, out)
    assert "is already whole" in cli("convert", source, out, "--dry-run").out

    flip_bit(out / "shard-00001.h5", 4100)
    (out / "shard-00001.h5.0123abcd.tmp").write_text("left by a killed run")
    before = tree(out)
    assert "keeping 2 finished shards" in cli("convert", source, out, "--dry-run").out
    assert (
        "would replace the dataset" in cli("convert", source, out, "--dry-run", "--overwrite").out
    )
    assert tree(out) == before


@pytest.mark.parametrize(
    "case", ["another dataset", "other files", "orphans", "under a file", "strict"]
)
def test_it_gives_the_refusals_of_the_real_run(source, out, case):
    flags = ["--quiet", "--gray"]
    if case in ("another dataset", "orphans"):
        demoprep.convert(source, out)
    if case == "orphans":
        (out / "manifest.json").unlink()
    if case == "other files":
        out.mkdir()
        (out / "notes.txt").write_text("mine")
    if case == "under a file":
        out.write_text("mine")
        out = out / "dataset"
    if case == "strict":
        (source / "MineRLTreechop-v0/v3_run-1/rendered.npz").write_text("broken")
        flags.append("--strict")

    dry = cli("convert", source, out, *flags, "--dry-run")
    assert dry.status == 1
    assert dry.err == cli("convert", source, out, *flags).err


def test_a_broken_video_does_not_stop_the_sample(source, out):
    video = source / "MineRLTreechop-v0/v3_run-0/recording.mp4"
    video.write_bytes(video.read_bytes().replace(b"mdat", b"mdat" + bytes(100)))
    assert cli("convert", source, out, "--compression", "gzip", "--dry-run").status == 0


# Too little space


def test_a_dry_run_that_would_not_fit_fails_after_its_summary(source, out, set_free):
    set_free(500_000)
    dry = cli("convert", source, out, "--dry-run")
    assert dry.status == 1
    assert dry.err == cli("convert", source, out).err
    assert "500.0 kB; the run needs" in dry.out


def test_every_offer_fits_and_has_the_size_that_it_says(source, tmp_path, set_free):
    set_free(700_000)
    refused = cli("convert", source, tmp_path / "new" / "out")
    assert refused.status == 1
    assert not (tmp_path / "new").exists()
    assert "has 700.0 kB free" in refused.err
    assert "h264 is lossy" in refused.err

    offered = offers(refused.err)
    assert set(offered) == {
        "--compression gzip",
        "--compression h264",
        "--size 32x32",
        "--gray",
        "--frame-skip 2",
    }
    for number, (flags, size) in enumerate(offered.items()):
        out = tmp_path / f"out{number}"
        assert cli("convert", source, out, *flags.split()).status == 0
        assert size == pytest.approx(shard_bytes(out), rel=0.15)


def test_flags_are_combined_if_none_is_enough_and_none_is_repeated(out, set_free):
    sources = [trajectory(0, 300, 64, noisy=slice(None))]
    set_free(200_000)
    with pytest.raises(DatasetError) as refused:
        demoprep.convert(sources, out, Recipe(images={"gray": True}), compression="gzip")
    offered = offers(str(refused.value))
    assert "--size 32x32 --frame-skip 4" in offered
    for flags, size in offered.items():
        assert flags.count("--") == 2
        assert "gray" not in flags
        assert "gzip" not in flags
        assert size < 200_000


def test_nothing_is_offered_if_nothing_fits(source, out, set_free):
    set_free(1000)
    error = cli("convert", source, out, "--size", 8).err
    assert "make room, choose another disk" in error
    assert "--" not in error.partition("error:")[2]


def test_a_reshape_is_not_offered_what_it_would_refuse(source, tmp_path, out, set_free):
    demoprep.convert(source, out, Recipe(images={"size": [48, 48]}))
    set_free(500_000)
    offered = offers(cli("convert", out, tmp_path / "second", "--keep-ids").err)
    assert set(offered) == {"--compression gzip", "--compression h264", "--gray"}


def test_a_refused_overwrite_leaves_the_old_dataset(source, out, set_free):
    before = hashes(demoprep.convert(source, out, compression="gzip").path)
    set_free(500_000)
    assert "unless you delete it first" in cli("convert", source, out, "--overwrite").err
    assert hashes(out) == before


def test_frames_that_compress_well_are_not_refused(out, set_free):
    set_free(400_000)  # This is a tenth of the plain size.
    demoprep.convert([trajectory(0, 320, 64)], out, compression="gzip")
    assert shard_bytes(out) < 400_000


def test_frames_that_compress_badly_are_refused(out, set_free):
    set_free(900_000)  # This is nine tenths of the plain size.
    with pytest.raises(DatasetError, match=r"need about 1\.\d MB"):
        demoprep.convert([trajectory(0, 80, 64, noisy=slice(None))], out, compression="gzip")


def test_far_from_the_limit_nothing_is_measured(source, out, set_free, monkeypatch):
    set_free(2_000_000)
    counted = Mock(wraps=zlib.compress)
    monkeypatch.setattr(zlib, "compress", counted)
    dataset = demoprep.convert(source, out, compression="gzip")
    assert counted.call_count == len(dataset) + len(dataset.episodes) == 63
