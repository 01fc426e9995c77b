"""Writes the files in this folder. Run it with the server and client of commit b36f5b0:

PYTHONPATH=OLD/server:OLD/clients/python:tests python tests/history/format2/write.py
"""

import gzip
import json
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from history.contents import RECEIPT, contents
from memoryd_conformance.api import Api, edge, forget, memory, patch, supersede, text
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server.stores.schema import FORMAT_VERSION
from support.operating import command
from support.postgres import Postgres
from support.programs import program

HERE = Path(__file__).parent


def furnish(api):
    labels = {"scope": "/users/zoë", "tags": ["x", "y"], "thread": "t", "metadata": {"n": 1}}
    api.upsert(memory("a", "first words", **labels), memory("b", "long text " * 200, **labels))
    api.upsert(memory("a", "second words", (0, 1), **labels))
    api.commit(patch("b", metadata_json='{"n": 2}'))
    api.upsert(*(memory(f"m{n}", f"hay {n}", (1, n), scope=f"/hay/{n % 3}") for n in range(100)))
    api.upsert(memory("lasting", expire_time={"seconds": 2**33}, pinned=True))
    api.commit(supersede("m1", memory("successor", "newer hay")), forget("m2"))
    api.delete("m3")
    api.link(edge("a", "b"))
    api.rate("a", note="well put")
    api.touch("b")
    api.upload("k", b"attached bytes", memory_id="a", mime_type="text/plain")
    api.set_policy(metadata_schema_json='{"type": "object"}')
    api.upsert(text("c", "only words"), space="side")
    api.upsert(memory("once"), request_id=RECEIPT)


def main(data):
    assert FORMAT_VERSION == 2
    with ServerProcess(data, "--embedder", "none") as server, connect(server) as line:
        api, other = Api(line, "default"), Api(line, "other")
        furnish(api)
        other.upsert(memory("a", "another tenant's"))
        snapshot, watch_token = api.save_with_token()
        held = {"default": contents(api), "other": contents(other), "watch_token": watch_token}
        held["revision"] = api.revision()
        server.stop()
    for name in ("token", "revoked_token"):
        made = command(
            "keys", "create", "--data", data, "--all-tenants", "--role", "admin", "--json"
        )
        key = json.loads(next(line for line in made.splitlines() if line.startswith("{")))
        held[name] = key["token"]
    command("keys", "revoke", "--data", data, key["id"])
    with closing(Postgres()) as postgres:
        url = postgres.new_database()
        command("migrate", "--data", data, "--to", url)
        dump = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", url])
    # Without psql's own commands, any driver can run it.
    statements = b"\n".join(line for line in dump.splitlines() if not line.startswith(b"\\"))
    (HERE / "postgres.sql.gz").write_bytes(gzip.compress(statements))
    (HERE / "memoryd.sqlite.gz").write_bytes(gzip.compress((data / "memoryd.sqlite").read_bytes()))
    (HERE / "held.json.gz").write_bytes(gzip.compress(json.dumps(held).encode()))
    (HERE / "format1.snapshot").write_bytes(snapshot)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
