"""Touch and feedback. Each is one transaction, so none is lost to another."""

import time

from memoryd.v1 import usage_service_pb2 as pb
from memoryd.v1.snapshot_service_pb2 import SnapshotFeedback
from memoryd_server import limits
from memoryd_server.engine import changes, paging
from memoryd_server.engine.ledger import Claim, Entry, Ledger
from memoryd_server.engine.names import find_memory, find_space, live_by_ids
from memoryd_server.engine.quota import Quota
from memoryd_server.errors import check_count, invalid
from memoryd_server.model import edges, times, usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.memories import check_name
from memoryd_server.ports.store import Store

_LATEST = 2**62


def check_feedback(feedback: pb.Feedback) -> None:
    if not feedback.HasField("success"):
        raise invalid("feedback.success", "is required")
    if not 0 <= feedback.score <= 1:
        raise invalid("feedback.score", "must be from 0 to 1")
    check_name("feedback.rater", feedback.rater)
    check_name("feedback.note", feedback.note, limits.NOTE_BYTES)


class Usage:
    def __init__(self, store: Store, ledger: Ledger, quota: Quota) -> None:
        self._quota = quota
        self._store = store
        self._ledger = ledger

    def touch(self, caller: Caller, request: pb.TouchRequest) -> pb.TouchResponse:
        check_count("ids", len(request.ids), limits.PAGE_MEMORIES)

        def work(entry: Entry) -> pb.TouchResponse:
            space = find_space(entry.writer, request.space)
            if space is None:
                return pb.TouchResponse()
            records = list(
                live_by_ids(caller, entry.writer, space, request.ids, entry.now).values()
            )
            for record in records:
                usage.touch(record.memory, entry.now)
            changes.adjust(entry, space, records)
            return pb.TouchResponse(touched_count=len(records))

        claim = Claim.of(caller, request, request.request_id)
        return self._ledger.once(caller, claim, pb.TouchResponse, work)

    def add_feedback(
        self, caller: Caller, request: pb.AddFeedbackRequest
    ) -> pb.AddFeedbackResponse:
        claim = Claim.of(caller, request, request.request_id)
        check_feedback(request.feedback)
        given = SnapshotFeedback(id=request.id, feedback=request.feedback)
        feedback = given.feedback
        feedback.rater = feedback.rater or caller.user
        if not feedback.HasField("score"):
            feedback.score = feedback.success

        def work(entry: Entry) -> pb.AddFeedbackResponse:
            writer = entry.writer
            space, record = find_memory(caller, writer, request.space, request.id, entry.now)
            feedback.time.CopyFrom(times.timestamp(entry.now))
            writer.opinions(space).add(record.key, given)
            links = writer.links(space).leaving([record.key])
            wholes = [link.to_id for link in links if link.relation == edges.PART_OF]
            parents = live_by_ids(caller, writer, space, wholes, entry.now)
            credited = [record, *parents.values()]
            for each in credited:
                usage.credit(each.memory, feedback.success, feedback.score)
            changes.adjust(entry, space, credited)
            self._quota.check_write(writer)
            return pb.AddFeedbackResponse(usage=record.memory.usage, credited_ids=sorted(parents))

        return self._ledger.once(caller, claim, pb.AddFeedbackResponse, work)

    def feedback(self, caller: Caller, request: pb.ListFeedbackRequest) -> pb.ListFeedbackResponse:
        size = paging.page_size(request.page_size, limits.PAGE_NAMES)
        with self._store.read(caller.tenant) as reader:
            space, record = find_memory(caller, reader, request.space, request.id, time.time_ns())
            tokens = paging.SpaceTokens(reader, space, request.page_token, "feedback", record.key)
            below = tokens.read(request.page_token, int) or _LATEST
            given = reader.opinions(space).newest(record.key, below)
            page, more = paging.first_page(given, size, lambda pair: pair[1].ByteSize())
        return pb.ListFeedbackResponse(
            feedback=[each.feedback for _, each in page],
            next_page_token=tokens.write(page[-1][0]) if more else "",
        )
