"""Memories as points: one for each, with a vector for each window."""

from collections.abc import Iterator, Sequence

import numpy as np

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.analysis import terms
from memoryd_server.analysis.documents import Documents
from memoryd_server.indexes.qdrant import fields, generations, keywords
from memoryd_server.indexes.qdrant.backend import Between, Filter, IndexKind, Payload, Point
from memoryd_server.indexes.qdrant.generations import Generation
from memoryd_server.model.records import Record, Space

CREATED = "created"
# The revision at which the point showed its memory rightly.
_AS_OF = "as_of"

INDEXES: dict[str, IndexKind] = {
    **generations.INDEXES,
    **fields.INDEXES,
    **keywords.INDEXES,
    CREATED: "range",
}


def of_records(generation: Generation, revision: int, records: Sequence[Record]) -> Iterator[Point]:
    documents = Documents(records)
    common = generation.label(aside=False) | {_AS_OF: revision}
    filtered = fields.payloads([record.memory for record in records])
    starts = documents.owners.values.searchsorted(np.arange(len(records) + 1))
    for row, (worded, words) in enumerate(keywords.of_documents(documents)):
        payload = common | filtered[row] | worded | {CREATED: int(documents[CREATED][row])}
        windows = documents.vectors.values[starts[row] : starts[row + 1]]
        # A generation from before the space's first vector has no room for any.
        dense = windows if generation.size and len(windows) else None
        yield Point(generation.id(records[row].key), payload, dense, words)


def tombstone(generation: Generation, revision: int, key: int) -> Point:
    """Keeps a late applier from bringing the memory back."""
    return Point(generation.id(key), generation.label(aside=True) | {_AS_OF: revision})


def no_newer_than(revision: int) -> Filter:
    return Filter([Between(_AS_OF, high=revision)])


def readable(space: Space, memory: Memory) -> Payload:
    """For people who look with Qdrant's own tools. The index never reads it."""
    texts = {field: getattr(memory, field) for field in (*terms.TEXT_FIELDS, "metadata_json")}
    texts["tags"] = list(memory.tags)
    shown = {field: text for field, text in texts.items() if text}
    shown["create_time"] = memory.create_time.ToJsonString()
    return {"tenant": space.tenant, "space": space.name or "", "memory": shown}
