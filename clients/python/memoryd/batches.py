"""Cuts a run of memories into upsert requests, and reads their acknowledgements."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from memoryd.arguments import listed, new_request_id
from memoryd.errors import InvalidArgumentError, invalid
from memoryd.memories import MemoryLike, encode_memory
from memoryd.results import Acknowledgement, Rejection
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.vectors import field_header

_T = TypeVar("_T")

BATCH_BYTES = 2 * 1024 * 1024
# A batch this large, plus one memory this large, fits in a request. One that did not would end
# the stream, where the server rejects a smaller oversized memory by itself.
_LARGEST_BYTES = 30 * 1024 * 1024
# Keeps a batch of tiny or rejected memories far below the server's limit on items.
_LEAST_BYTES = 512
# Embedding is slow, so text fills a batch sooner, and its acknowledgement still comes in time.
_UNEMBEDDED_WEIGHT = 16


@dataclass(slots=True)
class Batch:
    """The inputs that one request stands for, including those that could not be encoded."""

    start: int
    count: int = 0
    unsent: list[Rejection] = field(default_factory=list)

    def acknowledge(self, response: pb.UpsertResponse) -> Acknowledgement:
        unsent = {rejection.index for rejection in self.unsent}
        sent = [i for i in range(self.start, self.start + self.count) if i not in unsent]
        ids = response.ids[:]
        for rejection in self.unsent:
            ids.insert(rejection.index - self.start, "")
        rejections = [Rejection.decode(each, sent[each.index]) for each in response.rejections]
        rejections = sorted(self.unsent + rejections, key=lambda each: each.index)
        duplicates = [sent[index] for index in response.duplicates]
        return Acknowledgement(self.start, ids, response.revision, rejections, duplicates)


def encode_dedupe(dedupe: bool | float | None) -> pb.Dedupe | None:
    """True finds equal text. A number also finds the same words, at that cosine similarity."""
    if dedupe is None or dedupe is False:
        return None
    try:
        return pb.Dedupe(equal_text=True, min_similarity=None if dedupe is True else dedupe)
    except (TypeError, ValueError):
        raise invalid("dedupe", f"must be True or a similarity, not {dedupe!r:.60}") from None


async def each_of(name: str, items: Iterable[_T] | AsyncIterable[_T]) -> AsyncGenerator[_T, None]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        is_many = isinstance(items, Iterable) and not isinstance(items, (str, dict))
        for item in items if is_many else listed(name, items):
            yield item


async def upsert_requests(
    memories: Iterable[MemoryLike] | AsyncIterable[MemoryLike],
    settings: pb.UpsertRequest,
    batch_bytes: int,
) -> AsyncGenerator[tuple[bytes, Batch], None]:
    """`settings` is a request without memories, which each batch repeats."""
    envelope = settings.SerializeToString()
    batch_bytes = min(batch_bytes, _LARGEST_BYTES)
    batch, parts, weight = Batch(0), [envelope], 0
    async for memory in each_of("memories", memories):
        try:
            part, has_vector = _encode(memory)
            parts.append(part)
            weight += max(_LEAST_BYTES, len(part) * (1 if has_vector else _UNEMBEDDED_WEIGHT))
        except InvalidArgumentError as error:
            index = batch.start + batch.count
            if not settings.skip_invalid:
                raise InvalidArgumentError(f"memories[{index}]: {error}", error.reason) from None
            batch.unsent.append(Rejection(index, error.reason, error.message))
            weight += _LEAST_BYTES
        batch.count += 1
        if weight >= batch_bytes:
            yield _seal(parts, batch), batch
            batch, parts, weight = Batch(batch.start + batch.count), [envelope], 0
    if batch.count:
        yield _seal(parts, batch), batch


def _encode(memory: MemoryLike) -> tuple[bytes, bool]:
    """A memory as a field of a request, which is only its fields one after another."""
    message = encode_memory(memory)
    encoded = message.SerializeToString()
    if len(encoded) > _LARGEST_BYTES:
        raise InvalidArgumentError(
            f"the memory is too large to send, at {len(encoded):,} bytes", "LIMIT_EXCEEDED"
        )
    header = field_header(pb.UpsertRequest.MEMORIES_FIELD_NUMBER, len(encoded))
    return header + encoded, bool(message.vector)


def _seal(parts: list[bytes], batch: Batch) -> bytes:
    last = pb.UpsertRequest(request_id=new_request_id(), first_index=batch.start)
    return b"".join([*parts, last.SerializeToString()])
