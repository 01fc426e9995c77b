"""Which column fills which field."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from memoryd.memories import FIELD_NAMES
from memoryd_server.importing.settings import Settings

# Each owner's label in a scope, outermost first.
OWNERS = {"user_id": "users", "app_id": "apps", "agent_id": "agents", "run_id": "runs"}
# A column whose name starts so is a key of the metadata, whatever the rest of the name is.
NESTED = "metadata."
SERVER_FIELDS = ("update_time", "revision", "version", "updated_by")
FIELDS = (*(name for name in FIELD_NAMES if name not in SERVER_FIELDS), *OWNERS)

# After a field's own name, the earliest of these that a row has.
_OTHER_NAMES = {
    "content": ("memory", "text", "page_content", "document", "data", "body", "message", "note"),
    "id": ("memory_id", "uuid"),
    "tags": ("tag", "categories", "labels"),
    "metadata": ("metadata_json",),
    "source": ("speaker", "role"),
    "thread": ("thread_id", "conversation_id", "session_id"),
    "create_time": ("created_at", "created", "creation_time", "timestamp", "date"),
    "expire_time": ("expires_at", "expiration_date"),
    "vector": ("embedding", "embeddings"),
}


@lru_cache(maxsize=4096)
def spelling(name: str) -> str:
    """The same for "Create Time", "createTime" and "create_time"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name))).casefold() or name


_SPELLINGS = {
    field: [spelling(name) for name in (field, *_OTHER_NAMES.get(field, ()))] for field in FIELDS
}


def assign(names: Iterable[str], settings: Settings) -> dict[str, str]:
    """The column of each field that has one."""
    free: dict[str, str] = {}
    for name in names:
        if spelling(name) not in free or name in FIELDS or name in settings.columns.values():
            free[spelling(name)] = name
    columns = {
        field: free[spelling(name)]
        for field, name in settings.columns.items()
        if name and spelling(name) in free
    }
    for name in columns.values():
        free.pop(spelling(name), None)
    for field, spellings in _SPELLINGS.items():
        if field not in settings.columns and (found := [s for s in spellings if s in free]):
            columns[field] = free[found[0]]
    return columns
