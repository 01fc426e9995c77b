"""What one tenant's heavy calls and one replica's faults may cost the others."""

import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return request.param
