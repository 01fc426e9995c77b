"""Puts an engine and a server together from settings."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import filelock

from memoryd_server import adapters
from memoryd_server.caches.arrays import ArrayCache
from memoryd_server.caches.candidates import CachedIndex
from memoryd_server.caches.embeddings import CachedEmbedder
from memoryd_server.embedders import open_embedder
from memoryd_server.engine import Engine
from memoryd_server.errors import SetupError
from memoryd_server.logs import log
from memoryd_server.rpc.server import Server
from memoryd_server.settings import Settings


@contextmanager
def data_folder(settings: Settings) -> Iterator[None]:
    """Creates the folder, and keeps other servers out if it holds the store or the index."""
    with ExitStack() as stack:
        try:
            settings.data.mkdir(0o700, parents=True, exist_ok=True)
            if adapters.scheme(settings.store) == "sqlite" or settings.index == "qdrant-edge":
                lock = settings.data / "memoryd.lock"
                stack.enter_context(
                    filelock.FileLock(lock, mode=0o600, blocking=False, thread_local=False)
                )
        except filelock.Timeout:
            raise SetupError(
                f"another memoryd is using the data folder {settings.data}. "
                "Stop it, or choose another folder with --data."
            ) from None
        except OSError as error:
            message = f"cannot use the data folder {settings.data}: {error.strerror}"
            raise SetupError(message) from error
        yield


@contextmanager
def engine(settings: Settings) -> Iterator[Engine]:
    """Inside `data_folder`."""
    with ExitStack() as stack:
        embedder = open_embedder(
            settings.embedder, url=settings.embedder_url, api_key=settings.embedder_api_key
        )
        if embedder:
            stack.callback(embedder.close)
        store = stack.enter_context(closing(adapters.open_store(settings)))
        index = stack.enter_context(closing(adapters.open_index(settings, store)))
        lookups: Counter[str] = Counter()
        if cache := adapters.open_cache(settings):
            arrays = ArrayCache(stack.enter_context(closing(cache)), store.identity)
            lookups = arrays.lookups
            if embedder:
                embedder = CachedEmbedder(embedder, arrays)
            if adapters.index_is_remote(settings):
                index = CachedIndex(index, arrays, settings.cache_ttl)
        yield stack.enter_context(closing(Engine(store, index, embedder, settings, lookups)))


@contextmanager
def server(settings: Settings) -> Iterator[Server]:
    """A running server, inside `data_folder`. It drains when the block ends."""
    with ExitStack() as stack:
        hooks = [stack.enter_context(closing(hook)) for hook in adapters.open_hooks(settings)]
        running = Server(stack.enter_context(engine(settings)), settings, hooks)
        if settings.metrics_listen:
            address = stack.enter_context(running.metrics.serving(settings.metrics_listen))
            log.info("serving metrics", address=address)
        running.start()
        try:
            yield running
        finally:
            running.stop(settings.drain_seconds)
