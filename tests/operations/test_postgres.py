import time
from contextlib import closing

import psycopg
import pytest

from memoryd_conformance.api import at, memory
from memoryd_conformance.threads import together
from memoryd_server import adapters
from memoryd_server.errors import SetupError, Unavailable
from memoryd_server.model.records import Record, Shape
from memoryd_server.settings import Settings
from support.programs import free_port


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def admin(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def store(url, tmp_path):
    with closing(adapters.open_store(Settings(tmp_path, store=url, store_connections=2))) as opened:
        yield opened


def advance(store):
    return store.write("tenant", lambda writer: writer.advance())


def test_lookups_read_few_rows_though_the_space_is_newer_than_the_statistics(store, admin):
    def fill(name, count):
        def work(writer):
            space = writer.add_space(name, Shape("", 2))
            stamps = {"scope": "/", "expire_time": at(4e9)}
            rows = [Record(space.take_key(), memory(str(n), **stamps)) for n in range(count)]
            writer.change(space, (), rows)
            return space

        return store.write("tenant", work)

    def rows_read(space):
        with store.read("tenant") as reader:

            def so_far():
                return store.database.execute_sql(
                    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
                    " WHERE relname LIKE 'memor%'"
                ).fetchone()[0]

            before = so_far()
            # psycopg prepares a statement on its sixth run, and PostgreSQL fixes a plan after five.
            for _ in range(12):
                list(reader.by_ids(space, list(map(str, range(64)))))
                list(reader.by_keys(space, space.keys[:16]))
                list(reader.expired(space, time.time_ns()))
                for order in (reader.newest, reader.oldest, reader.by_arrival):
                    next(order(space))
            return (so_far() - before) / 12

    admin.execute("ALTER TABLE memories SET (autovacuum_enabled = false)")
    small = fill("small", 20)
    admin.execute("ANALYZE")
    rows_read(small)
    assert 64 <= rows_read(fill("large", 5000)) < 500


def test_more_threads_than_connections_take_turns(store, admin):
    assert sorted(together(lambda _: advance(store), range(20))) == list(range(1, 21))
    ours = "datname = current_database() AND application_name = 'memoryd'"
    assert admin.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {ours}").fetchone()[0] <= 2


def test_a_read_stays_at_one_revision_while_others_write(store):
    advance(store)
    with store.read("tenant") as reader:
        assert reader.revision() == 1
        assert together(advance, [store]) == [2]
        assert reader.revision() == 1


def end_connections(admin):
    admin.execute(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'memoryd'"
    )


def test_a_connection_that_was_closed_while_idle_costs_no_call(store, admin):
    advance(store)
    end_connections(admin)
    assert advance(store) == 2


def test_a_connection_lost_before_the_commit_is_known_to_have_applied_nothing(store, admin):
    def work(writer):
        writer.advance()
        end_connections(admin)
        writer.advance()

    with pytest.raises(Unavailable) as caught:
        store.write("tenant", work)
    assert not caught.value.maybe_applied
    with pytest.raises(Unavailable) as caught:
        store.write("tenant", lambda _: end_connections(admin))
    assert caught.value.maybe_applied
    assert advance(store) == 1


def test_commits_are_synced_though_the_database_is_set_not_to(store, admin):
    admin.execute(f"ALTER DATABASE {admin.info.dbname} SET synchronous_commit = off")
    end_connections(admin)
    shown = store.write(
        "tenant", lambda _: store.database.execute_sql("SHOW synchronous_commit").fetchone()
    )
    assert shown == ("on",)


def test_a_read_only_server_is_not_used_until_it_takes_writes(store, admin):
    admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = on")
    end_connections(admin)
    with pytest.raises(Unavailable):
        store.totals()
    admin.execute(f"ALTER DATABASE {admin.info.dbname} RESET ALL")
    assert advance(store) == 1


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ("postgresql://me:hunter2@{closed}/db", "refused"),
        ("postgresql://me:hunter2@{open}/db", "does not exist"),
        ("postgresql://{open}/db?user=me&password=hunter2", "does not exist"),
        ("postgresql://me:hunter2@{open}", "must name a database"),
        ("postgresql://me:hunter2%zz@{open}/db", "not a valid"),
        ("postgresql://me:x@hunter2@{open}/db", "not a valid"),
        ("postgresql://me:1/hunter2@{open}/db", "not a valid"),
        ("postgresql://me:hunter2@{open}/db?nonsense=1", "not a valid"),
        ("host=127.0.0.1 password=hunter2", "cannot be"),
    ],
)
def test_no_error_shows_the_password(admin, tmp_path, form, reason):
    url = form.format(open=f"127.0.0.1:{admin.info.port}", closed=f"127.0.0.1:{free_port()}")
    with pytest.raises(SetupError, match=reason) as caught:
        adapters.open_store(Settings(tmp_path, store=url))
    assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"


def test_a_role_that_may_not_create_tables_is_told_so(url, admin, tmp_path):
    role = f"guest_{admin.info.dbname}"
    admin.execute(f"CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(SetupError, match="permission denied"):
        adapters.open_store(Settings(tmp_path, store=url.replace("memoryd@", f"{role}@")))
