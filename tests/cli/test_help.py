"""The help is complete, fits a terminal, and its examples work."""

import re
import shlex

import click
import pytest
from helpers import cli

import demoprep
from demoprep.cli import cli as group


@pytest.mark.parametrize("name", group.commands)
def test_each_flag_is_listed_once_and_explained_in_80_columns(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli(name, "--help").out
    options = [one for one in group.commands[name].params if isinstance(one, click.Option)]
    flags = [max(option.opts, key=len) for option in options]
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)(?: \S+)?(?:  |$)", text, flags=re.MULTILINE)
    assert sorted(listed) == sorted([*flags, "--help"])
    assert all(option.help for option in options)
    assert max(map(len, text.splitlines())) <= 80


def test_the_examples_of_convert_run(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source.rename("recordings")
    _, _, examples = cli("convert", "--help").out.partition("\nExamples:\n")
    commands = re.findall(r"^ +demoprep (.+)", examples, flags=re.MULTILINE)
    assert len(commands) == 3
    for command in commands:
        arguments = shlex.split(command)
        assert cli(*arguments).status == 0, command
        assert len(demoprep.open(arguments[2]).episodes) == 3
