"""Gets a write ready outside its transaction: checks each edit, and settles its vectors."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from memoryd.v1 import error_pb2
from memoryd.v1.error_pb2 import Rejection
from memoryd.v1.memory_pb2 import Memory
from memoryd_server.engine.edits import Edit
from memoryd_server.engine.embedding import Embedding, own_vectors_refused
from memoryd_server.engine.repeats import Repeats
from memoryd_server.errors import Failure, quoted
from memoryd_server.model import memories, policies, vectors
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Shape, Space
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.embedder import Embedder

T = TypeVar("T")

# In characters. A local model takes about a quarter of a second over so many.
_EMBEDDED_AT_ONCE = 64_000


class Plan:
    """Valid for as long as the space has the shape that the plan assumed."""

    def __init__(self, caller: Caller, field: str, skip_invalid: bool, first: int = 0) -> None:
        """Messages call the request's list of items `field`, and number them from `first`."""
        self.caller = caller
        self.edits: list[Edit] = []
        self._rejections: list[Rejection] = []
        self.model, self.vector_size = "", 0
        self.duplicates: list[int] = []
        # Once it is applied, the memories that its edits name.
        self.results: dict[str, Record] = {}
        # Whether a put that changes nothing makes a version too.
        self.always_writes = False
        self.check_metadata: Callable[[str], None] | None = None
        self._policy = b""
        self._creates = True
        self._field, self._first = field, first
        self._skip_invalid = skip_invalid

    @property
    def shape(self) -> Shape:
        return Shape(self.model, self.vector_size)

    @property
    def rejections(self) -> list[Rejection]:
        return sorted(self._rejections, key=lambda rejection: rejection.index)

    @property
    def revisions(self) -> list[int]:
        """Of each edit's memory, once it is applied."""
        records = (self.results.get(edit.id) for edit in self.edits)
        return [record.memory.revision if record else 0 for record in records]

    def fits(self, space: Space | None) -> bool:
        if self._policy != (space.policy if space else b""):
            return False
        return space.shape.agrees(self.shape) if space and not space.unsettled else self._creates

    def place(self, index: int, memory_id: str) -> str:
        place = f"{self._field}[{self._first + index}]"
        return f"{place} (id {quoted(memory_id)})" if memory_id else place

    def reject(self, index: int, memory_id: str, failure: Failure) -> None:
        if not self._skip_invalid:
            raise failure.at(self.place(index, memory_id)) from None
        rejection = Rejection(index=index, reason=failure.reason, message=failure.message)
        self._rejections.append(rejection)

    def add(
        self, items: Iterable[T], make: Callable[[int, T], Edit], id_of: Callable[[T], str]
    ) -> None:
        reverts = Repeats()
        for index, item in enumerate(self.caller.attending(items)):
            try:
                self.edits.append(edit := make(index, item))
                if edit.reverted_key and edit.memory is not None:
                    reverts.count(edit.memory)
            except Failure as failure:
                self.reject(index, id_of(item), failure)

    def _sift(self, check: Callable[[Edit, Memory], None]) -> None:
        kept = []
        for edit in self.caller.attending(self.edits):
            try:
                if edit.memory is not None:
                    check(edit, edit.memory)
                kept.append(edit)
            except Failure as failure:
                self.reject(edit.index, edit.id, failure)
        self.edits = kept

    def settle(
        self,
        space: Space | None,
        embedding: Embedding,
        stored: Callable[[Sequence[str]], Iterable[Record]],
    ) -> None:
        self._policy = space.policy if space else b""
        self.check_metadata = policies.schema_check(self._policy)
        space = None if space is None or space.unsettled else space
        self._creates = space is None
        self.model = space.model if space else self._first_model(embedding)
        self.vector_size = space.vector_size if space else 0
        if not self.caller.reach.whole:
            self._sift(self._check_scope)
            if self._creates and self.model:
                self._sift(self._check_not_own)
        self._fill_empty(stored)
        if self.model:
            self._compute(embedding, stored)
        self._sift(self._check)
        if not vectors.finite(row for edit in self.edits for row in edit.windows):
            self._sift(lambda edit, _: vectors.check_finite(edit.windows))

    def _check_scope(self, edit: Edit, memory: Memory) -> None:
        """Before anything is compared with it. The others get their scope from what is stored."""
        if edit.paths is None and not edit.inherits_scope:
            self.caller.check_scope(memory.scope)

    def _check_not_own(self, _: Edit, memory: Memory) -> None:
        if memory.vector and not memory.vector_model:
            raise own_vectors_refused()

    def _first_model(self, embedding: Embedding) -> str:
        given = [e.memory.vector_model for e in self.edits if e.memory and e.memory.vector]
        if given and self.caller.reach.whole:
            return next(filter(None, given), "")
        return embedding.model

    def _fill_empty(self, stored: Callable[[Sequence[str]], Iterable[Record]]) -> None:
        """A memory that is only a vector is empty when it is read without that and written back."""
        empty = [
            memory
            for edit in self.edits
            if edit.bare and (memory := edit.memory) is not None
            if not (memory.content or memory.metadata_json or memory.extra_vectors)
        ]
        records = self.caller.own(stored(list({memory.id for memory in empty})))
        before = {record.memory.id: record.memory for record in records}
        for memory in empty:
            if old := before.get(memory.id):
                vectors.keep_own(memory, old)

    def _compute(
        self, embedding: Embedding, stored: Callable[[Sequence[str]], Iterable[Record]]
    ) -> None:
        """Embeds the content that has no vector, or has outlived the one computed for it."""
        open_edits = [
            (edit, memory)
            for edit in self.edits
            if (memory := edit.memory) is not None
            and (edit.paths is None or "content" in edit.paths)
            and (not memory.vector or memory.vector_model == self.model)
        ]
        before = {
            record.memory.id: record.memory
            for record in stored(list({edit.id for edit, _ in open_edits}))
            if record.memory.vector_model == self.model and record.memory.vector
        }
        waiting: dict[str, list[Edit]] = {}
        for edit, memory in open_edits:
            old = before.get(edit.id)
            if memory.vector:
                known = memory.vector_digest or (old.vector_digest if old else "")
                if not vectors.outdated(memory, known):
                    continue
                vectors.clear(memory)
            if edit.paths is not None:
                edit.paths.update(vectors.FIELDS)
            if old and old.content == memory.content:
                vectors.attach(memory, vectors.of(old), self.model)
            elif memory.content.strip() and not memory.extra_vectors:
                waiting.setdefault(memory.content, []).append(edit)
        if waiting:
            self._embed(embedding.embedder_for(self.model), waiting)
        elif not self.vector_size and self.model == embedding.model and self._has_own_vectors():
            # A caller's vector must not settle a size that the embedder's would then miss.
            self.vector_size = len(embedding.embedder_for(self.model).embed_query("size"))

    def _has_own_vectors(self) -> bool:
        given = [e.memory.vector_model for e in self.edits if e.memory and e.memory.vector]
        # The label of a key that is limited to scopes is no proof.
        return ("" in given and not self._creates) or bool(given and not self.caller.reach.whole)

    def _embed(self, embedder: Embedder, waiting: dict[str, list[Edit]]) -> None:
        refused: dict[int, Failure] = {}
        outcomes: list[Floats | Failure] = []
        for texts in by_bytes(waiting, len, _EMBEDDED_AT_ONCE):
            self.caller.check()
            outcomes += _each(embedder, texts)
        for edits, outcome in self.caller.attending(zip(waiting.values(), outcomes, strict=True)):
            for edit in edits:
                if isinstance(outcome, Failure):
                    refused[edit.index] = outcome
                elif edit.memory is not None:
                    vectors.attach(edit.memory, list(outcome), self.model)
                    self.vector_size = self.vector_size or outcome.shape[1]

        def check(edit: Edit, _: Memory) -> None:
            if edit.index in refused:
                raise refused[edit.index]

        self._sift(check)

    def _check(self, edit: Edit, memory: Memory) -> None:
        edit.windows = vectors.normalise(memory, self.model, self.vector_size)
        if edit.paths is None:
            memories.check_whole(memory)
            if self.check_metadata:
                self.check_metadata(memory.metadata_json)
        if edit.windows and not self.vector_size:
            # A memory that is refused must not settle the size.
            vectors.check_finite(edit.windows)
            self.vector_size = len(edit.windows[0])


def _each(embedder: Embedder, texts: list[str]) -> Sequence[Floats | Failure]:
    """A text that is too long to embed fails alone."""
    try:
        return embedder.embed(texts)
    except Failure as failure:
        if failure.reason != error_pb2.ERROR_REASON_LIMIT_EXCEEDED:
            raise
        if len(texts) == 1:
            return [failure]
        half = len(texts) // 2
        return [*_each(embedder, texts[:half]), *_each(embedder, texts[half:])]
