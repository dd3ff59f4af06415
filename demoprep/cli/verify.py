"""`demoprep verify`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from demoprep.base.wording import counted
from demoprep.cli.console import FAILED, fail, say
from demoprep.errors import DatasetError, UsageError
from demoprep.pipeline.workers.progress import with_progress_bar

if TYPE_CHECKING:
    from demoprep.store.manifest import Manifest


@click.command("verify", short_help="Check a dataset's hashes, indices and alignment.")
@click.argument("dataset", type=click.Path(path_type=Path, exists=True))
@click.option(
    "--alignment",
    is_flag=True,
    help="Also check from the pixels that each turn shows in the frames of its own step.",
)
@click.option("--json", "wants_json", is_flag=True, help="Print the alignment as JSON.")
def command(dataset: Path, alignment: bool, wants_json: bool) -> int:
    """Check every shard of DATASET, and name those that are damaged."""
    from demoprep.store.manifest import Manifest

    if wants_json and not alignment:
        raise UsageError("--json prints the alignment; add --alignment, or leave --json out")
    manifest = Manifest.read(dataset)
    faults = _damage(dataset, manifest)
    for fault in faults:
        fail(fault, FAILED)
    if faults:
        return FAILED
    if not wants_json:
        shards = counted(len(manifest.shards), "shard")
        say(f"{dataset} is whole: {shards}, with every hash and index right")
    if alignment:
        return _check_alignment(dataset, wants_json)
    return 0


def _damage(dataset: Path, manifest: "Manifest") -> list[str]:
    """Return a message for each damaged shard."""
    from demoprep.shaping.spec import DatasetSpec
    from demoprep.store.verify import check_shard

    spec = DatasetSpec(manifest.recipe)
    faults = []
    for shard in with_progress_bar(manifest.shards, len(manifest.shards), "verifying", shown=True):
        try:
            check_shard(dataset, shard, spec=spec, manifest=manifest)
        except DatasetError as error:
            faults.append(str(error))
    return faults


def _check_alignment(dataset: Path, wants_json: bool) -> int:
    """Print each episode's lag, and return the exit status."""
    from demoprep.alignment.check import check_alignment
    from demoprep.alignment.text import as_json, as_text

    alignment = check_alignment(dataset)
    say(json.dumps(as_json(alignment), indent=2) if wants_json else as_text(alignment))
    return FAILED if alignment.suspects else 0
