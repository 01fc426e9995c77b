"""Tells what each row is: a memory, an edge, a message, an export, or a wrapper around rows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from memoryd_server.importing import chats, exports
from memoryd_server.importing.columns import OWNERS, assign
from memoryd_server.importing.rows import BadRow, Row, Spool, items, shown, unspooled, whole
from memoryd_server.importing.settings import Settings

_Record = dict[str, Any]

_LIST_NAMES = ("results", "result", "points", "memories", "entities", "items", "data")
_REJECT_KEYS = {"file", "line", "cause", "row"}
# What an API's answer says about itself.
_ANSWER_KEYS = {"status", "time", "usage", "count", "total", "previous", "page", "pages", "size"}
_NEXT_PAGE_KEYS = {"next", "next_page_offset"}
_DEPTH = 4
_REMEMBERED_LAYOUTS = 1024


class Shapes:
    """Flattens the rows of one file."""

    def __init__(self, file: str, settings: Settings) -> None:
        self._file = file
        self._settings = settings
        self._chats = chats.Chats(file, settings)
        # The keys of rows that have been found to be memories as they are.
        self._plain: set[tuple[str, ...]] = set()

    def flatten(self, rows: Iterable[Row], depth: int = 0) -> Iterator[Row]:
        for are_messages, run in groupby(rows, self._message_test()):
            if are_messages:
                yield from self._chats.conversation(map(unspooled, run), {})
                continue
            for row in run:
                if row.problem or (type(row.record) is dict and tuple(row.record) in self._plain):
                    yield unspooled(row)
                    continue
                try:
                    yield from self._flatten(row, depth)
                except BadRow as error:
                    yield unspooled(row).refused(str(error))

    def _message_test(self) -> Callable[[Row], bool]:
        shape, in_chat = self._settings.shape, False

        def test(row: Row) -> bool:
            """Neither a bad row nor an unusual role ends a conversation."""
            nonlocal in_chat
            if row.problem:
                return in_chat
            record = row.record
            if type(record) is not dict:
                in_chat = in_chat and not isinstance(record, list)
            elif shape:
                in_chat = shape == "chat" and "content" in assign(record, self._settings)
            elif chats.ROLE_NAMES.isdisjoint(record):
                in_chat = False
            else:
                in_chat = in_chat or chats.is_message(record)
            return in_chat

        return test

    def _flatten(self, row: Row, depth: int) -> Iterable[Row]:
        record = row.record
        if depth > _DEPTH:
            raise BadRow("the row is nested too deeply")
        if isinstance(record, list) and record and isinstance(record[0], dict):
            return self.flatten(items(row, record), depth + 1)
        if not isinstance(record, dict):
            raise BadRow(f"the row is not an object, but {shown(record)}")
        if record.keys() == _REJECT_KEYS:
            return self.flatten([row.holding(record["row"])], depth + 1)

        system = exports.system_of(record)
        column = assign(record, self._settings).get("content")
        has_text = isinstance(record.get(column), str)
        if not (system or "content" in record or (has_text and "id" in record)):
            if not has_text and "from_id" in record and "to_id" in record:
                return [Row(row.line, row.offset, record, is_edge=True)]
            if isinstance(record.get("messages"), (list, Spool)):
                return self._conversation(row)
            if lists := _lists_of_rows(row, only_usual=has_text):
                return self._unwrap(row, lists, depth)
        if flattener := exports.FLATTENERS.get(self._settings.shape or system):
            return flattener(row, self._settings)
        if has_text and len(self._plain) < _REMEMBERED_LAYOUTS:
            self._plain.add(tuple(record))
        return [unspooled(row)]

    def _conversation(self, row: Row) -> Iterable[Row]:
        shared = dict(row.record)
        messages = items(row, shared.pop("messages"))
        if not row.record["messages"]:
            raise BadRow("the conversation has no messages")
        return self._chats.conversation(messages, whole(row.holding(shared)))

    def _unwrap(self, row: Row, lists: list[str], depth: int) -> Iterator[Row]:
        """The rows inside an object such as mem0's {"results": [...]}."""
        record = row.record
        owners = {name: record[name] for name in OWNERS if name in record}
        for name, value in record.items():
            if name in _NEXT_PAGE_KEYS and value is not None:
                self._settings.note("", f"{self._file} is one page of a longer listing")
            elif value and name not in (*lists, *owners, *_ANSWER_KEYS):
                remark = f"{shown(name)} is outside the rows, and is not imported"
                self._settings.note(self._file, remark)
        for name in lists:
            value = record[name]
            rows = [row.holding(value)] if isinstance(value, dict) else items(row, value)
            yield from self.flatten((_owned(each, owners) for each in rows), depth + 1)


def _lists_of_rows(row: Row, only_usual: bool) -> list[str]:
    def holds_rows(name: str, value: Any) -> bool:
        if not isinstance(value, (list, Spool)):
            return name == "result" and isinstance(value, dict)
        first = next(iter(items(row, value)), None)
        return isinstance(first.record, dict) if first else name in _LIST_NAMES

    found = [name for name, value in row.record.items() if holds_rows(name, value)]
    if usual := [name for name in found if name in _LIST_NAMES]:
        # Beside mem0's results, relations join names and not memories.
        return usual + ["relations"] * ("entities" in usual and "relations" in found)
    is_memory = only_usual or row.record.keys() & {"id", "vector"}
    return [] if is_memory or len(found) > 1 else found


def _owned(row: Row, owners: _Record) -> Row:
    return row.holding(owners | row.record) if owners and isinstance(row.record, dict) else row
