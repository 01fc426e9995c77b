"""The calls that manage a tenant's spaces."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, fields, replace
from typing import Self

from memoryd.arguments import build, new_request_id
from memoryd.connection import PAGE_SIZE, Calls
from memoryd.v1 import admin_service_pb2 as pb


@dataclass(slots=True)
class Space:
    """A collection of memories. It has no embedder when `vector_model` is empty."""

    name: str
    vector_size: int
    vector_model: str
    memory_count: int

    @classmethod
    def decode(cls, message: pb.Space) -> Self:
        return cls(message.name, message.vector_size, message.vector_model, message.memory_count)


@dataclass(slots=True)
class Verification:
    """How a space's index differed from the store, before any repair."""

    memory_count: int
    missing_count: int
    stray_count: int
    outdated_count: int
    repaired: bool

    @property
    def sound(self) -> bool:
        """Whether the index now agrees with the store."""
        return self.repaired or not (self.missing_count or self.stray_count or self.outdated_count)

    @classmethod
    def decode(cls, message: pb.VerifyIndexResponse) -> Self:
        return cls(*(getattr(message, each.name) for each in fields(cls)))


class SpaceCalls(Calls):
    async def spaces(self) -> AsyncGenerator[Space, None]:
        """The tenant's spaces, by name."""
        request = pb.ListSpacesRequest(page_size=PAGE_SIZE)
        async for page in self._connection.pages("ListSpaces", request):
            for each in page.spaces:
                yield Space.decode(each)

    async def create_space(
        self, name: str, *, vector_size: int = 0, own_vectors: bool = False, exist_ok: bool = False
    ) -> Space:
        """Creates a space. With `own_vectors` it has no embedder."""
        request = build(
            pb.CreateSpaceRequest,
            space=name,
            vector_size=vector_size,
            own_vectors=own_vectors,
            exist_ok=exist_ok,
            request_id=new_request_id(),
        )
        [response] = await self._connection.call("CreateSpace", request)
        return Space.decode(response.space)

    async def drop_space(self, name: str) -> int:
        """Erases a space, and returns how many memories it held."""
        request = build(pb.DropSpaceRequest, space=name, request_id=new_request_id())
        [response] = await self._connection.call("DropSpace", request)
        return int(response.deleted_count)

    async def verify_index(
        self, *, repair: bool = False, timeout: float | None = None
    ) -> Verification:
        """Compares the space's index with the store. With `repair`, a difference rebuilds it."""
        connection = replace(self._connection, timeout=timeout)
        request = build(pb.VerifyIndexRequest, space=self._space, repair=repair)
        [response] = await connection.call("VerifyIndex", request)
        return Verification.decode(response)
