"""Settles a conversion's compression and quality, from its arguments and its source datasets."""

from collections.abc import Iterable

from demoprep.base import checks
from demoprep.data.origin import Origin
from demoprep.errors import UsageError
from demoprep.sources.recording import Recording
from demoprep.store.codecs import (
    BEST_QUALITY,
    CODEC_NAMES,
    DEFAULT_CODEC,
    DEFAULT_QUALITY,
    LOSSY_CODECS,
    WORST_QUALITY,
)


def choose_compression(
    name: str | None, quality: int | None, recordings: Iterable[Recording]
) -> tuple[str, int | None]:
    """Return the codec and its quality. What is None comes from the sources, or is the default."""
    datasets = [one.origin for one in recordings if one.origin.dataset]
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
    return name, quality


def _inherited_name(datasets: list[Origin]) -> str:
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


def _inherited_quality(datasets: list[Origin]) -> int:
    qualities = {dataset.quality for dataset in datasets if dataset.quality is not None}
    if len(qualities) > 1:
        raise UsageError(
            f"the source datasets differ in quality ({', '.join(map(str, sorted(qualities)))}); "
            "choose one with --quality"
        )
    return qualities.pop() if qualities else DEFAULT_QUALITY
