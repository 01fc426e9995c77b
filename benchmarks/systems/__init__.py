"""The systems that can be measured. A new one is a module here and a line in SYSTEMS."""

import pkgutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from benchmarks.corpus import Rows, Vectors


class System(Protocol):
    """Made from an empty folder and its server's extra flags, ready to store.

    A method's whole time is charged to the system, so requests are built inside it.
    """

    @property
    def description(self) -> str:
        """Its version, and whether its calls include a network hop."""

    def store(self, batches: Sequence[Rows]) -> None:
        """Returns once all are durable and indexed."""

    def count(self) -> int: ...

    def search(self, vector: Vectors, limit: int) -> list[tuple[str, str]]:
        """The ids and contents of the nearest by cosine."""

    def raise_effort(self) -> Iterator[str]:
        """Each step makes searches more thorough from then on, and names its setting."""

    def close(self) -> None: ...


class Entry(NamedTuple):
    # Imported only in its own trial, which for a peer has the packages of peers.txt.
    factory: str
    peer: bool


SYSTEMS = {
    "memoryd": Entry("benchmarks.systems.memoryd:Memoryd", peer=False),
    "memoryd-calls": Entry("benchmarks.systems.memoryd:MemorydCalls", peer=False),
    "chroma": Entry("benchmarks.systems.chroma:Chroma", peer=True),
}


def open_system(name: str, folder: Path, flags: list[str]) -> System:
    system: System = pkgutil.resolve_name(SYSTEMS[name].factory)(folder, flags)
    return system
