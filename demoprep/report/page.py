"""Writes the report as one HTML page, which needs no server and no network.

All markup is in `templates/`. `page.html` is the frame, and includes one file from `sections/` for
each section. The templates escape every value, so names from a user's files stay text.
"""

import re
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import jinja2

from demoprep.base.wording import counted
from demoprep.errors import UsageError, writing
from demoprep.report import budget, charts, commands, facts, plots
from demoprep.report.contents import Contents
from demoprep.report.players import Player, most_steps
from demoprep.report.programme import Programme
from demoprep.report.readout import controls_text, reward_text
from demoprep.report.summary import Entry, Summary
from demoprep.report.transitions import EXAMPLES
from demoprep.report.warnings import by_episode, warnings_and_remedies
from demoprep.store.files import replace_file


def check_page_path(path: Path) -> None:
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} exists and is no .html file; choose another name for --html")


def write_page(path: Path, programme: Programme, summary: Summary) -> None:
    """Writes the page to `path`. If that fails, an older page there stays as it was."""
    # A page is read apart from the shell that made it, so its commands have absolute paths.
    contents = replace(programme.contents, path=programme.contents.path.absolute())
    summary = summary | warnings_and_remedies(contents)
    warnings_of = by_episode(summary["warnings"])
    players = programme.players

    template = _environment().get_template("page.html")
    html = template.render(
        name=contents.path.name,
        subtitle=facts.title(summary),
        summary=summary,
        facts=facts.facts(summary),
        has_ids=facts.has_ids(summary),
        is_minecraft=contents.is_minecraft,
        cameras=contents.spec.cameras,
        records=contents.episodes,
        programme=programme,
        players=players,
        player_ids={name: f"player-{number}" for number, name in enumerate(players, 1)},
        most_steps=most_steps(contents),
        watch_command=commands.watch_command(contents.path, page=path),
        episode_argument=partial(commands.episode_argument, contents),
        examples=_best_examples(players),
        histograms=charts.histograms(summary),
        colours=charts.action_colours(summary),
        warning_groups=_warning_groups(summary, players),
        # A list that is cut keeps its start, so what is played or warned of comes first.
        episodes=sorted(
            summary["episode_list"],
            key=lambda one: (one["name"] not in players, one["name"] not in warnings_of),
        ),
        warnings_of=warnings_of,
        fields=facts.shown_fields(summary),
        recipe_toml=_recipe_toml(contents),
    )
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, budget.page_bytes(html))


def _warning_groups(summary: Summary, players: dict[str, Player]) -> list[Entry]:
    """Each of the summary's remedies with its warnings. Those of played episodes come first."""
    groups = []
    for remedy in summary["remedies"]:
        warnings = [summary["warnings"][position] for position in remedy["warnings"]]
        warnings.sort(key=lambda warning: warning["episode"] not in players)
        groups.append(remedy | {"warnings": warnings})
    return groups


def _recipe_toml(contents: Contents) -> str:
    """The settings, without the fit, and without the tables that do nothing to this data."""
    is_used = {"[reward]": contents.has_rewards, "[macros]": bool(contents.spec.macros)}
    tables = contents.manifest.recipe.replace(fitted=None).to_toml().split("\n\n")
    return "\n\n".join(table for table in tables if is_used.get(table.partition("\n")[0], True))


def _best_examples(players: dict[str, Player]) -> dict[str, str]:
    """For each example of a transition, the episode that has the best. The earliest wins a tie."""
    best = {}
    for example in EXAMPLES:
        if having := [name for name in players if example in players[name].transitions]:
            best[example] = max(having, key=lambda name: players[name].transitions[example].score)
    return best


def _template(name: str) -> str:
    """Reads a template without its indentation, which thousands of rows would repeat."""
    text = (files("demoprep.report") / "templates" / name).read_text("utf-8")
    return re.sub(r"(?m)^ +", "", text)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        budget=budget,
        plots=plots,
        controls_text=controls_text,
        reward_text=reward_text,
        one_at_a_time=commands.ONE_AT_A_TIME,
    )
    environment.filters.update(
        action_label=facts.action_label,
        counted=counted,
        field_cells=facts.field_cells,
        number=facts.format_number,
        shortened=budget.shortened,
        thousands="{:,}".format,
    )
    return environment
