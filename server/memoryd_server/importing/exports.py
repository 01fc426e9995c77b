"""The exports of other memory systems, each flattened to rows of plain columns.

mem0 and Strands need nothing here: their rows are plain, with other names for the columns.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from memoryd_server.importing.columns import NESTED, OWNERS, spelling
from memoryd_server.importing.rows import BadRow, Row, items, shown, unspooled, whole
from memoryd_server.importing.settings import Settings

_Record = dict[str, Any]

_POINT_KEYS = {"id", "payload", "vector", "shard_key", "order_value", "score", "version"}
_CHROMA_COLUMNS = {
    "ids": "id",
    "documents": "content",
    "embeddings": "vector",
    "metadatas": "metadata",
    "uris": "uri",
}
_ENTITY_KEYS = ("type", "name", "entityType", "observations")


def system_of(record: _Record) -> str:
    keys = record.keys()
    if "content" in keys:
        return "openmemory" if "state" in keys and keys & {"app", "app_id", "app_name"} else ""
    if "export_meta" in keys and "memories" in keys:
        return "openmemory"
    if "payload" in keys and "id" in keys and keys <= _POINT_KEYS:
        return "qdrant"
    if "ids" in keys and keys & {"documents", "embeddings", "metadatas"}:
        return "chroma"
    is_entity = "entityType" in keys and "name" in keys
    return "mcp" if is_entity or "relationType" in keys else ""


def _qdrant(row: Row, settings: Settings) -> Iterable[Row]:
    point = whole(row)
    payload = point.get("payload") or {}
    if "id" not in point or not isinstance(payload, dict):
        raise BadRow("a Qdrant point needs an id, and an object as its payload")
    record = {NESTED * (key in ("id", "vector")) + key: value for key, value in payload.items()}
    record["id"] = point["id"]
    if point.get("shard_key") is not None:
        record["shard_key"] = point["shard_key"]
    column, vector = settings.columns.get("vector", "vector"), point.get("vector")
    if not (column and settings.with_vectors):
        return [row.holding(_with_owners(record))]
    if isinstance(vector, dict):
        vector = _named_vector(vector, column, settings)
    if isinstance(vector, list) and vector and isinstance(vector[0], list):
        vector, record["extra_vectors"] = vector[0], vector[1:]
    return [row.holding(_with_owners(record | {column: vector}))]


def _named_vector(vectors: _Record, wanted: str, settings: Settings) -> Any:
    dense = [name for name, each in vectors.items() if isinstance(each, list)]
    if "vector" in settings.columns:
        dense = [name for name in dense if name == wanted]
    if len(dense) > 1:
        raise BadRow(f"the point has the vectors {shown(dense)}; use --map vector=NAME")
    for name in vectors.keys() - dense:
        settings.note("", f"the vector {shown(name)} is left out: a space has one dense vector")
    return vectors[dense[0]] if dense else None


def _chroma(row: Row, settings: Settings) -> Iterator[Row]:
    given = {k: v for k, v in row.record.items() if k in _CHROMA_COLUMNS and v is not None}
    columns = [items(row, each) for each in given.values()]
    if "ids" not in given or len({len(each) for each in given.values()}) > 1:
        raise BadRow("Chroma's ids, documents, embeddings and metadatas must be equally many")
    names = [_CHROMA_COLUMNS[name] for name in given]
    for cells in zip(*columns, strict=True):
        record = {name: cell.record for name, cell in zip(names, cells, strict=True)}
        metadata = record.get("metadata")
        # mem0 leaves the document empty, and keeps the whole memory in the metadata.
        if not record.get("content") and isinstance(metadata, dict) and "data" in metadata:
            record = metadata | {
                k: v for k, v in record.items() if k not in ("content", "metadata")
            }
        yield Row(cells[0].line, max(cell.offset for cell in cells), _with_owners(record))


def _with_owners(record: _Record) -> _Record:
    """In a vector store, the owner is wherever its user put it."""
    metadata = record.get("metadata")
    if not isinstance(metadata, dict):
        return record
    return {name: metadata[name] for name in OWNERS if name in metadata} | record


def _mcp(row: Row, settings: Settings) -> Iterable[Row]:
    record = whole(row)
    if "relationType" in record:
        ends = {"from_id": record.get("from"), "to_id": record.get("to")}
        return [
            Row(row.line, row.offset, ends | {"relation": record["relationType"]}, is_edge=True)
        ]
    name, kind, observations = (record.get(key) for key in _ENTITY_KEYS[1:])
    observations = observations or []
    if not (name and isinstance(observations, list)):
        raise BadRow("an entity needs a name, and a list as its observations")
    content = "\n".join([f"{name} ({kind})" if kind else str(name), *map(str, observations)])
    others = {key: value for key, value in record.items() if key not in _ENTITY_KEYS}
    entity = {"id": name, "content": content, "kind": "entity", NESTED + "entityType": kind}
    return [row.holding(others | entity)]


def _openmemory(row: Row, settings: Settings) -> Iterator[Row]:
    for each in _backup_rows(row) if "memories" in row.record else [unspooled(row)]:
        state = spelling(str(each.record.get("state")))
        if state == "deleted":
            each.is_skipped = True
            each.problem = f"skipped: {shown(each.record.get('id'))} was deleted in OpenMemory"
        elif state in ("paused", "archived"):
            each.record["forgotten"] = True
            settings.note("", f"OpenMemory's {state} rows are stored as forgotten")
        yield each


def _backup_rows(row: Row) -> Iterator[Row]:
    """A backup's memories name their user, app and categories by the keys of other tables."""

    def names(table: str) -> dict[str, Any]:
        entries = (each.record for each in items(row, row.record.get(table, [])))
        return {each["id"]: each["name"] for each in entries}

    try:
        user, apps, categories = row.record["user"]["user_id"], names("apps"), names("categories")
        for each in items(row, row.record["memories"]):
            memory = each.record
            memory["user_id"], memory["app"] = user, apps.get(memory.pop("app_id", None))
            memory["categories"] = [categories[key] for key in memory.pop("category_ids", ())]
            yield each
    except (KeyError, TypeError, AttributeError):
        raise BadRow("the OpenMemory backup lacks a part of its user, apps or categories") from None


FLATTENERS: dict[str, Callable[[Row, Settings], Iterable[Row]]] = {
    "qdrant": _qdrant,
    "chroma": _chroma,
    "mcp": _mcp,
    "openmemory": _openmemory,
}
