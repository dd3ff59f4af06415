"""Writes the report as one HTML page, which needs no server and no network.

All markup is in `templates/`. `page.html` is the frame, and includes one file from `sections/` for
each section. The templates escape every value, so names from a user's files stay text.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import jinja2

from demoprep.base.wording import counted
from demoprep.errors import UsageError, writing
from demoprep.report import budget, charts, commands, facts
from demoprep.report.choice import matching_episodes, telling_episodes
from demoprep.report.contents import Contents
from demoprep.report.players import Player, make_players
from demoprep.report.readout import reward_text
from demoprep.report.summary import Summary
from demoprep.report.transitions import EXAMPLES
from demoprep.report.warnings import warnings_and_remedies
from demoprep.store.files import replace_file

log = logging.getLogger("demoprep")


def write_page(
    path: Path, contents: Contents, summary: Summary, *, globs: Sequence[str], from_step: int
) -> None:
    """Writes the page to `path`. If that fails, an older page there stays as it was.

    The page plays the episodes that match `globs`. With no globs, it chooses a few itself.
    """
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} exists and is no .html file; choose another name for --html")
    # A page is read apart from the shell that made it, so its commands have absolute paths.
    contents = replace(contents, path=contents.path.absolute())
    summary = summary | warnings_and_remedies(contents)
    warnings_of = defaultdict(list)
    for warning in summary["warnings"]:
        warnings_of[warning["episode"]].append(warning)

    if globs:
        reasons = matching_episodes(contents.manifest, globs)
    else:
        reasons = telling_episodes(contents.manifest.episodes, warned_names=warnings_of)
    played = list(reasons)[: budget.MOST_PLAYERS]
    players, video_faults = make_players(contents, played, warnings_of, from_step)
    if len(played) < len(reasons):
        log.warning(
            "warning: --episode matches %s, and a page plays the first %d; narrow the glob",
            counted(len(reasons), "episode"),
            len(played),
        )
    for fault in video_faults:
        log.warning("warning: %s", fault)

    template = _environment().get_template("page.html")
    html = template.render(
        name=contents.path.name,
        subtitle=facts.title(summary),
        summary=summary,
        facts=facts.facts(summary),
        cameras=contents.spec.cameras,
        records=contents.episodes,
        reasons=reasons,
        players=players,
        player_ids={name: f"player-{number}" for number, name in enumerate(players, 1)},
        video_faults=video_faults,
        unplayed_matches=len(reasons) - len(played),
        most_steps=budget.most_steps(contents.spec.cameras),
        watch_command=commands.watch_command(contents.path, page=path),
        episode_argument=partial(commands.episode_argument, contents),
        examples=_best_examples(players),
        histograms=charts.histograms(summary),
        colours=charts.action_colours(summary),
        # A list that is cut keeps its start, so what is short, played or warned of comes first.
        shared_remedies=sorted(
            (one for one in summary["remedies"] if one["command"] and len(one["warnings"]) > 1),
            key=lambda one: len(one["command"]),
        ),
        warnings=sorted(summary["warnings"], key=lambda one: one["episode"] not in players),
        episodes=sorted(
            summary["episode_list"],
            key=lambda one: (one["name"] not in players, one["name"] not in warnings_of),
        ),
        warnings_of=warnings_of,
        recipe_toml=contents.manifest.recipe.replace(fitted=None).to_toml(),
    )
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, budget.page_bytes(html))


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
    environment.globals.update(budget=budget, reward_text=reward_text)
    environment.filters.update(
        action_label=facts.action_label,
        counted=counted,
        field_cells=facts.field_cells,
        number=facts.format_number,
        shortened=budget.shortened,
        thousands="{:,}".format,
    )
    return environment
