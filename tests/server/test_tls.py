import subprocess

import grpc
import pytest

from memoryd_conformance.api import Api, outcome
from memoryd_conformance.process import COMMAND, ServerProcess, environment
from memoryd_server.errors import SetupError
from memoryd_server.rpc import tls
from support.programs import program


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A self-signed NAME.crt and NAME.key for a server, a client and a stranger."""
    folder = tmp_path_factory.mktemp("tls")
    for name in ("server", "client", "stranger"):
        command = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.crt"
        )
        subprocess.run(
            [program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True
        )
    return folder


def serving(files, data, *flags):
    own = "--tls-cert", files / "server.crt", "--tls-key", files / "server.key"
    return ServerProcess(data, "--embedder", "none", *own, *flags)


def secure(server, files, name=None):
    paths = ["server.crt", *([f"{name}.key", f"{name}.crt"] if name else [])]
    credentials = grpc.ssl_channel_credentials(*((files / path).read_bytes() for path in paths))
    return grpc.secure_channel(server.address, credentials)


def counted(channel):
    with channel:
        api = Api(channel, "t")
        api.options["wait_for_ready"] = False
        return outcome(api.count)


def test_a_server_with_a_certificate_speaks_only_tls(files, tmp_path):
    with serving(files, tmp_path) as server:
        assert counted(secure(server, files)) == 0
        assert counted(grpc.insecure_channel(server.address)) == "UNAVAILABLE"


def test_a_client_ca_admits_only_the_clients_that_it_signed(files, tmp_path):
    with serving(files, tmp_path, "--tls-client-ca", files / "client.crt") as server:
        assert counted(secure(server, files, "client")) == 0
        assert counted(secure(server, files, "stranger")) == "UNAVAILABLE"
        assert counted(secure(server, files)) == "UNAVAILABLE"


def test_the_commands_speak_mutual_tls(files, tmp_path):
    def run(*arguments):
        command = [*COMMAND, *arguments, "--server", server.address]
        return subprocess.run(
            command, cwd=files, env=environment(), capture_output=True, text=True
        ).stdout

    tls = "--ca", "server.crt", "--cert", "client.crt", "--cert-key", "client.key"
    with serving(files, tmp_path, "--tls-client-ca", files / "client.crt") as server:
        assert (run("count", *tls), run("health", *tls)) == ("0\n", "SERVING\n")
        assert run("count", *tls[:2]) == run("health") == ""


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (("server.crt", None, None), "needs both"),
        ((None, None, "client.crt"), "needs both"),
        (("server.crt", "absent", None), "cannot read --tls-key"),
        (("server.crt", "client.key", None), "its own unencrypted key"),
        (("server.crt", "server.key", "client.key"), "--tls-client-ca must hold"),
    ],
)
def test_wrong_files_are_named_at_the_start(files, names, words):
    with pytest.raises(SetupError, match=words):
        tls.credentials(*(name and files / name for name in names))
