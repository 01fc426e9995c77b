"""Keeps the large fields of a memory's versions in pieces, so that what did not change is shared.

Protobuf merges messages that are written one after another. So a version is its small fields
followed by the bytes of its pieces.
"""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.stores import bodies, weights
from memoryd_server.stores.annexes.base import Annex, insert_into
from memoryd_server.stores.cursors import Cursors, total
from memoryd_server.stores.schema import Piece, Version

# The fields of each group change together.
_GROUPS = (("content",), ("metadata_json",), ("vector", "extra_vectors"))
# A smaller group takes less room in each version than it would in a row of its own.
_SHARED_BYTES = 512
_PIECE_BYTES = 8 * limits.KIB
_DIGEST_BYTES = 16


def _add_new(*values: Any) -> Any:
    return insert_into(Piece)(*values).on_conflict_ignore().returning(weights.OF_ROW[Piece])


def _named(key: Any, *digests: Any) -> Any:
    return Piece.select(Piece.digest, Piece.data).where(Piece.key == key, Piece.digest.in_(digests))


def _erase(key: Any, *digests: Any) -> Any:
    return weights.deletion(Piece, Piece.key == key, Piece.digest.in_(digests))


def _lists(key: Any) -> Any:
    return Version.select(Version.pieces).where(Version.key == key).distinct()


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def _digests(listed: bytes) -> list[bytes]:
    """Unchecked, so that a damaged version can still be erased."""
    ends = range(len(listed), _DIGEST_BYTES - 1, -_DIGEST_BYTES)
    return [listed[end - _DIGEST_BYTES : end] for end in reversed(ends)]


def joined(cursors: Cursors, key: int, listed: bytes) -> bytes:
    """The bytes of a version's pieces, each checked against its digest."""
    digests = _digests(bodies.unseal(listed))
    found = dict(cursors.rows_among(_named, list(set(digests)), [key]))
    for digest in set(digests):
        if not isinstance(data := found.get(digest), bytes) or digest_of(data) != digest:
            raise bodies.damaged()
    return b"".join(found[digest] for digest in digests)


def _copy(memory: Memory, without: Iterable[str]) -> Memory:
    copy = Memory()
    copy.CopyFrom(memory)
    for name in without:
        copy.ClearField(name)  # type: ignore[arg-type]
    return copy


def _split(memory: Memory, rewritten: bool) -> tuple[bytes, list[bytes]]:
    whole = memory.SerializeToString()
    # Pieces take longer to store, which is wasted on a short text that the next version lacks.
    if len(whole) < (_PIECE_BYTES if rewritten else _SHARED_BYTES):
        return whole, []
    present = {field.name for field, _ in memory.ListFields()}
    moved: list[str] = []
    pieces = []
    for group in _GROUPS:
        if not present.isdisjoint(group):
            data = _copy(memory, present.difference(group)).SerializeToString()
            if len(data) >= _SHARED_BYTES:
                moved += group
                pieces += [data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES)]
    return _copy(memory, moved).SerializeToString(), pieces


class Pieces(Annex):
    """Its keys are those that versions are filed under."""

    def pack(self, versions: Sequence[tuple[int, Memory, bool]]) -> list[tuple[bytes, bytes]]:
        """Stores the pieces that are new. Returns each version's body and list of pieces.

        Each version comes after its key, and before whether the next has other content.
        """
        packed, rows = [], {}
        for key, memory, rewritten in versions:
            rest, pieces = _split(memory, rewritten)
            digests = list(map(digest_of, pieces))
            for digest, data in zip(digests, pieces, strict=True):
                rows[key, digest] = key, digest, data
            packed.append((bodies.seal(rest), bodies.seal(b"".join(digests)) if digests else b""))
        self._sql.grow(total(chain.from_iterable(self._sql.inserting(_add_new, [*rows.values()]))))
        return packed

    def unpack(self, key: int, body: bytes, listed: bytes) -> Memory:
        rest = joined(self._sql, key, listed) if listed != b"" else b""
        return Memory.FromString(bodies.unseal(body) + rest)

    def release(self, erased: Iterable[tuple[int, bytes]]) -> None:
        """Erases the pieces that only these versions had, which are gone."""
        loose: dict[int, set[bytes]] = {}
        for key, listed in erased:
            if listed:
                loose.setdefault(key, set()).update(_digests(listed))
        for key, digests in loose.items():
            for (listed,) in self._sql.rows(self._sql.run(_lists, key)):
                digests.difference_update(_digests(listed))
            self._sql.grow(-total(self._sql.rows_among(_erase, list(digests), [key])))
