"""`demoprep export`."""

from pathlib import Path

import click

from demoprep.base.paths import output_path
from demoprep.base.wording import counted
from demoprep.cli.console import say
from demoprep.exporting import FORMATS


@click.command("export", short_help="Write a dataset in another library's format.")
@click.argument("dataset", type=click.Path(path_type=Path, exists=True))
@click.argument("out", type=click.Path(path_type=Path))
@click.option(
    "--format",
    type=click.Choice(FORMATS),
    default="minari",
    show_default=True,
    help="The format to write. lerobot is v3.0; openpi and GR00T read lerobot-v2.1.",
)
@click.option(
    "--fps",
    type=float,
    metavar="RATE",
    help="For LeRobot, the steps a second of a dataset that has no rate.",
)
def command(dataset: Path, out: Path, format: str, fps: float | None) -> None:
    """Write DATASET as a LeRobot or a Minari dataset in the new folder OUT.

    For Minari the folder's name becomes the id, so give it one such as chop-v0. Inside Minari's
    own folder, the folders above it are its namespace, as in team/chop-v0.
    """
    from demoprep.exporting.export import write_export

    out = output_path(out)
    written = write_export(dataset, out, format, fps=fps, progress=True)
    lines = [
        f"Wrote {out}: {counted(written.episodes, 'episode')}, {counted(written.rows, 'row')}",
        *(f"  {note}" for note in written.notes),
        written.how_to_load,
    ]
    say("\n".join(lines))
