"""The layout of `demoprep convert --help`: its flags under headings, and then some examples."""

import click

# A flag shows only if it is listed here, by its long name.
_FLAGS_BY_HEADING = {
    "Settings": ("--recipe", "--keep-ids"),
    "Episodes": (
        "--include",
        "--exclude",
        "--min-return",
        "--top",
        "--goal-return",
        "--cut",
        "--cut-ticks",
    ),
    "Frames": ("--frame-skip", "--aggregate", "--frame-stack", "--size", "--gray"),
    "Rewards and macros": (
        "--reward",
        "--gamma",
        "--macro",
        "--discover-macros",
        "--macro-mode",
        "--macro-bonus",
        "--macro-reward",
    ),
    "Output": ("--compression", "--quality", "--shard-size", "--append", "--overwrite"),
    "Running": ("--dry-run", "--strict", "--jobs", "--scheduler", "--quiet", "--help"),
}

_EXAMPLES = {
    "Convert recordings with the default settings:": "demoprep convert recordings dataset",
    "Use the preset for DQfD, and keep only the five best episodes:": (
        "demoprep convert recordings best --recipe dqfd --top 5"
    ),
    "Make a smaller dataset from the first one, without the recordings:": (
        "demoprep convert dataset small --size 32x32 --gray --compression gzip"
    ),
}

# A longer flag gets a line of its own, which leaves room for the text in 80 columns.
_FLAG_COLUMN_WIDTH = 22


class ConvertCommand(click.Command):
    """A command that differs from Click's only in its help."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows_by_flag = {}
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if row:
                rows_by_flag[max(parameter.opts, key=len)] = row
        for heading, flags in _FLAGS_BY_HEADING.items():
            rows = [rows_by_flag[flag] for flag in flags]
            # The padding lines the texts up across the headings.
            padded = [(usage.ljust(_FLAG_COLUMN_WIDTH), text) for usage, text in rows]
            with formatter.section(heading):
                formatter.write_dl(padded, col_max=_FLAG_COLUMN_WIDTH)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for purpose, command in _EXAMPLES.items():
                formatter.write_text(purpose)
                formatter.write(f"    {command}\n")  # It is not wrapped, so that it can be pasted.
