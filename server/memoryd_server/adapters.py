"""Finds the store and the index that settings name. Ours register as anyone's do."""

from importlib.metadata import entry_points
from typing import Any

from memoryd_server.errors import SetupError, quoted
from memoryd_server.ports.index import Index
from memoryd_server.ports.store import Store
from memoryd_server.settings import Settings


def scheme(url: str) -> str:
    return url.partition(":")[0].lower()


def open_store(settings: Settings) -> Store:
    store: Store = _factory("memoryd.stores", "--store", settings.store)(settings)
    return store


def open_index(settings: Settings, store: Store) -> Index:
    index: Index = _factory("memoryd.indexes", "--index", settings.index)(settings, store.identity)
    return index


def _factory(group: str, flag: str, url: str) -> Any:
    adapters, name = entry_points(group=group), scheme(url)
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
