"""Sends the rows of files to a server, and accounts for each of them."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import msgspec

from memoryd import Client, InvalidArgumentError
from memoryd_server.cli.jsonl import Row, read_rows
from memoryd_server.cli.output import note

_STANDARD_INPUT = Path("-")
_NAMED_KEYS = 20


class Import:
    """One run of `memoryd import`. A bad row is reported as it is found, and the rest go on."""

    def __init__(self, paths: Sequence[Path], encoding: str) -> None:
        try:
            "".encode(encoding)
        except LookupError:
            raise InvalidArgumentError(f"--encoding {encoding!r} is not known") from None
        self.imported = 0
        self.rejected = 0
        self._paths = paths
        self._encoding = encoding
        # A name that is mistyped stops the run here, before anything is stored.
        sizes = [0 if path == _STANDARD_INPUT else _size(path) for path in paths]
        self._total_bytes = sum(sizes) if all(sizes) else 0
        # The file, line and bytes read so far of each row that awaits its acknowledgement.
        self._in_flight: deque[tuple[str, int, int]] = deque()
        # Hashes, so that a million rows take little memory whatever their size.
        self._row_by_id: dict[int, int] = {}
        self._named_keys: set[str] = set()

    def run(self, client: Client, progress: Callable[[int, int], None]) -> None:
        for batch in client.upsert_batches(self._memories(), skip_invalid=True):
            places = [self._in_flight.popleft() for _ in batch.ids]
            for rejection in batch.rejections:
                file, line, _ = places[rejection.index - batch.start]
                self._reject(file, line, rejection.message)
            self.imported += len(batch.ids) - len(batch.rejections)
            progress(places[-1][2], self._total_bytes)

    def _memories(self) -> Iterator[dict[str, Any]]:
        bytes_read = 0
        for path in self._paths:
            file = "<stdin>" if path == _STANDARD_INPUT else str(path)
            with self._open(path) as lines:
                for row in read_rows(lines):
                    bytes_read += row.size
                    if problem := row.problem or self._conflict(row):
                        self._reject(file, row.line, problem)
                        continue
                    self._name_new_keys(file, row)
                    self._in_flight.append((file, row.line, bytes_read))
                    yield row.fields

    def _open(self, path: Path) -> TextIO:
        source = sys.stdin.fileno() if path == _STANDARD_INPUT else path
        # With surrogateescape, a byte that does not decode spoils only its own line.
        return open(
            source, encoding=self._encoding, errors="surrogateescape", closefd=source is path
        )

    def _conflict(self, row: Row) -> str:
        id = row.fields.get("id")
        if not (id and isinstance(id, str)):
            return ""
        digest = hash(msgspec.json.encode(row.fields, order="sorted"))
        if self._row_by_id.setdefault(hash(id), digest) == digest:
            return ""
        return f"an earlier row has the id {id!r:.60} and other fields; this one would replace it"

    def _name_new_keys(self, file: str, row: Row) -> None:
        for key in row.moved_to_metadata:
            if key not in self._named_keys and len(self._named_keys) < _NAMED_KEYS:
                self._named_keys.add(key)
                note(f"{file}:{row.line}: note: {key!r:.60} is not a field, so it goes in metadata")

    def _reject(self, file: str, line: int, cause: str) -> None:
        self.rejected += 1
        note(f"{file}:{line}: {cause}")


def _size(path: Path) -> int:
    if path.is_dir():
        raise InvalidArgumentError(f"{path} is a folder; name the files in it")
    return path.stat().st_size
