"""The systems that can be measured. A new one is a module here and a line in SYSTEMS."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchmarks.corpus import Hits, Query, Rows
from benchmarks.servers import Server


class System(ABC):
    """Made from an empty folder and its flags, ready to store.

    A method's whole time is charged to the system, so requests are built inside it.
    """

    # Its version, and whether its calls include a network hop.
    description: str
    # Search settings, from the least thorough. "" stands for the default.
    efforts: Sequence[str] = ()
    effort = ""
    server: Server

    @abstractmethod
    def add(self, rows: Rows) -> None:
        """One write, as durable as the system can make it."""

    def store(self, batches: Sequence[Rows]) -> None:
        """An import. It returns once all are written and indexed."""
        for rows in batches:
            self.add(rows)

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def search(self, query: Query) -> Hits:
        """The best LIMIT, by cosine unless the query has text."""

    def set_effort(self, effort: str) -> None:
        self.effort = effort

    @abstractmethod
    def close(self) -> None: ...


class Entry(NamedTuple):
    # Imported only in its own worker, which for a peer has the packages of peers.txt.
    factory: str
    peer: bool = False
    hybrid: bool = True
    # For a server: makes one more client, which only searches, from the server's address.
    searcher: str = ""
    # For its worker's environment.
    variables: Mapping[str, str] = {}


_OURS, _CHROMA = f"{__name__}.memoryd", f"{__name__}.chroma"
# As `memoryd serve` sets them.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Otherwise each hybrid search that selects columns pays for two warnings.
_NO_WARNINGS = {"LANCEDB_LOG": "error"}
SYSTEMS = {
    "memoryd": Entry(f"{_OURS}:Memoryd", searcher=f"{_OURS}:ClientSearcher"),
    "memoryd-calls": Entry(f"{_OURS}:MemorydCalls", searcher=f"{_OURS}:StubSearcher"),
    "memoryd-engine": Entry(f"{__name__}.engine:MemorydEngine", variables=_ONE_THREAD),
    "lancedb": Entry(f"{__name__}.lance:Lance", peer=True, variables=_NO_WARNINGS),
    "qdrant-edge": Entry(f"{__name__}.edge:Edge", peer=True, hybrid=False),
    "chroma": Entry(f"{_CHROMA}:Chroma", peer=True, hybrid=False, searcher=f"{_CHROMA}:Searcher"),
}


def name_of(label: str) -> str:
    """A label is a system's name, and then any flags."""
    return label.partition(" ")[0]
