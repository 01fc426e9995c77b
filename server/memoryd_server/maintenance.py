"""Opens stores for the commands that work on them directly."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from memoryd_server import adapters, factory
from memoryd_server.embedders import open_embedder
from memoryd_server.engine import changes, reembedding
from memoryd_server.engine.keys import Keys
from memoryd_server.engine.ledger import Entry, Ledger
from memoryd_server.errors import SetupError, explained
from memoryd_server.ports.store import Store, Totals
from memoryd_server.settings import Settings
from memoryd_server.stores import migration, sqlite, sqlite_repair
from memoryd_server.stores import repair as repairing
from memoryd_server.stores.sql import SqlStore

Progress = Callable[[int, int], None]


def migrate(source: Settings, target: Settings, progress: Progress) -> Totals:
    if source.store == target.store and source.data.resolve() == target.data.resolve():
        raise SetupError("the source and the target are the same store")
    _check_exists(source)
    with explained(), _unused(source) as old:
        _check_whole(old)
        with _unused(target) as new:
            return migration.migrate(old, new, progress)


def repair(settings: Settings, erase: bool, progress: Progress) -> Iterator[tuple[str, str]]:
    """What became of each damaged thing, "mended", "erased" or "damaged", and its name."""
    _check_exists(settings)
    if _in_folder(settings):
        for table in sqlite_repair.rebuild_indexes(settings.data / sqlite.FILE_NAME):
            yield "mended", f"the indexes of the table {table}"
    with _shared(settings) as store:
        if not isinstance(store, SqlStore):
            raise SetupError("only SQL stores can be repaired")
        ledger = Ledger(store, None)
        for damage in repairing.Repair(store, progress).run():
            if damage.kind == "memory" and (damage.mended or erase):
                ledger.write(damage.tenant, partial(_settle_memory, damage))
            elif damage.kind == "key" and damage.mended:
                store.write(damage.tenant, partial(repairing.announce_key, damage))
            elif erase and not damage.mended:
                store.write(damage.tenant, partial(repairing.erase, damage))
            yield "mended" if damage.mended else "erased" if erase else "damaged", str(damage)
        ledger.scrub()


def _settle_memory(damage: repairing.Damage, entry: Entry) -> None:
    """Logs its mending or its erasure, which indexes then follow."""
    if space := entry.writer.space(damage.space):
        for record in list(entry.writer.by_keys(space, [damage.row["key"]], salvage=True)):
            if not record.damaged:
                changes.adjust(entry, space, [record])
                entry.writer.recount(space)
            elif not damage.mended:
                changes.erase(entry, space, [record.key])


def reembed(
    settings: Settings, tenant: str, space: str, replace_own_vectors: bool, progress: Progress
) -> int | None:
    embedder = open_embedder(
        settings.embedder, url=settings.embedder_url, api_key=settings.embedder_api_key
    )
    if embedder is None:
        raise SetupError("--embedder must name a model")
    with closing(embedder), _shared(settings) as store:
        work = reembedding.Reembedding(store, embedder, replace_own_vectors, progress)
        return work.run(tenant, space)


def cancel_reembed(settings: Settings, tenant: str, space: str) -> bool:
    with _shared(settings) as store:
        return reembedding.cancel(store, tenant, space)


@contextmanager
def keys(settings: Settings, create: bool = False) -> Iterator[tuple[Keys, str]]:
    """The store's keys, and where that store is. The first key may come before the first start."""
    kind = adapters.scheme(settings.store)
    if kind == "memory":
        raise SetupError("the in-memory store lives only in its server, and can have no keys")
    if create and _in_folder(settings):
        settings.data.mkdir(0o700, parents=True, exist_ok=True)
    with _shared(settings, create) as store:
        yield Keys(store), str(settings.data) if _in_folder(settings) else f"the {kind} store"


@contextmanager
def _shared(settings: Settings, create: bool = False) -> Iterator[Store]:
    if not create:
        _check_exists(settings)
    with explained(), closing(adapters.open_store(settings)) as store:
        _check_whole(store)
        yield store


@contextmanager
def _unused(settings: Settings) -> Iterator[SqlStore]:
    with ExitStack() as stack:
        if _in_folder(settings):
            stack.enter_context(factory.data_folder(settings))
        store = stack.enter_context(closing(adapters.open_store(settings)))
        if not isinstance(store, SqlStore):
            raise SetupError("only SQL stores can be migrated. Save and restore snapshots instead.")
        store.check_unused()
        yield store


def _in_folder(settings: Settings) -> bool:
    return adapters.scheme(settings.store) == "sqlite"


def _check_exists(settings: Settings) -> None:
    """Opening a store would create it."""
    if _in_folder(settings) and not (settings.data / sqlite.FILE_NAME).exists():
        raise SetupError(f"{settings.data} holds no store. Give --data or --store as for `serve`.")


def _check_whole(store: Store) -> None:
    """A half-copied store refuses to give its identity."""
    _ = store.identity
