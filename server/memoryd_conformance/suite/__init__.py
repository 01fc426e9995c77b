"""The tests that every store and index must pass. docs/adapters.md shows how to run them."""

import pytest

_PARTS = ("filters", "guarantees", "ranking", "reads", "search", "snapshots", "spaces", "writes")
pytest.register_assert_rewrite(*(f"{__name__}.{part}" for part in _PARTS))

from memoryd_conformance.fixtures import *  # noqa: E402, F403
from memoryd_conformance.suite.filters import *  # noqa: E402, F403
from memoryd_conformance.suite.guarantees import *  # noqa: E402, F403
from memoryd_conformance.suite.ranking import *  # noqa: E402, F403
from memoryd_conformance.suite.reads import *  # noqa: E402, F403
from memoryd_conformance.suite.search import *  # noqa: E402, F403
from memoryd_conformance.suite.snapshots import *  # noqa: E402, F403
from memoryd_conformance.suite.spaces import *  # noqa: E402, F403
from memoryd_conformance.suite.writes import *  # noqa: E402, F403
