"""Lists tenants with their usage, and erases one."""

import time
from collections.abc import Collection

from memoryd.v1 import operator_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.engine import paging
from memoryd_server.engine.keys import Keys
from memoryd_server.engine.ledger import Entry, Ledger
from memoryd_server.engine.reads import live_count
from memoryd_server.errors import invalid, quoted
from memoryd_server.model.callers import Caller
from memoryd_server.model.messages import refuse_unknown_fields
from memoryd_server.ports.store import Store


class Tenants:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger

    def page(
        self, among: Collection[str] | None, request: pb.ListTenantsRequest
    ) -> pb.ListTenantsResponse:
        """`among` is None for all."""
        size = paging.page_size(request.page_size, limits.PAGE_NAMES)
        tokens = paging.Tokens("tenants")
        after = tokens.read(request.page_token, str) or ""
        if among is None:
            usages = map(self._usage, self._store.tenants(after, size + 1))
            page, more = paging.first_page(usages, size)
        else:
            usages = map(self._usage, sorted(name for name in among if name > after))
            page, more = paging.first_page((each for each in usages if each.space_count), size)
        token = tokens.write(page[-1].name) if more else ""
        return pb.ListTenantsResponse(tenants=page, next_page_token=token)

    def _usage(self, tenant: str) -> pb.TenantUsage:
        with self._store.read(tenant) as reader:
            counts = [live_count(reader, space, time.time_ns()) for space in reader.spaces()]
            return pb.TenantUsage(
                name=tenant,
                space_count=len(counts),
                memory_count=sum(counts),
                stored_bytes=reader.stored_bytes(),
                revision=reader.revision(),
            )

    def erase(self, caller: Caller, request: pb.EraseTenantRequest) -> pb.EraseTenantResponse:
        refuse_unknown_fields("the request", request)
        if request.confirm_tenant != caller.tenant:
            raise invalid("confirm_tenant", f"must be the calling tenant, {quoted(caller.tenant)}")
        # First, so that the tenant's own services cannot write again afterwards.
        revoked = Keys(self._store).release(caller.tenant)

        def work(entry: Entry) -> int:
            writer = entry.writer
            spaces, unnamed = list(writer.spaces()), writer.unnamed_spaces()
            count = sum(live_count(writer, space, entry.now) for space in spaces)
            for space in (*unnamed, *spaces):
                entry.retire(space)
            writer.erase_receipts()
            return count

        count = self._ledger.write(caller.tenant, work)
        self._ledger.scrub(erased=True)
        return pb.EraseTenantResponse(deleted_count=count, revoked_key_count=revoked)
