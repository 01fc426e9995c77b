"""What becomes of old versions and damaged artifacts in a data folder."""

import sqlite3
from contextlib import closing

import pytest

from memoryd_conformance.api import memory, refused
from support.operating import serving


@pytest.mark.parametrize(("days", "kept"), [(None, 2), (1, 2), (0, 1)])
def test_replaced_versions_are_erased_only_after_the_history_days(tmp_path, days, kept):
    with serving(tmp_path, history_days=days) as (server, tenant):
        api = tenant()
        api.upsert(memory("a", "hush"))
        api.upsert(memory("a", "present"))
        server.engine.janitor.tidy()
        assert [version.content for version in api.versions("a")] == ["present", "hush"][:kept]
    files = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert (b"hush" in files) == (kept == 2)


def test_a_damaged_artifact_ends_in_data_loss(running):
    server, api = running
    api.upload("k", b"intact bytes")
    server.stop()
    with closing(sqlite3.connect(server.data / "memoryd.sqlite")) as database, database:
        database.execute("UPDATE chunks SET data = ?", [b"broken bytes"])
    server.start()
    with refused("STORAGE_CORRUPT", "SHA-256", code="DATA_LOSS"):
        api.download("k")
