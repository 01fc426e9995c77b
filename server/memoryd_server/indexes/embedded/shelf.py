"""One loaded space: its table, its position, and the chores that keep its files and rows fit."""

import math
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np

from memoryd_server import limits, pacing
from memoryd_server.analysis.words import Chunks
from memoryd_server.indexes.embedded import checkpoint, parts
from memoryd_server.indexes.embedded.checkpoint import BlockFile, Manifest, Unfit
from memoryd_server.indexes.embedded.folders import SpaceFolder
from memoryd_server.indexes.embedded.scan import worth_coding
from memoryd_server.indexes.embedded.table import Change, Table
from memoryd_server.indexes.embedded.vectors import Vectors
from memoryd_server.logs import log
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Position, Record, Space

# A smaller space is built from the store about as quickly as it would be read from files.
_SAVED_ROWS = 256
_SAVED_BYTES = limits.MIB
# A change waits so long for others to share its checkpoint, unless it deletes a memory.
_GATHERING_SECONDS = 1
# After a checkpoint, the next waits so many times its cost.
_REST, _REST_IF_ERASING = 40, 10
_LONGEST_REST_SECONDS = 30
_RETRY_SECONDS = 5
# Cutting more into words at once would keep the interpreter from other threads.
_CUT_ROWS = 1024
_CUT_CHARACTERS = 256 * limits.KIB
_IMPORTED_ROWS = 1000
_MOST_CHUNKS = 200_000
_CHUNK_BYTES = 160
_PAUSE_SECONDS = 5
_REPLAYS = 8


class Shelf:
    def __init__(self, space: Space, folder: SpaceFolder | None, store: str) -> None:
        self.space, self.folder = space, folder
        self.position: int | None = None
        self.horizon = space.position
        self.table = Table(Vectors(folder))
        self.nbytes = self.table.nbytes
        # What its checkpoint holds, as `Residence.held` gives it.
        self.saved: Position | None = None
        # Held through a chore, and by whoever takes the shelf out of use.
        self.busy = threading.Lock()
        # Has a chore give up.
        self.abandoned = False
        self._store = store
        self._changing = threading.Lock()
        self._files: list[BlockFile] = []
        # Since the last checkpoint: when it first changed, and whether it lost a memory.
        self._changed_at: float | None = None
        self._erasing = False
        self._rested_from = self._cost = self._not_before = self._renew_at = 0.0
        # The changes that a fresh copy of the table has yet to take in.
        self._backlog: list[Change] | None = None
        # The words that an import has met, until it pauses or the space loses any text.
        self._chunks: Chunks | None = None
        self._chunks_until = math.inf

    def load(self) -> None:
        """Raises `Unfit` and leaves the shelf empty, if its files cannot be trusted."""
        assert self.folder
        manifest = checkpoint.read_manifest(self.folder, self._store)
        self.table = checkpoint.read_table(self.folder, manifest)
        self.folder.used, self.nbytes = True, self.table.nbytes
        self.horizon, self._files = manifest.horizon, manifest.blocks
        self.position, self.saved = manifest.position, manifest.held

    def apply(self, records: Sequence[Record], removed: Sequence[int]) -> None:
        gone = np.array(removed, np.int64)
        chunks, self._chunks, died = self._chunks or Chunks(), None, False
        for some in _slices(records):
            chunks = chunks if len(chunks) < _MOST_CHUNKS else Chunks()
            change = Change(*parts.of_records(some, chunks), gone)
            pacing.give_way()
            with self._changing:
                died |= self.table.apply(change)
                if self._backlog is not None:
                    self._backlog.append(change)
                self._erasing |= len(gone) > 0
                self._changed_at = self._changed_at or time.monotonic()
            gone = gone[:0]
        if not died and len(self.table) >= _IMPORTED_ROWS:
            self._chunks, self._chunks_until = chunks, time.monotonic() + _PAUSE_SECONDS
        self._measure()

    def _measure(self) -> None:
        self.nbytes = self.table.nbytes + _CHUNK_BYTES * len(self._chunks or ())

    def advance(self, revision: int) -> None:
        with self._changing:
            if self.position is None or revision > self.position:
                self.position = revision
                self._changed_at = self._changed_at or time.monotonic()

    @property
    def unsaved(self) -> bool:
        """Whether its files should be written, or cleared, before it is unloaded."""
        if self._changed_at is None or self.folder is None:
            return False
        return self.folder.used or len(self.table) >= _SAVED_ROWS or self.nbytes >= _SAVED_BYTES

    @property
    def failing(self) -> bool:
        """Whether its last checkpoint could not be written."""
        return self._not_before > 0

    def due_at(self) -> float:
        """When it next has a chore, as things stand."""
        changed_at = self._changed_at
        if self.abandoned or self.position is None or self.position < 0:
            return math.inf
        others = min(
            self._renew_at if self.table.worn else math.inf,
            self._chunks_until if self._chunks else math.inf,
        )
        if changed_at is None or not self.unsaved:
            return others
        erasing = self._erasing and self.folder and self.folder.used
        rest = min(self._cost * (_REST_IF_ERASING if erasing else _REST), _LONGEST_REST_SECONDS)
        wait = changed_at if erasing else max(changed_at + _GATHERING_SECONDS, self._not_before)
        return min(others, max(wait, self._rested_from + rest))

    def tend(self) -> None:
        """With `busy` held."""
        if time.monotonic() >= self._chunks_until:
            self._chunks = None
            self._measure()
        if self.table.worn and time.monotonic() >= self._renew_at:
            # If it fails, it is not tried again at once.
            self._renew_at = time.monotonic() + _RETRY_SECONDS
            self._renew()
            self._renew_at = 0
        if self.unsaved and not self.abandoned:
            self.save()

    def save(self) -> None:
        """With `busy` held. If it fails, the files still keep nothing of any dead row."""
        assert self.folder
        started = time.thread_time()
        with self._changing:
            table, position = self.table, self.position
            blocks, coding = list(table.blocks()), checkpoint.coding(table.scan)
            altered, fallen, count = table.altered, table.fallen, len(table.vectors)
            dead = table.vector_rows(np.sort(np.concatenate([np.empty(0, np.int32), *fallen])))
            table.altered, table.fallen = set(), []
            self._changed_at, self._erasing = None, False
        try:
            if position is None or position < 0:
                raise Unfit("it is not built yet")
            checkpoint.begin(self.folder)
            table.vectors.flush(count)
            files = []
            for number, block in enumerate(blocks):
                if number < len(self._files) and number not in altered:
                    files.append(self._files[number])
                else:
                    files.append(checkpoint.write_block(self.folder, block.part().blanked()))
            manifest = Manifest(
                store=self._store,
                number=self.space.number,
                position=position,
                # Only now, since numbers may have changed in place while the blocks were written.
                horizon=self.horizon,
                blocks=files,
                vectors=table.vectors.name,
                vector_count=count,
                vector_size=table.vectors.size,
                coding=coding,
            )
            checkpoint.publish(self.folder, manifest)
            self._files, self.saved, self._not_before = files, manifest.held, 0
            table.vectors.wipe(dead)
            checkpoint.finish(self.folder, manifest)
        except (OSError, Unfit) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            # `Unfit` is no fault: mostly the space was dropped meanwhile.
            report = log.debug if isinstance(error, Unfit) else log.warning
            report("index checkpoint skipped", **self.label, error=cause)
            with self._changing:
                self._changed_at = time.monotonic()
                self._not_before = time.monotonic() + _RETRY_SECONDS
            # Without the old checkpoint, which holds the dead rows and may fill the disk.
            self._files, self.saved = [], None
            try:
                self.folder.sweep({table.vectors.name})
                table.vectors.wipe(dead)
            except OSError as failure:
                log.warning("index cannot erase yet", **self.label, error=failure.strerror)
                with self._changing:
                    table.fallen += fallen
        else:
            log.debug("index checkpoint written", **self.label, position=position)
        finally:
            self._rested_from, self._cost = time.monotonic(), time.thread_time() - started

    @property
    def label(self) -> dict[str, str | None]:
        return {"tenant": self.space.tenant, "space": self.space.name}

    def _renew(self) -> None:
        """Copies the living rows to a new table, while the old one goes on serving and changing."""
        with self._changing:
            old, self._backlog = self.table, []
            blocks, coded = list(old.blocks()), old.scan
            living = old["alive"].take(old.owners.values).nonzero()[0]
        try:
            scan, recode = None, True
            if coded and worth_coding(len(living), old.vectors.size):
                scan = coded.successor(old.vectors, living)
                recode = scan.centroids is not coded.centroids
            new = Table(Vectors(self.folder), scan)
            new.reserve(len(old))
            for block in blocks:
                whole = block.part()
                part = whole.only(whole.columns["alive"])
                places = block.places.start + whole.of_vectors(whole.columns["alive"]).nonzero()[0]
                if self.abandoned:
                    return
                new.copy(part, old.vectors, places, recode)
            if scan:
                scan.drifted = 0
            for _ in range(_REPLAYS):
                with self._changing:
                    backlog, self._backlog = self._backlog, []
                for change in backlog:
                    new.apply(change)
            with self._changing:
                for change in self._backlog:
                    new.apply(change)
                self.table, self.nbytes, self._files = new, new.nbytes, []
                self._backlog = None
                self._changed_at = self._changed_at or time.monotonic()
        finally:
            with self._changing:
                self._backlog = None


def _slices(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    """At least one."""
    if len(records) <= 1:
        yield records
        return
    for start in range(0, len(records), _CUT_ROWS):
        some = records[start : start + _CUT_ROWS]
        yield from by_bytes(some, lambda record: len(record.memory.content), _CUT_CHARACTERS)
