from contextlib import closing

import pytest

from support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server
