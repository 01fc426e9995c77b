"""Replicas share one Qdrant, and any of them may pause at any point."""

import pytest

from memoryd_server.analysis.query import Terms
from memoryd_server.errors import Unavailable
from memoryd_server.indexes.qdrant.backend import Filter
from memoryd_server.indexes.qdrant.index import QdrantIndex
from support.indexing import arrivals, record, space, step


@pytest.fixture
def late(index, identity):
    """Another replica, which paused at revision 1."""
    step(index, 1, [record(0, "first"), record(1)])
    replica = QdrantIndex(index.backend, identity)
    assert replica.position(space(2)) == 1
    return replica


def test_a_late_applier_overwrites_nothing_newer(index, late):
    step(index, 3, [record(0, "third")])
    late.apply(space(2), 2, [record(0, "second")], [])
    assert arrivals(index, 3, Terms(("content=s:third",))) == [0]
    assert arrivals(index, 3, Terms(("content=s:second",))) == []


def test_a_late_applier_brings_back_no_deleted_memory(index, late):
    step(index, 3, removed=[0, 2])
    late.apply(space(2), 2, [record(0), record(2)], [])
    assert arrivals(index, 3) == [1]


def test_a_late_applier_does_not_lower_the_position(index, late, identity):
    step(index, 3, [record(2)])
    late.advance(space(2), 2)
    assert QdrantIndex(index.backend, identity).position(space(3)) == 3


def test_a_late_applier_adds_nothing_to_a_rebuilt_space(index, late):
    index.drop(1)
    step(index, 3, [record(1)])
    late.apply(space(2), 2, [record(0)], [])
    assert arrivals(index, 3) == [1]
    with pytest.raises(Unavailable):
        late.advance(space(2), 2)
    assert late.position(space(2)) == 3


def test_what_a_late_applier_leaves_of_a_dropped_space_is_erased(index, late):
    index.drop(1)
    late.apply(space(2), 2, [record(0)], [])
    assert index.spaces() == []
    assert index.backend.count(2, [Filter()]) == [0]


def test_a_replica_uses_what_another_applied(index, late):
    step(index, 2, [record(2)], removed=[0])
    assert late.position(space(2)) == 2
    assert arrivals(late, 2) == [1, 2]
