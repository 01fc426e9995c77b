"""Each client with API keys, on a real server."""

import pytest
from grpc import StatusCode

from clients.drivers import CallFailed
from memoryd_conformance.process import ServerProcess
from support.operating import command

pytestmark = pytest.mark.clients

MEMORY = {"id": "a", "content": "text", "metadata": {}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server's address, and a token for each role."""
    data, tokens = tmp_path_factory.mktemp("data"), {}
    for role in ("read", "write"):
        said = command("keys", "create", "--data", data, "--tenant", "acme", "--role", role)
        [tokens[role]] = [line for line in said.splitlines() if line.startswith("memoryd_")]
    with ServerProcess(data, "--embedder", "none") as server:
        yield server.address, tokens


def test_a_client_may_do_what_its_key_allows(driver, site):
    address, tokens = site
    driver.connect(address, "acme", key=tokens["write"])
    driver("upsert", memories=[MEMORY], batchBytes=1)
    assert driver("get", ids=["a"]) == [MEMORY]

    refusals = {tokens["read"]: StatusCode.PERMISSION_DENIED, "wrong": StatusCode.UNAUTHENTICATED}
    for key, code in refusals.items():
        driver.connect(address, "acme", key=key)
        with pytest.raises(CallFailed) as caught:
            driver("upsert", memories=[MEMORY], batchBytes=1)
        assert caught.value.code == code.value[0]
