"""Short ways to call an index directly, as the follower does."""

from memoryd_conformance.api import memory
from memoryd_server.analysis.query import EVERYTHING
from memoryd_server.model.records import Record, Space

FIRST_KEY = 1 << 36


def space(revision=0, size=2, number=1):
    return Space(number, "tenant", "default", "", size, revision)


def record(arrival, content="text", **fields):
    return Record(FIRST_KEY + arrival, memory(str(arrival), content, scope="/", **fields))


def step(index, revision, records=(), removed=(), size=2):
    changed = space(revision, size)
    index.position(changed)
    index.apply(changed, revision, records, [FIRST_KEY + arrival for arrival in removed])
    index.advance(changed, revision)


def arrivals(index, revision, query=EVERYTHING, size=2):
    index.position(space(revision, size))
    with index.select(space(revision, size), query) as selection:
        return sorted((selection.all()[0] - FIRST_KEY).tolist())
