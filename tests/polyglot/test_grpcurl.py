"""The pages' commands, run in order with real grpcurl."""

import re
import subprocess
from itertools import pairwise

import pytest

from memoryd_conformance.process import ServerProcess
from support.markdown import DOCUMENTED_ADDRESS, ROOT, code_blocks
from support.programs import program

COOKBOOK = "docs/grpcurl.md"
# grpcurl exits with 64 plus a failed call's status code.
FAILED_CALL = range(65, 81)


@pytest.fixture
def shell(tmp_path):
    """Runs commands against a new server with the default settings, as the pages assume."""
    program("grpcurl")
    with ServerProcess(tmp_path / "data") as server:
        yield lambda commands: subprocess.run(
            ["bash", "-eu", "-o", "pipefail"],
            input=commands.replace(DOCUMENTED_ADDRESS, server.address),
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )


def recipes(page):
    """Each shell block, with the text block that follows it and shows its output."""
    for (kind, text), (next_kind, next_text) in pairwise([*code_blocks(page), ("", "")]):
        if kind == "sh":
            yield text, next_text if next_kind == "text" else ""


def commands_of(block):
    """A command ends at the first line's end where bash finds it whole."""
    command = ""
    for line in block.splitlines(keepends=True):
        command += line
        check = subprocess.run(["bash", "-n"], input=command.encode(), capture_output=True)
        if not check.stderr and not line.endswith("\\\n"):
            yield command
            command = ""
    assert not command


def shows(output, shown):
    """White space is free, and "..." stands for anything."""
    parts = ["".join(part.split()) for part in shown.split("...")]
    return re.fullmatch(".*".join(map(re.escape, parts)), "".join(output.split()))


def test_each_recipe_of_the_cookbook_prints_what_it_shows(shell):
    for commands, shown in recipes(COOKBOOK):
        result = shell(commands)

        story = commands + result.stdout
        assert result.returncode in (FAILED_CALL if "ERROR:" in shown else [0]), story
        assert not shown or shows(result.stdout, shown), story


def test_the_cookbook_calls_every_service():
    protos = "".join(path.read_text() for path in ROOT.glob("protos/memoryd/v1/*.proto"))
    commands = "".join(commands for commands, _ in recipes(COOKBOOK))

    called = set(re.findall(r"memoryd\.v1\.(\w+)/", commands))

    assert called == set(re.findall(r"^service (\w+)", protos, re.MULTILINE))


def test_each_grpcurl_command_of_the_readme_succeeds(shell):
    commands = [
        command
        for block, _ in recipes("README.md")
        for command in commands_of(block)
        if re.search(r"(^|\|)\s*grpcurl ", command, re.MULTILINE)
    ]
    assert commands

    for command in commands:
        result = shell(command)
        assert result.returncode == 0, command + result.stdout
