"""Settles a conversion's compression and quality, from its arguments and its source datasets."""

from collections.abc import Iterable
from dataclasses import dataclass

from demoprep.base import checks
from demoprep.base.wording import counted
from demoprep.errors import UsageError, listing
from demoprep.pipeline.survey import Surveyed
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.codecs import (
    BEST_QUALITY,
    CODEC_NAMES,
    DEFAULT_CODEC,
    DEFAULT_QUALITY,
    LOSSY_CODECS,
    WORST_QUALITY,
)


@dataclass(frozen=True)
class Compression:
    """How frames are to be stored.

    Attributes:
        name: The codec's name.
        quality: The quality of a lossy codec, and None for an exact one.
    """

    name: str
    quality: int | None


def choose_compression(
    name: str | None, quality: int | None, recordings: Iterable[Recording]
) -> Compression:
    """Check what the user gave. What is None comes from the source datasets, or is the default."""
    frames_sources = [recording.frames_source for recording in recordings]
    converted = [source for source in frames_sources if isinstance(source, ConvertedRecording)]
    if name is None:
        name = _inherited_name(converted)
    else:
        name = checks.choice("compression", name, CODEC_NAMES)

    if name not in LOSSY_CODECS:
        if quality is not None:
            raise UsageError(
                f"--quality is only for h264, and the compression is {name}, which is exact; "
                "add --compression h264, or leave --quality out"
            )
    elif quality is None:
        quality = _inherited_quality(converted)
    else:
        quality = checks.integer("quality", quality, BEST_QUALITY, WORST_QUALITY)
    return Compression(name=name, quality=quality)


def _inherited_name(converted: list[ConvertedRecording]) -> str:
    names = {recording.compression for recording in converted}
    if len(names) == 1:
        return names.pop()
    if names.isdisjoint(LOSSY_CODECS):
        return DEFAULT_CODEC
    # One choice would spoil exact frames, and the other could take forty times the disk.
    raise UsageError(
        f"the source datasets differ in compression ({', '.join(sorted(names))}); "
        "choose one with --compression"
    )


def _inherited_quality(converted: list[ConvertedRecording]) -> int:
    qualities = {recording.quality for recording in converted if recording.quality is not None}
    if len(qualities) > 1:
        raise UsageError(
            f"the source datasets differ in quality ({', '.join(map(str, sorted(qualities)))}); "
            "choose one with --quality"
        )
    return qualities.pop() if qualities else DEFAULT_QUALITY


def refuse_second_loss(
    chosen: list[Surveyed], spec: DatasetSpec, *, compression: str, quality: int | None
) -> None:
    """Refuse to encode lossy frames again. This is for a compression that the user did not give."""
    if compression not in LOSSY_CODECS or not spec.frame:
        return
    names = []
    for surveyed in chosen:
        if not surveyed.recording.is_lossy:
            continue
        ticks = surveyed.observed_ticks(spec.recipe.frame_skip)
        runs = surveyed.recording.stored_runs(
            ticks, spec.frame, compression=compression, quality=quality
        )
        if runs is None:
            names.append(surveyed.name)
    if names:
        raise UsageError(
            f"the frames of {counted(len(names), 'episode')} ({listing(names)}) are lossy already, "
            f"and encoding them again loses more; give --compression {compression} to do it all "
            "the same, or convert the recordings. A new dataset can also keep these pixels, with "
            "--compression none or gzip"
        )
