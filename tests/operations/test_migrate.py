from contextlib import closing

import pytest

from memoryd import Client
from memoryd_conformance.api import KEYWORD, at, ids, memory, patch, put, refused
from memoryd_server import adapters, maintenance
from memoryd_server.errors import SetupError
from memoryd_server.settings import Settings
from support.operating import command, serving

TENANTS = ("a", "b", "restored")


@pytest.fixture
def source(tmp_path):
    with serving(tmp_path / "source") as (server, tenant):
        memories = (memory(f"m{n}", f"w{n % 5}", tags=["t"], thread="t") for n in range(600))
        tenant("a").upsert(*memories)
        tenant("a").delete("m7", request_id="erase")
        tenant("b").upsert(memory("é\0", expire_time=at(4e9)), space="other\0")
        with Client(server.address, tenant="b", space="other\0") as client:
            client.add("more", id="linked", vector=[0, 1])
            client.update("linked", "edited")
            client.link("linked", "é\0", weight=0.1)
            client.put_artifact(bytes(range(256)) * 5000, key="file", memory_id="linked")
        tenant("restored").restore(tenant("b").save())
    return Settings(tmp_path / "source")


@pytest.fixture
def target(tmp_path, postgres):
    return Settings(tmp_path / "target", store=postgres.new_database())


def state(tenant):
    return [
        (
            api.delete().revision,
            [api.list(space=space.name, with_vectors=True) for space in api.spaces()],
            api.spaces(),
            api.tags(),
            api.save(),
            api.search("w2", mode=KEYWORD),
        )
        for api in map(tenant, TENANTS)
    ]


def state_of(settings):
    with serving(settings.data, store=settings.store) as (_, tenant):
        return state(tenant)


def migrate(source, target, midway=lambda: None):
    calls = []

    def progress(done, total):
        calls.append(done)
        # By then all is copied, and it is being read back.
        if done > total / 2 and midway not in calls:
            calls.append(midway)
            midway()

    return maintenance.migrate(source, target, progress)


def test_all_tenants_move_to_postgresql_and_back_with_revisions_and_receipts(
    source, target, tmp_path
):
    expected, file = state_of(source), source.data / "memoryd.sqlite"
    untouched = file.read_bytes()
    said = command("migrate", "--data", source.data, "--to", target.store)
    assert said.endswith("Copied and checked 603 memories in 3 spaces of 3 tenants.\n")
    assert file.read_bytes() == untouched

    with serving(target.data, store=target.store) as (_, tenant):
        assert state(tenant) == expected
        api = tenant("a")
        assert api.delete("m7", request_id="erase").deleted_count == 1
        with refused("REQUEST_ID_REUSED"):
            api.delete("m8", request_id="erase")
        assert api.commit(patch("m1", expected_revision=1, content="new")).revision == 3
        api.commit(put(memory("first")), space="new")
        assert ids(api.search(vector=[1, 0], space="new")) == ["first"]
        expected = state(tenant)

    back = Settings(tmp_path / "back")
    command("migrate", "--store", target.store, "--to", "sqlite", "--to-data", back.data)
    assert state_of(back) == expected


def test_a_target_that_holds_data_is_refused_and_kept(source, target):
    with serving(target.data, store=target.store) as (_, tenant):
        tenant("a").upsert(memory("theirs"))
    before = state_of(target)
    with pytest.raises(SetupError, match="holds data"):
        migrate(source, target)
    assert state_of(target) == before


def test_an_interrupted_copy_is_never_served_and_can_be_run_again(source, target, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        migrate(source, target, interrupt)
    with pytest.raises(SetupError, match="part of a migration"):
        state_of(target)
    with pytest.raises(SetupError, match="part of a migration"):
        migrate(target, Settings(tmp_path / "third"))
    with serving(source.data) as (_, tenant):
        tenant("a").delete("m1")
    assert migrate(source, target).memory_count == 602
    assert state_of(target) == state_of(source)


def test_a_store_that_is_being_served_is_refused(source, target):
    with serving(source.data), pytest.raises(SetupError, match="another memoryd"):
        migrate(source, target)
    with serving(target.data, store=target.store), pytest.raises(SetupError, match="another"):
        migrate(source, target)


def test_a_write_to_the_source_during_the_copy_is_noticed(source, target):
    def write():
        with closing(adapters.open_store(source)) as store:
            store.write("a", lambda writer: writer.advance())

    with pytest.raises(SetupError, match="written to during the copy"):
        migrate(source, target, write)
    with pytest.raises(SetupError, match="part of a migration"):
        state_of(target)


@pytest.mark.parametrize("fault", ["NEW.body := NEW.body || 'x'; RETURN NEW", "RETURN NULL"])
def test_a_target_that_alters_or_loses_a_row_is_noticed(source, target, fault):
    with closing(adapters.open_store(target)) as store, store.transaction(store.begin_write):
        store.database.execute_sql(
            f"CREATE FUNCTION fault() RETURNS trigger AS $$BEGIN {fault}; END$$ LANGUAGE plpgsql;"
            "CREATE TRIGGER fault BEFORE INSERT ON memories FOR EACH ROW"
            " WHEN (NEW.key & 1023 = 500) EXECUTE FUNCTION fault()"
        )
    with pytest.raises(SetupError, match="memories did not read back"):
        migrate(source, target)


def test_a_wrong_source_or_target_is_explained(source, tmp_path):
    elsewhere = Settings(tmp_path / "elsewhere")
    for pair, reason in [
        ((elsewhere, source), "holds no store"),
        ((source, source), "same store"),
        ((source, Settings(tmp_path, store="memory:")), "in-memory"),
    ]:
        with pytest.raises(SetupError, match=reason):
            migrate(*pair)
    assert not elsewhere.data.exists()
    assert "--to-data" in command("migrate", "--data", source.data, "--to", "sqlite", status=1)
