"""Each package, installed into a new project by its README's commands."""

import os
import shutil
import subprocess
import sys

import pytest

from memoryd import Client
from support.markdown import DOCUMENTED_ADDRESS, ROOT, code_blocks

# A first run downloads and compiles every dependency.
pytestmark = [pytest.mark.clients, pytest.mark.timeout(900)]


def run(command, folder, **env):
    result = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def follow_readme(language, folder, **env):
    [commands] = [text for kind, text in readme(language) if kind == "sh"]
    return run(["bash", "-eu", "-c", commands], folder, **env)


def readme(language):
    return code_blocks(f"clients/{language}/README.md")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """What a clone of the working tree would hold, so that no build output can help."""
    folder = tmp_path_factory.mktemp("clone")
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "clients", "protos"]
    for name in run(listing, ROOT).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.mark.parametrize("language", ["go", "typescript", "java", "rust"])
def test_the_example_runs_in_a_new_project(language, clone, server, tmp_path):
    with Client(server.address, tenant="example") as client:
        client.purge(everything=True)

    output = follow_readme(
        language,
        tmp_path,
        MEMORYD=str(clone),
        MEMORYD_SERVER=server.address,
        # Dependencies that are already compiled need not be again.
        CARGO_TARGET_DIR=str(ROOT / "clients/rust/target"),
        # Java 17 prints in the locale's encoding.
        LC_ALL="C.UTF-8",
    )

    assert f"stored 2\nZoë prefers aisle seats {2**53 + 1}\nno such space\n" in output


def test_the_python_example_runs_in_a_new_environment(clone, server, tmp_path):
    run([sys.executable, "-m", "venv", "environment"], tmp_path)
    programs = tmp_path / "environment/bin"
    follow_readme("python", clone, PATH=f"{programs}{os.pathsep}{os.environ['PATH']}")
    [example] = [text for kind, text in readme("python") if kind == "python"]

    output = run(
        [programs / "python", "-c", example.replace(DOCUMENTED_ADDRESS, server.address)], tmp_path
    )

    assert "Zoë prefers aisle seats {'trips': 12}" in output
