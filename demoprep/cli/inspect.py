"""`demoprep inspect`, which describes a dataset or a source as text, as JSON or as a page."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from demoprep.base.paths import output_path
from demoprep.cli.console import say
from demoprep.errors import UsageError
from demoprep.pipeline.workers.progress import STDERR

_FULL_COLLECTION_THRESHOLD = 100  # Python's own is 10.


@contextmanager
def _rare_full_collections() -> Iterator[None]:
    """Search the old objects for garbage less often, since what is read is kept to the end.

    That saves half a second with 5,000 recordings. Young garbage is collected as usual.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _FULL_COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


@click.command("inspect", short_help="Describe a dataset, or a source before conversion.")
@click.argument("path", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every episode.")
@click.option(
    "--html",
    "html_path",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Also write a self-contained page with charts, and episodes to watch.",
)
@click.option(
    "--episode",
    "globs",
    multiple=True,
    metavar="GLOB",
    help="Play these episodes on the page, matched as by convert's --include. Repeatable.",
)
@click.option(
    "--from-step",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Play them from this step, to see a later part of a long episode.",
)
@_rare_full_collections()
def command(
    path: Path, as_json: bool, html_path: Path | None, globs: tuple[str, ...], from_step: int
) -> None:
    """Describe the dataset or the recordings in PATH, with warnings about doubtful episodes."""
    html_path = html_path and output_path(html_path)
    if globs and not html_path:
        raise UsageError("--episode chooses the episodes that the page plays; add --html FILE")
    if from_step and not globs:
        raise UsageError("--from-step needs an episode to count in; add --episode GLOB")

    # These are imported late, so that `demoprep --help` loads no NumPy.
    from demoprep.report.contents import read_contents
    from demoprep.report.summary import summarise
    from demoprep.report.text import to_text

    contents = read_contents(path, progress=True)
    if html_path:
        # Only the page needs Jinja2.
        from demoprep.report.page import check_page_path, write_page
        from demoprep.report.programme import make_programme

        check_page_path(html_path)
        programme = make_programme(contents, globs=globs, from_step=from_step)
        summary = summarise(programme.contents)
        write_page(html_path, programme, summary)
    else:
        summary = summarise(contents)
    if as_json:
        say(json.dumps(summary, indent=2))
    else:
        say(to_text(summary))
    if html_path:
        # This comes last, or a long summary would push it off the screen.
        STDERR.write(f"Wrote {html_path}; open it in a browser\n")
