"""An empty unary call to an empty Python gRPC server: what no such server can beat."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from benchmarks.servers import HOST, Server

BARE_CALL = "bare call"


class Floor:
    """Enough of a `System` to take turns with them."""

    description = "an empty Python server's unary call, on loopback"
    efforts = ()

    def __init__(self, folder: Path) -> None:
        self._server = Server([sys.executable, "-m", __name__, "{port}"], folder)
        self._server.start()
        self._channel = grpc.insecure_channel(self._server.address)
        self._call = self._channel.unary_unary("/Floor/Call")

    def search(self, _: object) -> bytes:
        return self._call(b"")

    def set_effort(self, effort: str) -> None:
        pass

    def close(self) -> None:
        self._channel.close()
        self._server.stop()


def _serve(port: int) -> None:
    def answer(request: bytes, context: grpc.ServicerContext) -> bytes:
        return b""

    methods = {"Call": grpc.unary_unary_rpc_method_handler(answer)}
    server = grpc.server(
        ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("Floor", methods)]
    )
    server.add_insecure_port(f"{HOST}:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
