from datetime import UTC, datetime, timedelta

import pytest

from memoryd import (
    ConflictError,
    Forget,
    InvalidArgumentError,
    Link,
    Memory,
    NotFoundError,
    Recover,
    Revert,
    Supersede,
    Unlink,
    Usage,
)


def found(client, query, **options):
    return {hit.memory.id for hit in client.search(query, **options)}


def test_versions_say_who_wrote_what_and_can_be_read_and_reverted_to(client):
    client.with_options(user="ana").add("tea", id="a")
    client.with_options(user="ben").update("a", "coffee")
    second, first = client.history("a")
    assert (first.version, first.updated_by, first.content) == (1, "ana", "tea")
    assert (second.version, second.updated_by, second.content) == (2, "ben", "coffee")
    assert client.get("a", as_of=first.revision) == first
    assert client.get("a", as_of=first.update_time) == first
    assert client.get("a", as_of="2000-01-01") is None
    assert client.get("a", as_of=0) is None
    revision = client.revert("a", 1)
    now = client.get("a")
    assert (now.content, now.version, now.revision) == ("tea", 3, revision)


def test_a_superseded_memory_leaves_search_and_stays_readable(client):
    client.add("lives in Oslo", id="old", scope="/ana")
    new = client.supersede("old", "lives in Lima")
    assert found(client, "lives") == {new}
    assert found(client, "lives", include_hidden=True) == {"old", new}
    assert (client.get("old").superseded_by, client.get(new).scope) == (new, "/ana")
    with pytest.raises(ConflictError):
        client.supersede("old", "lives in Rome")


def test_forgetting_can_be_undone_and_deleting_cannot(client):
    client.add("tea", id="a")
    client.forget("a")
    assert (found(client, "tea"), client.get("a").forgotten) == (set(), True)
    client.recover(["a"])
    assert found(client, "tea") == {"a"}
    client.delete("a")
    with pytest.raises(NotFoundError):
        next(client.history("a"))


def test_one_commit_takes_every_kind_of_mutation(client):
    client.commit(Memory("tea", id=id) for id in "abc")
    client.update("c", "coffee")
    committed = client.commit(
        [
            Supersede("a", {"id": "new", "content": "tea"}),
            *(Forget("b"), Recover("b"), Revert("c", 1)),
            *(Link("b", "c"), Link("b", "new", "part_of", 0.5), Unlink("b", "c")),
        ]
    )
    assert committed.ids == ["new", "b", "b", "c", "b", "b", "b"]
    assert found(client, "tea") == {"new", "b", "c"}
    assert [(edge.from_id, edge.to_id) for edge in client.edges()] == [("b", "new"), ("new", "a")]
    with pytest.raises(ConflictError):
        client.commit([Forget("b", expected_revision=0)])


def test_the_fields_of_a_memorys_life_are_read_as_written(client):
    usage = Usage(3, datetime(2025, 1, 1, tzinfo=UTC), 1, 1, 1.0)
    fields = {"ttl": timedelta(hours=2), "pinned": True, "forgotten": True, "usage": usage}
    client.commit([Memory("text", id="a", superseded_by="b", **fields), Memory("text", id="b")])
    memory = client.get("a")
    assert {name: getattr(memory, name) for name in fields} == fields
    assert memory.superseded_by == "b"
    assert (client.get("b").ttl, client.get("b").usage) == (None, None)
    client.update("a", ttl="1.5d", pinned=False)
    assert (client.get("a").ttl, client.get("a").pinned) == (timedelta(hours=36), False)


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("ttl", lambda client: client.add("text", ttl=60)),
        ("ttl", lambda client: client.add("text", ttl="soon")),
        ("usage", lambda client: client.commit([{"content": "text", "usage": "daily"}])),
        ("as_of", lambda client: client.get("a", as_of=1.5)),
        ("dedupe", lambda client: client.add("text", dedupe="yes")),
        ("order", lambda client: next(client.list(order="size"))),
        ("direction", lambda client: client.traverse("a", direction="up")),
        ("depth", lambda client: client.traverse("a", depth=0)),
        ("edge", lambda client: client.link_many(["ab"])),
        ("success", lambda client: client.feedback("a", None)),
        ("policy", lambda client: client.set_policy({"prune": 0.1})),
        ("source", lambda client: client.put_artifact(7)),
    ],
)
def test_a_bad_value_is_refused_by_name(client, field, call):
    with pytest.raises(InvalidArgumentError, match=field):
        call(client)


def test_the_result_of_a_write_that_changes_nothing_is_the_next_expected_revision(client):
    client.add("tea", id="a")
    for write in (
        lambda: client.update("a", "tea"),
        lambda: client.recover("a"),
        lambda: client.revert("a", 1),
    ):
        client.add("another memory")
        client.update("a", "tea", expected_revision=write())
