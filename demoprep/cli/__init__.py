"""The `demoprep` command. Each module parses, calls and prints; heavy imports wait for the call."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

import click

from demoprep.cli import convert, export, inspect, recipe, sample, verify
from demoprep.cli.console import FAILED, explain, fail, logging_to_stderr
from demoprep.errors import DemoprepError, UsageError

_WRONG_CALL = 2
_INTERRUPTED = 130  # what a shell reports for Ctrl-C


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="demoprep", message="%(package)s %(version)s")
def cli() -> None:
    """Turn game and robot demonstrations into HDF5 replay files.

    \b
    To try it without data:
      demoprep sample recordings
      demoprep convert recordings dataset
      demoprep inspect dataset
    """


for module in (convert, inspect, verify, recipe, export, sample):
    cli.add_command(module.command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with 0 when done, 1 on failure and 2 for a wrong call."""
    # Shards are the unit of parallel work; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python's last search for garbage would delay the exit by about 50 ms.
    atexit.register(gc.freeze)
    # A user's name that the console's encoding lacks is printed as an escape, and is no error.
    reconfigure = getattr(sys.stdout, "reconfigure", None)
    if reconfigure:
        reconfigure(errors="backslashreplace")
    sys.exit(_run(arguments))


def _run(arguments: Sequence[str] | None) -> int:
    """Run a command and return its exit status. Every expected error becomes one line."""
    try:
        with logging_to_stderr():
            status = cli.main(arguments, prog_name="demoprep", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _WRONG_CALL
    except click.UsageError as error:
        return fail(_with_help_hint(error), _WRONG_CALL)
    except click.Abort:
        return fail("interrupted; the same command goes on from what is finished", _INTERRUPTED)
    except UsageError as error:
        return fail(str(error), _WRONG_CALL)
    except DemoprepError as error:
        return fail(str(error), FAILED)
    except OSError as error:
        return fail(explain(error), FAILED)
    except MemoryError:
        return fail("out of memory; try fewer --jobs or a smaller --shard-size", FAILED)
    return status or 0


def _with_help_hint(error: click.UsageError) -> str:
    """Return click's message on one line, with the command that shows the help."""
    message = " ".join(error.format_message().split())
    if error.ctx is None:
        return message
    return f"{message} See '{error.ctx.command_path} --help'."
