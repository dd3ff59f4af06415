"""`demoprep sample`."""

from pathlib import Path

import click

from demoprep.base.paths import output_path
from demoprep.base.wording import counted
from demoprep.cli.console import say


@click.command("sample", short_help="Write synthetic recordings in MineRL's layout.")
@click.argument("out", type=click.Path(path_type=Path))
@click.option(
    "--episodes",
    type=click.IntRange(1),
    default=8,
    show_default=True,
    metavar="N",
    help="How many recordings to write.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    metavar="N",
    help="The same seed gives the same recordings.",
)
def command(out: Path, episodes: int, seed: int) -> None:
    """Write synthetic recordings into the folder OUT, to try demoprep without real data.

    They show a scripted player who chops trees in a small world, and have MineRL's layout.
    """
    from demoprep.synthetic.record import write_sample

    ticks = write_sample(output_path(out), episodes, seed)
    say(f"Wrote {counted(episodes, 'synthetic trajectory')} ({ticks:,} ticks) to {out}")
