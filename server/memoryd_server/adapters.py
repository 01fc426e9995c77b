"""Finds the store, index, cache and hooks that settings name. Ours register as anyone's do."""

import shutil
from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import Any

from memoryd_server.errors import SetupError, quoted
from memoryd_server.ports.cache import Cache
from memoryd_server.ports.hook import Hook
from memoryd_server.ports.index import Index
from memoryd_server.ports.store import Store
from memoryd_server.settings import Settings

_LONGEST_TTL = 365 * 24 * 3600


def scheme(url: str) -> str:
    return url.partition(":")[0].lower()


def open_store(settings: Settings) -> Store:
    store: Store = _factory("memoryd.stores", "--store", scheme(settings.store))(settings)
    return store


def open_index(settings: Settings, store: Store) -> Index:
    opener = _factory("memoryd.indexes", "--index", scheme(settings.index))
    index: Index = opener(settings, store.identity)
    _erase_other_indexes(settings)
    return index


def _erase_other_indexes(settings: Settings) -> None:
    """Their files would keep what is erased from now on."""
    if scheme(settings.index) != "qdrant-edge":
        shutil.rmtree(settings.data / "qdrant-edge", ignore_errors=True)
    if scheme(settings.index) != "embedded":
        # Only the slots, which each have a lock: the folder's name could be anyone's.
        for lock in settings.data.glob("index/[0-9]*.lock"):
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


def index_is_remote(settings: Settings) -> bool:
    return scheme(settings.index) not in ("embedded", "qdrant-edge")


def open_cache(settings: Settings) -> Cache | None:
    if settings.cache == "none":
        return None
    if not 0 < settings.cache_ttl <= _LONGEST_TTL:
        raise SetupError("--cache-ttl must be above 0, and a year at most. Or use --cache none.")
    cache: Cache = _factory("memoryd.caches", "--cache", scheme(settings.cache))(settings)
    return cache


def open_hooks(settings: Settings) -> Iterator[Hook]:
    names = (*settings.hooks, "audit") if settings.audit_log else settings.hooks
    for name in dict.fromkeys(names):
        yield _factory("memoryd.hooks", "--hook", name)(settings)


def _factory(group: str, flag: str, name: str) -> Any:
    adapters = entry_points(group=group)
    if name not in adapters.names:
        # Anything but a bare word might be a connection string with its password.
        shown = quoted(name) if name.replace("-", "").isalnum() else "that"
        raise SetupError(f"{flag} cannot be {shown}. Use {', '.join(sorted(adapters.names))}.")
    adapter = adapters[name]
    try:
        return adapter.load()
    except ImportError as error:
        extras = f" Install memoryd with the extra [{adapter.extras[0]}]." if adapter.extras else ""
        raise SetupError(f"{flag} {name} needs {error.name}, which is missing.{extras}") from error
