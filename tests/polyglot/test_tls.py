import subprocess

import pytest
from grpc import StatusCode

from clients.drivers import CallFailed
from memoryd_conformance.process import ServerProcess
from support.programs import program

pytestmark = pytest.mark.clients

MEMORY = {"id": "a", "content": "secret", "metadata": {}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two authorities, and a server's certificate from one. rustls takes none as its own root."""
    folder = tmp_path_factory.mktemp("tls")
    issued = (
        "-CA ours.crt -CAkey ours.key -addext basicConstraints=CA:FALSE "
        "-addext subjectAltName=DNS:localhost"
    )
    for name, flags in [("ours", ""), ("theirs", ""), ("server", issued)]:
        command = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.crt {flags}"
        )
        subprocess.run(
            [program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True
        )
    return folder


@pytest.fixture(scope="module")
def address(files):
    flags = "--tls-cert", files / "server.crt", "--tls-key", files / "server.key"
    with ServerProcess(files / "data", "--embedder", "none", *flags) as server:
        yield server.address.replace("127.0.0.1", "localhost")


def test_a_client_that_trusts_the_authority_is_served(driver, address, files, tenant):
    driver.connect(address, tenant, retry_ms=10_000, ca=str(files / "ours.crt"))

    driver("upsert", memories=[MEMORY], batchBytes=1)

    assert driver("get", ids=["a"]) == [MEMORY]


def test_a_certificate_from_another_authority_is_refused(driver, address, files, tenant):
    driver.connect(address, tenant, retry_ms=200, ca=str(files / "theirs.crt"))

    with pytest.raises(CallFailed) as caught:
        driver("put", memory=MEMORY)

    assert caught.value.code == StatusCode.UNAVAILABLE.value[0]
