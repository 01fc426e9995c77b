import pytest

from memoryd import Edge, Memory, NotFoundError


def ids(walk):
    return "".join(node.memory.id for node in walk)


def test_edges_are_added_listed_and_removed(client):
    client.commit(Memory("text", id=id) for id in "abc")
    client.link("a", "b", "part_of", 0.5)
    client.link_many([("b", "c"), {"from_id": "c", "to_id": "a", "weight": 0}])
    assert list(client.edges(["a", "b"])) == [Edge("a", "b", "part_of", 0.5)]
    assert list(client.edges([])) == []
    client.unlink("a", "b", "part_of")
    assert list(client.edges()) == [Edge("b", "c"), Edge("c", "a", weight=0)]
    with pytest.raises(NotFoundError):
        client.link_many([("a", "b"), ("a", "nothing")])
    client.unlink_many(client.edges(["a", "c"]))
    assert list(client.edges()) == [Edge("b", "c")]


def test_a_walk_goes_breadth_first_as_far_as_it_is_asked_to(client):
    client.commit(Memory("text", id=id) for id in "abcd")
    client.link_many([("a", "b", "part_of", 0.5), ("c", "a"), ("b", "d")])
    walk = client.traverse("a", depth=2)
    assert (ids(walk), [node.depth for node in walk]) == ("acbd", [0, 1, 1, 2])
    assert [node.via for node in walk[:2]] == [None, Edge("c", "a")]
    assert ids(client.traverse(["a"], depth=2, filter={"id": {"ne": "b"}})) == "ac"
    assert ids(client.neighbours("a", direction="in")) == "c"
    assert ids(client.neighbours("a", relations="part_of")) == "b"
    nearest = client.neighbours("a", limit=1)
    assert (ids(nearest), nearest.truncated, walk.truncated) == ("c", True, False)


def test_a_duplicate_gets_the_id_of_the_memory_that_it_repeats(client):
    client.add("tea", id="a", vector=[1, 0])
    assert client.add(" tea\n", dedupe=True) == "a"
    assert client.add("Tea.", vector=[1, 0.01], dedupe=0.99) == "a"
    assert client.add("chai", id="c", vector=[1, 0.01], dedupe=0.99) == "c"
    committed = client.commit([Memory("tea", id="b", scope="/other"), Memory("tea")], dedupe=True)
    assert (committed.ids, committed.duplicates) == (["b", "a"], [1])


def test_an_upsert_reports_duplicates_by_their_place_in_the_input(client):
    memories = [Memory("tea", id="a"), {"vector": "unsendable"}, {}, Memory("tea")]
    [batch] = client.upsert_batches(memories, dedupe=True, skip_invalid=True)
    assert (batch.ids, batch.duplicates) == (["a", "", "", "a"], [3])
    total = client.upsert([Memory("tea"), Memory("milk")], dedupe=True, batch_bytes=1)
    assert (total.count, total.duplicate_count) == (1, 1)


def test_new_memories_are_linked_to_similar_ones_on_request(client):
    client.add(id="a", vector=[1, 0])
    client.add(id="b", vector=[1, 0.1], link_similarity=0.9)
    client.upsert([Memory(id="c", vector=[1, -0.4])], link_similarity=0.9)
    assert [(edge.from_id, edge.to_id) for edge in client.edges()] == [("b", "a"), ("c", "a")]
