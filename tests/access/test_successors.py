"""A memory may be superseded by one of another scope."""

from memoryd_conformance.api import delete, ids, memory


def test_a_limited_key_releases_what_its_memory_superseded_and_is_not_named_there(site, owner):
    owner.upsert(memory("old", scope="/ann", superseded_by="new"), memory("new", scope="/bob"))
    ann, bob = (site.limited(owner, scopes=[scope]) for scope in ("/ann", "/bob"))
    assert bob.as_user("bob").commit(delete("old"), delete("new")).revisions == [0, 0]
    assert ids(ann.search(vector=[1, 0])) == ["old"]
    assert ann.get("old")[0].updated_by == "memoryd upkeep"
