"""What a memory holds reaches no log, even when a fault's own text quotes it."""

import grpc
import psycopg
import pytest

from memoryd_conformance.api import Api, memory
from memoryd_conformance.process import ServerProcess, connect
from robustness.noise import SECRET

FAULTS = """
import threading
from memoryd_server.analysis import terms

def fail(self, memories, *_):
    texts = [memory.content for memory in memories]
    if texts:
        threading.Thread(target=int, args=texts[:1]).start()
        try:
            {}[texts[0]]
        except KeyError as error:
            raise ValueError(texts) from error
    real(self, memories, *_)

real, terms.Flat.__init__ = terms.Flat.__init__, fail
"""


def test_a_traceback_shows_places_and_types_only(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    env = {"PYTHONPATH": str(tmp_path)}
    with (
        ServerProcess(tmp_path / "data", "--embedder", "none", env=env) as server,
        connect(server) as line,
    ):
        api = Api(line, "default")
        api.upsert(memory("a", SECRET))
        with pytest.raises(grpc.RpcError, match="INTERNAL"):
            api.search("a")
        server.wait_for(
            lambda events: (
                {e["event"] for e in events if "exception" in e} >= {"call", "thread failed"}
            )
        )
        server.stop()
        (trace,) = (e["exception"] for e in server.events if e.get("code") == "INTERNAL")
        assert all(word in trace for word in ("KeyError", "ValueError", "sitecustomize.py"))
        assert SECRET not in server.log


@pytest.mark.parametrize(
    ("code", "status"), [("disk_full", "RESOURCE_EXHAUSTED"), ("check_violation", "INTERNAL")]
)
def test_a_row_that_postgresql_quotes_is_left_out(tmp_path, postgres, code, status):
    url = postgres.new_database()
    with (
        ServerProcess(tmp_path, "--embedder", "none", "--store", url) as server,
        connect(server) as line,
    ):
        with psycopg.connect(url) as database:
            database.execute(
                f"CREATE FUNCTION fault() RETURNS trigger AS $$BEGIN RAISE {code}"
                " USING DETAIL = encode(NEW.body, 'escape'); END$$ LANGUAGE plpgsql;"
                "CREATE TRIGGER fault BEFORE INSERT ON memories"
                " FOR EACH ROW EXECUTE FUNCTION fault()"
            )
        with pytest.raises(grpc.RpcError, match=status) as caught:
            Api(line, "default").upsert(memory("a", SECRET))
        server.stop()
        assert "disk_full" in server.log or "CheckViolation" in server.log
        assert SECRET not in server.log + caught.value.details()
