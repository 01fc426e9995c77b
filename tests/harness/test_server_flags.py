"""Some benchmarks pass the flags that they do not know on to the server."""

import sys
from importlib import import_module

import pytest
import typer

from benchmarks.options import Parser
from memoryd_server.cli import application

SERVE = typer.main.get_command(application("serve")).commands["serve"]
FLAGS = [word for option in SERVE.params for word in (option.opts[0], "value")]


class Parsed(Exception):
    pass


@pytest.mark.parametrize("name", ["soak.__main__", "upkeep", "artifact"])
def test_no_option_takes_a_flag_of_the_server_or_stands_for_its_own_start(name, monkeypatch):
    given, parse = [*FLAGS, "--fold", "value"], Parser.parse_known_args

    def stop(parser):
        raise Parsed(*parse(parser)[1])

    monkeypatch.setattr(sys, "argv", [name, *given])
    monkeypatch.setattr(Parser, "parse_known_args", stop)
    with pytest.raises(Parsed) as passed_on:
        import_module(f"benchmarks.{name}").main()
    assert list(passed_on.value.args) == given
