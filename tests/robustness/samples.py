"""A little of everything that a tenant can hold."""

from memoryd_conformance.api import edge, memory


def furnish(api):
    fields = {"thread": "t", "scope": "/a", "tags": ["x"], "metadata": {"n": 1}}
    api.upsert(memory("a", "first words", **fields), memory("b", **fields), memory("c", **fields))
    api.upsert(memory("a", "second words", **fields))
    api.link(edge("a", "b"))
    api.rate("a", note="well put")
    api.upload("k", b"attached bytes", memory_id="a", mime_type="text/plain")
    api.set_policy(metadata_schema_json='{"type": "object"}')
    api.create_space("side", own_vectors=True)
