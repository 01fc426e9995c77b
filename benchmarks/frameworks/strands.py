"""Strands' two durable stores, which search by keyword, and memoryd in the place of each."""

import asyncio
import json
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from strands.memory.types import MemoryStore
from strands.storage import LocalFileStorage
from strands.vended_memory_stores.file_memory_store import FileMemoryStore
from strands.vended_memory_stores.test_memory_store import TestMemoryStore

from benchmarks.frameworks.contest import Store, Texts
from memoryd import Client, Memory
from memoryd.frameworks.strands import MemorydStorage, MemorydStore
from memoryd.frameworks.strands.files import to_memory

_NAME = "notes"


def memory_stores(texts: Texts, client: Client, folder: Path) -> Iterator[Store]:
    path = folder / "notes.json"
    created = "2025-01-01T00:00:00.000Z"
    records = [{"id": uuid4().hex, "content": text, "createdAt": created} for text in texts.stored]
    path.write_text(json.dumps(records))
    with asyncio.Runner() as loop:
        yield _store("TestMemoryStore", TestMemoryStore(name=_NAME, path=str(path)), loop)

        keywords = client.with_options(space="keywords")
        keywords.create_space("keywords", own_vectors=True)
        keywords.upsert(Memory(text, scope=_NAME) for text in texts.stored)
        yield _store("memoryd", MemorydStore(keywords, name=_NAME), loop)

        hybrid = MemorydStore(client, name=_NAME)
        client.with_options(space="strands").upsert(
            Memory(text, scope=_NAME, vector=texts.vectors[text]) for text in texts.stored
        )
        yield _store("memoryd, also embedding each text", hybrid, loop)


def storages(texts: Texts, client: Client, folder: Path) -> Iterator[Store]:
    files = {f"{number}.md": text.encode() for number, text in enumerate(texts.stored)}
    (folder / _NAME).mkdir()
    for key, data in files.items():
        (folder / _NAME / key).write_bytes(data)
    theirs = LocalFileStorage(str(folder)).namespace(_NAME)
    ours = MemorydStorage(client).namespace(_NAME)
    client.with_options(space="strands-storage").upsert(
        to_memory(client, f"{_NAME}/{key}", data) for key, data in files.items()
    )
    with asyncio.Runner() as loop:
        yield _store("LocalFileStorage", FileMemoryStore(name=_NAME, storage=theirs), loop)
        yield _store("memoryd", FileMemoryStore(name=_NAME, storage=ours), loop)


def _store(name: str, store: MemoryStore, loop: asyncio.Runner) -> Store:
    return Store(
        name, lambda text: loop.run(store.add(text)), lambda text: loop.run(store.search(text))
    )
