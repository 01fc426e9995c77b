"""What memoryd does, written once over any store, index and embedder."""

from collections.abc import Mapping
from functools import partial

from memoryd_server.engine.answers import Answers
from memoryd_server.engine.artifacts import Artifacts
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.follower import Follower
from memoryd_server.engine.graph import Graph
from memoryd_server.engine.history import History
from memoryd_server.engine.janitor import Janitor
from memoryd_server.engine.keys import Keyring
from memoryd_server.engine.ledger import Ledger
from memoryd_server.engine.listing import Listing
from memoryd_server.engine.prefill import Prefill
from memoryd_server.engine.quota import Quota
from memoryd_server.engine.reads import Reads
from memoryd_server.engine.search import Search
from memoryd_server.engine.snapshots import Snapshots
from memoryd_server.engine.spaces import Spaces
from memoryd_server.engine.tallies import Tallies
from memoryd_server.engine.tenants import Tenants
from memoryd_server.engine.upkeep import Upkeep
from memoryd_server.engine.usage import Usage
from memoryd_server.engine.verification import Verification
from memoryd_server.engine.watch import Watches
from memoryd_server.engine.writes import Writes
from memoryd_server.ports.embedder import Embedder
from memoryd_server.ports.index import Index
from memoryd_server.ports.store import Store
from memoryd_server.settings import Settings


class Engine:
    """Its parts take a `Caller` and one of the contract's requests, and return its response."""

    def __init__(
        self,
        store: Store,
        index: Index,
        embedder: Embedder | None,
        settings: Settings,
        cache_lookups: Mapping[str, int],
    ) -> None:
        self.cache_lookups = cache_lookups
        self.store, self.index, self.embedder = store, index, embedder
        self.follower = Follower(store, index)
        embedding, quota = Embedding(embedder), Quota(settings.tenant_quota_mib)
        self.ledger = Ledger(store, self.follower, quota)
        self.writes = Writes(store, self.follower, self.ledger, quota, embedding)
        self.answers = Answers(settings.data)
        self.reads = Reads(store, self.follower, self.answers)
        self.listing = Listing(store, self.follower)
        self.tallies = Tallies(store)
        local = store.local and bool(index.residence)
        self.search = Search(store, self.follower, embedding, self.answers, local)
        self.spaces = Spaces(store, self.ledger, embedding)
        prefill = partial(Prefill, self.follower, index)
        self.snapshots = Snapshots(store, self.ledger, quota, prefill, settings.data)
        self.verification = Verification(store, self.follower)
        self.history = History(store)
        self.watches = Watches(store, self.ledger.bell)
        self.graph = Graph(store, self.answers)
        self.usage = Usage(store, self.ledger, quota)
        self.upkeep = Upkeep(store, self.ledger)
        self.artifacts = Artifacts(store, self.ledger, quota, settings.data)
        self.keyring = Keyring(store)
        self.tenants = Tenants(store, self.ledger)
        self.janitor = Janitor(
            store, index, self.follower, self.ledger, self.upkeep, settings.history_days
        )

    def close(self) -> None:
        self.watches.close()
        self.follower.backlog.close()
        self.janitor.stop()
