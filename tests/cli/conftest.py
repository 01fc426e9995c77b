import os
import subprocess
import sys

import pytest


@pytest.fixture
def memoryd(server, tenant, tmp_path):
    """Runs the command as a process, and checks its exit status."""
    # None of the developer's settings, and output buffered as it is for users.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("MEMORYD_", "PYTHONUNBUF"))}
    env |= {"MEMORYD_SERVER": server.address, "MEMORYD_TENANT": tenant}
    env |= {"PYTHONUTF8": "1", "TERM": "xterm"}

    def run(*arguments, status=0, **streams):
        result = subprocess.run(
            [sys.executable, "-m", "memoryd_server", *arguments],
            env=env,
            cwd=tmp_path,
            encoding="utf-8",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )
        assert result.returncode == status, result.stderr
        return result

    return run
