"""CrewAI's default LanceDB storage, and memoryd's."""

from collections.abc import Iterator
from pathlib import Path

from crewai.memory.storage.backend import StorageBackend
from crewai.memory.storage.lancedb_storage import LanceDBStorage
from crewai.memory.types import MemoryRecord

from benchmarks.corpus import LIMIT
from benchmarks.frameworks.contest import Store, Texts
from memoryd import Client
from memoryd.frameworks.crewai import MemorydStorage


def stores(texts: Texts, client: Client, folder: Path) -> Iterator[Store]:
    def record(text: str) -> MemoryRecord:
        return MemoryRecord(content=text, scope="/crew", embedding=texts.vectors[text])

    def filled(name: str, storage: StorageBackend) -> Store:
        storage.save(list(map(record, texts.stored)))
        return Store(
            name,
            lambda text: storage.save([record(text)]),
            lambda text: storage.search(texts.vectors[text], scope_prefix="/crew", limit=LIMIT),
        )

    yield filled("LanceDBStorage", LanceDBStorage(folder))
    yield filled("memoryd", MemorydStorage(client))
