import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from memoryd_server.cli.importing import Import
from memoryd_server.importing.entries import read_entries
from memoryd_server.importing.inputs import find_inputs
from memoryd_server.importing.settings import Settings


@dataclass
class Reading:
    memories: list
    edges: list
    # By line.
    problems: dict
    notes: str
    # With those that the server's checks refuse.
    rejected: int

    def column(self, field):
        return [memory.get(field) for memory in self.memories]


@pytest.fixture
def samples():
    return Path(__file__).with_name("samples")


@pytest.fixture
def read(tmp_path):
    """What an import would store, from a path, text, bytes, or a list of rows as JSON Lines."""

    def run(data, **options):
        if isinstance(data, list):
            data = "".join(json.dumps(row) + "\n" for row in data)
        if isinstance(data, str) and not data.startswith("qdrant"):
            data = data.encode()
        if isinstance(data, bytes):
            (tmp_path / "rows").write_bytes(data)
            data = tmp_path / "rows"
        notes = []
        settings = Settings(lambda _, remark: notes.append(remark), **options)
        entries = list(read_entries(find_inputs([str(data)], settings), settings))
        job = Import(entries, None)
        return Reading(
            list(job.rehearse()),
            [entry.fields for entry in entries if entry.row.is_edge],
            {entry.row.line: entry.row.problem for entry in entries if entry.row.problem},
            "\n".join(notes),
            job.rejected,
        )

    return run
