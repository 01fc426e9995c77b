import os
import re
import subprocess
import sys
import tomllib

from support import plugins
from support.markdown import code_blocks


def test_the_example_in_the_docs_registers_and_passes_the_suite(tmp_path):
    for _, text in code_blocks("docs/adapters.md"):
        if name := re.match(r"# (\S+)\n", text):
            (tmp_path / name[1]).write_text(text)
    groups = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [
        f"[{group}]\n{name} = {factory}\n"
        for group, entries in groups.items()
        for name, factory in entries.items()
    ]
    env = os.environ | plugins.install(tmp_path, "".join(lines))
    # The whole suite runs on the same code in tests/conformance.
    some = ["test_conformance.py::test_durable", "test_conformance.py::test_once"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *some],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    assert "2 passed" in run.stdout, run.stdout + run.stderr
