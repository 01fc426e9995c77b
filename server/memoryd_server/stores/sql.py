"""What the SQL stores share: transactions, the format version and upkeep."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeVar

import peewee

from memoryd_server.errors import Failure, SetupError
from memoryd_server.model.records import Space
from memoryd_server.ports.store import Totals, Writer
from memoryd_server.stores import schema
from memoryd_server.stores import statements as sql
from memoryd_server.stores.transaction import Transaction, space_of

T = TypeVar("T")

_OLDEST_VERSIONS = 2000


def new_identity() -> tuple[str, str]:
    return schema.IDENTITY, secrets.token_hex(8)


def check_format(description: str, settings: dict[str, str]) -> None:
    version = str(settings.get("format_version"))
    if not version.isdecimal():
        raise SetupError(f"{description} is damaged: it has no format version. Restore a backup.")
    if version != str(schema.FORMAT_VERSION):
        newer = int(version) > schema.FORMAT_VERSION
        advice = "Upgrade memoryd." if newer else "CHANGELOG.md says how to move its data."
        raise SetupError(
            f"{description} has format version {version}, and this server "
            f"reads version {schema.FORMAT_VERSION}. {advice}"
        )


class SqlStore(ABC):
    local = False
    begin_read: str
    begin_write: str

    def __init__(self, database: peewee.Database, description: str) -> None:
        self.database = database
        self.description = description
        self.compiler = sql.Compiler(database, self.execute)
        try:
            with self.transaction(self.begin_write):
                self._open(description)
        except Failure as error:
            raise SetupError(f"cannot open {description}: {error.cause}") from error

    @property
    def identity(self) -> str:
        if self._identity is None:
            raise SetupError(
                f"{self.description} holds part of a migration. Run `memoryd migrate` again."
            )
        return self._identity

    @property
    def half_copied(self) -> bool:
        return self._identity is None

    def check_unused(self) -> None:  # noqa: B027
        """Raises `SetupError` if a server has it open, in a way that no folder's lock shows."""

    def settle_copy(self) -> None:  # noqa: B027
        """Called inside the last transaction of a migration to this store."""

    @abstractmethod
    def translate(self, error: Exception, committing: bool) -> Failure | None:
        """The failure that a driver's error stands for, if it is the database's fault."""

    def connection(self) -> AbstractContextManager[Any]:
        """Gives this thread a connection."""
        return self.database.connection_context()

    def execute(self, text: str, values: Sequence[Any]) -> Any:
        return self.database.connection().execute(text, values)

    def _open(self, description: str) -> None:
        tables = set(self.database.get_tables())
        ours = {table._meta.table_name for table in schema.TABLES}
        if schema.Setting._meta.table_name not in tables:
            if clashes := tables & ours:
                raise SetupError(f"{description} is not memoryd's, yet has {', '.join(clashes)}")
            for table in schema.TABLES:
                peewee.SchemaManager(table, self.database).create_all()
            self.compiler.run(sql.add_setting, ("format_version", str(schema.FORMAT_VERSION)))
            self.compiler.run(sql.add_setting, new_identity())
        settings: dict[str, str] = dict(self.compiler.run(sql.settings, ()).fetchall())
        check_format(description, settings)
        self._identity = settings.get(schema.IDENTITY)

    @contextmanager
    def transaction(self, begin: str, tenant: str = "") -> Iterator[Transaction]:
        committing = False
        try:
            with self.connection():
                connection = self.database.connection()
                connection.execute(begin)
                view = Transaction(self.compiler, tenant)
                try:
                    try:
                        yield view
                    finally:
                        view.finish()
                    committing = begin != self.begin_read
                    connection.execute("COMMIT")
                except BaseException:
                    connection.rollback()
                    raise
        except Exception as error:
            if failure := self.translate(error, committing):
                raise failure from error
            raise

    def read(self, tenant: str) -> AbstractContextManager[Transaction]:
        return self.transaction(self.begin_read, tenant)

    @abstractmethod
    def write(self, tenant: str, work: Callable[[Writer], T]) -> T: ...

    @abstractmethod
    def scrub(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def _all(self, statement: sql.Statement, *arguments: Any) -> list[Any]:
        with self.read(""):
            return list(self.compiler.run(statement, arguments))

    def tenants(self, after: str, limit: int) -> list[str]:
        return [name.decode() for (name,) in self._all(sql.tenants, after.encode(), limit)]

    def totals(self) -> Totals:
        [row] = self._all(sql.totals, b"")
        return Totals(*(int(number or 0) for number in row))

    def spaces(self) -> list[Space]:
        return list(map(space_of, self._all(sql.all_spaces)))

    def spaces_with_expired(self, now: int) -> list[Space]:
        return list(map(space_of, self._all(sql.spaces_with_expired, now)))

    def spaces_changed_since(self, time: int) -> list[Space]:
        return list(map(space_of, self._all(sql.spaces_changed_since, time)))

    def spaces_to_erase(self, now: int) -> list[Space]:
        return list(map(space_of, self._all(sql.spaces_to_erase, now)))

    def space_revisions(self) -> dict[int, int]:
        return dict(self._all(sql.space_revisions))

    def families_with_loose_artifacts(self, now: int) -> list[int]:
        return [family for (family,) in self._all(sql.families_with_loose_artifacts, now)]

    def trim_versions(self, before: int) -> int:
        def trim(space: Space, writer: Writer) -> int:
            return writer.versions(space).trim(before)

        spaces = map(space_of, self._all(sql.spaces_with_old_versions, before, _OLDEST_VERSIONS))
        return sum(self.write(space.tenant, partial(trim, space)) for space in spaces)

    def compact(self) -> None:  # noqa: B027
        pass

    def trim(self, before: int) -> None:
        with self.transaction(self.begin_write):
            self.compiler.run(sql.trim_changes, (before,))
            self.compiler.run(sql.trim_receipts, (before,))
