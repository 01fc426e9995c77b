"""Sends one large artifact up and down, and measures how much the server grows."""

import hashlib
import random
import time
from collections.abc import Iterator

from benchmarks.footprint import Peak, measured
from benchmarks.options import Parser
from memoryd.v1.artifact_service_pb2 import Artifact, DownloadRequest, UploadRequest
from memoryd.v1.artifact_service_pb2_grpc import ArtifactServiceStub

_MIB = 2**20


def main() -> None:
    parser = Parser("benchmarks.artifact", f"{__doc__} Other flags go to the server.")
    parser.add("--mib", type=int, default=1024, help="the artifact's size")
    options, flags = parser.parse_known_args()
    sent, received = hashlib.sha256(), hashlib.sha256()

    def requests() -> Iterator[UploadRequest]:
        yield UploadRequest(artifact=Artifact(key="large", size=options.mib * _MIB))
        source = random.Random(1)
        for _ in range(options.mib):
            chunk = source.randbytes(_MIB)
            sent.update(chunk)
            yield UploadRequest(chunk=chunk)

    with measured(options, flags) as (channel, pid, _):
        footprint = Peak(pid)
        stub, started = ArtifactServiceStub(channel), time.perf_counter()
        stub.Upload(requests())
        uploaded = time.perf_counter()
        print(f"{options.mib:,} MiB up in {uploaded - started:.1f} s: {footprint}")
        for response in stub.Download(DownloadRequest(key="large")):
            received.update(response.chunk)
        print(f"and down in {time.perf_counter() - uploaded:.1f} s: over both, {footprint}")
    if sent.digest() != received.digest():
        raise SystemExit("the download differs from the upload")


if __name__ == "__main__":
    main()
