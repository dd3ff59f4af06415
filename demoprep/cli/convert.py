"""`demoprep convert`: turn the flags into a request, and run it.

The pipeline is imported inside the functions, so that `--help` does not load NumPy.
"""

import os
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from demoprep.base.wording import printable
from demoprep.cli.console import say
from demoprep.cli.convert_help import ConvertCommand
from demoprep.cli.recipe_flags import flag_settings, note_replaced_macros, recipe_flags
from demoprep.errors import UsageError
from demoprep.store.codecs import CODEC_NAMES, DEFAULT_QUALITY

if TYPE_CHECKING:
    from concurrent.futures import Executor


@click.command(
    "convert",
    cls=ConvertCommand,
    short_help="Convert recordings into a dataset, or reshape a dataset.",
)
@click.argument("paths", nargs=-1, required=True, metavar="SOURCE... OUT")
@click.option(
    "--recipe",
    metavar="FILE|PRESET",
    help=(
        "Start from the settings of a TOML file, a preset or a dataset. Other flags override them."
    ),
)
@recipe_flags
@click.option(
    "--macro-reward",
    metavar="FILE.py:NAME",
    help="Reward a macro with your own function of its summed reward and its length.",
)
@click.option(
    "--shard-size",
    metavar="SIZE",
    help=(
        "The size of each file, such as 256MB. "
        "[default: 1/64 of the dataset, up to 512MB in all and 16MB without the frames]"
    ),
)
@click.option(
    "--compression",
    type=click.Choice(CODEC_NAMES),
    help=(
        "How frames are stored. h264 is the smallest, and lossy. "
        "[default: a source dataset's, or none]"
    ),
)
@click.option(
    "--quality",
    type=int,
    metavar="CRF",
    help=(
        "The quality of h264, from 0 (best) to 51. "
        f"[default: a source dataset's, or {DEFAULT_QUALITY}]"
    ),
)
@click.option(
    "--jobs", type=int, metavar="N", help="Write N shards at once. [default: one per core]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
@click.option(
    "--strict",
    is_flag=True,
    help="Fail if a recording is skipped, shortened or accepted unchecked.",
)
@click.option(
    "--accept-unchecked",
    is_flag=True,
    help="Take a recording even if pairing its frames with its actions is a guess.",
)
@click.option("--overwrite", is_flag=True, help="Replace the dataset in OUT.")
@click.option("--append", is_flag=True, help="Add the recordings that OUT does not have yet.")
@click.option(
    "--keep-ids",
    is_flag=True,
    help="Fail rather than change an action id. With --overwrite, keep the ids that OUT has.",
)
@click.option(
    "--refit", is_flag=True, help="Fit the action ids anew. A dataset's are kept otherwise."
)
@click.option("--resplit", is_flag=True, help="Draw the episodes' sides of a split anew.")
@click.option(
    "--dry-run", is_flag=True, help="Write nothing. Show what the dataset would hold, and its size."
)
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
def command(
    paths: tuple[str, ...],
    recipe: str | None,
    macro_reward: str | None,
    shard_size: str | None,
    compression: str | None,
    quality: int | None,
    jobs: int | None,
    scheduler: str | None,
    strict: bool,
    accept_unchecked: bool,
    overwrite: bool,
    append: bool,
    keep_ids: bool,
    refit: bool,
    resplit: bool,
    dry_run: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Convert each SOURCE into one dataset in the folder OUT.

    A SOURCE is a folder, .tar or .zip of MineRL or VPT recordings, or a Minari dataset. It can also
    be a converted dataset, to give it other settings. With no SOURCE, $MINERL_DATA_ROOT is read.

    Run the same command again to resume an interrupted conversion, or to repair OUT.
    """
    started = time.monotonic()
    from demoprep.base import checks
    from demoprep.cli.convert_summary import closing_summary, forecast_summary
    from demoprep.cli.function_file import FunctionFile
    from demoprep.pipeline import run as pipeline
    from demoprep.pipeline.request import make_request
    from demoprep.pipeline.settings import Options, settings_of
    from demoprep.pipeline.workers import usable_cores
    from demoprep.recipe.patch import merge

    *sources, out = paths
    if not sources and not os.environ.get("MINERL_DATA_ROOT"):
        raise click.UsageError("Give SOURCE and OUT, or set MINERL_DATA_ROOT and give OUT.")
    if macro_reward and flags["macro_bonus"]:
        raise UsageError("--macro-reward takes the place of --macro-bonus; give only one of them")
    if scheduler and jobs is not None:
        raise UsageError("--jobs does nothing on a cluster; give --jobs or --scheduler")
    jobs = usable_cores() if jobs is None else checks.integer("--jobs", jobs)

    recipe_settings = settings_of(recipe)
    options = Options.checked(
        settings=merge(recipe_settings, flag_settings(flags)),
        macro_reward=FunctionFile(macro_reward) if macro_reward else None,
        shard_size=shard_size,
        compression=compression,
        quality=quality,
        strict=strict,
        accept_unchecked=accept_unchecked,
        overwrite=overwrite,
        append=append,
        keep_ids=keep_ids,
        refit=refit,
        resplit=resplit,
        progress=not quiet,
    )
    request = make_request(sources or None, out, options)
    if flags["macro"]:
        note_replaced_macros(
            recipe_settings, request.found.recipes, options.settings["macros"]["define"]
        )

    if dry_run:
        with _executor(scheduler) as executor:
            dry_outcome = pipeline.dry_run(request, jobs=jobs, executor=executor)
        if not quiet:
            say(printable(forecast_summary(Path(out), dry_outcome)))
        if dry_outcome.refusal:
            raise dry_outcome.refusal
        return

    with _executor(scheduler) as executor:
        outcome = pipeline.run(request, jobs=jobs, executor=executor)
    if not quiet:
        seconds = time.monotonic() - started
        say(printable(closing_summary(Path(out), outcome, seconds)))


def _executor(scheduler: str | None) -> "AbstractContextManager[Executor | None]":
    """Connect to the Dask cluster at this address. Without one, there is no executor."""
    if not scheduler:
        return nullcontext()
    from demoprep.interop._dask import cluster_executor

    return cluster_executor(scheduler)
