"""The audit log: who did what to which memories, as JSON Lines. It never holds content."""

import os
from datetime import UTC, datetime
from typing import Any

import msgspec
from google.protobuf.message import Message

from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.errors import SetupError
from memoryd_server.files import private
from memoryd_server.model.records import DEFAULT_SPACE
from memoryd_server.ports.hook import Hook, Operation, Outcome
from memoryd_server.settings import Settings

# An answer that goes on past so many ids gets further lines, so that it costs bounded memory.
_IDS_HELD = 10_000
_GOES_ON = Outcome("OPEN")


class _Trace:
    """What an operation has named since its last line."""

    def __init__(self, request: Message) -> None:
        # Dictionaries serve as sets that keep their order.
        self.ids: dict[str, None] = {}
        self.keys: dict[str, None] = {}
        self.numbers: dict[str, int] = {}
        self.answered = self.written = False
        self.take(request)

    def take(self, message: Message) -> None:
        """Goes by the fields' names, so that a new call is covered, and no other text can leak."""
        if isinstance(message, Memory):
            self._name(self.ids, message.id)
            return
        for field, value in message.ListFields():
            last_word = field.name.rpartition("_")[2]
            if field.message_type and not field.message_type.GetOptions().map_entry:
                for part in [value] if isinstance(value, Message) else value:
                    self.take(part)
            elif last_word in ("id", "ids") and field.name != "request_id":
                self._name(self.ids, value)
            elif field.name in ("key", "keys"):
                self._name(self.keys, value)

    @staticmethod
    def _name(names: dict[str, None], given: Any) -> None:
        for name in [given] if isinstance(given, str) else given:
            if name:
                names[name[: limits.NAME_BYTES]] = None


class AuditLog(Hook):
    def __init__(self, settings: Settings) -> None:
        if settings.audit_log is None:
            raise SetupError("the hook audit needs --audit-log FILE")
        try:
            self._file = private(settings.audit_log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        except OSError as error:
            message = f"cannot open --audit-log {settings.audit_log}: {error.strerror}"
            raise SetupError(message) from error
        self._traces: dict[Operation, _Trace] = {}

    def sending(self, operation: Operation, response: Any) -> None:
        trace = self._traces.get(operation) or _Trace(operation.request)
        self._traces[operation] = trace
        if len(trace.ids) >= _IDS_HELD and trace.answered:
            self._write(operation, trace, _GOES_ON)
        trace.answered = True
        trace.take(response)
        for name in ("revision", "deleted_count"):
            if number := getattr(response, name, 0):
                trace.numbers[name] = number
        # A watch may outlast the log's reader, or the server.
        if operation.method == "Watch" and (trace.ids or not trace.written):
            self._write(operation, trace, _GOES_ON)

    def after(self, operation: Operation, outcome: Outcome) -> None:
        trace = self._traces.pop(operation, None) or _Trace(operation.request)
        self._write(operation, trace, outcome)

    def close(self) -> None:
        os.close(self._file)

    def _write(self, operation: Operation, trace: _Trace, outcome: Outcome) -> None:
        entry = {
            "time": datetime.now(UTC),
            "tenant": operation.tenant,
            "user": operation.user,
            "correlation": operation.correlation,
            "method": operation.method,
            "space": _space(operation.request),
            "ids": list(trace.ids),
            "revision": None,
            **trace.numbers,
            "outcome": outcome.code,
        }
        extras = {
            "key_id": operation.key_id,
            "reason": outcome.reason,
            "keys": list(trace.keys),
            "dry_run": getattr(operation.request, "dry_run", False),
        }
        entry.update((name, value) for name, value in extras.items() if value)
        trace.ids, trace.keys, trace.written = {}, {}, True
        # One append for each line keeps the lines of threads and of workers apart.
        line = msgspec.json.encode(entry) + b"\n"
        if os.write(self._file, line) < len(line):
            raise OSError("the audit log's disk is full")


def _space(request: Any) -> str | None:
    """None for a call about the whole tenant."""
    name = getattr(getattr(request, "search", request), "space", None)
    return None if name is None else name[: limits.SPACE_NAME_BYTES] or DEFAULT_SPACE
