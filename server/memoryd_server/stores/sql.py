"""What the SQL stores share: transactions, the format version and upkeep."""

import secrets
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import peewee

from memoryd_server.errors import Failure, SetupError
from memoryd_server.logs import log
from memoryd_server.model.records import Position, Space
from memoryd_server.ports.store import Totals, Writer
from memoryd_server.stores import formats, schema
from memoryd_server.stores import statements as sql
from memoryd_server.stores.cursors import total
from memoryd_server.stores.transaction import Transaction, space_of

T = TypeVar("T")

_TRIMMED_AT_ONCE = 2000


def new_identity() -> tuple[str, str]:
    return schema.IDENTITY, secrets.token_hex(8)


class SqlStore(ABC):
    local = False
    begin_read: str
    begin_write: str

    def __init__(self, database: peewee.Database, description: str) -> None:
        self.database = database
        self.description = description
        self.compiler = sql.Compiler(database, self.execute)
        try:
            self._identity = self._up_to_date().get(schema.IDENTITY)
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

    def finish_purges(self) -> None:  # noqa: B027
        """Erases the rows that are purged but still stored, which no copy may take along."""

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

    def _settings(self) -> dict[str, str] | None:
        """None before the tables are made."""
        if schema.Setting._meta.table_name not in self.database.get_tables():
            return None
        return dict(self.compiler.run(sql.settings, ()).fetchall())

    def _up_to_date(self) -> dict[str, str]:
        """The settings. A store of the present format opens without waiting for any writer."""
        while True:
            with self.read(""):
                settings = self._settings()
            if settings and formats.check(self.description, settings) == schema.FORMAT_VERSION:
                return settings
            try:
                with self.transaction(self.begin_write):
                    self._open(self.description)
            except Failure as failure:
                # SQLite gives up on a lock after some seconds, and an upgrade may take longer.
                if getattr(failure.__cause__, "sqlite_errorname", "") != "SQLITE_BUSY":
                    raise
                log.warning("waiting for another process to upgrade the store")

    def _open(self, description: str) -> None:
        """Creates or upgrades the tables, unless another server came first."""
        if (settings := self._settings()) is not None:
            formats.upgrade(self.database, self.compiler, formats.check(description, settings))
            return
        ours = {table._meta.table_name for table in schema.TABLES}
        if clashes := ours.intersection(self.database.get_tables()):
            raise SetupError(f"{description} is not memoryd's, yet has {', '.join(clashes)}")
        for table in schema.TABLES:
            peewee.SchemaManager(table, self.database).create_all()
        self.compiler.run(sql.add_setting, (formats.SETTING, str(schema.FORMAT_VERSION)))
        self.compiler.run(sql.add_setting, new_identity())

    def begin(self, connection: Any, statement: str, tenant: str) -> Transaction:
        connection.execute(statement)
        return Transaction(self.compiler, tenant)

    @contextmanager
    def transaction(self, begin: str, tenant: str = "") -> Iterator[Transaction]:
        committing = False
        try:
            with self.connection():
                connection = self.database.connection()
                view = self.begin(connection, begin, tenant)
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

    def _spaces(self, statement: sql.Statement, *arguments: Any) -> list[Space]:
        """Of all tenants, so one whose policy is damaged is left out."""
        spaces = []
        for row in self._all(statement, *arguments):
            try:
                spaces.append(space_of(row))
            except Failure:
                tenant, name = row[1], row[2] or b""
                log.error("policy is damaged", tenant=tenant.decode(), space=name.decode())
        return spaces

    def tenants(self, after: str, limit: int) -> list[str]:
        return [name.decode() for (name,) in self._all(sql.tenants, after.encode(), limit)]

    def revisions(self, tenants: Sequence[str]) -> dict[str, int]:
        digests = [schema.Tenant.digest_of(name.encode()) for name in tenants]
        with self.read("") as view:
            found = dict(view.rows_among(sql.revisions, digests))
        return {name: found.get(digest, 0) for name, digest in zip(tenants, digests, strict=True)}

    def totals(self) -> Totals:
        [row] = self._all(sql.totals, b"")
        return Totals(*(int(number or 0) for number in row))

    def spaces(self) -> list[Space]:
        return self._spaces(sql.all_spaces)

    def spaces_with_expired(self, now: int) -> list[Space]:
        return self._spaces(sql.spaces_with_expired, now)

    def spaces_changed_since(self, time: int) -> list[Space]:
        return self._spaces(sql.spaces_changed_since, time)

    def spaces_to_erase(self, now: int) -> list[Space]:
        return self._spaces(sql.spaces_to_erase, now)

    def space_positions(self) -> dict[int, Position]:
        return {number: Position(*rest) for number, *rest in self._all(sql.space_positions)}

    def families_with_loose_artifacts(self, now: int) -> list[int]:
        return [family for (family,) in self._all(sql.families_with_loose_artifacts, now)]

    def trim_versions(self, before: int) -> int:
        def trim(space: Space, writer: Writer) -> int:
            return writer.versions(space).trim(before)

        spaces = self._spaces(sql.spaces_with_old_versions, before, _TRIMMED_AT_ONCE)
        return sum(self.write(space.tenant, partial(trim, space)) for space in spaces)

    def compact(self) -> None:  # noqa: B027
        pass

    def trim(self, before: int) -> None:
        self._trim(sql.old_changes, sql.trim_changes, before)
        self._trim(sql.old_receipts, sql.trim_receipts, before)

    def _trim(self, oldest: sql.Statement, deletion: sql.Statement, before: int) -> None:
        """`oldest` gives each row's tenant, and the two parts of its primary key."""

        def erase(owner: Any, names: list[Any], writer: Writer) -> None:
            view = cast(Transaction, writer)
            view.grow(-total(view.rows_among(deletion, names, (before, owner))))

        while rows := self._all(oldest, before, _TRIMMED_AT_ONCE):
            groups = defaultdict(list)
            for tenant, owner, name in rows:
                groups[tenant, owner].append(name)
            for (tenant, owner), names in groups.items():
                self.write(tenant.decode(), partial(erase, owner, names))
            if len(rows) < _TRIMMED_AT_ONCE:
                return
