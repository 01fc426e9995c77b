"""MEMORYD_TEST_SCALE multiplies the rounds of each random test. MEMORYD_TEST_SEED varies them."""

import os

import pytest

SCALE = float(os.environ.get("MEMORYD_TEST_SCALE", 1))


def pytest_itemcollected(item):
    if SCALE > 1:
        item.add_marker(pytest.mark.timeout(300 * SCALE))


@pytest.fixture
def rounds():
    return lambda usual: round(usual * SCALE)


@pytest.fixture
def seed():
    return int(os.environ.get("MEMORYD_TEST_SEED", 1))
