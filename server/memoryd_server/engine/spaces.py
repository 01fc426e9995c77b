"""Creates, lists and drops spaces."""

import heapq
import time
from itertools import groupby
from operator import attrgetter

from memoryd.v1 import admin_service_pb2 as pb
from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.engine import paging
from memoryd_server.engine.embedding import Embedding, own_vectors_refused
from memoryd_server.engine.ledger import Claim, Entry, Ledger
from memoryd_server.engine.names import find_space, new_space, space_name
from memoryd_server.engine.reads import live_count
from memoryd_server.errors import Failure, check_count, invalid, quoted
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import DEFAULT_SPACE, Shape, Space
from memoryd_server.model.scopes import EVERYWHERE, Subtrees
from memoryd_server.ports.store import Reader, Store


def described(reader: Reader, space: Space, now: int, reach: Subtrees = EVERYWHERE) -> pb.Space:
    return pb.Space(
        name=space.name or "",
        vector_size=space.vector_size,
        vector_model=space.model,
        memory_count=live_count(reader, space, now, reach),
    )


def existing(entry: Entry, given: str) -> Space:
    """Stores the default space if it was not. Its first memory still settles its shape."""
    space = find_space(entry.writer, given)
    if space is None:
        space = entry.writer.add_space(DEFAULT_SPACE, Shape("", 0))
        space.unsettled = 1
        entry.log(space, (), ())
    return space


def check_vector_size(size: int) -> None:
    check_count("vector_size", size, limits.VECTOR_SIZE, "numbers")


class Spaces:
    def __init__(self, store: Store, ledger: Ledger, embedding: Embedding) -> None:
        self._store = store
        self._ledger = ledger
        self._embedding = embedding

    def create(self, caller: Caller, request: pb.CreateSpaceRequest) -> pb.CreateSpaceResponse:
        name, claim = space_name(request.space), Claim.of(caller, request, request.request_id)
        check_vector_size(request.vector_size)
        own = request.own_vectors or request.vector_size
        shape = Shape("" if own else self._embedding.model, request.vector_size)

        def work(entry: Entry) -> pb.CreateSpaceResponse:
            space = entry.writer.space(name)
            if space is None or space.unsettled:
                if shape.model != self._embedding.model and not caller.reach.whole:
                    raise own_vectors_refused()
                space = space or new_space(entry.writer, name, shape)
                space.model, space.vector_size, space.unsettled = shape.model, shape.vector_size, 0
                entry.log(space, (), ())
            elif not request.exist_ok or not space.shape.agrees(shape):
                source = quoted(space.model) if space.model else "its callers"
                raise Failure(
                    error_pb2.ERROR_REASON_SPACE_EXISTS,
                    f"space {quoted(name)} exists, with vectors of size {space.vector_size} "
                    f"from {source}",
                )
            return pb.CreateSpaceResponse(
                space=described(entry.writer, space, entry.now, caller.reach)
            )

        return self._ledger.once(caller, claim, pb.CreateSpaceResponse, work)

    def page(self, caller: Caller, request: pb.ListSpacesRequest) -> pb.ListSpacesResponse:
        size = paging.page_size(request.page_size, limits.PAGE_NAMES)
        tokens, now = paging.Tokens(caller.tenant, "spaces"), time.time_ns()
        after = tokens.read(request.page_token, str) or ""
        with self._store.read(caller.tenant) as reader:
            stored = (described(reader, space, now, caller.reach) for space in reader.spaces(after))
            unwritten = [pb.Space(name=DEFAULT_SPACE)] if after < DEFAULT_SPACE else []
            name = attrgetter("name")
            merged = groupby(heapq.merge(stored, unwritten, key=name), name)
            page, more = paging.first_page((next(same) for _, same in merged), size)
        token = tokens.write(page[-1].name) if more else ""
        return pb.ListSpacesResponse(spaces=page, next_page_token=token)

    def drop(self, caller: Caller, request: pb.DropSpaceRequest) -> pb.DropSpaceResponse:
        claim = Claim.of(caller, request, request.request_id)
        if not request.space:
            raise invalid(
                "space", f'is required. To empty the default space, say "{DEFAULT_SPACE}".'
            )

        def work(entry: Entry) -> pb.DropSpaceResponse:
            count = 0
            if space := find_space(entry.writer, request.space):
                count = live_count(entry.writer, space, entry.now)
                entry.retire(space)
            return pb.DropSpaceResponse(deleted_count=count, revision=entry.revision)

        return self._ledger.once(caller, claim, pb.DropSpaceResponse, work)
