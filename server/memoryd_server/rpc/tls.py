"""The server's TLS credentials."""

import ssl
from pathlib import Path

import grpc

from memoryd_server.errors import SetupError


def credentials(
    cert: Path | None, key: Path | None, client_ca: Path | None
) -> grpc.ServerCredentials | None:
    """None if TLS was not asked for."""
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise SetupError("TLS needs both --tls-cert and --tls-key")
    pair = _read("--tls-key", key), _read("--tls-cert", cert)
    authorities = _read("--tls-client-ca", client_ca) if client_ca else None
    # gRPC reports bad files as a port that it cannot bind, so OpenSSL is asked first.
    check = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        check.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise SetupError(
            "--tls-cert and --tls-key must be a PEM certificate and its own unencrypted key"
        ) from None
    if client_ca:
        try:
            check.load_verify_locations(client_ca)
        except ssl.SSLError:
            raise SetupError("--tls-client-ca must hold PEM certificates") from None
    return grpc.ssl_server_credentials([pair], authorities, require_client_auth=bool(client_ca))


def _read(flag: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {flag} {path}: {error.strerror}") from error
