import asyncio
import copy
import threading
import uuid
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

pytest.importorskip("crewai", reason="CrewAI's adapter is tested by `make test-frameworks`")

from crewai.memory.storage.backend import EmbeddingDimensionMismatchError, StorageBackend
from crewai.memory.types import MemoryRecord
from crewai.memory.unified_memory import Memory

from memoryd import AlreadyExistsError, Client, ConflictError
from memoryd.frameworks.crewai import MemorydStorage

THEN = datetime(2025, 3, 14, 9, 30, 0, 123456, UTC).replace(tzinfo=None)


@pytest.fixture
def storage(client):
    return MemorydStorage(client)


def record(id, embedding=(1.0, 0.0), **fields):
    return MemoryRecord(id=id, content=id, embedding=embedding and list(embedding), **fields)


def found(storage, **options):
    return [each.id for each, _ in storage.search([1.0, 0.0], **options)]


def test_crewais_memory_remembers_recalls_updates_and_forgets(storage, embed):
    model = Mock()
    memory = Memory(storage=storage, llm=model, embedder=embed)
    known = {"categories": ["ops"], "importance": 0.5}
    kept = memory.remember("deploys run on friday", scope="/team/ops", **known)
    memory.remember("lunch is at noon", scope="/team/ops", **known)
    memory.remember("deploys secret token", scope="/team", source="ann", private=True, **known)

    for depth in ("shallow", "deep"):
        matches = memory.recall("deploys on friday", depth=depth)
        assert matches[0].record.id == kept.id
        assert not any(match.record.private for match in matches)
    assert memory.recall("secret token", source="ann", depth="shallow")[0].record.private
    assert storage.get_record(kept.id).last_accessed > kept.last_accessed
    memory.update(kept.id, importance=0.9)
    assert memory.recall("friday", depth="shallow")[0].record.importance == 0.9
    assert memory.forget(scope="/team/ops") == 2
    memory.close()
    assert storage.count() == 1
    assert not model.call.called


def test_a_record_is_read_back_as_it_was_saved(storage):
    saved = record(
        "a",
        scope="/x/y",
        categories=["b", "a"],
        metadata={"private": 2**60, "list": [1, {"é": None}]},
        importance=0.0,
        created_at=THEN,
        last_accessed=THEN + timedelta(1),
        source="ann",
        private=True,
    )
    bare = record("bare", embedding=None)
    storage.save([saved, bare])
    assert isinstance(storage, StorageBackend)
    assert storage.list_records() == [bare, saved]
    assert storage.list_records(limit=1, offset=1) == [storage.get_record("a")] == [saved]
    assert storage.get_record("missing") is None


def test_scores_are_plain_cosines_of_at_least_min_score(storage):
    storage.save([record("same"), record("near", (3, 4)), record("opposite", (-1, 0))])
    assert [score for _, score in storage.search([2.0, 0.0])] == pytest.approx([1, 0.6])
    assert found(storage, min_score=0.7) == ["same"]
    assert found(storage, limit=0) == []


def test_scopes_match_by_whole_segments(storage):
    storage.save(
        [
            record("ann", scope="/users/ann/notes", categories=["x"], created_at=THEN),
            record("anna", scope="/users/anna", categories=["x", "y"]),
        ]
    )
    assert found(storage, scope_prefix="users/ann") == ["ann"]
    assert storage.list_scopes("/users/") == ["/users/ann", "/users/anna"]
    assert storage.list_categories() == {"x": 2, "y": 1}
    info = storage.get_scope_info("/users/ann")
    assert (info.record_count, info.categories, info.oldest_record) == (1, ["x"], THEN)
    storage.reset("/users/ann")
    assert found(storage) == ["anna"]


def test_delete_takes_only_records_that_meet_every_criterion(storage):
    meets = {"scope": "/a", "categories": ["c"], "metadata": {"k": "v"}, "created_at": THEN}
    storage.save(
        [
            record("all", **meets),
            record("unnamed", **meets),
            record("scope", **meets | {"scope": "/b"}),
            record("category", **meets | {"categories": []}),
            record("list", **meets | {"metadata": {"k": ["v"]}}),
            record("new", **meets | {"created_at": THEN + timedelta(1)}),
        ]
    )
    assert storage.delete(record_ids=[]) == 0
    ids = ["all", "scope", "category", "list", "new"]
    assert storage.delete("/a", ["c", "d"], ids, THEN + timedelta(1), {"k": "v"}) == 1
    assert storage.get_record("all") is None
    assert storage.delete() == 5


def test_another_vector_size_is_crewais_error_until_a_reset(storage):
    storage.save([record("a")])
    wider = record("b", (1, 2, 3))
    for call in (lambda: storage.save([wider]), lambda: storage.search(wider.embedding)):
        with pytest.raises(EmbeddingDimensionMismatchError) as raised:
            call()
        assert (raised.value.stored_dim, raised.value.new_dim) == (2, 3)
    storage.reset()
    storage.save([wider])
    assert storage.count() == 1


def test_async_methods_leave_the_loop_free(storage, monkeypatch):
    threads = []

    def watched(method):
        return lambda *a, **k: threads.append(threading.current_thread()) or method(*a, **k)

    for name in ("commit", "search", "purge"):
        monkeypatch.setattr(Client, name, watched(getattr(Client, name)))
    asyncio.run(storage.asave([record("a")]))
    assert len(asyncio.run(storage.asearch([1.0, 0.0]))) == 1
    assert asyncio.run(storage.adelete(record_ids=["a"])) == 1
    assert len(threads) == 3
    assert threading.current_thread() not in threads


def test_a_copy_works_after_the_original_is_closed(server):
    storage = MemorydStorage(server.address, space=uuid.uuid4().hex)
    other = copy.deepcopy(storage)
    storage.save([record("a")])
    storage.close()
    storage.close()
    assert other.count() == 1
    other.close()


def test_clients_of_different_spaces_stay_apart(client):
    ann, bob = (MemorydStorage(client.with_options(space=name)) for name in ("ann", "bob"))
    ann.save([record("a")])
    assert (ann.count(), bob.count()) == (1, 0)


def test_a_space_that_the_server_embeds_is_refused(client):
    client.create_space("notes")
    with pytest.raises(AlreadyExistsError):
        MemorydStorage(client, space="notes")


def test_only_an_update_moves_a_record_to_another_scope(storage):
    storage.update(record("a", scope="/ann"))
    with pytest.raises(ConflictError, match="another scope"):
        storage.save([record("a", scope="/bob")])
    storage.update(record("a", None, scope="/bob"))
    moved = storage.get_record("a")
    assert (moved.scope, moved.embedding) == ("/bob", [1, 0])
