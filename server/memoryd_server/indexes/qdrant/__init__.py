"""The Qdrant indexes: one logic, on a server, on Edge, or on qdrant-client's local mode.

Qdrant's packages are imported only here, once chosen, and only by the backend that needs them.
"""

from importlib.metadata import version
from importlib.util import find_spec

from memoryd_server.errors import SetupError
from memoryd_server.indexes.qdrant import versions
from memoryd_server.indexes.qdrant.address import Address
from memoryd_server.indexes.qdrant.index import QdrantIndex
from memoryd_server.settings import Settings

LOCAL_MODE = "qdrant://:memory:"


def open_server(settings: Settings, store_identity: str) -> QdrantIndex:
    versions.check_client(version("qdrant-client"))
    if settings.index == LOCAL_MODE:
        from memoryd_server.indexes.qdrant.local import Local

        return QdrantIndex(Local(), store_identity)
    from memoryd_server.indexes.qdrant.server import Server

    server = Server(Address.parse(settings.index), settings.index_api_key, store_identity)
    return QdrantIndex(server, store_identity)


def open_edge(settings: Settings, store_identity: str) -> QdrantIndex:
    if settings.index != "qdrant-edge":
        raise SetupError("--index qdrant-edge takes no settings. Its files go under --data.")
    if settings.workers > 1:
        raise SetupError(
            "--index qdrant-edge opens in one process only. Leave out --workers, or use a "
            "Qdrant server."
        )
    if not find_spec("qdrant_edge"):
        raise SetupError(
            "--index qdrant-edge needs qdrant-edge-py, which is missing. "
            "Install memoryd with the extra [edge]."
        )
    from memoryd_server.indexes.qdrant.edge import Edge

    edge = Edge(settings.data / "qdrant-edge", store_identity)
    # No tool of Qdrant's reads these files, and text that was never in them needs no erasing.
    return QdrantIndex(edge, store_identity, readable=False)
