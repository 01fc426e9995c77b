"""A call that timed out may still be on its way to the centre."""

from functools import partial

import pytest

from memoryd import errors
from memoryd_server.local import delivery

CHANGES = {
    "add": lambda worker, text: worker.add(text, id="a"),
    "update": lambda worker, text: worker.update("a", text),
    "delete": lambda worker, _: worker.delete("a"),
}


@pytest.mark.parametrize("by_heir", [False, True])
@pytest.mark.parametrize("lands_first", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [("add", "add"), ("add", "delete"), ("update", "update"), ("delete", "delete")],
)
def test_a_late_call_does_not_undo_a_later_change(
    open_worker, central, monkeypatch, first, second, lands_first, by_heir
):
    central.add("old", id="a")
    worker, late, send = open_worker(), [], delivery._send

    def time_out(_, change):
        late.append(partial(send, central, change))
        raise errors.DeadlineExceededError("no answer")

    with monkeypatch.context() as patch:
        patch.setattr(delivery, "_send", time_out)
        CHANGES[first](worker, "first")
        assert (worker.close() if by_heir else worker.flush()).outage
    if lands_first:
        late[0]()
    worker = open_worker() if by_heir else worker
    CHANGES[second](worker, "second")
    assert worker.flush().count == 0
    if first == "delete":
        central.add("second", id="a")
    late[0]()
    assert [m.content for m in central.list()] == ["second"] * (
        (first, second) != ("add", "delete")
    )


def test_a_change_that_was_not_replaced_is_sent_again(worker, central, monkeypatch):
    def time_out(*_):
        raise errors.DeadlineExceededError("no answer")

    worker.add("kept", id="a")
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "_send", time_out)
        assert worker.flush().outage
    assert worker.flush().count == 0
    assert central.get("a").content == "kept"
