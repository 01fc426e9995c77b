"""The embedded index: the spaces in use, in this process's RAM, with checkpoints in files."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import AbstractContextManager

from memoryd_server import adapters, limits
from memoryd_server.analysis.query import Query
from memoryd_server.errors import SetupError, Unavailable
from memoryd_server.indexes.embedded import checkpoint, comparison
from memoryd_server.indexes.embedded.checkpoint import Unfit
from memoryd_server.indexes.embedded.folders import Slot, SpaceFolder
from memoryd_server.indexes.embedded.keeper import Keeper
from memoryd_server.indexes.embedded.selection import EmbeddedSelection
from memoryd_server.indexes.embedded.shelf import Shelf
from memoryd_server.logs import log
from memoryd_server.model.records import Position, Record, Space
from memoryd_server.ports.index import Selection, Usage
from memoryd_server.settings import Settings

# Each keeps a file open.
_MOST_MAPPED = 256
# One space that is larger than the whole bound stays beside the others, while it is in use.
_IN_USE_SECONDS = 60
# What `held` says of a checkpoint that a crash cut short, so that it is loaded and swept.
_UNFINISHED = Position(-1, 0)


class _Place:
    """A loaded space."""

    def __init__(self, shelf: Shelf, has_files: bool) -> None:
        self.shelf = shelf
        self.unread = has_files
        self.reading = threading.Lock()
        self.counted = 0
        self.used_at = time.monotonic()


class EmbeddedIndex:
    def __init__(self, settings: Settings, store_identity: str) -> None:
        if settings.index_mib < 1:
            raise SetupError("--index-mib must be 1 or more")
        self._bound = settings.index_mib * limits.MIB
        self._store = store_identity
        # A store that leaves no files should have an index that leaves none.
        lasting = adapters.scheme(settings.store) != "memory"
        self._slot = Slot(settings.data, settings.workers) if lasting else None
        self._guard = threading.Lock()
        # The least recently used first.
        self._loaded: OrderedDict[int, _Place] = OrderedDict()
        self._mapped: set[int] = set()
        self._oversized: set[int] = set()
        self._pins: dict[int, int] = {}
        self._bytes = 0
        # The checkpoints of the spaces that are not loaded, with their positions.
        self._saved: dict[int, Position] = {}
        try:
            for folder in self._slot.found() if self._slot else ():
                self._survey(folder)
        except OSError as error:
            raise SetupError(f"cannot use {error.filename}: {error.strerror}") from error
        self._keeper = Keeper(self._tend)

    @property
    def residence(self) -> "EmbeddedIndex":
        return self

    def pin(self, number: int) -> None:
        with self._guard:
            self._pins[number] = self._pins.get(number, 0) + 1

    def unpin(self, number: int) -> None:
        with self._guard:
            if others := self._pins.pop(number) - 1:
                self._pins[number] = others
            if place := self._loaded.get(number):
                self._loaded.move_to_end(number)
                place.used_at = time.monotonic()
            self._make_room()

    def held(self, number: int) -> Position | None:
        with self._guard:
            place = self._loaded.get(number)
            if place is None:
                return self._saved.get(number)
            if place.unread:
                return _UNFINISHED
            position = place.shelf.position
            return None if position is None else Position(position, place.shelf.horizon.stamp)

    def usage(self) -> Usage:
        return Usage(len(self._loaded), self._bytes)

    def position(self, space: Space) -> int | None:
        known = space.number in self._loaded or space.number in self._saved
        return self._shelf(space).position if known else None

    def horizon(self, space: Space) -> Position | None:
        place = self._loaded.get(space.number)
        return place.shelf.horizon if place and place.shelf.position is not None else None

    def extend(self, space: Space, horizon: Position) -> None:
        self._shelf(space).horizon = space.position

    def apply(
        self, space: Space, revision: int, records: Sequence[Record], removed: Sequence[int]
    ) -> None:
        shelf = self._shelf(space)
        try:
            shelf.apply(records, removed)
        except BaseException:
            # Half a change cannot be undone, but the space can be built again.
            self.drop(space.number)
            raise
        self._count(shelf)

    def advance(self, space: Space, revision: int) -> None:
        shelf = self._shelf(space)
        if shelf.position is None:
            # A checkpoint that was discarded may have been loaded for another position.
            shelf.space, shelf.horizon = space, space.position
        shelf.advance(revision)
        self._keeper.mind(shelf, shelf.due_at())

    def select(self, space: Space, query: Query) -> AbstractContextManager[Selection]:
        place = self._loaded.get(space.number)
        if not place or place.shelf.position is None or place.shelf.position < space.revision:
            raise Unavailable("the space's index is being rebuilt")
        return EmbeddedSelection(place.shelf, query)

    def differing(self, space: Space, records: Sequence[Record]) -> list[int]:
        return comparison.differing(self._shelf(space).table, records)

    def spaces(self) -> list[int]:
        with self._guard:
            return [*self._loaded, *self._saved]

    def drop(self, number: int) -> None:
        with self._guard:
            place = self._loaded.get(number)
            has_files = self._saved.pop(number, None) is not None
            if place:
                self._unload(place)
        if place:
            with place.reading, place.shelf.busy:
                place.shelf.position = None
                has_files = place.unread or bool(place.shelf.folder and place.shelf.folder.used)
                place.unread = False
        if has_files and self._slot:
            try:
                SpaceFolder(self._slot, number).erase()
            except OSError as error:
                self._saved[number] = _UNFINISHED
                raise Unavailable("the index cannot erase its files") from error

    def check(self) -> None:
        pass

    def close(self) -> None:
        shelves = [place.shelf for place in self._loaded.values()]
        for shelf in shelves:
            shelf.abandoned = True
        self._keeper.close()
        for shelf in shelves:
            if shelf.unsaved:
                shelf.save()
            if shelf.saved is None and shelf.folder and shelf.folder.used:
                shelf.folder.erase()
        self._loaded.clear()
        if self._slot:
            self._slot.release()

    def _survey(self, folder: SpaceFolder) -> None:
        try:
            held = checkpoint.read_manifest(folder, self._store).held
            self._saved[folder.number] = held if checkpoint.finished(folder) else _UNFINISHED
        except Unfit as reason:
            _discard(folder, reason)

    def _shelf(self, space: Space) -> Shelf:
        number = space.number
        if (place := self._loaded.get(number)) is None:
            folder = SpaceFolder(self._slot, number) if self._slot else None
            shelf = Shelf(space, folder, self._store)
            with self._guard:
                place = self._loaded.setdefault(number, _Place(shelf, number in self._saved))
                self._saved.pop(number, None)
        if place.unread:
            with place.reading:
                if place.unread:
                    self._load(place.shelf)
                    place.unread = False
            self._count(place.shelf)
        return place.shelf

    def _load(self, shelf: Shelf) -> None:
        assert shelf.folder
        try:
            shelf.load()
        except Unfit as reason:
            _discard(shelf.folder, reason)
        else:
            log.debug("index checkpoint read", **shelf.label, position=shelf.position)

    def _tend(self, shelf: Shelf) -> None:
        with shelf.busy:
            if shelf.abandoned:
                return
            shelf.tend()
        self._count(shelf)

    def _count(self, shelf: Shelf) -> None:
        number = shelf.space.number
        with self._guard:
            if (place := self._loaded.get(number)) and place.shelf is shelf:
                self._bytes += shelf.nbytes - place.counted
                place.counted = shelf.nbytes
                (self._mapped.add if shelf.table.vectors.mapped else self._mapped.discard)(number)
                (self._oversized.add if shelf.nbytes > self._bound else self._oversized.discard)(
                    number
                )
                self._make_room()

    def _make_room(self) -> None:
        """With the guard held. A space that needs a checkpoint first is unloaded after it."""
        excess, maps = self._bytes - self._bound, len(self._mapped) - _MOST_MAPPED
        if excess <= 0 and maps <= 0:
            return
        large = map(self._loaded.__getitem__, self._oversized)
        spared = max(large, key=lambda place: place.used_at, default=None)
        if spared and spared.used_at > time.monotonic() - _IN_USE_SECONDS:
            excess -= spared.counted
        else:
            spared = None
        leaving, latest = [], next(reversed(self._loaded))
        for number, place in self._loaded.items():
            if number == latest or (excess <= 0 and maps <= 0):
                break
            wanted = excess > 0 or number in self._mapped
            if wanted and place is not spared and number not in self._pins:
                leaving.append(place)
                excess, maps = excess - place.counted, maps - (number in self._mapped)
        for place in leaving:
            shelf = place.shelf
            if shelf.unsaved and not shelf.failing:
                self._keeper.mind(shelf, 0)
            elif shelf.busy.acquire(blocking=False):
                self._put_away(place)
                shelf.busy.release()

    def _put_away(self, place: _Place) -> None:
        shelf, number = place.shelf, place.shelf.space.number
        self._unload(place)
        if shelf.saved is not None and not shelf.unsaved:
            self._saved[number] = shelf.saved
        elif place.unread or (shelf.folder and shelf.folder.used):
            self._saved[number] = _UNFINISHED

    def _unload(self, place: _Place) -> None:
        del self._loaded[place.shelf.space.number]
        self._mapped.discard(place.shelf.space.number)
        self._oversized.discard(place.shelf.space.number)
        self._bytes -= place.counted
        place.shelf.abandoned = True
        self._keeper.forget(place.shelf)


def _discard(folder: SpaceFolder, reason: Unfit) -> None:
    log.warning("index checkpoint discarded", folder=str(folder.path), reason=str(reason))
    try:
        folder.erase()
    except OSError as error:
        log.warning("index cannot erase its files", folder=str(folder.path), error=error.strerror)
