"""`demoprep convert`: turn the flags into options, and run the pipeline.

The pipeline is imported inside the command, so that `--help` does not load NumPy.
"""

import logging
import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from demoprep.base.wording import printable
from demoprep.cli.console import say
from demoprep.cli.convert_flags import FLAGS, FLAGS_BY_HEADING, split_flags
from demoprep.errors import UsageError, listing

log = logging.getLogger("demoprep")

_EXAMPLES = """
Examples:
  Convert recordings with the default settings:
    demoprep convert recordings dataset
  Use the preset for DQfD, and keep only the five best episodes:
    demoprep convert recordings best --recipe dqfd --top 5
  Make a smaller dataset from the first one, without the recordings:
    demoprep convert dataset small --size 32x32 --gray --compression gzip
"""
# A longer flag gets a line of its own, which leaves room for the text in 80 columns.
_FLAG_COLUMN_WIDTH = 22


class _WithHeadings(click.Command):
    """A command whose help has the flags under their headings, and then the examples."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, flags in FLAGS_BY_HEADING.items():
            options = [flag.option() for flag in flags]
            if flags[-1] is FLAGS[-1]:
                options += filter(None, [self.get_help_option(ctx)])
            rows = filter(None, [option.get_help_record(ctx) for option in options])
            # The padding lines the texts up across the headings.
            padded = [(usage.ljust(_FLAG_COLUMN_WIDTH), text) for usage, text in rows]
            with formatter.section(heading):
                formatter.write_dl(padded, col_max=_FLAG_COLUMN_WIDTH)
        formatter.write(_EXAMPLES)  # They are not wrapped, so that they can be pasted.


@click.command(
    "convert",
    cls=_WithHeadings,
    params=[flag.option() for flag in FLAGS],
    short_help="Convert recordings into a dataset, or reshape a dataset.",
)
@click.argument("paths", nargs=-1, required=True, metavar="SOURCE... OUT")
def command(paths: tuple[str, ...], **values: Any) -> None:
    """Convert each SOURCE into one dataset in the folder OUT.

    A SOURCE is a LeRobot or Minari dataset, robot HDF5 files, or a folder, .tar or .zip of MineRL
    or VPT recordings. It can also be a converted dataset, to give it other settings. With no
    SOURCE, $MINERL_DATA_ROOT is read.

    Run the same command again to resume an interrupted conversion, or to repair OUT.
    """
    start_time = time.monotonic()
    from demoprep.base import checks
    from demoprep.cli.convert_summary import closing_summary
    from demoprep.cli.function_file import FunctionFile
    from demoprep.interop._dask import cluster_executor
    from demoprep.pipeline.run import run, started
    from demoprep.pipeline.settings import Options, settings_of
    from demoprep.pipeline.workers.workers import usable_cores
    from demoprep.recipe.patch import merge

    *sources, out = paths
    settings, flags = split_flags(values)
    macro_reward = flags.pop("macro_reward")
    scheduler = flags.pop("scheduler")
    jobs = flags.pop("jobs")
    quiet = flags.pop("quiet")
    if not sources and not os.environ.get("MINERL_DATA_ROOT"):
        raise click.UsageError("Give SOURCE and OUT, or set MINERL_DATA_ROOT and give OUT.")
    if macro_reward and values["macro_bonus"]:
        raise UsageError("--macro-reward takes the place of --macro-bonus; give only one of them")
    if scheduler and jobs is not None:
        raise UsageError("--jobs does nothing on a cluster; give --jobs or --scheduler")
    jobs = usable_cores() if jobs is None else checks.integer("--jobs", jobs)
    recipe = settings_of(flags.pop("recipe"))
    options = Options.checked(
        settings=merge(recipe, settings),
        macro_reward=FunctionFile(macro_reward) if macro_reward else None,
        progress=not quiet,
        **flags,
    )

    with ExitStack() as stack:
        executor = stack.enter_context(cluster_executor(scheduler)) if scheduler else None
        with started(sources or None, out, options, jobs=jobs, executor=executor) as context:
            if values["macro"]:
                inherited = [name for one in context.found.recipes for name in one.macros.define]
                earlier = recipe.get("macros", {}).get("define", inherited)
                _warn_of_dropped_macros(earlier or [], settings["macros"]["define"])
            outcome = run(context)
    if not quiet:
        seconds = time.monotonic() - start_time
        say(printable(closing_summary(Path(out), context, outcome, seconds)))
    if outcome.refusal:
        raise outcome.refusal


def _warn_of_dropped_macros(earlier: list[str], defined: list[str]) -> None:
    """`--macro` overrides like every flag, but seems to add."""
    if dropped := [name for name in dict.fromkeys(earlier) if name not in defined]:
        log.warning(
            "warning: --macro replaces the recipe's macros; to keep %s, give each with --macro too",
            listing(dropped),
        )
