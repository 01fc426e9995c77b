"""Compares the vectors of a write's new memories with others of one scope."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.engine.edits import Edit
from memoryd_server.model import duplicates, times, vectors
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record
from memoryd_server.model.vectors import Floats

MOST_LINKS = 5
# More than are needed, since some may have changed by the time of the transaction.
PROPOSED = 2 * MOST_LINKS
_ROWS_AT_ONCE = 128
# Rounding lifts no cosine by as much.
_SLACK = 1e-6


class Peer(Struct, gc=False, eq=False):
    """A stored memory as it was read, or the memory that an edit of this write would leave."""

    stored_id: str = ""
    key: int = 0
    expires: int | None = None
    edit: Edit | None = None
    # It has changed in the store since it was read, or will probably not be stored.
    doubtful: bool = False

    @property
    def id(self) -> str:
        return self.edit.id if self.edit else self.stored_id


class Match(NamedTuple):
    similarity: float
    peer: Peer


def _wording(memory: Memory | None) -> int:
    """0 for a long text, of which first windows that agree say little."""
    return 0 if memory is None or memory.extra_vectors else duplicates.wording(memory)


class Comparison:
    def __init__(
        self, caller: Caller, edits: Sequence[Edit], same: float | None, related: float | None
    ) -> None:
        """The edits are in order, and each brings a vector to the scope."""
        self._caller, self.edits = caller, edits
        self._same, self._related = same, related
        self._least = min(same or 1, related or 1) - _SLACK
        self.units = np.empty((len(edits), len(edits[0].windows[0])), np.float32)
        self._wordings = np.zeros(len(edits), np.uint64)
        for row, edit in enumerate(caller.attending(edits)):
            self.units[row] = vectors.unit(edit.windows[0])
            if same and edit.paths is None:
                self._wordings[row] = _wording(edit.memory)
        self.puts = [row for row, edit in enumerate(edits) if edit.is_put]
        # By an edit's index, most alike first.
        self.duplicates: dict[int, list[Match]] = defaultdict(list)
        self.related: dict[int, list[Match]] = defaultdict(list)

    def among_themselves(self, repeated: set[int]) -> None:
        """Each put with the edits before it. `repeated` has those whose text came before."""
        peers = [Peer(edit=edit, doubtful=edit.index in repeated) for edit in self.edits]
        doubtful = np.array([peer.doubtful for peer in peers])
        for start in range(0, len(self.puts), _ROWS_AT_ONCE):
            rows = self.puts[start : start + _ROWS_AT_ONCE]
            block = self.units[rows] @ self.units[: rows[-1]].T
            for row, cosines in zip(rows, block, strict=True):
                self._caller.check()
                near = (cosines[:row] >= self._least).nonzero()[0]
                # Many copies of one memory must not crowd out the copy that is stored.
                if self._note(row, cosines, near[~doubtful[near]], peers, self._wordings):
                    doubtful[row] = peers[row].doubtful = True
                self._note(row, cosines, near[doubtful[near]], peers, self._wordings)

    def with_stored(self, rows: Sequence[int], records: Sequence[Record]) -> list[Peer]:
        """Compares some of the puts with memories of the scope. Returns those that it matched."""
        records = [r for r in records if len(r.memory.vector) == self.units.shape[1]]
        if not (records and rows):
            return []
        units: Floats = vectors.unit(np.array([vectors.array(r.memory.vector) for r in records]))
        peers = [Peer(r.memory.id, r.key, times.expires(r.memory)) for r in records]
        wordings, matched = np.zeros(len(records), np.uint64), np.zeros(len(records), bool)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            self._caller.check()
            some = rows[start : start + _ROWS_AT_ONCE]
            block = self.units[some] @ units.T
            near = block >= self._least
            matched |= near.any(axis=0)
            if self._same:
                alike = (block >= self._same - _SLACK).any(axis=0) & (wordings == 0)
                for column in self._caller.attending(alike.nonzero()[0].tolist()):
                    wordings[column] = _wording(records[column].memory)
            for at in np.flatnonzero(near.any(axis=1)).tolist():
                self._note(some[at], block[at], np.flatnonzero(near[at]), peers, wordings)
        return [peers[column] for column in matched.nonzero()[0].tolist()]

    def _note(
        self,
        row: int,
        cosines: Floats,
        columns: NDArray[np.intp],
        peers: Sequence[Peer],
        wordings: NDArray[np.uint64],
    ) -> bool:
        """Keeps the best of these columns for a put, and says whether one is a duplicate."""
        if not len(columns):
            return False
        index, wording = self.edits[row].index, self._wordings[row]
        similarities = vectors.rounded(cosines[columns])

        def keep(matches: list[Match], passing: NDArray[np.bool_]) -> bool:
            at = passing.nonzero()[0]
            if len(at) > PROPOSED:
                at = at[similarities[at] >= np.partition(similarities[at], -PROPOSED)[-PROPOSED]]
                at = at[np.argsort(-similarities[at], kind="stable")[:PROPOSED]]
            chosen = (peers[column] for column in columns[at].tolist())
            matches += map(Match, similarities[at].tolist(), chosen)
            if len(matches) > 2 * PROPOSED:
                matches.sort(key=lambda match: (match.peer.doubtful, -match.similarity))
                del matches[2 * PROPOSED :]
            matches.sort(key=lambda match: (-match.similarity, not match.peer.key))
            return bool(len(at))

        if self._related:
            keep(self.related[index], similarities >= self._related)
        if not (self._same and wording):
            return False
        same = (similarities >= self._same) & (wordings[columns] == wording)
        return keep(self.duplicates[index], same)
