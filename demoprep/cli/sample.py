"""`demoprep sample`."""

import tempfile
from pathlib import Path

import click

from demoprep.base.paths import output_path
from demoprep.base.wording import counted
from demoprep.cli.console import say


@click.command("sample", short_help="Write synthetic recordings of Minecraft or of a robot.")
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
@click.option("--robot", is_flag=True, help="Write a robot's episodes, as a LeRobot v3.0 dataset.")
def command(out: Path, episodes: int, seed: int, robot: bool) -> None:
    """Write synthetic recordings into the folder OUT, to try demoprep without real data.

    They show a scripted player who chops trees in a small world, and have MineRL's layout. With
    --robot they show an arm with two cameras, which grasps the block that it is told to.
    """
    from demoprep.synthetic.record import write_sample

    write = _write_robot_sample if robot else write_sample
    ticks = write(output_path(out), episodes, seed)
    say(f"Wrote {counted(episodes, 'synthetic trajectory')} ({ticks:,} ticks) to {out}")


def _write_robot_sample(out: Path, episodes: int, seed: int) -> int:
    """Convert the arm's episodes and export them. Return their total number of ticks."""
    from demoprep.exporting.export import export
    from demoprep.pipeline.convert import convert
    from demoprep.synthetic.arm import demonstrations

    # Windows cannot remove a shard that is still mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        runs = demonstrations(episodes, seed)
        dataset = convert(runs, Path(scratch, "arm"), shard_size="512MB")
        export(dataset, out, format="lerobot")
        return sum(episode.steps for episode in dataset.episodes)
