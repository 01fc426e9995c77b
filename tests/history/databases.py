"""What an operator does to a database behind its servers' backs."""

import uuid
from contextlib import closing, contextmanager

import psycopg
import pysqlite3


class Sqlite:
    store = "sqlite"

    def __init__(self, data):
        self.path = data / "memoryd.sqlite"

    @contextmanager
    def connection(self):
        with closing(pysqlite3.connect(self.path, 60, isolation_level=None)) as connection:
            yield connection

    def run(self, statement, *values):
        with self.connection() as connection:
            return connection.execute(statement, values).fetchall()

    def backup(self):
        copy = pysqlite3.connect(":memory:")
        with self.connection() as connection:
            connection.backup(copy)
        return copy

    def restore(self, backup):
        with self.connection() as connection:
            backup.backup(connection)


class Postgres:
    """Servers lose their connections, and then find another database, as in a failover."""

    def __init__(self, server):
        self.store = server.new_database()
        self._name = self.store.rpartition("/")[2]
        self._admin = server.url("postgres")

    def connection(self):
        return psycopg.connect(self.store, autocommit=True)

    def run(self, statement, *values):
        with self.connection() as connection:
            cursor = connection.execute(statement.replace("?", "%s"), values or None)
            return cursor.fetchall() if cursor.description else []

    def _as_admin(self, *statements):
        with psycopg.connect(self._admin, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    def backup(self):
        name = f"backup_{uuid.uuid4().hex}"
        self._as_admin(
            f"ALTER DATABASE {self._name} ALLOW_CONNECTIONS false",
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            f" WHERE datname = '{self._name}'",
            f"CREATE DATABASE {name} TEMPLATE {self._name}",
            f"ALTER DATABASE {self._name} ALLOW_CONNECTIONS true",
        )
        return name

    def restore(self, backup):
        self._as_admin(
            f"DROP DATABASE {self._name} WITH (FORCE)",
            f"CREATE DATABASE {self._name} TEMPLATE {backup}",
        )
