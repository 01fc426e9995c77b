"""The tests that every store and index must pass. docs/adapters.md shows how to run them."""

from pkgutil import iter_modules

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{part.name}" for part in iter_modules(__path__)))

from memoryd_conformance.fixtures import *  # noqa: E402, F403
from memoryd_conformance.suite.artifacts import *  # noqa: E402, F403
from memoryd_conformance.suite.assistant import *  # noqa: E402, F403
from memoryd_conformance.suite.dedupe import *  # noqa: E402, F403
from memoryd_conformance.suite.filters import *  # noqa: E402, F403
from memoryd_conformance.suite.graph import *  # noqa: E402, F403
from memoryd_conformance.suite.guarantees import *  # noqa: E402, F403
from memoryd_conformance.suite.history import *  # noqa: E402, F403
from memoryd_conformance.suite.machine import *  # noqa: E402, F403
from memoryd_conformance.suite.passages import *  # noqa: E402, F403
from memoryd_conformance.suite.periods import *  # noqa: E402, F403
from memoryd_conformance.suite.ranking import *  # noqa: E402, F403
from memoryd_conformance.suite.reads import *  # noqa: E402, F403
from memoryd_conformance.suite.relevance import *  # noqa: E402, F403
from memoryd_conformance.suite.search import *  # noqa: E402, F403
from memoryd_conformance.suite.snapshots import *  # noqa: E402, F403
from memoryd_conformance.suite.spaces import *  # noqa: E402, F403
from memoryd_conformance.suite.spelling import *  # noqa: E402, F403
from memoryd_conformance.suite.tenants import *  # noqa: E402, F403
from memoryd_conformance.suite.upkeep import *  # noqa: E402, F403
from memoryd_conformance.suite.usage import *  # noqa: E402, F403
from memoryd_conformance.suite.watch import *  # noqa: E402, F403
from memoryd_conformance.suite.writes import *  # noqa: E402, F403
