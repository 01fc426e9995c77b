"""LangGraph's SQLite store, and memoryd's."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from langgraph.store.base import BaseStore, PutOp
from langgraph.store.sqlite import SqliteStore
from langgraph.store.sqlite.base import SqliteIndexConfig
from pysqlite3 import dbapi2

from benchmarks.corpus import LIMIT
from benchmarks.frameworks.contest import Store, Texts
from memoryd import Client
from memoryd.frameworks.langgraph import MemorydStore

_NAMESPACE = ("users", "ann")
# SQLite limits the variables of one statement.
_BATCH = 1000


def stores(texts: Texts, client: Client, folder: Path) -> Iterator[Store]:
    def filled(name: str, store: BaseStore) -> Store:
        puts = [PutOp(_NAMESPACE, uuid4().hex, {"text": text}) for text in texts.stored]
        for start in range(0, len(puts), _BATCH):
            store.batch(puts[start : start + _BATCH])
        return Store(
            name,
            lambda text: store.put(_NAMESPACE, uuid4().hex, {"text": text}),
            lambda text: store.search(_NAMESPACE, query=text, limit=LIMIT),
        )

    size = len(texts.vectors[texts.stored[0]])
    index = SqliteIndexConfig(dims=size, embed=texts.embed)
    index["text_fields"] = ["text"]  # type: ignore[typeddict-unknown-key]
    # As its from_conn_string connects. Some builds of Python's sqlite3 cannot load sqlite-vec.
    connection = dbapi2.connect(folder / "store.db", check_same_thread=False, isolation_level=None)
    with closing(connection):
        theirs = SqliteStore(connection, index=index)
        theirs.setup()
        yield filled("SqliteStore", theirs)
    yield filled("memoryd", MemorydStore(client, index=index))
