from contextlib import closing

import pytest

from support.redis import Redis


@pytest.fixture
def redis(tmp_path):
    with closing(Redis(tmp_path)) as server:
        yield server


@pytest.fixture(params=["memory", "redis"])
def cache(request):
    """A value for --cache."""
    return request.getfixturevalue("redis").url if request.param == "redis" else "memory"
