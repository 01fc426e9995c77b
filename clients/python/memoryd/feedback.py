"""The calls that tell the server which memories were used, and whether they helped."""

from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from datetime import datetime

from memoryd.arguments import build, new_request_id, one_or_many
from memoryd.connection import Calls
from memoryd.errors import invalid
from memoryd.times import decode_time
from memoryd.usage import Usage, decode_usage
from memoryd.v1 import usage_service_pb2 as pb


@dataclass(slots=True)
class Feedback:
    """One outcome of relying on a memory."""

    success: bool
    score: float
    rater: str
    note: str
    time: datetime


@dataclass(slots=True)
class Credited:
    """A memory's usage after feedback, and the memories that it is part of, which share it."""

    usage: Usage
    credited_ids: list[str]


class FeedbackCalls(Calls):
    async def touch(self, ids: str | Iterable[str], *, request_id: str = "") -> int:
        """Notes that memories were used, and returns how many of them exist."""
        request = build(
            pb.TouchRequest,
            space=self._space,
            ids=one_or_many("ids", ids),
            request_id=request_id or new_request_id(),
        )
        [response] = await self._connection.call("Touch", request)
        return int(response.touched_count)

    async def feedback(
        self,
        id: str,
        success: bool,
        *,
        score: float | None = None,
        rater: str = "",
        note: str = "",
        request_id: str = "",
    ) -> Credited:
        """Notes whether a memory helped. `score` says how much, from 0 to 1."""
        if success not in (True, False):
            raise invalid("success", f"must be True or False, not {success!r:.60}")
        request = build(
            pb.AddFeedbackRequest,
            space=self._space,
            id=id,
            feedback=build(pb.Feedback, success=bool(success), score=score, rater=rater, note=note),
            request_id=request_id or new_request_id(),
        )
        [response] = await self._connection.call("AddFeedback", request)
        return Credited(decode_usage(response.usage), response.credited_ids[:])

    async def list_feedback(self, id: str) -> AsyncGenerator[Feedback, None]:
        """The feedback that a memory was given, newest first. Pages load as needed."""
        request = build(pb.ListFeedbackRequest, space=self._space, id=id)
        async for page in self._connection.pages("ListFeedback", request):
            for each in page.feedback:
                score = each.score if each.HasField("score") else float(each.success)
                yield Feedback(each.success, score, each.rater, each.note, decode_time(each.time))
