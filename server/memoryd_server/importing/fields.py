"""Makes a memory's fields from a row's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

from memoryd_server.importing import values
from memoryd_server.importing.columns import NESTED, OWNERS, SERVER_FIELDS, assign, spelling
from memoryd_server.importing.dates import Dates
from memoryd_server.importing.rows import BadRow, Row, shown
from memoryd_server.importing.settings import Settings

_Read = Callable[[Any], Any]

_READERS: dict[str, _Read] = {
    "tags": values.tags,
    "importance": values.number,
    "metadata": values.mapping,
    "usage": values.mapping,
    "vector": values.vector,
    "extra_vectors": values.vectors,
    "pinned": values.flag,
    "forgotten": values.flag,
    "ttl": lambda value: value,
}


@dataclass(frozen=True, slots=True)
class _Layout:
    """What becomes of each column, worked out once for all rows that have the same ones."""

    fields: list[tuple[str, str, _Read]]
    owners: list[tuple[str, str]]
    # Each other column, with its key in metadata.
    others: list[tuple[str, str]]


class Fields:
    """Reads the rows of one file."""

    def __init__(self, file: str, settings: Settings) -> None:
        self.dates = Dates(settings)
        self._note = partial(settings.note, file)
        self._settings = settings
        self._readers = _READERS | dict.fromkeys(("create_time", "expire_time"), self.dates.time)
        self._paths = [column for column in settings.columns.values() if "." in column]
        self._layout = lru_cache(maxsize=1024)(self._lay_out)

    def of(self, row: Row) -> dict[str, Any]:
        record = self._with_paths(row.record) if self._paths else row.record
        layout = self._layout(tuple(record))
        fields = {}
        for field, column, read in layout.fields:
            value = record[column]
            if value is None or (type(value) is str and not value):
                continue
            try:
                if (value := read(value)) is not None:
                    fields[field] = value
            except BadRow as error:
                raise _at(error, field, column) from None
            if field == "vector":
                # The row is held until the server answers, and the array is far smaller.
                record[column] = value
        if "content" not in fields:
            self._check_without_content(row, layout, fields)
        if "expire_time" in fields and fields["expire_time"] <= datetime.now(UTC):
            self._note("there are rows whose expire_time has passed, which no call will return")
        if layout.others:
            fields["metadata"] = _metadata(record, layout, fields.get("metadata", {}))
        if layout.owners or self._settings.scope:
            fields["scope"] = self._scope(record, layout, fields.get("scope", ""))
        return fields

    def _lay_out(self, names: tuple[str, ...]) -> _Layout:
        columns = assign(names, self._settings)
        for field, column in self._settings.columns.items():
            if column and field not in columns:
                self._note(f"there are rows without {shown(column)}, which --map names")
        owners = [
            (label, columns.pop(field)) for field, label in OWNERS.items() if field in columns
        ]
        used = set(columns.values())
        # Only in memoryd's own output do these names mean what the server sets.
        if "update_time" in names and "revision" in names:
            used.update(SERVER_FIELDS)
        others = [(name, name.removeprefix(NESTED)) for name in names if name not in used]
        fields = [
            (field, column, self._readers.get(field, values.text))
            for field, column in columns.items()
            if self._settings.with_vectors or not _is_of_vectors(field)
        ]
        for field, column, _ in fields:
            if spelling(column) != spelling(field) and field not in self._settings.columns:
                self._note(f"{shown(column)} is taken as {field}")
        for column, _ in others:
            if column in (owner for _, owner in owners):
                self._note(f"{shown(column)} is taken as an owner, in the scope")
            elif not column.startswith(NESTED):
                self._note(f"{shown(column)} is not a field, so it goes in metadata")
        return _Layout(fields, owners, others)

    def _with_paths(self, record: dict[str, Any]) -> dict[str, Any]:
        """Adds a column for each --map that reaches into an object."""
        found = {}
        for path in self._paths:
            value: Any = record
            for key in path.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                found[path] = value
        return found | record

    def _check_without_content(self, row: Row, layout: _Layout, fields: dict[str, Any]) -> None:
        """The server takes such a memory, but far more often its text is under another name."""
        others = [column for column, _ in layout.others if row.record[column] is not None]
        if row.turn and (others or fields.get("metadata")):
            return
        has_column = any(field == "content" for field, _, _ in layout.fields)
        if "vector" in fields or (fields.get("metadata") and not (others or has_column)):
            self._note("there are rows without content; --map content=COLUMN names its column")
        elif has_column:
            raise BadRow("the content is empty")
        else:
            raise BadRow(f"no content among {shown(list(row.record))}; use --map content=COLUMN")

    def _scope(self, record: dict[str, Any], layout: _Layout, own: str) -> str:
        segments = [self._settings.scope]
        for label, column in layout.owners:
            if record[column] not in (None, ""):
                try:
                    owner = values.text(record[column])
                except BadRow as error:
                    raise BadRow(f"{column} {error}") from None
                # One segment, and never that of another owner.
                segments += [label, owner.replace("%", "%25").replace("/", "%2F")]
        return "/" + "/".join(filter(None, (each.strip("/") for each in (*segments, own))))


def _is_of_vectors(field: str) -> bool:
    # This loads numpy, which an import of text does without.
    from memoryd_server.model.vectors import FIELDS

    return field in FIELDS


def _at(error: BadRow, field: str, column: str) -> BadRow:
    cause = f"{column}: {error}"
    if field != "content" and "--" not in cause:
        cause += f" (--map {field}= keeps the column as metadata)"
    return type(error)(cause)


def _metadata(record: dict[str, Any], layout: _Layout, given: dict[str, Any]) -> dict[str, Any]:
    metadata = dict(given)
    for column, key in layout.others:
        value = record[column]
        if value is None:
            continue
        if key in metadata and metadata[key] != value:
            raise BadRow(f"{shown(key)} is both in the row and in its metadata, and they differ")
        metadata.setdefault(key, value)
    return metadata
