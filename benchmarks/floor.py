"""An empty unary call to an empty Python gRPC server: what no such server can beat."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from benchmarks.corpus import Corpus
from benchmarks.figures import Figure, timed
from benchmarks.servers import HOST, free_port, serving


def bare_call(corpus: Corpus, folder: Path) -> Figure:
    port = free_port()
    with (
        serving([sys.executable, "-m", __name__, str(port)], port, folder),
        grpc.insecure_channel(f"{HOST}:{port}") as channel,
    ):
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/Floor/Call")
        latency, _ = timed(call, [b""] * len(corpus.queries), [b""] * len(corpus.warm_ups))
    return Figure("bare call", latency=latency)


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
