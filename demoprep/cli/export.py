"""`demoprep export`."""

from pathlib import Path

import click

from demoprep.base.paths import output_path
from demoprep.cli.console import say


@click.command("export", short_help="Write a dataset in another library's format.")
@click.argument("dataset", type=click.Path(path_type=Path, exists=True))
@click.argument("out", type=click.Path(path_type=Path))
@click.option(
    "--format",
    type=click.Choice(["minari"]),
    default="minari",
    expose_value=False,
    help="The format to write. Minari is the only one.",
)
def command(dataset: Path, out: Path) -> None:
    """Write DATASET as a Minari dataset in the folder OUT.

    The folder's name becomes the Minari id, so give it one such as chop-v0. Inside Minari's
    own folder, the folders above it are its namespace, as in team/chop-v0.
    """
    from demoprep.exporting.minari import export_minari

    say(export_minari(dataset, output_path(out)))
