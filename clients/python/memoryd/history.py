"""The calls that read how memories have changed."""

from collections.abc import AsyncGenerator

from memoryd.arguments import build
from memoryd.connection import Calls
from memoryd.filters import FilterLike, encode_filter
from memoryd.memories import Memory, decode_memory
from memoryd.v1 import history_service_pb2 as pb
from memoryd.watches import AsyncWatch


class HistoryCalls(Calls):
    async def history(self, id: str, *, with_vectors: bool = False) -> AsyncGenerator[Memory, None]:
        """The kept versions of a memory, newest first. Pages load as needed."""
        request = build(pb.ListVersionsRequest, space=self._space, id=id, with_vectors=with_vectors)
        async for page in self._connection.pages("ListVersions", request):
            for version in page.versions:
                yield decode_memory(version, with_vectors)

    async def watch(
        self, filter: FilterLike | None = None, *, token: str = "", with_vectors: bool = False
    ) -> AsyncWatch:
        """Follows the space's changes, from `token` or else from the moment that this returns."""
        request = build(
            pb.WatchRequest,
            space=self._space,
            filter=encode_filter(filter),
            token=token,
            with_vectors=with_vectors,
        )
        return await AsyncWatch.start(self._connection, request)
