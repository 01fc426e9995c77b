import socket
import threading
from contextlib import closing, suppress
from urllib.parse import urlsplit

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from memoryd_conformance.api import details, ids, memory
from memoryd_server.errors import Unavailable
from memoryd_server.indexes.qdrant import LOCAL_MODE

HEALTH = health_pb2.HealthCheckResponse


class Proxy:
    """Passes connections on to a server, except while it is cut."""

    def __init__(self, target):
        self._target, self._sockets, self._cut = target, [], False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, cut):
        self._cut = cut
        while self._sockets:
            with closing(self._sockets.pop()) as each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._sockets.append(self._listener)
        self.cut(True)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self._cut:
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


class Switch:
    """Stands for the network that local mode does not have."""

    def __init__(self, backend, monkeypatch):
        self._backend, self._monkeypatch = backend, monkeypatch

    def cut(self, cut):
        def fail(*_):
            raise Unavailable("Qdrant is not available")

        self._monkeypatch.undo()
        for name in ("_using", "check") if cut else ():
            self._monkeypatch.setattr(self._backend, name, fail)


@pytest.fixture
def cuttable(url, serve, admin, monkeypatch):
    if url == LOCAL_MODE:
        index, api, channel = serve(url)
        yield Switch(index.backend, monkeypatch), api, channel
        return
    parts = urlsplit(url)
    with closing(Proxy((parts.hostname, parts.port))) as proxy:
        _, api, channel = serve(f"qdrant://127.0.0.1:{proxy.port}?{parts.query}")
        yield proxy, api, channel


def test_an_outage_is_reported_and_then_made_up_for(cuttable):
    network, api, channel = cuttable
    health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), timeout=60)
    api.upsert(memory("before"), memory("deleted"))
    assert (next(health).status, len(api.search(vector=[1, 0]))) == (HEALTH.SERVING, 2)

    network.cut(True)
    assert next(health).status == HEALTH.NOT_SERVING
    api.upsert(memory("during"))
    api.delete("deleted")
    with pytest.raises(grpc.RpcError) as caught:
        api.search(vector=[1, 0])
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
    assert caught.value.details().startswith("Qdrant is not available")
    assert "127.0.0.1" not in caught.value.details()
    assert details(caught.value)[1].retry_delay.ToMilliseconds() > 0

    network.cut(False)
    assert next(health).status == HEALTH.SERVING
    assert ids(api.search(vector=[1, 0])) == ["before", "during"]
    health.cancel()
