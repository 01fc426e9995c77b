"""Runs one pass of decay, pruning and merging over a large space, while searches go on."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from benchmarks.corpus import Vectors, unit
from benchmarks.footprint import Peak, measured
from benchmarks.options import Parser
from memoryd.v1.admin_service_pb2 import Space
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.memory_service_pb2 import SearchRequest
from memoryd.v1.memory_service_pb2_grpc import MemoryServiceStub
from memoryd.v1.snapshot_service_pb2 import RestoreRequest, SnapshotBlock
from memoryd.v1.snapshot_service_pb2_grpc import SnapshotServiceStub
from memoryd.v1.upkeep_service_pb2 import Policy, RunUpkeepRequest, SetPolicyRequest
from memoryd.v1.upkeep_service_pb2_grpc import UpkeepServiceStub
from memoryd_server.engine import snapshot_file

_DAY = 24 * 3600
_VECTOR_SIZE = 384
_TOPICS = 100
_POLICY = Policy(
    decay_half_life=Duration(seconds=10 * _DAY), prune_below=0.1, merge_similarity=0.95
)
_BLOCK = 1000
_SEARCH_PAUSE_SECONDS = 0.01


class Planted(NamedTuple):
    """A memory's id is its row."""

    vectors: Vectors
    # One in a hundred is old enough to prune, and as many again have a duplicate.
    stale: set[int]
    pairs: set[frozenset[int]]


def _plant(size: int) -> Planted:
    """A topic's memories have a cosine near 0.5, and duplicates one from 0.951 to 0.999."""
    random = np.random.default_rng(1)

    def directions(count: int) -> Vectors:
        return unit(random.standard_normal((count, _VECTOR_SIZE), np.float32))

    vectors = unit(directions(_TOPICS)[random.integers(_TOPICS, size=size)] + directions(size))
    stale, originals, copies = random.permutation(size)[: size // 100 * 3].reshape(3, -1)
    along, aside = vectors[originals], directions(len(copies))
    aside = unit(aside - along * np.vecdot(along, aside)[:, None])
    cosines = random.uniform(0.951, 0.999, (len(copies), 1))
    vectors[copies] = along * cosines + aside * np.sqrt(1 - cosines**2)
    pairs = zip(originals.tolist(), copies.tolist(), strict=True)
    return Planted(vectors, set(stale.tolist()), set(map(frozenset, pairs)))


def _blocks(planted: Planted) -> Iterator[SnapshotBlock]:
    yield SnapshotBlock(space=Space(name="default", vector_size=_VECTOR_SIZE))
    now = int(time.time())
    # Duplicates have the same words.
    texts = {max(pair): min(pair) for pair in planted.pairs}
    for start in range(0, len(planted.vectors), _BLOCK):
        block = SnapshotBlock()
        for row, vector in enumerate(planted.vectors[start : start + _BLOCK].tolist(), start):
            then = Timestamp(seconds=now - (90 if row in planted.stale else 10) * _DAY)
            content = f"memory {texts.get(row, row)}"
            memory = Memory(id=str(row), content=content, vector=vector, version=1)
            memory.MergeFrom(Memory(create_time=then, update_time=then))
            block.memories.append(memory)
        yield block


def _load(channel: grpc.Channel, planted: Planted, path: Path) -> None:
    """Only a restore can bring memories that were last written days ago."""
    with path.open("w+b") as file:
        snapshot_file.write(file, _blocks(planted))
        file.seek(0)
        chunks = iter(lambda: file.read(2**20), b"")
        SnapshotServiceStub(channel).Restore(RestoreRequest(chunk=chunk) for chunk in chunks)


def _search(channel: grpc.Channel, vectors: Vectors, stop: threading.Event) -> list[float]:
    """The milliseconds of each search, until told to stop or out of vectors."""
    stub, spans = MemoryServiceStub(channel), []
    for vector in vectors:
        started = time.perf_counter()
        list(stub.Search(SearchRequest(vector=vector.tolist())))
        spans.append((time.perf_counter() - started) * 1000)
        if stop.wait(_SEARCH_PAUSE_SECONDS):
            break
    return spans


def _summary(spans: list[float]) -> str:
    median, p99, slowest = np.percentile(spans, [50, 99, 100])
    return f"{len(spans):,}, median {median:.1f} ms, p99 {p99:.0f} ms, slowest {slowest:.0f} ms"


def main() -> None:
    parser = Parser("benchmarks.upkeep", f"{__doc__} Other flags go to the server.")
    parser.add("--size", type=int, default=200_000, help="memories in the space")
    options, flags = parser.parse_known_args()
    planted, stop = _plant(options.size), threading.Event()
    with measured(options, flags) as (channel, pid, folder), ThreadPoolExecutor(1) as pool:
        _load(channel, planted, folder / "snapshot")
        # The first search waits for the index to be built.
        print(f"searches before: {_summary(_search(channel, planted.vectors[:301], stop)[1:])}")
        stub = UpkeepServiceStub(channel)
        stub.SetPolicy(SetPolicyRequest(policy=_POLICY))
        footprint = Peak(pid)
        searching, started = pool.submit(_search, channel, planted.vectors, stop), time.monotonic()
        try:
            parts = list(stub.RunUpkeep(RunUpkeepRequest()))
        finally:
            stop.set()
        print(f"upkeep took {time.monotonic() - started:.1f} s, and {footprint}")
        print(f"searches during: {_summary(searching.result())}")

    pruned = {int(id) for part in parts for id in part.pruned_ids}
    merged = {frozenset((int(m.kept_id), int(m.merged_id))) for part in parts for m in part.merges}
    print(f"reached {sum(part.checked_count for part in parts):,} of {options.size:,} memories")
    print(f"decayed {sum(part.decayed_count for part in parts):,}")
    for verb, found, wanted in (
        ("pruned", pruned, planted.stale),
        ("merged", merged, planted.pairs),
    ):
        right = len(found.intersection(wanted))
        print(f"{verb} {right:,} of {len(wanted):,} planted, and {len(found) - right} others")


if __name__ == "__main__":
    main()
