"""Settles a conversion's compression and quality, from its arguments and its source datasets."""

from collections.abc import Iterable
from typing import NamedTuple

from demoprep.base import checks
from demoprep.base.wording import counted
from demoprep.errors import UsageError, listing
from demoprep.pipeline.survey import Surveyed
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.recording import Recording, Stored
from demoprep.store.codecs import (
    BEST_QUALITY,
    CODEC_NAMES,
    DEFAULT_CODEC,
    DEFAULT_QUALITY,
    LOSSY_CODECS,
    WORST_QUALITY,
)


class Compression(NamedTuple):
    """The name of a codec, and its quality if it is lossy."""

    name: str
    quality: int | None


def choose_compression(
    name: str | None, quality: int | None, recordings: Iterable[Recording]
) -> Compression:
    """Check what the user gave. What is None comes from the source datasets, or is the default."""
    datasets = [one.origin.stored for one in recordings if one.origin.stored]
    if name is None:
        name = _inherited_name(datasets)
    else:
        name = checks.choice("compression", name, CODEC_NAMES)

    if name not in LOSSY_CODECS:
        if quality is not None:
            raise UsageError(
                f"--quality is only for h264, and the compression is {name}, which is exact; "
                "add --compression h264, or leave --quality out"
            )
    elif quality is None:
        quality = _inherited_quality(datasets)
    else:
        quality = checks.integer("quality", quality, BEST_QUALITY, WORST_QUALITY)
    return Compression(name=name, quality=quality)


def _inherited_name(datasets: list[Stored]) -> str:
    names = {dataset.compression for dataset in datasets}
    if len(names) == 1:
        return names.pop()
    if names.isdisjoint(LOSSY_CODECS):
        return DEFAULT_CODEC
    # One choice would spoil exact frames, and the other could take forty times the disk.
    raise UsageError(
        f"the source datasets differ in compression ({', '.join(sorted(names))}); "
        "choose one with --compression"
    )


def _inherited_quality(datasets: list[Stored]) -> int:
    qualities = {dataset.quality for dataset in datasets if dataset.quality is not None}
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
    if compression not in LOSSY_CODECS or not spec.cameras:
        return
    names = [
        one.name
        for one in chosen
        if one.recording.origin.is_lossy
        and not one.has_runs(spec.recipe, spec.cameras, compression=compression, quality=quality)
    ]
    if names:
        raise UsageError(
            f"the frames of {counted(len(names), 'episode')} ({listing(names)}) are lossy already, "
            f"and encoding them again loses more; give --compression {compression} to do it all "
            "the same, or convert the recordings. A new dataset can also keep these pixels, with "
            "--compression none or gzip"
        )
