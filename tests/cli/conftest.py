import subprocess

import pytest

from memoryd_conformance.process import COMMAND, environment


@pytest.fixture
def memoryd(server, tenant, tmp_path):
    """Runs the command as a process, and checks its exit status."""
    # Output is buffered as it is for users.
    env = environment("PYTHONUNBUFFERED")
    env |= {"MEMORYD_SERVER": server.address, "MEMORYD_TENANT": tenant}
    env |= {"PYTHONUTF8": "1", "TERM": "xterm"}

    def run(*arguments, status=0, **streams):
        result = subprocess.run(
            [*COMMAND, *arguments],
            env=env,
            cwd=tmp_path,
            encoding="utf-8",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )
        assert result.returncode == status, result.stderr
        return result

    return run
