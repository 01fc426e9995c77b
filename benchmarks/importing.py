"""How close `memoryd import` comes to the rates of the server and the embedder behind it."""

import argparse
import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import grpc
import msgspec
import pyarrow as pa
from pyarrow import parquet
from rich.console import Console
from rich.table import Column, Table

from benchmarks.corpus import Rows
from benchmarks.options import Parser, corpus_of, count, scratch
from benchmarks.servers import HOST, MEMORYD, environment, memoryd_server
from memoryd import Client, Memory
from memoryd.memories import encode_memory
from memoryd.v1.memory_service_pb2 import UpsertRequest
from memoryd_server.embedders import DEFAULT, open_embedder

_MILLION = 1_000_000
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    client_seconds: float | None = None
    client_mib: float | None = None


@dataclass(frozen=True)
class Result:
    work: str
    rows: int
    run: Run
    # The work whose rate this one is held against.
    against: str = ""


def main() -> None:
    options = _options()
    rows = corpus_of(options).memories
    with scratch(options) as folder:
        results = [*_with_vectors(rows, folder, options.rounds)]
        if options.texts:
            results += _text_only(rows[: options.texts], folder)
        if options.million:
            results += _million(rows, folder)
    _show(results)
    if options.json:
        options.json.write_bytes(msgspec.json.encode(results))


def _with_vectors(rows: Rows, folder: Path, rounds: int) -> Iterator[Result]:
    vectors = pa.FixedSizeListArray.from_arrays(rows.vectors.ravel(), rows.vectors.shape[1])
    table = pa.table({"id": rows.ids, "content": rows.texts, "vector": vectors})
    parquet.write_table(table, folder / "rows.parquet")
    with (folder / "rows.jsonl").open("wb") as file:
        for id, text, vector in zip(rows.ids, rows.texts, rows.vectors, strict=True):
            file.write(msgspec.json.encode({"id": id, "content": text, "vector": vector.tolist()}))
            file.write(b"\n")
    parquet.write_table(table.slice(0, 1), folder / "warm-up.parquet")
    _command(folder / "warm-up.parquet", HOST, "--dry-run")
    raw = "Raw Upsert stream"
    works = {
        raw: partial(_stream, [_request(batch) for batch in rows.batches()]),
        "Parquet": partial(_command, folder / "rows.parquet"),
        "JSON Lines": partial(_command, folder / "rows.jsonl"),
    }
    runs: dict[str, list[Run]] = {work: [] for work in works}
    # In turns, so that a slow spell of the machine does not fall on one of them.
    for _ in range(rounds):
        for work, measure in works.items():
            with _server(work, folder, len(rows)) as address:
                runs[work].append(measure(address))
    for work, found in runs.items():
        middle = median(run.seconds for run in found)
        typical = min(found, key=lambda run: abs(run.seconds - middle))
        yield Result(work, len(rows), typical, "" if work == raw else raw)


def _text_only(rows: Rows, folder: Path) -> Iterator[Result]:
    embedder = open_embedder(DEFAULT)
    assert embedder
    with closing(embedder):
        embedder.embed(["Loads the model."])
        start = time.perf_counter()
        for batch in rows.batches():
            embedder.embed(batch.texts)
        yield Result("Embedder alone", len(rows), Run(time.perf_counter() - start))
    path = folder / "texts.jsonl"
    records = ({"id": id, "content": text} for id, text in zip(rows.ids, rows.texts, strict=True))
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    with _server("Text only", folder, len(rows)) as address:
        with Client(address, space="warm-up") as client:
            client.add("Loads the model.")
        yield Result("Text only", len(rows), _command(path, address), "Embedder alone")


def _million(rows: Rows, folder: Path) -> Iterator[Result]:
    path = folder / "million"
    for work, start, between, end in [("JSON Lines", "", "\n", ""), ("one array", "[", ",", "]")]:
        with path.open("w") as file:
            for number in range(_MILLION):
                record = {"id": str(uuid.uuid4()), "content": rows.texts[number % len(rows)]}
                file.write((between if number else start) + json.dumps(record | {"n": number}))
            file.write(end)
        with _server(f"A million, {work}", folder, _MILLION, "--embedder=none") as address:
            yield Result(f"A million, {work}", _MILLION, _command(path, address))


@contextmanager
def _server(work: str, folder: Path, expected: int, *flags: str) -> Iterator[str]:
    """An empty server, which must hold `expected` memories afterwards."""
    print(f"Measuring: {work}", file=sys.stderr)
    with (
        TemporaryDirectory(dir=folder) as name,
        memoryd_server(Path(name), *flags) as server,
        Client(server.address, timeout=None) as client,
    ):
        client.count()
        yield server.address
        if (stored := client.count()) != expected:
            raise RuntimeError(f"{work} stored {stored:,} of {expected:,} memories.")


def _request(batch: Rows) -> bytes:
    memories = [
        encode_memory(Memory(text, id=id, vector=vector))
        for id, text, vector in zip(batch.ids, batch.texts, batch.vectors, strict=True)
    ]
    return UpsertRequest(memories=memories, request_id=uuid.uuid4().hex).SerializeToString()


def _stream(requests: list[bytes], address: str) -> Run:
    with grpc.insecure_channel(address) as channel:
        grpc.channel_ready_future(channel).result()
        upsert: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(
            "/memoryd.v1.MemoryService/Upsert"
        )
        start = time.perf_counter()
        list(upsert(iter(requests)))
        return Run(time.perf_counter() - start)


def _command(path: Path, address: str, *flags: str) -> Run:
    """From the start of the process to its end."""
    command = [str(MEMORYD), "import", str(path), f"--server={address}", *flags]
    start = time.perf_counter()
    used = subprocess.check_output(
        [sys.executable, "-S", "-c", _MEASURED, *command], env=environment(), cwd=path.parent
    )
    return Run(time.perf_counter() - start, *map(float, used.split()))


def _show(results: list[Result]) -> None:
    rates = {each.work: each.rows / each.run.seconds for each in results}
    numbers = ("Rows", "Per second", "Share", "Client CPU µs a row", "Client peak MiB")
    table = Table("Work", *(Column(name, justify="right") for name in numbers), box=None)
    for each in results:
        run = each.run
        table.add_row(
            each.work,
            f"{each.rows:,}",
            f"{rates[each.work]:,.0f}",
            f"{rates[each.work] / rates[each.against]:.0%}" if each.against else "",
            f"{run.client_seconds / each.rows * 1e6:.1f}" if run.client_seconds else "",
            f"{run.client_mib:.0f}" if run.client_mib else "",
        )
    console = Console(markup=False, highlight=False, width=100)
    console.print(f"{os.cpu_count()} cores", table, sep="\n")
    console.print("Share is of the raw stream's rate, or for text of the embedder's.")


def _options() -> argparse.Namespace:
    parser = Parser("benchmarks.importing", __doc__)
    parser.add_corpus(size=100_000)
    parser.add_json()
    parser.add("--rounds", type=count(), default=3, help="runs of each, whose median is shown")
    parser.add("--texts", type=count(0), default=10_000, help="rows of text only; 0 for none")
    parser.add("--million", action="store_true", help="also a million rows, for the peak memory")
    return parser.parse_args()


if __name__ == "__main__":
    main()
