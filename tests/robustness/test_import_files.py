"""Damaged import files. Each row is stored or reported, and nothing else goes wrong."""

import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
from collections import Counter
from contextlib import closing
from itertools import product
from pathlib import Path

import pyarrow as pa
import pytest
import zstandard
from pyarrow import parquet

from memoryd_server.cli.importing import Import
from memoryd_server.importing.entries import read_entries
from memoryd_server.importing.inputs import find_inputs
from memoryd_server.importing.rejects import Rejects
from memoryd_server.importing.settings import SHAPES, Settings
from robustness.noise import ODD_BYTES, mutated
from support.archives import zipped

CHAT = {"id": "c", "messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]}
SAMPLES = [
    path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("importing/samples/*"))
]
SAMPLES += [json.dumps(CHAT).encode(), b'{"id": "a", "text": "x"}\n{"from_id": "a", "to_id": "b"}']
PIECES = [*ODD_BYTES, *(bytes([mark]) for mark in b'",;\t\r\n{}[]\\'), b"[" * 2000, b"9" * 5000]
PIECES += [b"\\ud800", b"\xff\xfe", b"\xef\xbb\xbf", b"1e999", b"NaN", b"null"]
VALUES = [None, True, -1, 0.5, 1e308, 10**30, 10**400, "", "\0", "\ud800", "x" * 2000, "1e999", "²"]
VALUES += ["0000-00-00", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "9" * 30 + "d"]
VALUES += [[], {}, [[]], [None], [1e39], ["a", 1], {"": {}}, [{}], "[1,", "{'a': (1j,)}", "{[]}"]
NAMES = ["id", "content", "vector", "extra_vectors", "metadata", "tags", "ttl", "usage", "scope"]
NAMES += ["create_time", "importance", "pinned", "user_id", "messages", "role", "payload", "weight"]


def tarred(data):
    file, entry = io.BytesIO(), tarfile.TarInfo("é.json")
    entry.size = len(data)
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()[: 2048 + len(data)]


def as_parquet(_):
    columns = {"text": ["a", "b"], "vector": [[1.0], [2.0]], "metadata": [{"n": 1}, None]}
    columns["created_at"] = pa.array([1, 2], pa.timestamp("s", "UTC"))
    file = io.BytesIO()
    parquet.write_table(pa.table(columns), file, compression="none", store_schema=False)
    return file.getvalue()


PACKERS = [zipped, tarred, as_parquet, bz2.compress, lzma.compress, zstandard.compress]
PACKERS.append(lambda data: gzip.compress(data, mtime=0))


def reshaped(rng, value):
    """Still JSON, but with an odd value somewhere."""
    if isinstance(value, dict) and value and rng.random() < 0.9:
        key = rng.choice([*value] * 8 + NAMES)
        return value | {key: reshaped(rng, value.get(key))}
    if isinstance(value, list) and value and rng.random() < 0.9:
        place = rng.randrange(len(value))
        return [*value[:place], reshaped(rng, value[place]), *value[place + 1 :]]
    return rng.choice(VALUES)


def random_file(rng):
    data = rng.choice(SAMPLES)
    match rng.randrange(5):
        case 0:
            return mutated(rng, rng.choice(PACKERS)(data))
        case 1:
            rows = [rng.sample(NAMES[2:], 3), *(rng.choices(VALUES, k=3) for _ in range(3))]
            lines = [",".join(["text", *(f'"{cell}"' for cell in row)]) for row in rows]
            return "\n".join(lines).encode(errors="replace")
        case 2 | 3 if data.startswith((b"{", b"[")):
            try:
                documents = [json.loads(data)]
            except ValueError:
                documents = list(map(json.loads, data.strip().splitlines()))
            return "\n".join(json.dumps(reshaped(rng, each)) for each in documents).encode()
    return mutated(rng, data, PIECES)


@pytest.mark.parametrize(("dry_run", "usual"), [(True, 1000), (False, 200)])
def test_no_file_breaks_an_import(tmp_path, client, capsys, rounds, seed, dry_run, usual):
    rng, counts, path = random.Random(seed), Counter(), tmp_path / "rows"
    for number in range(rounds(usual)):
        path.write_bytes(random_file(rng))
        shape = rng.choice(SHAPES) if rng.random() < 0.1 else ""
        settings = Settings(lambda *_: None, shape=shape)
        with closing(Rejects(tmp_path / "rejects")) as rejects:
            job = Import(read_entries(find_inputs([str(path)], settings), settings), rejects)
            if dry_run:
                list(job.rehearse())
            else:
                job.run(client.with_options(space=f"s{number}"), lambda _: None)
        counts.update(imported=job.imported, rejected=job.rejected)
        capsys.readouterr()
    print(dict(counts))
    assert min(counts.values()) > counts.total() / 10


@pytest.mark.parametrize(("pack", "last"), [(zipped, 100), (as_parquet, 500)])
def test_no_byte_of_a_files_directory_breaks_an_import(tmp_path, pack, last):
    data, path, settings = pack(SAMPLES[0]), tmp_path / "rows", Settings(lambda *_: None)
    problems = 0
    for place, byte in product(range(len(data) - last, len(data)), (0, 0xFF)):
        path.write_bytes(data[:place] + bytes([byte]) + data[place + 1 :])
        entries = read_entries(find_inputs([str(path)], settings), settings)
        problems += sum(bool(entry.row.problem) for entry in entries)
    assert problems > last / 4
